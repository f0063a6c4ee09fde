"""Motion fields: painting them from vectors, smoothing them, and moving frames along them."""

from collections.abc import Callable

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion.vectors import Vectors

Aligner = Callable[[float], tuple[Image, Image]]
"""Moves two frames to a time `t`, along motion that was found once for all times."""

CELL = 4
"""The field is smoothed on a grid this many times coarser than the frame."""


def paint_cells(
    vectors: Vectors, width: int, height: int, centred: bool, cell: int = CELL
) -> Floats:
    """Return each cell's motion from the first frame to the last, in pixels, or NaN for none.

    This equals painting every block at full size, later ones on top, and then shrinking the
    picture by nearest neighbour, but touches only the pixels that the shrinking would keep.
    """
    block_width, block_height, left, top = vectors[:, :4].T
    if centred:
        left, top = left - block_width // 2, top - block_height // 2
    columns, rows = _kept_pixels(width, cell), _kept_pixels(height, cell)
    first_column, end_column = np.searchsorted(columns, [left, left + block_width])
    first_row, end_row = np.searchsorted(rows, [top, top + block_height])

    owner = np.full(len(rows) * len(columns), -1)
    for down in range((end_row - first_row).max(initial=0)):
        for across in range((end_column - first_column).max(initial=0)):
            row, column = first_row + down, first_column + across
            blocks = np.flatnonzero((row < end_row) & (column < end_column))
            np.maximum.at(owner, row[blocks] * len(columns) + column[blocks], blocks)

    motion = -vectors[:, 4:6] / vectors[:, 6:7]
    with_gap = np.vstack([motion, [np.nan, np.nan]]).astype(np.float32)
    return with_gap[owner].reshape(len(rows), len(columns), 2)


def _kept_pixels(side: int, cell: int) -> Floats:
    positions = np.arange(side, dtype=np.float32)[None]
    return cv2.resize(positions, (side // cell, 1), interpolation=cv2.INTER_NEAREST)[0]


def median(cells: Floats) -> Floats:
    """Apply a 5x5 median filter with a mirrored border, as ANVIL's author does with SciPy."""
    mirrored = cv2.copyMakeBorder(cells, 2, 2, 2, 2, cv2.BORDER_REFLECT)
    return cv2.merge([cv2.medianBlur(plane, 5)[2:-2, 2:-2] for plane in cv2.split(mirrored)])


def enlarge(cells: Floats, width: int, height: int, how: int = cv2.INTER_LINEAR) -> Floats:
    return cv2.resize(cells, (width, height), interpolation=how)


def sample(image: Image, across: Floats, down: Floats, how: int = cv2.INTER_LINEAR) -> Image:
    """Read the image at each pixel's own position plus these offsets."""
    height, width = across.shape
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(image, x + across, y + down, how, borderMode=cv2.BORDER_REPLICATE)


def align_at(first: Image, last: Image, field: Floats, t: float) -> tuple[Image, Image]:
    """Move both frames to time `t` along `field`, the motion from the first to the last."""
    x, y = cv2.split(field)
    return sample(first, x * -t, y * -t), sample(last, x * (1 - t), y * (1 - t))
