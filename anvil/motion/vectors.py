"""H.264 motion vectors between two frames, from a private two-frame encode."""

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


def motion_vectors(first: Image, last: Image) -> Vectors:
    """The vectors of `last` coded as a P-frame; none if x264 sees a scene cut and makes none."""
    decoder = av.CodecContext.create("h264", "r")
    decoder.options = {"flags2": "+export_mvs"}
    for packet in [*_encode(first, last), None]:
        for frame in decoder.decode(packet):
            found = frame.side_data.get("MOTION_VECTORS")
            if isinstance(found, MotionVectors):
                table = found.to_ndarray()
                return np.stack([table[name] for name in COLUMNS], 1).astype(np.int32)
    return np.zeros((0, len(COLUMNS)), np.int32)


def _encode(first: Image, last: Image) -> list["av.Packet[av.VideoStream]"]:
    """Encode with the settings of ANVIL's author. Each of them changes the vectors."""
    height, width = first.shape[:2]
    encoder = av.CodecContext.create("libx264", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.width, encoder.height = width + width % 2, height + height % 2
    encoder.pix_fmt = "yuv420p"
    # Rate control spends bits by duration: at 25 fps it would spend a third as many.
    encoder.time_base = encoder.framerate = Fraction(1)
    # Slices and thread counts change the result, which has to be the same on every machine.
    encoder.thread_type, encoder.thread_count = "FRAME", 1
    encoder.options = {"preset": "medium", "x264-params": "keyint=999:bframes=0"}
    packets = []
    for index, image in enumerate((first, last)):
        even: Image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        frame = av.VideoFrame.from_ndarray(even, format="rgb24")
        frame = frame.reformat(format="yuv420p", interpolation=Interpolation.BICUBIC)
        frame.pts = index
        packets += encoder.encode(frame)
    return packets + encoder.encode(None)
