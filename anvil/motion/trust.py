"""Whether the vectors that came with a video describe the step from its previous frame.

FFmpeg exports a vector's direction in time, but not the frame that it points to. The pixels tell:
a decoded block is close to its prediction, so it resembles its reference more than any other frame.
"""

from collections import deque

import av
import cv2
import numpy as np
from av.video.frame import PictureType

from anvil.images import Floats, Image
from anvil.motion.vectors import Vectors, vector_rows

REMEMBERED = 4
"""A frame's verdict depends on so many frames before it."""
_BLOCKS = 1024
"""At most so many blocks are checked, at 4x4 points each."""
_POINTS = (np.arange(4, dtype=np.float32) - 1.5) / 4
_LEAST_COVERAGE, _MOST_STRAYS = 0.8, 0.05


class VectorChecker:
    """Sees every frame of a stream in display order, and judges the vectors of each."""

    def __init__(self) -> None:
        self._earlier: deque[Image] = deque(maxlen=REMEMBERED)
        self._follows_b_frame = False

    def trusted_vectors(self, frame: av.VideoFrame, grey: Image) -> Vectors | None:
        vectors = vector_rows(frame, -1)
        # A B-frame's blocks look both ways, and the P-frame after it looks past it.
        is_plain = frame.pict_type == PictureType.P and not self._follows_b_frame
        is_trusted = (
            is_plain
            and len(self._earlier) > 0
            and _coverage(vectors, grey) >= _LEAST_COVERAGE
            and _stray_share(vectors, grey, list(self._earlier)) <= _MOST_STRAYS
        )
        self._follows_b_frame = frame.pict_type == PictureType.B
        self._earlier.appendleft(grey)
        return vectors if is_trusted else None


def _coverage(vectors: Vectors, grey: Image) -> float:
    """Return the share of the coded frame that has a vector."""
    height, width = (side + -side % 16 for side in grey.shape)
    return float(vectors[:, 0] @ vectors[:, 1]) / (width * height)


def _stray_share(vectors: Vectors, grey: Image, earlier: list[Image]) -> float:
    """Return the share of the area whose vectors fit an older frame better than `earlier[0]`."""
    blocks = vectors[:: len(vectors) // _BLOCKS + 1].astype(np.float32)
    width, height, left, top, across, down, scale = blocks.T[..., None]
    x = np.floor(left + width * np.tile(_POINTS, 4))
    y = np.floor(top + height * np.repeat(_POINTS, 4))
    seen = _read(grey, x, y)
    source = x + across / scale, y + down / scale
    errors = [np.abs(_read(image, *source) - seen).mean(1) for image in earlier]
    strays = errors[0] > 1.5 * np.min(errors, 0) + 1
    return float(np.average(strays, weights=(width * height)[:, 0]))


def _read(image: Image, x: Floats, y: Floats) -> Floats:
    read = cv2.remap(image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return read.astype(np.float32)
