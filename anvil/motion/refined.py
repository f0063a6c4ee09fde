"""Refined prealignment: the encoder's vectors, mended and then checked against the pixels.

Nothing changes in the network that follows. The method and its figures are in docs/refined.md.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion.fields import CELL, Aligner, enlarge, median, paint_cells, sample
from anvil.motion.vectors import Vectors

_OWN_ADVANTAGE = 0.9
"""A cell keeps its vector unless a neighbour's mismatch is below this share of its own."""
_SEARCH_WINDOW = 5, 5
_FIT_SIGMA = 0.8
_DAMPING = 8
_NOISE = 10
"""A squared difference of levels up to this is noise, and not a sign of a wrong vector."""
_LONGEST_STEP = 2
_EDGE_SLACK = 1.5
"""Up to this many pixels outside the frame, its border is still a fair guess."""


@dataclass(frozen=True)
class _Step:
    detail: int
    """Luma pixels along a cell's side."""
    reaches: tuple[int, ...] = ()
    """How far away, in cells, a better vector is looked for. With none, vectors are fitted."""


@dataclass(frozen=True)
class _Effort:
    most_pixels: float
    cell: int
    steps: tuple[_Step, ...]
    interpolation: int


_START = _Step(1, (4, 12)), _Step(2), _Step(2, (2, 6)), _Step(2)
_THOROUGH = *_START, _Step(2), _Step(2, (1, 3)), _Step(4), _Step(4), _Step(4)
_QUICK = *_START, _Step(2, (1, 3)), _Step(4)
_EFFORTS = (
    _Effort(864 * 512, CELL, _THOROUGH, cv2.INTER_LANCZOS4),
    _Effort(1280 * 768, 2 * CELL, _THOROUGH, cv2.INTER_CUBIC),
    _Effort(2048 * 1088, 2 * CELL, _QUICK, cv2.INTER_LINEAR),
    _Effort(np.inf, 4 * CELL, _QUICK, cv2.INTER_LINEAR),
)
"""Larger frames get less work per pixel, to keep the time near that of a small one."""


def align_refined(first: Image, last: Image, vectors: Vectors) -> Aligner:
    """The motion is fitted halfway between the frames, and serves every time."""
    height, width = first.shape[:2]
    effort = next(item for item in _EFFORTS if width * height <= item.most_pixels)
    cell = min(effort.cell, width // 2, height // 2)
    cells = median(_filled(paint_cells(vectors, width, height, True, cell)))
    # From here on a vector is half the motion, in cells. The encoder's sit on the last frame.
    rows, columns = cells.shape[:2]
    to_pixels = np.array([width / columns, height / rows], np.float32)
    cells /= 2 * to_pixels
    cells = sample(cells, cells[..., 0], cells[..., 1])

    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (first, last)]
    lumas = {}
    for detail in sorted({step.detail for step in effort.steps}, reverse=True):
        size = detail * columns, detail * rows
        greys = [cv2.resize(grey, size, interpolation=cv2.INTER_AREA) for grey in greys]
        lumas[detail] = greys[0].astype(np.float32), greys[1].astype(np.float32)
    for step in effort.steps:
        if step.reaches:
            cells = median(_best_nearby(cells, *lumas[step.detail], step))
        else:
            cells = _fitted(cells, *lumas[step.detail], step.detail)
    return partial(_meet, first, last, cells * to_pixels, effort.interpolation)


def _filled(cells: Floats) -> Floats:
    """Fill each cell that has no vector with the mean of the nearest that do (push-pull)."""
    known = ~np.isnan(cells[..., 0])
    if known.all() or not known.any():
        return np.nan_to_num(cells)
    rows, columns = known.shape
    half = (columns + 1) // 2, (rows + 1) // 2
    weighted = np.dstack([np.nan_to_num(cells), known.astype(np.float32)])
    coarse = cv2.resize(weighted, half, interpolation=cv2.INTER_AREA)
    with np.errstate(invalid="ignore"):
        around = _filled(coarse[..., :2] / coarse[..., 2:])
    return np.where(known[..., None], cells, enlarge(around, columns, rows))


def _both_ways(cells: Floats, detail: int) -> list[Floats]:
    """Return the flows from the middle frame to the first and to the last, at this detail."""
    (rows, columns), flow = cells.shape[:2], cells * detail
    return [enlarge(way, columns * detail, rows * detail) for way in (-flow, flow)]


def _moved(
    first: Image, last: Image, ways: list[Floats], how: int = cv2.INTER_LINEAR
) -> list[Image]:
    how |= cv2.WARP_RELATIVE_MAP
    # Not an empty array, with which OpenCV 5.0 warps wrongly. Its stubs do not allow None.
    no_second_map: Any = None
    return [
        cv2.remap(image, way, no_second_map, how, borderMode=cv2.BORDER_REPLICATE)
        for image, way in zip((first, last), ways, strict=True)
    ]


def _per_cell(values: Floats, cells: Floats) -> Floats:
    return cv2.resize(values, cells.shape[1::-1], interpolation=cv2.INTER_AREA)


def _best_nearby(cells: Floats, first: Floats, last: Floats, step: _Step) -> Floats:
    """Give each cell the vector, its own or a neighbour's, under which the frames agree best."""
    (rows, columns), far, detail = cells.shape[:2], max(step.reaches), step.detail
    padded = cv2.copyMakeBorder(cells, far, far, far, far, cv2.BORDER_REPLICATE)
    fine = _both_ways(padded, detail)

    def mismatch(top: int, left: int) -> Floats:
        y, x = top * detail, left * detail
        ways = [way[y : y + rows * detail, x : x + columns * detail] for way in fine]
        return cv2.blur(_per_cell(cv2.absdiff(*_moved(first, last, ways)), cells), _SEARCH_WINDOW)

    best = cells.copy()
    least: Floats = mismatch(far, far) * _OWN_ADVANTAGE
    for reach in step.reaches:
        for down, across in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            top, left = far + down * reach, far + across * reach
            tried = mismatch(top, left)
            neighbours = padded[top : top + rows, left : left + columns]
            cv2.copyTo(neighbours, (tried < least).view(np.uint8), best)
            least = cv2.min(least, tried)
    return best


def _fitted(cells: Floats, first: Floats, last: Floats, detail: int) -> Floats:
    """Refit each cell's vector by one symmetric Lucas-Kanade step over its neighbourhood."""
    early, late = _moved(first, last, _both_ways(cells, detail))
    change, total = late - early, early + late
    x, y = (cv2.Sobel(total, -1, dx, 1 - dx, ksize=1, scale=0.25) for dx in (1, 0))
    products = (x, x), (x, y), (y, y), (x, change), (y, change), (change, change)
    xx, xy, yy, xt, yt, tt = (_per_cell(left * right, cells) for left, right in products)
    u, v = cv2.split(cells * (2 * detail))  # the whole motion, in these frames' pixels
    # Where the frames disagree anyway, as at an occlusion, a cell has less say.
    weight = np.sqrt(_NOISE / (_NOISE + tt + (xx + yy) / 2))
    xx, yy = xx + _DAMPING, yy + _DAMPING
    xx, xy, yy, xt, yt = (
        cv2.GaussianBlur(term * weight, (0, 0), _FIT_SIGMA)
        for term in (xx, xy, yy, xx * u + xy * v - xt, xy * u + yy * v - yt)
    )
    determinant = xx * yy - xy * xy
    steps = [(yy * xt - xy * yt) / determinant - u, (xx * yt - xy * xt) / determinant - v]
    return cells + np.clip(cv2.merge(steps), -_LONGEST_STEP, _LONGEST_STEP) / (2 * detail)


def _meet(first: Image, last: Image, cells: Floats, how: int, t: float) -> tuple[Image, Image]:
    """Warp both frames to time `t`. Where one is read beyond its edge, use the other."""
    height, width = first.shape[:2]
    moves = cells * (-2 * t), cells * (2 - 2 * t)
    ways = [enlarge(move, width, height) for move in moves]
    early, late = _moved(first, last, ways, how)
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
