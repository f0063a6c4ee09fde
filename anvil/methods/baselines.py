"""The methods without a network. Each takes two frames and a time, and returns one frame."""

import av
import cv2

from anvil.images import Image
from anvil.motion import MIDPOINT
from anvil.video.filters import Filter, run_filters

_MIN_SIDE = 32  # the filter needs two macroblocks each way
_CHAIN: list[Filter] = [
    ("format", {"pix_fmts": "yuvj444p"}),  # so that it loses nothing to chroma subsampling
    # It detects cuts against earlier frames. A lone pair has none, so a fast one would be a cut.
    ("minterpolate", {"fps": "2", "scd": "none"}),
    ("format", {"pix_fmts": "rgb24"}),
]


def repeat(first: Image, last: Image, t: float = MIDPOINT) -> Image:
    """Show the earlier frame again, as a player does with interpolation switched off."""
    return first


def blend(first: Image, last: Image, t: float = MIDPOINT) -> Image:
    """Weigh the frames by their nearness in time, and round halves to even."""
    return cv2.addWeighted(first, 1 - t, last, t, 0)


def blend_rounded_down(first: Image, last: Image, t: float = MIDPOINT) -> Image:
    """Blend, but round halves down, as the published motion-vector baseline does."""
    return cv2.addWeighted(first, 1 - t, last, t, -0.25)


def minterpolate(first: Image, last: Image, t: float = MIDPOINT) -> Image:
    """Run FFmpeg's `minterpolate` filter, which is set up here for the midpoint only."""
    height, width = first.shape[:2]
    bottom, right = max(_MIN_SIDE - height, 0), max(_MIN_SIDE - width, 0)
    frames = []
    for image in (first, last, last):  # it works one frame behind its input
        padded: Image = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        frames.append(av.VideoFrame.from_ndarray(padded, format="rgb24"))
    return run_filters(_CHAIN, frames, count=2)[1].to_ndarray()[:height, :width].copy()
