"""Moving both frames halfway along the encoder's vectors.

Note [Block position]: FFmpeg gives a block's centre. ANVIL's training and scoring scripts read it
as the top-left corner, which shifts the field by half a block and leaves gaps. The official weights
were trained on that, so `paper` repeats it; `centre` reads the position rightly.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion.vectors import Vectors

CELL = 4
"""The field is smoothed on a grid this many times coarser than the frame."""


def paint_cells(vectors: Vectors, width: int, height: int, centred: bool) -> Floats:
    """Motion from the first frame to the last, in pixels, per cell; NaN where no block lies.

    This equals painting every block at full size, later ones on top, and then shrinking the
    picture by nearest neighbour, but touches only the pixels that the shrinking would keep.
    """
    block_width, block_height, left, top = vectors[:, :4].T
    if centred:
        left, top = left - block_width // 2, top - block_height // 2
    columns, rows = _kept_pixels(width), _kept_pixels(height)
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


def _kept_pixels(side: int) -> Floats:
    positions = np.arange(side, dtype=np.float32)[None]
    return cv2.resize(positions, (side // CELL, 1), interpolation=cv2.INTER_NEAREST)[0]


def smooth_field(cells: Floats, width: int, height: int) -> Floats:
    """Median, blur, and enlarge to the frame's size. Cells without a vector count as still."""
    # The author's median is SciPy's, whose border differs from OpenCV's.
    mirrored = cv2.copyMakeBorder(np.nan_to_num(cells), 2, 2, 2, 2, cv2.BORDER_REFLECT)
    median = cv2.merge([cv2.medianBlur(plane, 5)[2:-2, 2:-2] for plane in cv2.split(mirrored)])
    return cv2.resize(cv2.GaussianBlur(median, (0, 0), 2), (width, height))


def meet_halfway(first: Image, last: Image, field: Floats) -> tuple[Image, Image]:
    height, width = field.shape[:2]
    half_x, half_y = (plane / 2 for plane in cv2.split(field))
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    sample = partial(cv2.remap, interpolation=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return sample(first, x - half_x, y - half_y), sample(last, x + half_x, y + half_y)


def _align(first: Image, last: Image, vectors: Vectors, centred: bool) -> tuple[Image, Image]:
    height, width = first.shape[:2]
    cells = paint_cells(vectors, width, height, centred)
    return meet_halfway(first, last, smooth_field(cells, width, height))


DEFAULT_PREALIGNMENT = "paper"
PREALIGNMENTS: dict[str, Callable[[Image, Image, Vectors], tuple[Image, Image]]] = {
    "paper": partial(_align, centred=False),
    "centre": partial(_align, centred=True),
}
