"""The vectors of an ordinary H.264 stream: all that a phone has."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import av
import numpy as np
from av.video.frame import PictureType

from anvil.motion.vectors import COLUMNS, Vectors, vector_rows

FPS = 25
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

    @property
    def options(self) -> dict[str, str]:
        """x264's options.

        FFmpeg does not export which frame a vector points to. With one reference and no B-pyramid
        it can only be the nearest I- or P-frame before or after.
        """
        pattern = f"bframes={self.b_frames}:b-adapt=0:b-pyramid=none:ref=1"
        settings = f"keyint=250:min-keyint=250:{pattern}"
        return {"preset": self.preset, "crf": str(self.crf), "x264-params": settings}


@dataclass(frozen=True)
class StreamVectors:
    vectors: Vectors
    """They are scaled to the motion from the stream's previous frame to this one."""
    distance: int | None
    """How many frames away their reference is; None for an I-frame, which has no vectors."""


def stream_vectors(
    frames: Iterable[tuple[int, av.VideoFrame]],
) -> Iterator[tuple[int, StreamVectors]]:
    """Yield the vectors of the numbered, decoded frames of a stream with `Stream.options`."""
    waiting: list[tuple[int, av.VideoFrame]] = []
    for last in frames:
        waiting.append(last)
        if last[1].pict_type != PictureType.B:
            for position, (number, held) in enumerate(waiting, 1):
                yield number, _towards_previous(held, position, len(waiting) - position)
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
