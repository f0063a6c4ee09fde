"""Other accounts of the same motion, and their weighted mean where they differ from the main one.

Note [Rivals]: at an occlusion, or where motion is fast, no one field is right. Fields that were
found in other ways are wrong in other ways, so the mean of their pictures is nearer the truth. A
rival is searched for in an input frame: halfway between the inputs, a bold search erases objects,
because the background behind them matches too.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion import MIDPOINT
from anvil.motion.fields import enlarge, median
from anvil.motion.matching import (
    Lumas,
    Step,
    both_ways,
    filled,
    moved,
    neighbours,
    places,
    retimed,
    shrunk,
)

_SHIFTS = 2
_TAPER = 0.25
"""A power of the Hann window. A low one leaves enough of the borders to find long shifts."""
_MAIN_WEIGHT, _RIVAL_WEIGHT, _NEIGHBOUR_WEIGHT = 2, 2, 1
_FLOOR = 1
"""It is added to a mismatch, in levels, before a weight is divided by it."""
_BEYOND_EDGE = 0.01
"""The weight of what is read beyond a frame's edge."""


def main_shifts(lumas: Lumas) -> Floats:
    """Return the vectors that most of the picture follows, however long, by phase correlation."""
    rows, columns = lumas.levels[1][0].shape
    size = [cv2.getOptimalDFTSize(side * 5 // 4) for side in (rows, columns)]
    window = np.outer(np.hanning(rows), np.hanning(columns)) ** _TAPER
    first, last = (np.fft.rfft2((x - x.mean()) * window, size) for x in lumas.levels[1])
    cross = last * first.conj()
    sharp = np.fft.fftshift(np.fft.irfft2(cross / (abs(cross) + 1e-3), size))
    surface = cv2.GaussianBlur(sharp.astype(np.float32), (0, 0), 1)
    y, x = np.nonzero((surface > 0) & (surface == cv2.dilate(surface, np.ones((5, 5)))))
    highest = np.argsort(-surface[y, x], kind="stable")[:_SHIFTS]
    return (np.c_[x - size[1] // 2, y - size[0] // 2][highest] / 2).astype(np.float32)


def rival(lumas: Lumas, start: Floats, shifts: Floats, steps: tuple[Step, ...], t: int) -> Floats:
    """Search from `start` in the input at time `t`, and return the field at the midpoint."""
    wholes = (np.tile(shift, (*start.shape[:2], 1)) for shift in shifts)
    cells = lumas.improved(median(lumas.best(start, wholes, 1, 1, t)), steps, t)
    return median(filled(_carried(cells, lumas.mismatch(cells, 2, t), MIDPOINT - t)))


def _carried(cells: Floats, mismatch: Floats, by: float) -> Floats:
    """Carry each vector along itself. Where several land, the best stays; where none does, NaN."""
    rows, columns = mismatch.shape
    x, y = np.rint(places(rows, columns) + cells * (2 * by)).astype(int).reshape(-1, 2).T
    ranked = np.argsort(mismatch, axis=None, kind="stable")
    ranks = np.flatnonzero(((x >= 0) & (x < columns) & (y >= 0) & (y < rows))[ranked])
    winner = np.full(rows * columns, rows * columns)
    np.minimum.at(winner, (y * columns + x)[ranked[ranks]], ranks)
    with_gap = np.vstack([cells.reshape(-1, 2)[ranked], np.full(2, np.nan, np.float32)])
    return with_gap[winner].reshape(cells.shape)


@dataclass(frozen=True)
class Rivals:
    lumas: Lumas
    fields: list[Floats]
    """They lie at the midpoint."""
    reaches: tuple[int, ...]
    """The main field, shifted by so many cells, competes too. That softens its edges."""
    detail: int
    pictures: list[Floats]
    """Both frames from `picture`."""

    def correction(self, main: Floats, t: float) -> Floats:
        """Return what the mean of all fields' pictures adds to that of `main`, which is at `t`."""
        rows, columns = self.fields[0].shape[:2]
        main = shrunk(main, (columns, rows)) * (columns / main.shape[1])
        entries = [(retimed(field, t - MIDPOINT), _RIVAL_WEIGHT) for field in self.fields]
        entries += [(field, _NEIGHBOUR_WEIGHT) for field in neighbours(main, self.reaches)]
        own = self._blend(main, t)
        total = own * self._weight(main, _MAIN_WEIGHT, t)
        for field, weight in entries:
            cv2.accumulateProduct(self._blend(field, t), self._weight(field, weight, t), total)
        return cv2.cvtColor(_colours(total) - _colours(own), cv2.COLOR_RGBA2RGB)

    def _blend(self, field: Floats, t: float) -> Floats:
        early, late = moved(self.pictures, [way + 1 for way in both_ways(field, self.detail, t)])
        return cv2.addWeighted(early, 1 - t, late, t, 0)

    def _weight(self, field: Floats, weight: float, t: float) -> Floats:
        cells = weight / (self.lumas.mismatch(field, self.detail, t) + _FLOOR)
        rows, columns = cells.shape
        return cv2.merge([enlarge(cells, columns * self.detail, rows * self.detail)] * 4)


def picture(frame: Image, size: tuple[int, int]) -> Floats:
    """Shrink the frame and give it a faint rim. Its colours are multiplied by a fourth channel."""
    opaque = cv2.cvtColor(shrunk(frame, size).astype(np.float32), cv2.COLOR_RGB2RGBA)
    rimmed: Floats = cv2.copyMakeBorder(opaque, 1, 1, 1, 1, cv2.BORDER_REPLICATE) * _BEYOND_EDGE
    rimmed[1:-1, 1:-1] = opaque
    return rimmed


def _colours(weighted: Floats) -> Floats:
    return weighted / cv2.merge([cv2.extractChannel(weighted, 3)] * 4)
