"""An H.264 file with the input's sound, subtitles, chapters and tags."""

import heapq
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition

from anvil.errors import AnvilError, blamed_on
from anvil.motion.vectors import repeatable
from anvil.system.cancellation import check_cancelled
from anvil.transcode.display import Display
from anvil.transcode.journal import Entry, Journal
from anvil.transcode.labels import copy_chapters, copy_labels, file_tags
from anvil.transcode.reading import Footage
from anvil.transcode.schedule import Schedule
from anvil.transcode.sound import Sound
from anvil.transcode.subtitles import Subtitles
from anvil.video.compressed import decoded_frames
from anvil.video.containers import open_video


@dataclass(frozen=True)
class Format:
    name: str
    sounds: str
    """The audio codecs that players expect in it."""
    subtitles: str = "mov_text"
    """The subtitle codecs that it holds. Other text is converted to the first."""
    options: dict[str, str] = field(default_factory=dict)

    @property
    def is_matroska(self) -> bool:
        """Only Matroska holds attachments, and only the others have edit lists."""
        return self.name == "matroska"


COMMENT = "Interpolated by anvil-eval"
"""Tells our videos, which may be replaced, from footage."""
# FFmpeg counts the boxes for 3D and 360° as unofficial.
_MP4 = {"movflags": "+faststart", "strict": "unofficial"}
_PCM = "pcm_u8 pcm_s16le pcm_s16be pcm_s24le pcm_s24be pcm_s32le pcm_f32le"
FORMATS = {
    ".mp4": Format("mp4", "aac mp3 ac3 eac3 opus flac alac", options=_MP4),
    ".mov": Format("mov", f"aac mp3 ac3 eac3 alac {_PCM}", options=_MP4),
    ".mkv": Format(
        "matroska",
        f"aac mp2 mp3 ac3 eac3 opus flac alac vorbis dts truehd {_PCM}",
        "subrip ass webvtt dvd_subtitle dvb_subtitle hdmv_pgs_subtitle",
    ),
}


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise AnvilError(f"{path}: the name must end in one of {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


@dataclass
class Writer:
    """Encodes frames into a journal, and at the end muxes the file. See Note [Resuming a video]."""

    path: Path
    schedule: Schedule
    journal: Journal
    notes: list[str]
    """What is changed or left out. Finishing the file can add to it."""
    _track: av.VideoStream
    _others: Iterator["av.Packet[Any]"]
    _read_back: Callable[[], list[str]]
    _in_encoder: dict[int | None, tuple[int, bytes]] = field(default_factory=dict)

    def write(self, number: int, frame: av.VideoFrame, label: bytes = b"") -> None:
        """Add the schedule's next frame."""
        frame.pts, frame.time_base = self.schedule.tick(number), self.schedule.time_base
        self._in_encoder[frame.pts] = number, label
        self._encode(frame)

    def flush(self) -> None:
        """Move the frames that the encoder holds into the journal. No others can follow."""
        if self._in_encoder:
            self._encode(None)

    def finish(self) -> None:
        """Put the frames, the sound and the subtitles into the file."""
        self.flush()
        container = self._track.container
        assert isinstance(container, OutputContainer)
        with blamed_on(self.path, av.FFmpegError):
            for packet in heapq.merge(self._pictures(), self._others, key=_seconds):
                check_cancelled()
                container.mux(packet)
            container.close()
            self.notes += self._read_back()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        with blamed_on(self.path, av.FFmpegError):
            packets = self._track.codec_context.encode(frame)
        for packet in packets:
            number, label = self._in_encoder.pop(packet.pts)
            self.journal.append(Entry(number, packet.is_keyframe, label, bytes(packet)))

    def _pictures(self) -> Iterator["av.Packet[Any]"]:
        tick, count = self.schedule.tick, 0
        for count, entry in enumerate(self.journal.entries(), 1):
            packet: av.Packet[Any] = av.Packet(entry.data)
            packet.stream, packet.time_base = self._track, self.schedule.time_base
            packet.pts, packet.dts = tick(entry.number), tick(count - 1 - self.journal.delay)
            packet.duration = tick(entry.number + 1) - tick(entry.number)
            packet.is_keyframe = entry.is_keyframe
            yield packet
        if count != self.schedule.count:
            raise AnvilError(f"{self.journal.path}: damaged. Resume the video to mend it.")


def _seconds(packet: "av.Packet[Any]") -> float:
    return float((packet.dts or 0) * packet.time_base)


@contextmanager
def writing(
    path: Path, draft: Path, footage: Footage, schedule: Schedule, crf: float, journal: Journal
) -> Iterator[Writer]:
    """Prepare in `draft` the video that is to become `path`, whose name sets the format."""
    kind, timeline = format_of(path), schedule.timeline
    if kind.is_matroska and schedule.rate > 1000:
        raise AnvilError(
            f"{path}: MKV counts in milliseconds, and cannot hold {float(schedule.rate):.0f} "
            "frames a second. Name an MP4 or MOV file."
        )
    with open_video(footage.path)[0] as source, open_video(footage.path)[0] as subtitled:
        container = av.open(str(draft), "w", kind.name, container_options=dict(kind.options))
        try:
            tags = file_tags(source)
            container.metadata.update(tags | {"comment": COMMENT})
            copy_chapters(source, container, timeline)
            track = _add_track(container, footage, schedule, crf)
            copy_labels(source.streams[footage.track_index], track)
            track.disposition = Disposition.default
            copied, has_edits = kind.sounds.split(), not kind.is_matroska
            sound = Sound(source, container, footage.sounds, timeline, copied, has_edits)
            subtitles = Subtitles(subtitled, container, kind.subtitles.split(), timeline)
            notes = [*sound.notes, *subtitles.notes, *_other_tracks(source, container, kind)]
            others = heapq.merge(sound.packets(), subtitles.packets, key=_seconds)
            with blamed_on(path, av.FFmpegError):
                container.start_encoding()  # so that what it cannot hold is refused before the work
            read_back = partial(_lost_tags, draft, footage.display, tags)
            writer = Writer(path, schedule, journal, notes, track, others, read_back)
            try:
                yield writer
            finally:
                with suppress(AnvilError):  # the first error is the one to tell
                    writer.flush()
        finally:
            with suppress(av.FFmpegError):
                container.close()


def _other_tracks(source: InputContainer, target: OutputContainer, kind: Format) -> list[str]:
    """Copy the attachments, such as the subtitles' fonts, and say which tracks are left out."""
    streams = source.streams
    for attachment in streams.attachments if kind.is_matroska else ():
        target.add_stream_from_template(attachment)
    # An MP4 keeps its chapters' names in a data track.
    chapter_tracks = bool(source.chapters()) and "mp4" in source.format.name
    left_out = {
        "Its other video tracks and cover art are left out.": len(streams.video) > 1,
        "Its data tracks, such as timecode, are left out.": len(streams.data) > chapter_tracks,
        "Its attachments, such as fonts, are left out.": streams.attachments
        and not kind.is_matroska,
    }
    return [note for note, applies in left_out.items() if applies]


def _lost_tags(written: Path, display: Display, tags: dict[str, str]) -> list[str]:
    """Read the file back, because a muxer drops what it cannot hold without an error."""
    container, track = open_video(written)
    with container:
        shown = Display.of(track, next(decoded_frames(container, track)))
        kept = file_tags(container) | {"comment": ""}
    notes = [
        f"Its tag for {name} is lost, so players may show the output differently."
        for name in display.missing_from(shown)
    ]
    if lost := [name for name in tags if not kept.get(name) and tags[name] != COMMENT]:
        notes.append(f"These of its tags are left out: {', '.join(lost)}.")
    return notes


def _add_track(
    container: OutputContainer, footage: Footage, schedule: Schedule, crf: float
) -> av.VideoStream:
    canvas, time_base, rate = footage.canvas, schedule.time_base, schedule.rate
    options = {"crf": str(crf)} if crf else {"qp": "0"}  # in 10 bits, CRF 0 is not lossless
    # Otherwise the stream's own header gives the clock's rate for the frames', and some believe it.
    constant = "force-cfr=1" if schedule.is_constant else ""
    options["x264-params"] = ":".join(filter(None, [constant, _hdr_settings(footage.side_data)]))
    track = container.add_stream("libx264", rate, repeatable(options), time_base=time_base)
    footage.display.tag(track, canvas.width, canvas.height)
    encoder = track.codec_context
    encoder.framerate, encoder.chroma_sample_location = rate, canvas.chroma_location
    encoder.width, encoder.height, encoder.pix_fmt = canvas.width, canvas.height, canvas.format
    encoder.thread_type = "FRAME"
    for name, value in canvas.colours._asdict().items():
        setattr(encoder, name, value)
    if footage.pixel_aspect:
        encoder.sample_aspect_ratio = footage.pixel_aspect
    return track


def _hdr_settings(side_data: dict[str, bytes]) -> str:
    """Convert HDR10's static metadata from FFmpeg's structures to x264's notation."""
    settings = []
    if data := side_data.get("MASTERING_DISPLAY_METADATA"):
        *ratios, has_primaries, has_luminance = struct.unpack_from("22i", data)
        if has_primaries and has_luminance:
            values = [a / b for a, b in zip(ratios[::2], ratios[1::2], strict=True)]
            red, green, blue, white = (
                f"({round(values[at] * 50_000)},{round(values[at + 1] * 50_000)})"
                for at in range(0, 8, 2)
            )
            darkest, brightest = (round(value * 10_000) for value in values[8:])
            colours = f"G{green}B{blue}R{red}WP{white}"
            settings.append(f"mastering-display={colours}L({brightest},{darkest})")
    if data := side_data.get("CONTENT_LIGHT_LEVEL"):
        settings.append("cll={},{}".format(*struct.unpack_from("2I", data)))
    return ":".join(settings)
