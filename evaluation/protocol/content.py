"""How detailed a true frame is, and how much of it its neighbours do not both show."""

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion.fields import sample

_LEAST_LEVELS, _LEAST_RATIO = 8, 3


def texture(image: Image) -> float:
    """Return the mean difference between neighbouring pixels, in grey levels."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    steps = (grey[:, 1:], grey[:, :-1]), (grey[1:], grey[:-1])
    return float(np.mean([cv2.norm(a, b, cv2.NORM_L1) / a.size if a.size else 0 for a, b in steps]))


def occlusion(middle: Image, sides: list[Image], flows: list[Floats]) -> float:
    """Return the share of `middle` that can be found in one of its two neighbours only.

    The flow into a frame that hides a pixel is meaningless there, so each neighbour is also
    searched along the other's flow, reversed. What neither explains, such as noise, does not
    count, and nor does what crosses the frame's edge, or every pan would be an occlusion.
    """
    height, width = middle.shape
    x, y = np.arange(width), np.arange(height)[:, None]
    errors, inside = [], np.ones(middle.shape, bool)
    for side, own, other in zip(sides, flows, flows[::-1], strict=True):
        moved = (sample(side, way[..., 0], way[..., 1]) for way in (own, -other))
        errors.append(np.minimum(*(cv2.blur(cv2.absdiff(middle, one), (3, 3)) for one in moved)))
        reach = np.abs(own) + 1
        inside &= np.minimum(x, width - 1 - x) > reach[..., 0]
        inside &= np.minimum(y, height - 1 - y) > reach[..., 1]
    less, more = np.minimum(*errors).astype(int), np.maximum(*errors)
    return float(np.mean(inside & (more > np.maximum(_LEAST_LEVELS, _LEAST_RATIO * less))))
