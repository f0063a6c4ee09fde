"""An H.264 file with the input's sound, rotation and colours."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from anvil.errors import AnvilError, blamed_on
from anvil.motion.vectors import repeatable
from anvil.transcode.reading import Footage
from anvil.transcode.sound import Sound
from anvil.video.containers import open_video


@dataclass(frozen=True)
class Format:
    name: str
    sounds: str
    """The audio codecs that players expect in it."""
    options: dict[str, str] = field(default_factory=dict)


COMMENT = "Interpolated by anvil-eval"
"""Tells our videos, which may be replaced, from footage."""
_INDEX_FIRST = {"movflags": "+faststart"}
_PCM = "pcm_u8 pcm_s16le pcm_s16be pcm_s24le pcm_s24be pcm_s32le pcm_f32le"
FORMATS = {
    ".mp4": Format("mp4", "aac mp3 ac3 eac3 opus flac alac", _INDEX_FIRST),
    ".mov": Format("mov", f"aac mp3 ac3 eac3 alac {_PCM}", _INDEX_FIRST),
    ".mkv": Format("matroska", f"aac mp2 mp3 ac3 eac3 opus flac alac vorbis dts truehd {_PCM}"),
}


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise AnvilError(f"{path}: the name must end in one of {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


class Writer:
    def __init__(self, path: Path, track: av.VideoStream, sound: Sound) -> None:
        self.path, self.sound = path, sound
        self._track, self._time_base = track, track.codec_context.time_base
        self._lengths: dict[int | None, int] = {}

    def write(self, frame: av.VideoFrame, start: int, end: int) -> None:
        """Add a frame that is shown from `start` to `end`, in ticks of the footage's timeline."""
        frame.pts, frame.time_base = start, self._time_base
        self._lengths[start] = end - start
        self.encode(frame)

    def encode(self, frame: av.VideoFrame | None) -> None:
        assert isinstance(self._track.container, OutputContainer)
        with blamed_on(self.path, av.FFmpegError):
            for packet in self._track.encode(frame):
                packet.duration = self._lengths.pop(packet.pts)
                self.sound.write_until(float((packet.dts or 0) * packet.time_base))
                self._track.container.mux(packet)


@contextmanager
def writing(
    path: Path, draft: Path, footage: Footage, rate: Fraction, crf: float
) -> Iterator[Writer]:
    """Encode into `draft` the video that is to become `path`, whose name sets the format."""
    kind = format_of(path)
    with open_video(footage.path)[0] as source:
        container = av.open(str(draft), "w", kind.name, container_options=dict(kind.options))
        try:
            container.metadata["comment"] = COMMENT
            track = _add_track(container, footage, rate, crf)
            sound = Sound(source, container, set(kind.sounds.split()), footage.timeline.origin)
            writer = Writer(path, track, sound)
            yield writer
            with blamed_on(path, av.FFmpegError):
                writer.encode(None)
                sound.write_until(float("inf"))
                container.close()
        finally:
            with suppress(av.FFmpegError):  # the first error is the one to tell
                container.close()


def _add_track(
    container: OutputContainer, footage: Footage, rate: Fraction, crf: float
) -> av.VideoStream:
    canvas, time_base = footage.canvas, footage.timeline.time_base
    options = {"crf": str(crf)} if crf else {"qp": "0"}  # in 10 bits, CRF 0 is not lossless
    options["x264-params"] = _hdr_settings(footage.side_data)
    track = container.add_stream("libx264", rate, repeatable(options), time_base=time_base)
    encoder = track.codec_context
    encoder.width, encoder.height, encoder.pix_fmt = canvas.width, canvas.height, canvas.format
    encoder.thread_type = "FRAME"
    for name, value in canvas.tags.items():
        setattr(encoder, name, value)
    if footage.pixel_aspect:
        encoder.sample_aspect_ratio = footage.pixel_aspect
    track.set_display_matrix(footage.display_matrix)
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
