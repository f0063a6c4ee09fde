"""FFmpeg's `minterpolate` filter, the classical baseline that everybody has."""

from fractions import Fraction

import av
import av.filter
import cv2

from anvil.images import Image

_MIN_SIDE = 32  # the filter needs two macroblocks each way


def minterpolate(first: Image, last: Image) -> Image:
    """The filter's default settings, on 4:4:4 so that the baseline loses nothing to subsampling."""
    height, width = first.shape[:2]
    bottom, right = max(_MIN_SIDE - height, 0), max(_MIN_SIDE - width, 0)
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(
            width=width + right, height=height + bottom, format="rgb24", time_base=Fraction(1)
        ),
        graph.add("format", "yuvj444p"),
        graph.add("minterpolate", "fps=2"),
        graph.add("format", "rgb24"),
        graph.add("buffersink"),
    ).configure()
    # It works one frame behind its input, hence the repeat.
    for second, image in enumerate((first, last, last)):
        padded = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        frame = av.VideoFrame.from_ndarray(padded, format="rgb24")
        frame.pts = second
        graph.vpush(frame)
    graph.vpush(None)
    graph.vpull()
    return graph.vpull().to_ndarray()[:height, :width].copy()
