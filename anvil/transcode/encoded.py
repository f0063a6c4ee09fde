"""Frames encoded as one stream in the cache, and read back from anywhere in it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av

from anvil.errors import AnvilError
from anvil.system.cache import (
    cache_path,
    cached_as,
    digest_of,
    file_sha256,
    forget,
    writable_folder,
)
from anvil.system.code import checked, fingerprint
from anvil.system.drafts import draft_in
from anvil.system.priority import keeping_priority
from anvil.video.containers import export_vectors, open_video

STREAMS = "streams"
"""The cache's folder. Each stream is `KEY.mp4`, beside the entry `KEY` that describes it."""
_CODE = "anvil.images", "anvil.motion", "anvil.transcode", "anvil.video"
_BANNER = re.compile(rb"x264 - core [^\0]*")
"""x264 writes its settings into the stream, which would weigh much in a short one."""


@dataclass(frozen=True)
class Encoding:
    encoder: str
    options: dict[str, str]
    rate: Fraction
    threads: int = 1
    """A fixed number, since it changes the result, which has to be the same on every machine."""


@dataclass(frozen=True)
class _Index:
    sha256: str
    frame_count: int
    picture_bytes: int
    keyframes: list[int]


class Encoded:
    """A stream that is encoded once, and again only if its file is lost or damaged."""

    def __init__(
        self, source: object, encoding: Encoding, frames: Callable[[], Iterable[av.VideoFrame]]
    ) -> None:
        """`source` is a plain value that stands for all that the yuv420p `frames` depend on."""
        self.key = digest_of(source, encoding, fingerprint(*_CODE), av.__version__)
        self._encoding, self._frames = encoding, frames
        self._index = self._stored()
        if not self.path.is_file() or file_sha256(self.path) != self._index.sha256:
            forget(STREAMS, self.key)
            self._index = self._encode() if self._is_listed() else self._stored()

    @property
    def path(self) -> Path:
        return cache_path(STREAMS, f"{self.key}.mp4")

    @property
    def bits_per_frame(self) -> float:
        return 8 * self._index.picture_bytes / self._index.frame_count

    def frames(
        self, wanted: Sequence[int], before: int = 0, after: int = 0
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield these frames and so many around each, with their numbers and H.264's vectors."""
        around = {number + step for number in wanted for step in range(-before, after + 1)}
        keyframes, position = self._index.keyframes, 0
        container, track = open_video(self.path)
        with container:
            if track.codec_context.name == "h264":
                export_vectors(track)
            assert track.time_base
            ticks = 1 / (self._encoding.rate * track.time_base)
            decoded = container.decode(track)
            for number in sorted(n for n in around if 0 <= n < self._index.frame_count):
                try:
                    if (start := keyframes[bisect_right(keyframes, number) - 1]) > position:
                        container.seek(round(start * ticks), stream=track)
                        decoded = container.decode(track)
                    frame = next(f for f in decoded if round((f.pts or 0) / ticks) == number)
                except (av.FFmpegError, StopIteration) as error:
                    raise AnvilError(f"{self.path}: frame {number} cannot be decoded.") from error
                position = number + 1
                yield number, frame

    def _stored(self) -> _Index:
        return cached_as(_Index, STREAMS, self.key, checked(self._encode))

    def _is_listed(self) -> bool:
        """An entry in a read-only cache cannot be forgotten."""
        return cache_path(STREAMS, self.key).exists()

    def _encode(self) -> _Index:
        draft, sizes, keyframes = draft_in(writable_folder(STREAMS)), [], []
        try:
            for number, is_key, size in _write(draft, self._encoding, iter(self._frames())):
                sizes.append(size)
                keyframes += [number] if is_key else []
            index = _Index(file_sha256(draft), len(sizes), sum(sizes), sorted(keyframes))
            draft.replace(draft.with_name(f"{self.key}.mp4"))
        except av.FFmpegError as error:
            if isinstance(error, OSError):  # such as a full disk, which is not the footage's fault
                raise
            raise AnvilError(f"{self._encoding.encoder} failed ({error.strerror}).") from error
        finally:
            draft.unlink(missing_ok=True)
        return index


def _write(
    path: Path, encoding: Encoding, frames: Iterator[av.VideoFrame]
) -> Iterator[tuple[int, bool, int]]:
    """For each frame that is written, yield its number, whether it is a keyframe, and its bytes."""
    first, tick = next(frames), 1 / encoding.rate
    with av.open(str(path), "w", "mp4") as container:
        track = container.add_stream(encoding.encoder, encoding.rate, dict(encoding.options))
        assert isinstance(track, av.VideoStream)
        encoder = track.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = first.width, first.height, "yuv420p"
        encoder.time_base = tick
        encoder.thread_type, encoder.thread_count = "FRAME", encoding.threads
        with keeping_priority():  # for root, SVT-AV1 makes its caller and its own threads real-time
            container.start_encoding()
        for number, frame in enumerate(chain([first], frames, [None])):
            if frame:
                frame.pts, frame.time_base = number, tick
            for packet in track.encode(frame):
                shown = round((packet.pts or 0) * packet.time_base / tick)
                banner = _BANNER.search(bytes(packet)) if shown == 0 else None
                yield shown, packet.is_keyframe, packet.size - len(banner[0] if banner else b"")
                packet.duration = round(tick / packet.time_base)
                container.mux(packet)
