"""Scene cuts: what is left of the change between two frames once motion is taken out."""

from dataclasses import dataclass

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion.fields import sample

_AREA = 320 * 192
_SMALLEST_SIDE = 48  # below this, DIS has too few pyramid levels
_CUT_LEVELS, _CUT_RATIO = 7.0, 3.0
_UNRELATED_LEVELS, _UNRELATED_CORRELATION = 22.0, 0.75


def small_grey(image: Image) -> Image:
    height, width = image.shape[:2]
    factor = min(1.0, (_AREA / (width * height)) ** 0.5)
    size = [max(round(side * factor), _SMALLEST_SIDE) for side in (width, height)]
    return cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)


def flow(source: Image, target: Image) -> Floats:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    return estimator.calc(source, target, None)  # type: ignore[call-overload]


def unexplained(source: Image, target: Image, motion: Floats) -> float:
    """Return the mean difference, in levels, that remains after motion compensation."""
    moved = sample(target, motion[..., 0], motion[..., 1])
    return cv2.norm(source, moved, cv2.NORM_L1) / source.size


def stands_out(levels: float, beside: float) -> bool:
    """Whether a change is far larger than the one beside it, as at a cut but not in fast motion."""
    return levels > max(_CUT_LEVELS, _CUT_RATIO * beside)


@dataclass(frozen=True)
class Step:
    """The change from one frame to the next, for finding cuts where no frame is hidden."""

    levels: float
    correlation: float

    @classmethod
    def between(cls, first: Image, last: Image) -> "Step":
        """Measure the change between two pictures from `small_grey`."""
        motion = flow(first, last)
        moved = sample(last, motion[..., 0], motion[..., 1])
        # A flat picture correlates with nothing.
        is_flat = not (np.ptp(first) and np.ptp(moved))
        correlation = 0 if is_flat else np.corrcoef(first.ravel(), moved.ravel())[0, 1]
        return cls(unexplained(first, last, motion), float(correlation))

    def is_cut(self, neighbours: list["Step"]) -> bool:
        """Whether this is a cut. A flash is a large change too, but its frames correlate."""
        beside = min((step.levels for step in neighbours), default=np.inf)
        is_large = self.levels > _UNRELATED_LEVELS or stands_out(self.levels, beside)
        return is_large and self.correlation < _UNRELATED_CORRELATION
