"""FFmpeg's `minterpolate` filter, the classical baseline that everybody has."""

import av
import cv2

from anvil.images import Image
from anvil.video.filters import Filter, run_filters

_MIN_SIDE = 32  # the filter needs two macroblocks each way
_CHAIN: list[Filter] = [
    ("format", {"pix_fmts": "yuvj444p"}),  # so that it loses nothing to chroma subsampling
    # It detects cuts against earlier frames. A lone pair has none, so a fast one would be a cut.
    ("minterpolate", {"fps": "2", "scd": "none"}),
    ("format", {"pix_fmts": "rgb24"}),
]


def minterpolate(first: Image, last: Image) -> Image:
    height, width = first.shape[:2]
    bottom, right = max(_MIN_SIDE - height, 0), max(_MIN_SIDE - width, 0)
    frames = []
    for image in (first, last, last):  # it works one frame behind its input
        padded: Image = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        frames.append(av.VideoFrame.from_ndarray(padded, format="rgb24"))
    return run_filters(_CHAIN, frames, count=2)[1].to_ndarray()[:height, :width].copy()
