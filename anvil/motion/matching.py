"""Judging and improving a motion field by how well it makes two frames agree.

A field here has one vector for each cell: half the motion from the first frame to the last,
measured in cells. Its cells lie in the frame at some time `t`. A detail is the number of luma
pixels along a cell's side, and is a power of two.

Note [Repeating patterns]: a fine pattern, such as a tower's windows, turns into a moire when it is
shrunk, and the moire moves another way. A fit that follows it ends a whole period from the truth.
The frames agree there too, but halfway between them the pattern is inverted. So the lumas are
blurred before they are shrunk, and at fine detail a vector has to beat the encoder's clearly.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion import MIDPOINT
from anvil.motion.fields import enlarge, median

_SIDES = (0, 1), (0, -1), (1, 0), (-1, 0)
_LOW_PASS = 1.0
_WINDOW = 5
_TO_BEAT_OWN = 0.95
_UNSEEN = 14
"""The largest mismatch, in levels, of a vector that leaves the frame and so cannot be judged."""
_LIGHTING = 0.5
"""This share of a broad difference between the frames is put down to light, and not to motion."""
_NOISE = 10
"""A squared difference of levels up to this is noise, and not a sign of a wrong vector."""
_FIT_SIGMA = 0.5
_SMOOTHNESS, _FLAT = 2, 0.1
_SWEEPS = 5
_LONGEST_STEP = 2


@dataclass(frozen=True)
class Step:
    detail: int
    reaches: tuple[int, ...] = ()
    """How far away, in cells, a better vector is looked for. With none, vectors are fitted."""


@dataclass(frozen=True)
class Lumas:
    """Both frames in grey, by their detail."""

    levels: dict[int, list[Floats]]

    @classmethod
    def of(cls, frames: Iterable[Image], columns: int, rows: int, finest: int) -> "Lumas":
        greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
        size, detail = (finest * columns, finest * rows), finest
        levels = {finest: [shrunk(grey, size).astype(np.float32) for grey in greys]}
        while detail := detail // 2:
            soft = (cv2.GaussianBlur(luma, (5, 5), _LOW_PASS) for luma in levels[2 * detail])
            levels[detail] = [shrunk(luma, (detail * columns, detail * rows)) for luma in soft]
        return cls(levels)

    def split(self) -> "Lumas":
        """Return the same lumas for cells of half the side."""
        return Lumas({detail // 2: both for detail, both in self.levels.items() if detail > 1})

    def mismatch(self, cells: Floats, detail: int, t: float = MIDPOINT) -> Floats:
        """Return how far the moved frames differ around each cell, in levels."""
        early, late = moved(self.levels[detail], both_ways(cells, detail, t))
        levels = _per_cell(cv2.absdiff(early, late), cells)
        cv2.copyTo(np.minimum(levels, _UNSEEN), _leaves_frame(cells, t), levels)
        return cv2.blur(levels, (_WINDOW, _WINDOW))

    def best(
        self, cells: Floats, others: Iterable[Floats], share: float, detail: int, t: float
    ) -> Floats:
        """Give each cell the best of `others`, if its mismatch is below `share` of its own."""
        best = cells.copy()
        least: Floats = self.mismatch(cells, detail, t) * share
        for other in others:
            tried = self.mismatch(other, detail, t)
            cv2.copyTo(other, (tried < least).view(np.uint8), best)
            least = cv2.min(least, tried)
        return best

    def improved(self, cells: Floats, steps: Iterable[Step], t: float = MIDPOINT) -> Floats:
        for step in steps:
            if step.reaches:
                others = neighbours(cells, step.reaches)
                cells = median(self.best(cells, others, _TO_BEAT_OWN, step.detail, t))
            else:
                cells = self._fitted(cells, step.detail, t)
        return cells

    def _fitted(self, cells: Floats, detail: int, t: float) -> Floats:
        """Take one Gauss-Newton step towards a field that fits, and is smooth but for its edges."""
        early, late = moved(self.levels[detail], both_ways(cells, detail, t))
        change = late - early
        change = cv2.scaleAdd(cv2.blur(change, (9, 9)), -_LIGHTING, change)
        x, y = _slopes(cv2.addWeighted(early, 0.5, late, 0.5, 0))
        products = (x, x), (x, y), (y, y), (x, change), (y, change), (change, change)
        xx, xy, yy, xt, yt, tt = (_per_cell(left * right, cells) for left, right in products)
        start = cells * (2 * detail)  # the whole motion, in these frames' pixels
        u, v = cv2.split(start)
        # Where the frames disagree anyway, as at an occlusion, a cell has less say.
        say = 1 / np.sqrt(_NOISE + tt + (xx + yy) / 2)
        say[_leaves_frame(cells, t) > 0] = 0
        xx, xy, yy, xt, yt = (
            cv2.GaussianBlur(term * say, (3, 3), _FIT_SIGMA)
            for term in (xx, xy, yy, xx * u + xy * v - xt, xy * u + yy * v - yt)
        )
        pull = _SMOOTHNESS / np.sqrt(_FLAT + sum(s * s for s in (*_slopes(u), *_slopes(v))))
        around = _nearby(pull)
        xx, yy = xx + around, yy + around
        # Rounding can undercut this bound at a strong straight edge.
        determinant = np.maximum(xx * yy - xy * xy, around * around)
        xx, xy, yy = xx / determinant, xy / determinant, yy / determinant
        for _ in range(_SWEEPS):
            across, down = xt + _nearby(pull * u), yt + _nearby(pull * v)
            u, v = yy * across - xy * down, xx * down - xy * across
        step = np.clip(cv2.merge([u, v]) - start, -_LONGEST_STEP, _LONGEST_STEP)
        return cells + step / (2 * detail)


def shrunk(image: Any, size: tuple[int, int]) -> Any:
    """Shrink by halves, which OpenCV does far faster than it averages other areas."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = enlarge(image, image.shape[1] // 2, image.shape[0] // 2)
    return image if image.shape[1::-1] == size else enlarge(image, *size)


def neighbours(cells: Floats, reaches: tuple[int, ...]) -> list[Floats]:
    """Return the field shifted to each side by each of these numbers of cells."""
    (rows, columns), far = cells.shape[:2], max(reaches, default=0)
    padded = cv2.copyMakeBorder(cells, far, far, far, far, cv2.BORDER_REPLICATE)
    corners = [(far + y * reach, far + x * reach) for reach in reaches for y, x in _SIDES]
    return [padded[top : top + rows, left : left + columns] for top, left in corners]


def filled(cells: Floats) -> Floats:
    """Fill each cell that has no vector with the mean of the nearest that do (push-pull)."""
    known = ~np.isnan(cells[..., 0])
    if known.all() or not known.any():
        return np.nan_to_num(cells)
    rows, columns = known.shape
    half = (columns + 1) // 2, (rows + 1) // 2
    weighted = np.dstack([np.nan_to_num(cells), known.astype(np.float32)])
    coarse = cv2.resize(weighted, half, interpolation=cv2.INTER_AREA)
    with np.errstate(invalid="ignore"):
        around = filled(coarse[..., :2] / coarse[..., 2:])
    return np.where(known[..., None], cells, enlarge(around, columns, rows))


def retimed(cells: Floats, by: float) -> Floats:
    """Move a field's cells along with the motion, to a time that is later by `by`."""
    return moved([cells], [cells * (-2 * by)])[0] if by else cells


def both_ways(cells: Floats, detail: int, t: float) -> list[Floats]:
    """Return the flows from time `t` to the first frame and to the last, at this detail."""
    rows, columns = cells.shape[:2]
    flow = enlarge(cells, columns * detail, rows * detail)
    return [flow * (-2 * t * detail), flow * ((2 - 2 * t) * detail)]


def moved(images: Iterable[Any], ways: list[Floats], how: int = cv2.INTER_LINEAR) -> list[Any]:
    how |= cv2.WARP_RELATIVE_MAP
    # Not an empty array, with which OpenCV 5.0 warps wrongly. Its stubs do not allow None.
    no_second_map: Any = None
    return [
        cv2.remap(image, way, no_second_map, how, borderMode=cv2.BORDER_REPLICATE)
        for image, way in zip(images, ways, strict=True)
    ]


@lru_cache(8)
def places(rows: int, columns: int) -> Floats:
    """Return each cell's own column and row."""
    return cv2.merge(np.meshgrid(np.arange(columns, dtype="f4"), np.arange(rows, dtype="f4")))


def _leaves_frame(cells: Floats, t: float) -> Image:
    rows, columns = cells.shape[:2]
    ends = (cv2.scaleAdd(cells, way, places(rows, columns)) for way in (-2 * t, 2 - 2 * t))
    early, late = (cv2.inRange(end, (-0.5, -0.5), (columns - 0.5, rows - 0.5)) for end in ends)
    return cv2.bitwise_not(cv2.bitwise_and(early, late))


def _per_cell(values: Floats, cells: Floats) -> Floats:
    return shrunk(values, (cells.shape[1], cells.shape[0]))


def _slopes(plane: Floats) -> list[Floats]:
    return [cv2.Sobel(plane, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0)]


def _nearby(plane: Floats) -> Floats:
    return cv2.blur(plane, (3, 3))
