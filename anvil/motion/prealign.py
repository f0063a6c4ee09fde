"""Prealignment: moving both frames along the encoder's vectors to the time of the wanted frame.

Note [Block position]: FFmpeg gives a block's centre. ANVIL's training and scoring scripts read it
as the top-left corner, which shifts the field by half a block and leaves gaps. The official weights
were trained on that, so `paper` repeats it; `centre` reads the position rightly.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion.fields import Aligner, align_at, enlarge, median, paint_cells
from anvil.motion.refined import align_refined
from anvil.motion.vectors import Vectors


def smooth_field(cells: Floats, width: int, height: int) -> Floats:
    """Smooth the field as ANVIL's author does. Cells without a vector count as still."""
    return enlarge(cv2.GaussianBlur(median(np.nan_to_num(cells)), (0, 0), 2), width, height)


def _held_field(cells: Floats, width: int, height: int) -> Floats:
    return enlarge(np.nan_to_num(cells), width, height, cv2.INTER_NEAREST)


def _median_field(cells: Floats, width: int, height: int) -> Floats:
    return enlarge(median(np.nan_to_num(cells)), width, height)


def _align(
    to_field: Callable[[Floats, int, int], Floats],
    centred: bool,
    first: Image,
    last: Image,
    vectors: Vectors,
) -> Aligner:
    height, width = first.shape[:2]
    cells = paint_cells(vectors, width, height, centred)
    return partial(align_at, first, last, to_field(cells, width, height))


PREALIGNMENTS: dict[str, Callable[[Image, Image, Vectors], Aligner] | None] = {
    "none": None,
    "hold": partial(_align, _held_field, False),
    "median": partial(_align, _median_field, False),
    "paper": partial(_align, smooth_field, False),
    "centre": partial(_align, smooth_field, True),
    "refined": align_refined,
}
"""Each adds one improvement to the one before it. They take two frames and their vectors."""
