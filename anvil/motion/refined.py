"""Refined prealignment: the encoder's vectors, mended and then checked against the pixels.

All steps work on the grid of 4x4 cells, and nothing changes in the network that follows.
"""

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion.fields import CELL, enlarge, median, meet_halfway, paint_cells
from anvil.motion.vectors import Vectors

_REACHES = 4, 12
"""How far away, in cells, a better vector is looked for."""
_LUCAS_KANADE_STEPS = 2


def align_refined(first: Image, last: Image, vectors: Vectors) -> tuple[Image, Image]:
    height, width = first.shape[:2]
    cells = median(_filled(paint_cells(vectors, width, height, centred=True)))
    rows, columns = cells.shape[:2]
    halves = [_luma(image, (2 * columns, 2 * rows)) for image in (first, last)]
    quarters = [cv2.resize(half, (columns, rows), interpolation=cv2.INTER_AREA) for half in halves]
    cells = cv2.GaussianBlur(median(_best_nearby(cells, quarters[0], quarters[1])), (0, 0), 1)
    for _ in range(_LUCAS_KANADE_STEPS):
        cells = cells + _lucas_kanade(cells, halves[0], halves[1])
    return meet_halfway(first, last, enlarge(cells, width, height), cv2.INTER_CUBIC)


def _luma(image: Image, size: tuple[int, int]) -> Floats:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def _filled(cells: Floats) -> Floats:
    """Push-pull: an intra block takes the mean motion of its nearest surroundings that have any."""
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


def _best_nearby(cells: Floats, first: Floats, last: Floats) -> Floats:
    """For each cell, its own vector or a neighbour's: that under which the frames agree best."""
    rows, columns = first.shape
    far = max(_REACHES)
    padded = cv2.copyMakeBorder(cells, far, far, far, far, cv2.BORDER_REPLICATE)
    offsets = [(0, 0)] + [
        (y * r, x * r) for r in _REACHES for y, x in ((0, 1), (0, -1), (1, 0), (-1, 0))
    ]
    best = cells.copy()
    least: Floats = np.full(first.shape, np.inf, np.float32)
    for down, across in offsets:
        tried = padded[far + down :][:rows, far + across :][:, :columns]
        mismatch = cv2.blur(cv2.absdiff(*meet_halfway(first, last, tried / CELL)), (7, 7))
        cv2.copyTo(tried, (mismatch < least).view(np.uint8), best)
        least = cv2.min(least, mismatch)
    return best


def _lucas_kanade(cells: Floats, first: Floats, last: Floats) -> Floats:
    """One symmetric step on half-size frames. The result is in full-size pixels."""
    early, late = meet_halfway(first, last, enlarge(cells / 2, first.shape[1], first.shape[0]))
    change, mean = late - early, (early + late) / 2
    x, y = (cv2.Sobel(mean, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))

    def window(product: Floats) -> Floats:
        per_cell = cv2.resize(product, cells.shape[1::-1], interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(per_cell, (0, 0), 2)

    # Where the frames disagree anyway, as at an occlusion, the step is held back.
    damping = 2 + window(change * change) / 4
    xx, xy, yy = window(x * x) + damping, window(x * y), window(y * y) + damping
    xt, yt = window(x * change), window(y * change)
    determinant = xx * yy - xy * xy
    step = cv2.merge([(xy * yt - yy * xt) / determinant, (xy * xt - xx * yt) / determinant])
    return 2 * np.clip(step, -1, 1)
