"""The vectors of an ordinary H.264 stream: all that a phone has."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import av
import numpy as np
from av.video.frame import PictureType

from anvil.images import Image
from anvil.motion.vectors import COLUMNS, Vectors, coded_frames, vector_rows

PRESETS = "ultrafast superfast veryfast faster fast medium slow slower veryslow"
_NAME = re.compile(rf"stream(?:-({PRESETS.replace(' ', '|')})-crf([1-4]?\d|5[01])-b([0-7]))?")


@dataclass(frozen=True)
class Stream:
    preset: str = "medium"
    crf: int = 23
    b_frames: int = 0

    @classmethod
    def named(cls, variant: str) -> "Stream | None":
        """Parse `stream` or a name like `stream-veryslow-crf28-b3`. Return None for others."""
        match = _NAME.fullmatch(variant)
        return match and (cls(match[1], int(match[2]), int(match[3])) if match[1] else cls())

    @property
    def variant(self) -> str:
        return f"stream-{self.preset}-crf{self.crf}-b{self.b_frames}"


@dataclass(frozen=True)
class StreamVectors:
    vectors: Vectors
    """They are scaled to the motion from the stream's previous frame to this one."""
    distance: int | None
    """How many frames away their reference is; None for an I-frame, which has no vectors."""


def stream_vectors(images: Iterable[Image], stream: Stream) -> Iterator[StreamVectors]:
    """Encode the images as one 25 fps stream, and yield the vectors of each.

    FFmpeg does not export which frame a vector points to. With one reference and no B-pyramid it
    can only be the nearest I- or P-frame before or after.
    """
    settings = f"keyint=250:min-keyint=250:bframes={stream.b_frames}:b-adapt=0:b-pyramid=none:ref=1"
    options = {"preset": stream.preset, "crf": str(stream.crf), "x264-params": settings}
    waiting: list[av.VideoFrame] = []
    for frame in coded_frames(images, 25, options):
        waiting.append(frame)
        if frame.pict_type != PictureType.B:
            for position, held in enumerate(waiting, 1):
                yield _towards_previous(held, position, len(waiting) - position)
            waiting.clear()


def _towards_previous(frame: av.VideoFrame, back: int, ahead: int) -> StreamVectors:
    past, future = vector_rows(frame, -1), vector_rows(frame, 1)
    past[:, COLUMNS.index("motion_scale")] *= back
    future[:, COLUMNS.index("motion_scale")] *= -ahead
    if not len(past) + len(future):
        return StreamVectors(past, None)
    # Later rows are painted over earlier ones, so the nearer reference wins where there are both.
    if 0 < ahead < back:
        return StreamVectors(np.vstack([past, future]), ahead)
    return StreamVectors(np.vstack([future, past]), back)
