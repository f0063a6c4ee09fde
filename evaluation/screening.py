"""How much a triplet moves, and whether it is a fair test at all."""

from dataclasses import dataclass

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion.fields import sample
from anvil.video.clip import ClipInfo

CUT, REPEAT, UNEVEN = "cut", "repeat", "uneven"

_AREA = 320 * 192
_SMALLEST_SIDE = 48  # below this, DIS has too few pyramid levels
_CUT_LEVELS, _CUT_RATIO = 7.0, 3.0
_REPEAT_LEVELS, _REPEAT_RATIO = 0.6, 8.0
_UNEVEN_SHARE = 0.1


@dataclass(frozen=True)
class Screening:
    flags: list[str]
    motion: float
    """Mean movement from the first frame to the last, in pixels, by DIS optical flow."""


def screen(first: Image, middle: Image, last: Image, info: ClipInfo, frame: int) -> Screening:
    small = [_thumbnail(image) for image in (first, middle, last)]
    flows = [_flow(small[1], side) for side in (small[0], small[2])]
    to_pixels = np.divide(middle.shape[1::-1], small[1].shape[::-1])
    motion = float(np.linalg.norm((flows[1] - flows[0]) * to_pixels, axis=2).mean())

    # Fast motion is hard to follow on both sides of the middle frame; a cut, on one side only.
    unexplained = sorted(map(_unexplained, (small[1], small[1]), (small[0], small[2]), flows))
    is_cut = unexplained[1] > max(_CUT_LEVELS, _CUT_RATIO * unexplained[0])

    # A lossy encoder leaves a repeated frame slightly changed, so "far less than the other step".
    changes = sorted(cv2.norm(small[1], side, cv2.NORM_L1) / side.size for side in small[::2])
    barely_changes = changes[0] < min(_REPEAT_LEVELS, changes[1] / _REPEAT_RATIO) and not is_cut
    is_repeat = barely_changes or np.array_equal(middle, first) or np.array_equal(middle, last)

    found = {CUT: is_cut, REPEAT: is_repeat, UNEVEN: _is_uneven(info, frame)}
    return Screening([flag for flag, holds in found.items() if holds], motion)


def _is_uneven(info: ClipInfo, frame: int) -> bool:
    if not info.ticks:
        return False
    before, after = np.diff(info.ticks[frame - 1 : frame + 2])
    return bool(abs(before - after) > max(info.tick_error, _UNEVEN_SHARE * (before + after)))


def _thumbnail(image: Image) -> Image:
    height, width = image.shape[:2]
    factor = min(1.0, (_AREA / (width * height)) ** 0.5)
    size = [max(round(side * factor), _SMALLEST_SIDE) for side in (width, height)]
    return cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)


def _flow(source: Image, target: Image) -> Floats:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    return estimator.calc(source, target, None)  # type: ignore[call-overload]


def _unexplained(source: Image, target: Image, flow: Floats) -> float:
    """The mean difference, in levels, that is left once motion is taken out."""
    moved = sample(target, flow[..., 0], flow[..., 1])
    return cv2.norm(source, moved, cv2.NORM_L1) / source.size
