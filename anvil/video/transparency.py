"""Transparent pixels are shown over black, in video and in images alike.

The colour under a transparent pixel is whatever its encoder left there, and no viewer sees it.
"""

import av
import cv2
import numpy as np

from anvil.images import Image

TRANSPARENT = "Any transparency is shown over black."


def over_black(rgb: Image, alpha: Image) -> Image:
    return cv2.multiply(rgb, cv2.merge([alpha] * 3), scale=1 / 255)


def has_alpha(frame: av.VideoFrame) -> bool:
    if frame.format.has_palette:
        return bool(np.frombuffer(bytes(frame.planes[1]), np.uint32).min() >> 24 < 255)
    return len(frame.format.components) in (2, 4)


def uses_alpha(frame: av.VideoFrame) -> bool:
    """Whether it has alpha that shows anything. Recorders leave an unused fourth byte at zero."""
    return has_alpha(frame) and bool(frame.to_ndarray(format="rgba")[..., 3].any())
