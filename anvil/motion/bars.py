"""Black bars at a frame's edges, from letterboxing or analogue blanking. They never move."""

import cv2
import numpy as np

from anvil.images import Floats, Image

_SAMPLES = 64
_BLACK, _LIT = 24, 40
"""Mean levels of a line. A bar ends abruptly, where a dark picture brightens gradually."""
_RAMP, _DIMMED = 3, 0.85
"""Up to so many lines beside a bar, or at the edge itself, are dimmed below this share."""


def inside_bars(first: Image, last: Image) -> tuple[slice, slice]:
    """Return the rows and the columns that hold the picture."""
    height, width = first.shape[:2]
    extents = []
    for axis, size in (1, (_SAMPLES, height)), (0, (width, _SAMPLES)):
        sparse = (cv2.resize(x, size, interpolation=cv2.INTER_NEAREST) for x in (first, last))
        levels = np.max([cv2.cvtColor(x, cv2.COLOR_RGB2GRAY).mean(axis) for x in sparse], 0)
        extents.append(slice(_bar_width(levels), len(levels) - _bar_width(levels[::-1])))
    return extents[0], extents[1]


def _bar_width(levels: Floats) -> int:
    black = int(np.argmax(levels > _BLACK))
    if black + _RAMP > 0.4 * len(levels) or (picture := levels[black + _RAMP]) < _LIT:
        return 0
    return black + int(np.argmax(levels[black:] >= _DIMMED * picture))
