"""A video file of any container and codec."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path

import av
from av.container import InputContainer

from anvil.errors import AnvilError
from anvil.images import Image, check_size
from anvil.system.cache import cached_as, digest_of, file_sha256
from anvil.system.code import checked, fingerprint
from anvil.video.clip import Clip, ClipInfo
from anvil.video.containers import moving_tracks, open_video
from anvil.video.pictures import decoding_notes, displayed_size, to_picture
from anvil.video.truncation import refuse_truncated


class VideoFile(Clip):
    """Headers miscount frames, so the file is decoded once, unconverted, to number them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        refuse_truncated(path)
        open_video(path)[0].close()  # refuse what is no video before hashing all of it
        status = path.stat()
        self._digest = _content_hash(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        key = digest_of(fingerprint("anvil.video"), av.__version__, self._digest)
        index = cached_as(tuple[ClipInfo, list[int]], "indexes", key, checked(self._index))
        self.info, self._keyframes = index

    def identity(self, index: int) -> str:
        return f"{self._digest}:{index}"

    def read(self, indices: Sequence[int]) -> Iterator[Image]:
        container, track = open_video(self.path)
        with container:
            frames, position = decoded_frames(container, track), 0
            for index in indices:
                try:
                    start = self._keyframe_before(index)
                    if start > position and self.info.ticks:
                        frames, position = self._seek(container, track, start)
                    frame = next(f for at, f in enumerate(frames, position) if at == index)
                except (av.FFmpegError, StopIteration) as error:
                    raise AnvilError(f"{self.path}: frame {index} cannot be decoded.") from error
                position = index + 1
                yield to_picture(frame, (self.info.width, self.info.height))

    def _keyframe_before(self, index: int) -> int:
        found = bisect_right(self._keyframes, index)
        return self._keyframes[found - 1] if found else 0

    def _seek(
        self, container: InputContainer, track: av.VideoStream, index: int
    ) -> tuple[Iterator[av.VideoFrame], int]:
        """Return the frames from that keyframe on, seeking earlier if the demuxer lands late."""
        assert self.info.ticks
        ticks = self.info.ticks
        second = round(1 / track.time_base) if track.time_base else 1
        nearby = [ticks[index] - back * second for back in (0, 1, 4, 16)]
        for target in (*nearby, ticks[0] - second):
            with suppress(av.FFmpegError):
                container.seek(target, stream=track)
                frames = decoded_frames(container, track)
                found = next((f for f in frames if (f.pts or 0) >= ticks[index]), None)
                if found is not None and found.pts == ticks[index]:
                    return chain([found], frames), index
        raise AnvilError(f"{self.path}: frame {index} cannot be found again.")

    def _index(self) -> tuple[ClipInfo, list[int]]:
        container, track = open_video(self.path)
        times: list[int | None] = []
        keyframes: list[int] = []
        notes: dict[str, None] = {}
        with container:
            try:
                for frame in decoded_frames(container, track):
                    if not times:
                        size = displayed_size(frame)
                        check_size(*size, self.path)
                    if displayed_size(frame) != size:
                        notes["Its size changes; all frames are scaled to the first one's."] = None
                    if frame.key_frame:
                        keyframes.append(len(times))
                    notes |= dict.fromkeys(decoding_notes(frame))
                    times.append(frame.pts)
            except av.FFmpegError as error:
                raise AnvilError(
                    f"{self.path}: truncated or damaged (decoding stops at frame {len(times)})."
                ) from error
            if not times:
                raise AnvilError(f"{self.path}: truncated or damaged (no frame can be decoded).")
            if (count := len(moving_tracks(container))) > 1:
                notes[f"Of its {count} video tracks, number {track.index} is used."] = None
            rate, tick = track.guessed_rate, track.time_base
        ticks = [time for time in times if time is not None]
        usable = len(ticks) == len(times) and all(a < b for a, b in pairwise(ticks))
        # Where one tick is a whole frame, as in AVI, a difference of one is a dropped frame.
        rounded = bool(rate and tick and rate * tick < 0.5)
        fps, usable_ticks = float(rate) if rate else None, ticks if usable else None
        info = ClipInfo(len(times), *size, fps, list(notes), usable_ticks, tick_error=int(rounded))
        return info, keyframes


@lru_cache(maxsize=256)
def _content_hash(path: Path, *_version: int) -> str:
    # Once per process, to find the index. Scores never rest on this: their keys hash the pixels.
    return file_sha256(path)


def decoded_frames(container: InputContainer, track: av.VideoStream) -> Iterator[av.VideoFrame]:
    started = False
    for packet in container.demux(track):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if started:
                raise
            continue  # a stream may begin in the middle of a group of pictures
        started = started or bool(frames)
        yield from frames
