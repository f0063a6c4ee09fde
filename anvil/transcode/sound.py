"""Carrying a video's sound into another file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from anvil.transcode.labels import copy_labels
from anvil.transcode.stretch import Stretcher, silence
from anvil.transcode.timeline import Timeline

_BITS_PER_CHANNEL = 96_000
_PRIMING = 2112
"""The most samples that usual encoders put before the sound. Every container can hide so few."""


@dataclass
class Survey:
    """What a sound track turns out to hold. Its header describes only one moment of it."""

    shapes: set[tuple[int, int]] = field(default_factory=set)
    """Each pair of a rate and a number of channels that occurs."""
    start: Fraction | None = None
    """When it is first heard, in seconds."""
    is_trimmed: bool = False
    """Whether an edit list hides its beginning."""
    is_spliced: bool = False
    """Whether an edit list hides something in its middle."""
    is_damaged: bool = False


def survey_sound(source: InputContainer) -> dict[int, Survey]:
    """Decode every sound track that has a decoder."""
    tracks = tuple(track for track in source.streams.audio if track.codec_context is not None)
    surveys = {track.index: Survey() for track in tracks}
    firsts: dict[int, Fraction] = {}
    hiding: set[int] = set()
    for packet in source.demux(tracks) if tracks else ():
        assert packet.stream
        index = packet.stream.index
        survey = surveys[index]
        if packet.pts is not None:
            firsts.setdefault(index, packet.pts * packet.time_base)
        if packet.is_discard and survey.shapes:
            hiding.add(index)
        try:
            frames = packet.decode()
        except av.FFmpegError:
            survey.is_damaged = True
            continue
        for frame in frames:
            if survey.start is None and frame.pts is not None:
                survey.start = frame.pts * frame.time_base
                survey.is_trimmed = (survey.start - firsts[index]) * frame.rate > _PRIMING
            survey.shapes.add((frame.rate, frame.layout.nb_channels))
            survey.is_spliced |= index in hiding
    return surveys


class Sound:
    """Every audio track: copied if its codec is one of `copied` and a copy sounds the same."""

    def __init__(
        self,
        source: InputContainer,
        target: OutputContainer,
        surveys: dict[int, Survey],
        timeline: Timeline,
        copied: list[str],
        hides_start: bool,
    ) -> None:
        self._source, self._origin = source, timeline.origin
        self.notes: list[str] = []
        self._copies: dict[int, av.AudioStream] = {}
        self._encoders: dict[int, _Encoder] = {}
        for track in source.streams.audio:
            survey = surveys.get(track.index)
            if survey is None or not survey.shapes:
                self.notes.append(f"Its sound track {track.index} cannot be read, and is left out.")
                continue
            codec = track.codec_context.codec.canonical_name
            # An edit list is written only for what comes before the output's zero.
            can_hide = hides_start and (survey.start or 0) - self._origin < 0.001
            reason = ""
            if timeline.slow != 1:
                reason = ", because it is stretched, at the same pitch"
            elif len(survey.shapes) > 1:
                reason = ", because its rate or its channels change midway"
            elif survey.is_spliced or (survey.is_trimmed and not can_hide):
                reason = ", because a copy would bring back what was cut from it"
            if codec in copied and not reason:
                made = self._copies[track.index] = target.add_stream_from_template(track)
            else:
                is_exact = codec in copied and codec.startswith(("pcm_", "flac", "alac"))
                encoder = _Encoder(track, survey, target, codec if is_exact else "aac", timeline)
                self._encoders[track.index], made = encoder, encoder.track
                how = "again without loss" if is_exact else "as AAC"
                self.notes.append(f"Its {codec} sound is encoded {how}{reason}.")
                if survey.is_damaged:
                    self.notes.append(f"Damaged parts of its sound track {track.index} are silent.")
            copy_labels(track, made)

    def packets(self) -> Iterator["av.Packet[Any]"]:
        last_dts: dict[int, int] = {}
        for packet in self._carried():
            # Muxers refuse a step back, which rounding or a splice leaves in some files.
            if packet.dts is not None:
                previous = last_dts.get(packet.stream_index, packet.dts - 1)
                packet.dts = packet.pts = max(packet.dts, previous + 1)
                last_dts[packet.stream_index] = packet.dts
            yield packet

    def _carried(self) -> Iterator["av.Packet[Any]"]:
        tracks = tuple(self._source.streams[index] for index in (*self._copies, *self._encoders))
        begun: set[int] = set()
        for packet in self._source.demux(tracks) if tracks else ():
            assert packet.stream
            index = packet.stream.index
            if packet.dts is not None:
                packet.dts = packet.pts = packet.dts - round(self._origin / packet.time_base)
            if index in self._encoders:
                yield from self._encoders[index].encode(packet)
            # What is hidden at the start primes the decoder. What is hidden at the end has no use.
            elif packet.size and not (packet.is_discard and index in begun):
                if not packet.is_discard:
                    begun.add(index)
                packet.stream = self._copies[index]
                yield packet
        for encoder in self._encoders.values():
            yield from encoder.finish()


class _Encoder:
    """Encodes a track at the highest rate and with the most channels that it ever has."""

    def __init__(
        self,
        source: av.AudioStream,
        survey: Survey,
        target: OutputContainer,
        codec: str,
        timeline: Timeline,
    ) -> None:
        rate, channels = map(max, zip(*survey.shapes, strict=True))
        writer = av.Codec(codec, "w")
        if rate not in (writer.audio_rates or [rate]):
            rate = 48_000
        track = target.add_stream(codec, rate, bit_rate=_BITS_PER_CHANNEL * channels)
        assert isinstance(track, av.AudioStream)
        self.track, self._context = track, track.codec_context
        self._context.layout = av.AudioLayout(f"{channels}c")  # the usual layout for so many
        formats, wanted = writer.audio_formats or (), source.codec_context.format
        self._context.format = min(formats, key=lambda it: it.bits != (wanted and wanted.bits))
        self._end, self._slow = timeline.length * rate, timeline.slow
        self._stretcher = None if self._slow == 1 else Stretcher(self._context, self._slow)
        self._shape: object = None
        self._resampler = av.AudioResampler()
        self._clock: float | None = None
        """When the next decoded frame is due, in seconds."""
        self._position: int | None = None
        """The number of the next sample that is due."""
        self._encoded = 0
        """The number of the next sample of the output."""

    def encode(self, packet: "av.Packet[Any]") -> Iterator["av.Packet[Any]"]:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            return  # the survey has told of it
        for frame in frames:
            # MPEG-TS stamps only some packets. FFmpeg guesses the rest, and with a stale rate.
            if frame.time is not None and (packet.pos is not None or self._clock is None):
                self._clock = frame.time
            clock = self._clock or 0.0
            frame.pts, frame.time_base = round(clock * frame.rate), Fraction(1, frame.rate)
            self._clock = clock + frame.samples / frame.rate
            # A resampler takes only frames like its first.
            if (shape := (frame.rate, frame.layout.name, frame.format.name)) != self._shape:
                yield from self._resampled(None)
                self._shape, context = shape, self._context
                self._resampler = av.AudioResampler(context.format, context.layout, context.rate)
            yield from self._resampled(frame)

    def finish(self) -> Iterator["av.Packet[Any]"]:
        yield from self._resampled(None)
        yield from self._appended(None)
        yield from self.track.encode(None)

    def _resampled(self, decoded: av.AudioFrame | None) -> Iterator["av.Packet[Any]"]:
        rate = self._context.rate
        for frame in self._resampler.resample(decoded):
            due = round((frame.time or 0) * rate)
            if self._position is None:
                self._position, self._encoded = due, round(due * self._slow)
            # Many players skip a hole in the sound, and are out of step from there on.
            # A time beyond the picture's end is more likely damage than a hole.
            while self._position + rate // 100 < due < self._end:
                yield from self._appended(silence(self._context, min(due - self._position, rate)))
            if self._position - due < frame.samples + rate // 100:  # else that time is filled
                yield from self._appended(frame)

    def _appended(self, frame: av.AudioFrame | None) -> Iterator["av.Packet[Any]"]:
        self._position = (self._position or 0) + (frame.samples if frame else 0)
        for part in self._stretcher.stretch(frame) if self._stretcher else filter(None, [frame]):
            part.pts, part.time_base = self._encoded, Fraction(1, part.rate)
            self._encoded += part.samples
            yield from self.track.encode(part)
