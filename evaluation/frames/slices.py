"""A slice through time: the pixels along one line, from each of many consecutive frames."""

import math
from collections.abc import Iterable

import numpy as np

from anvil.errors import AnvilError
from anvil.images import Image

Line = tuple[int, int, int, int]
"""The x and y of its first pixel, and those of its last."""


def time_slice(images: Iterable[Image], line: Line) -> Image:
    """Return a row for each image, with a column for each pixel of the line's length.

    Each sample is the nearest pixel. Interpolating would hide the blur that is being looked for.
    """
    x0, y0, x1, y1 = line
    rows = []
    for image in images:
        height, width = image.shape[:2]
        if min(line) < 0 or max(x0, x1) >= width or max(y0, y1) >= height:
            raise AnvilError(f"The line leaves the frame, which is {width}x{height}.")
        count = round(math.hypot(x1 - x0, y1 - y0)) + 1
        xs, ys = np.floor(np.linspace((x0, y0), (x1, y1), count) + 0.5).astype(int).T
        rows.append(image[ys, xs])
    return np.stack(rows)
