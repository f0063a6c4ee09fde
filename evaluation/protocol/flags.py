"""How much a span moves, and whether it is a fair test at all."""

from dataclasses import dataclass

import cv2
import numpy as np

from anvil.images import Image
from anvil.motion.cuts import flow, small_grey, stands_out, unexplained
from anvil.video.clip import ClipInfo
from evaluation.protocol.content import occlusion, texture

CUT, REPEAT, UNEVEN = "cut", "repeat", "uneven"
COPY = "copy"
"""Never stored, because it follows from the other sequences of the run."""

_REPEAT_LEVELS, _REPEAT_RATIO = 0.6, 8.0
_UNEVEN_SHARE = 0.1


@dataclass(frozen=True)
class Screening:
    flags: list[str]
    motion: float
    """Mean movement from the first frame to the last, in pixels, by DIS optical flow."""
    texture: float | None = None
    occlusion: float | None = None
    """These two are None for a frame from an older pack."""


def screen_span(frames: list[Image], info: ClipInfo, start: int) -> Screening:
    """Screen each hidden frame between its neighbours. One fault spoils the whole span."""
    seen = [
        screen(frames[i - 1], frames[i], frames[i + 1], info, start + i)
        for i in range(1, len(frames) - 1)
    ]
    flags = [flag for flag in (CUT, REPEAT, UNEVEN) if any(flag in one.flags for one in seen)]
    measured = np.array([(one.motion, one.texture, one.occlusion) for one in seen], float)
    motion, detail, hidden = (float(np.mean(column)) for column in measured.T)
    steps = len(frames) - 1  # each of those screenings covers two of them
    return Screening(flags, motion * steps / 2, detail, min(hidden * steps / 2, 1))


def screen(first: Image, middle: Image, last: Image, info: ClipInfo, frame: int) -> Screening:
    small = [small_grey(image) for image in (first, middle, last)]
    flows = [flow(small[1], side) for side in (small[0], small[2])]
    to_pixels = np.divide(middle.shape[1::-1], small[1].shape[::-1])
    motion = float(np.linalg.norm((flows[1] - flows[0]) * to_pixels, axis=2).mean())

    less, more = sorted(map(unexplained, (small[1], small[1]), (small[0], small[2]), flows))
    is_cut = stands_out(more, less)

    # A lossy encoder leaves a repeated frame slightly changed, so "far less than the other step".
    changes = sorted(cv2.norm(small[1], side, cv2.NORM_L1) / side.size for side in small[::2])
    barely_changes = changes[0] < min(_REPEAT_LEVELS, changes[1] / _REPEAT_RATIO) and not is_cut
    is_repeat = barely_changes or np.array_equal(middle, first) or np.array_equal(middle, last)

    found = {CUT: is_cut, REPEAT: is_repeat, UNEVEN: _is_uneven(info, frame)}
    flags = [flag for flag, holds in found.items() if holds]
    return Screening(flags, motion, texture(middle), occlusion(small[1], small[::2], flows))


def _is_uneven(info: ClipInfo, frame: int) -> bool:
    if not info.ticks:
        return False
    before, after = np.diff(info.ticks[frame - 1 : frame + 2])
    return bool(abs(before - after) > max(info.tick_error, _UNEVEN_SHARE * (before + after)))
