"""Refined prealignment: the encoder's vectors, mended and then checked against the pixels.

Nothing changes in the network that follows. The method and its figures are in docs/refined.md.
"""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion import MIDPOINT
from anvil.motion.bars import inside_bars
from anvil.motion.fields import CELL, Aligner, enlarge, median, paint_cells
from anvil.motion.matching import Lumas, Step, filled, moved, retimed
from anvil.motion.rivals import Rivals, main_shifts, picture, rival
from anvil.motion.vectors import Vectors

_TO_BEAT_ENCODER = 0.9
"""A cell gets the encoder's vector back unless its own has under this share of that mismatch."""
_TO_BEAT_PREVAILING = 0.7
"""The same for the encoder's vector, against the one that prevails around it."""
_SPARSE = 8
"""The prevailing vector is the median of 5x5 that are so many cells apart."""
_EDGE_SLACK = 1.5
"""Up to this many pixels outside the frame, its border is still a fair guess."""


@dataclass(frozen=True)
class _Plan:
    coarse: tuple[Step, ...]
    fine: tuple[Step, ...]
    """The encoder's vectors get a second chance before these. See Note [Repeating patterns]."""
    split: tuple[Step, ...]
    """These come last, on cells of half the side."""
    rival_times: tuple[int, ...]
    rival_at_input: tuple[Step, ...]
    rival_at_midpoint: tuple[Step, ...]
    reaches: tuple[int, ...]
    """See `Rivals.reaches`."""


@dataclass(frozen=True)
class _Effort:
    most_pixels: float
    cell: int
    plan: _Plan
    mean_detail: int
    """The detail of the pictures that the rivals' mean is taken of."""
    interpolation: int


_THOROUGH = _Plan(
    coarse=(Step(1, (4, 12)), Step(2), Step(2, (2, 6)), Step(2), Step(2)),
    fine=(Step(4), Step(4, (2,)), Step(4), Step(4)),
    split=(),
    rival_times=(0, 1),
    rival_at_input=(Step(1, (4, 12)), Step(1), Step(2)),
    rival_at_midpoint=(Step(2), Step(2, (2,)), Step(2)),
    reaches=(3,),
)
_QUICK = _Plan(
    coarse=(Step(1, (4, 12)), Step(2), Step(2, (2,)), Step(2)),
    fine=(Step(4),),
    split=(Step(2, (2,)), Step(4)),
    rival_times=(1,),
    rival_at_input=(Step(1), Step(1, (3,))),
    rival_at_midpoint=(Step(2),),
    reaches=(),
)
_EFFORTS = (
    _Effort(864 * 512, CELL, _THOROUGH, 4, cv2.INTER_LANCZOS4),
    _Effort(1280 * 768, 2 * CELL, _THOROUGH, 2, cv2.INTER_CUBIC),
    _Effort(2048 * 1088, 4 * CELL, _QUICK, 2, cv2.INTER_LINEAR),
    _Effort(np.inf, 8 * CELL, _QUICK, 2, cv2.INTER_LINEAR),
)
"""Larger frames get less work per pixel, to keep the time near that of a small one."""


def align_refined(first: Image, last: Image, vectors: Vectors) -> Aligner:
    """The motion is fitted halfway between the frames, and serves every time."""
    height, width = first.shape[:2]
    effort = next(item for item in _EFFORTS if width * height <= item.most_pixels)
    rows, columns = inside = inside_bars(first, last)
    if first[inside].shape == first.shape:
        return _fit(first, last, vectors, effort)
    vectors = vectors.copy()
    vectors[:, 2:4] -= columns.start, rows.start
    aligner = _fit(first[inside], last[inside], vectors, effort)
    return partial(_between_bars, first, last, inside, aligner)


def _between_bars(
    first: Image, last: Image, inside: tuple[slice, slice], aligner: Aligner, t: float
) -> tuple[Image, Image]:
    early, late = first.copy(), last.copy()
    early[inside], late[inside] = aligner(t)
    return early, late


def _fit(first: Image, last: Image, vectors: Vectors, effort: _Effort) -> Aligner:
    height, width = first.shape[:2]
    plan, cell = effort.plan, min(effort.cell, width // 2, height // 2)
    painted = paint_cells(vectors, width, height, True, cell)
    rows, columns = painted.shape[:2]
    lumas = Lumas.of((first, last), columns, rows, 8 if plan.split else 4)
    shifts = main_shifts(lumas)
    # These sit on the last frame. x264 gives none at all if it takes fast motion for a cut.
    encoded = median(filled(painted)) / (2 * _cell_size(first, painted))
    if not len(vectors):  # or if there is only noise, in which the shifts mean nothing
        wholes = [encoded, *(encoded + shift for shift in shifts)]
        encoded = min(wholes, key=lambda whole: float(lumas.mismatch(whole, 4).mean()))
    encoded = median(lumas.best(_prevailing(encoded), [encoded], _TO_BEAT_PREVAILING, 4, 1))

    fields = []
    for t in plan.rival_times:
        field = rival(lumas, retimed(encoded, t - 1), shifts, plan.rival_at_input, t)
        fields.append(lumas.improved(field, plan.rival_at_midpoint))
    size = columns * effort.mean_detail, rows * effort.mean_detail
    pictures = [picture(frame, size) for frame in (first, last)]
    rivals = Rivals(lumas, fields, plan.reaches, effort.mean_detail, pictures)
    cells = _main_field(lumas, retimed(encoded, MIDPOINT - 1), plan)
    return partial(_aligned, first, last, cells, rivals, effort.interpolation)


def _prevailing(cells: Floats) -> Floats:
    """Return the median over a wide area, in which a patch of odd vectors is outvoted."""
    rows, columns = cells.shape[:2]
    sparse = enlarge(cells, -(-columns // _SPARSE), -(-rows // _SPARSE), cv2.INTER_NEAREST_EXACT)
    return enlarge(median(sparse), columns, rows, cv2.INTER_NEAREST_EXACT)


def _main_field(lumas: Lumas, start: Floats, plan: _Plan) -> Floats:
    cells = lumas.improved(start, plan.coarse)
    cells = median(lumas.best(start, [cells], _TO_BEAT_ENCODER, plan.fine[0].detail, MIDPOINT))
    cells = lumas.improved(cells, plan.fine)
    if not plan.split:
        return cells
    rows, columns = cells.shape[:2]
    return lumas.split().improved(2 * enlarge(cells, 2 * columns, 2 * rows), plan.split)


def _cell_size(frame: Image, cells: Floats) -> Floats:
    return np.divide(frame.shape[1::-1], cells.shape[1::-1], dtype=np.float32)


def _aligned(
    first: Image, last: Image, cells: Floats, rivals: Rivals, how: int, t: float
) -> tuple[Image, Image]:
    """Both frames get the same correction, so they still differ where the motion is in doubt."""
    height, width = first.shape[:2]
    cells = retimed(cells, t - MIDPOINT)
    # Bytes around 128 are enlarged and added several times as fast as floats.
    small = np.clip(np.trunc(rivals.correction(cells, t)) + 128, 0, 255).astype(np.uint8)
    correction = cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR)
    early, late = _meet(first, last, cells * _cell_size(first, cells), how, t)
    for frame in (early, late):
        cv2.addWeighted(frame, 1, correction, 1, -128, frame)
    return early, late


def _meet(first: Image, last: Image, cells: Floats, how: int, t: float) -> tuple[Image, Image]:
    """Warp both frames to time `t`. Where one is read beyond its edge, use the other."""
    height, width = first.shape[:2]
    moves = cells * (-2 * t), cells * (2 - 2 * t)
    ways = [enlarge(move, width, height) for move in moves]
    early, late = _warped(first, last, ways, how)
    across, down = (max(int(np.abs(moves)[..., axis].max()), 1) for axis in (0, 1))
    low, high = (-_EDGE_SLACK,) * 2, (width - 1 + _EDGE_SLACK, height - 1 + _EDGE_SLACK)
    x, y = np.arange(width, dtype="f4"), np.arange(height, dtype="f4")
    bands = np.s_[:down, :], np.s_[-down:, :], np.s_[:, :across], np.s_[:, -across:]
    for band in bands:
        places = cv2.merge(np.meshgrid(x[band[1]], y[band[0]]))
        has_early, has_late = (cv2.inRange(places + way[band], low, high) for way in ways)
        early[band] = cv2.copyTo(late[band], cv2.subtract(has_late, has_early), early[band].copy())
        late[band] = cv2.copyTo(early[band], cv2.subtract(has_early, has_late), late[band].copy())
    return early, late


def _warped(first: Image, last: Image, ways: list[Floats], how: int) -> list[Image]:
    if how != cv2.INTER_LINEAR:
        return moved((first, last), ways, how)
    # OpenCV's bilinear warp is so much faster with four channels that converting twice pays.
    wide = (cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA) for frame in (first, last))
    return [cv2.cvtColor(frame, cv2.COLOR_RGBA2RGB) for frame in moved(wide, ways)]
