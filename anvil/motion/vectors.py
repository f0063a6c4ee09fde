"""H.264 motion vectors, from an encode of our own."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import cv2
import numpy as np
from av.sidedata.motionvectors import MotionVectors
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from anvil.images import Image

Vectors = NDArray[np.int32]
"""One row per block, in FFmpeg's order, with the columns below. Intra blocks have no row."""
COLUMNS = "w", "h", "dst_x", "dst_y", "motion_x", "motion_y", "motion_scale"
_AVX512F = 13
"""OpenCV's CV_CPU_AVX_512F, which its Python module does not export."""


def motion_vectors(first: Image, last: Image) -> Vectors:
    """Code `last` as a P-frame and return its vectors. There are none if x264 sees a cut.

    These are the settings of ANVIL's author, and each changes the vectors. So does the rate: at 25
    frames per second, x264 would spend a third as many bits.
    """
    options = {"preset": "medium", "x264-params": "keyint=999:bframes=0"}
    _, coded = coded_frames((first, last), 1, options)
    return vector_rows(coded, -1)


def vector_rows(frame: av.VideoFrame, direction: int) -> Vectors:
    """Return the frame's vectors that point to an earlier frame (-1) or a later one (1)."""
    found = frame.side_data.get("MOTION_VECTORS")
    if not isinstance(found, MotionVectors):
        return np.zeros((0, len(COLUMNS)), np.int32)
    table = found.to_ndarray()
    table = table[table["source"] == direction]
    return np.stack([table[name] for name in COLUMNS], 1).astype(np.int32)


def repeatable(options: dict[str, str]) -> dict[str, str]:
    """Return these options for x264, with its AVX-512 code turned off.

    That code reads memory that was never written, so that a pair's vectors, and with them its
    scores, would depend on what the process had done before. The AVX2 code gives the golden ones.
    """
    if not cv2.checkHardwareSupport(_AVX512F):
        return options
    settings = filter(None, [options.get("x264-params"), "asm=avx2"])
    return options | {"x264-params": ":".join(settings)}


def even_frame(image: Image) -> av.VideoFrame:
    """Convert the image to 4:2:0. An odd side gets its last row or column again."""
    height, width = image.shape[:2]
    even: Image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    frame = av.VideoFrame.from_ndarray(even, format="rgb24")
    return frame.reformat(format="yuv420p", interpolation=Interpolation.BICUBIC)


def coded_frames(
    images: Iterable[Image], fps: int, options: dict[str, str]
) -> Iterator[av.VideoFrame]:
    """Encode the images with x264, and yield them decoded, in order and with their vectors."""
    encoder = av.CodecContext.create("libx264", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.pix_fmt, encoder.options = "yuv420p", dict(repeatable(options))
    encoder.framerate, encoder.time_base = Fraction(fps), Fraction(1, fps)
    # Slices and thread counts change the result, which has to be the same on every machine.
    encoder.thread_type, encoder.thread_count = "FRAME", 1
    decoder = av.CodecContext.create("h264", "r")
    decoder.options = {"flags2": "+export_mvs"}
    for index, image in enumerate(images):
        frame = even_frame(image)
        frame.pts = index
        if not index:
            encoder.width, encoder.height = frame.width, frame.height
        for packet in encoder.encode(frame):
            yield from decoder.decode(packet)
    for last_packet in [*encoder.encode(None), None]:
        yield from decoder.decode(last_packet)
