"""A video file of any container and codec."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import av
from av.container import InputContainer

from anvil.errors import AnvilError
from anvil.images import MAX_PIXELS, Image, check_size
from anvil.system.cache import cached_as, digest_of
from anvil.system.code import checked, fingerprint
from anvil.video.clip import Clip, ClipInfo
from anvil.video.containers import crop_of, moving_tracks, open_video
from anvil.video.contents import CheckedFile, Contents
from anvil.video.interlacing import is_combed, judge_fields
from anvil.video.pictures import Pose, decoding_notes, pose_of, to_picture
from anvil.video.pulldown import film_times
from anvil.video.transparency import TRANSPARENT, uses_alpha
from anvil.video.truncation import refuse_truncated

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


@dataclass(frozen=True)
class _Index:
    info: ClipInfo
    keyframes: list[int]
    stamps: list[int] | None
    """The frames' times as stored, if they can be sought by them."""
    pose: Pose


class VideoFile(Clip):
    """Headers miscount frames, so the file is decoded once, unconverted, to number them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        refuse_truncated(path)
        open_video(path)[0].close()  # refuse what is no video before hashing all of it
        self._contents = Contents(path)
        key = digest_of(fingerprint("anvil.video"), av.__version__, self._contents.digest)
        self._index = cached_as(_Index, "indexes", key, checked(self._make_index))
        self.info = self._index.info

    def identity(self, index: int) -> str:
        return f"{self._contents.proven_digest()}:{index}"

    def read(self, indices: Sequence[int]) -> Iterator[Image]:
        with self._opened() as (file, container, track):
            frames, position = decoded_frames(container, track), 0
            for index in indices:
                try:
                    start = self._keyframe_before(index)
                    if start > position and self._index.stamps:
                        frames, position = self._seek(container, track, start)
                    frame = next(f for at, f in enumerate(frames, position) if at == index)
                except (av.FFmpegError, StopIteration) as error:
                    raise AnvilError(f"{self.path}: frame {index} cannot be decoded.") from error
                file.check()
                position = index + 1
                yield to_picture(frame, self.info, self._index.pose)

    @contextmanager
    def _opened(self) -> Iterator[tuple[CheckedFile, InputContainer, av.VideoStream]]:
        with CheckedFile(self._contents) as file:
            container, track = open_video(self.path, file)
            with container:
                yield file, container, track

    def _keyframe_before(self, index: int) -> int:
        found = bisect_right(self._index.keyframes, index)
        return self._index.keyframes[found - 1] if found else 0

    def _seek(
        self, container: InputContainer, track: av.VideoStream, index: int
    ) -> tuple[Iterator[av.VideoFrame], int]:
        """Return the frames from that keyframe on, seeking earlier if the demuxer lands late."""
        ticks = self._index.stamps
        assert ticks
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

    def _make_index(self) -> _Index:
        times: list[int | None] = []
        fields: list[int] = []
        combed: list[bool] = []
        keyframes: list[int] = []
        notes: dict[str, None] = {}
        transparent = False
        with self._opened() as (_, container, track):
            try:
                for frame in decoded_frames(container, track):
                    if not times:
                        pose = pose_of(frame, Pose(crop=crop_of(track)))
                        size = pose.size(frame)
                        check_size(*size, self.path)
                    shown = pose_of(frame, pose)
                    if shown.size(frame) != size:
                        notes["Its size changes; all frames are scaled to the first one's."] = None
                    if frame.key_frame:
                        keyframes.append(len(times))
                    if frame.interlaced_frame:
                        combed.append(is_combed(frame))
                    transparent = transparent or uses_alpha(frame)
                    notes |= dict.fromkeys(decoding_notes(frame) + shown.notes)
                    times.append(frame.pts)
                    fields.append(2 + frame.repeat_pict)
            except av.FFmpegError as error:
                raise AnvilError(
                    f"{self.path}: truncated or damaged (decoding stops at frame {len(times)})."
                ) from error
            if not times:
                raise AnvilError(f"{self.path}: truncated or damaged (no frame can be decoded).")
            if (count := len(moving_tracks(container))) > 1:
                notes[f"Of its {count} video tracks, number {track.index} is used."] = None
            rate, tick = track.guessed_rate, track.time_base
        known = [time for time in times if time is not None]
        usable = len(known) == len(times) and all(a < b for a, b in pairwise(known))
        ticks = stamps = known if usable else None
        # Where one tick is a whole frame, as in AVI, a difference of one is a dropped frame.
        rounding = int(bool(rate and tick and rate * tick < 0.5))
        fps = float(rate) if rate else None
        interlaced, remarks = judge_fields(combed)
        if tick and (film := film_times(times, fields)):
            ticks, fps = film, (len(film) - 1) / (film[-1] - film[0]) / float(tick)
            remarks.append("Soft telecine: its frames are evenly spaced, as they were filmed.")
        if transparent:
            remarks.append(TRANSPARENT)
        said = [*notes, *remarks]
        info = ClipInfo(len(times), *size, fps, said, ticks, rounding, interlaced, transparent)
        return _Index(info, keyframes, stamps, pose)


def decoded_frames(container: InputContainer, track: av.VideoStream) -> Iterator[av.VideoFrame]:
    started, decoder = False, _alpha_decoder(track)
    for packet in container.demux(track):
        try:
            frames = decoder.decode(packet) if decoder else packet.decode()
        except av.InvalidDataError:
            if started:
                raise
            continue  # a stream may begin in the middle of a group of pictures
        started = started or bool(frames)
        yield from frames


def _alpha_decoder(track: av.VideoStream) -> av.VideoCodecContext | None:
    """WebM keeps alpha beside the picture, where FFmpeg's own decoders do not look."""
    usual = track.codec_context
    tags = {name.lower(): value for name, value in track.metadata.items()}
    if usual.name not in _ALPHA_DECODERS or tags.get("alpha_mode") != "1":
        return None
    decoder = av.CodecContext.create(_ALPHA_DECODERS[usual.name], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(decoder, tag, getattr(usual, tag))
    return decoder
