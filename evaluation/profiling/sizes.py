"""The frames that a network is audited or timed on. Neither job needs footage."""

from anvil.errors import AnvilError
from anvil.images import check_size
from anvil.motion.pair import Pair
from anvil.video.scenes import random_pair
from evaluation.records.request import Size, size_text

LARGEST_SIZE = 4096, 2304
_SCENE_WIDTH, _SCENE_SPEED = 854, 0.01
"""The width at which a photograph is not enlarged, and the motion as a share of the width."""


def check_frame_size(size: Size) -> None:
    if size[0] * size[1] > LARGEST_SIZE[0] * LARGEST_SIZE[1]:
        raise AnvilError(f"{size_text(size)} is above the largest size, {size_text(LARGEST_SIZE)}.")
    check_size(*size, "The size")


def generated_pair(size: Size) -> Pair:
    return Pair(*random_pair(0, size, max(size[0] / _SCENE_WIDTH, 1), _SCENE_SPEED * size[0]))
