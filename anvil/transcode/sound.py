"""Carrying a video's sound into another file."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from anvil.errors import AnvilError

_BITS_PER_CHANNEL = 96_000


class Sound:
    """Every audio track: copied if its codec is one of `copied`, and else encoded as AAC."""

    def __init__(
        self, source: InputContainer, target: OutputContainer, copied: set[str], origin: Fraction
    ) -> None:
        self._source, self._target, self._origin = source, target, origin
        self.notes: list[str] = []
        self._copies: dict[int, av.AudioStream] = {}
        self._encoders: dict[int, av.AudioStream] = {}
        self._last_dts: dict[int, int] = {}
        for track in source.streams.audio:
            if track.codec_context is None or not track.codec_context.rate:
                self.notes.append(f"Its sound track {track.index} cannot be read, and is left out.")
                continue
            if (codec := track.codec_context.codec.canonical_name) in copied:
                made = self._copies[track.index] = target.add_stream_from_template(track)
            else:
                made = self._encoders[track.index] = _aac_for(track, target)
                self.notes.append(f"Its {codec} sound is encoded as AAC.")
            for tag in ("language", "title"):
                if text := track.metadata.get(tag):
                    # PyAV passes on bytes that are not UTF-8, which no container may hold.
                    stored = text.encode(errors="surrogateescape")
                    made.metadata[tag] = stored.decode(errors="replace")
            made.disposition = track.disposition
        self._packets = self._carried()
        self._written = float("-inf")

    def write_until(self, seconds: float) -> None:
        while self._written < seconds and (packet := next(self._packets, None)) is not None:
            self._written = float((packet.dts or 0) * packet.time_base)
            # Muxers refuse a step back, which rounding or a splice leaves in some files.
            if packet.dts is not None:
                previous = self._last_dts.get(packet.stream_index, packet.dts - 1)
                packet.dts = packet.pts = max(packet.dts, previous + 1)
                self._last_dts[packet.stream_index] = packet.dts
            self._target.mux(packet)

    def _carried(self) -> Iterator["av.Packet[Any]"]:
        tracks = tuple(self._source.streams[index] for index in (*self._copies, *self._encoders))
        for packet in self._source.demux(tracks) if tracks else ():
            assert packet.stream
            index = packet.stream.index
            if packet.dts is not None:
                packet.dts = packet.pts = packet.dts - round(self._origin / packet.time_base)
            if index in self._encoders:
                yield from self._encoded(packet, self._encoders[index])
            elif packet.size:
                packet.stream = self._copies[index]
                yield packet
        for encoder in self._encoders.values():
            yield from encoder.encode(None)

    def _encoded(
        self, packet: "av.Packet[Any]", encoder: av.AudioStream
    ) -> Iterator["av.Packet[Any]"]:
        try:
            for frame in packet.decode():
                yield from encoder.encode(frame)
        except av.FFmpegError as error:
            raise AnvilError(
                f"{self._source.name}: its sound is damaged or cannot be converted. "
                "An .mkv file takes it as it is."
            ) from error


def _aac_for(track: av.AudioStream, target: OutputContainer) -> av.AudioStream:
    rate, channels = track.codec_context.rate, track.codec_context.channels
    if rate not in (av.Codec("aac", "w").audio_rates or ()):
        rate = 48_000
    encoder = target.add_stream("aac", rate, bit_rate=_BITS_PER_CHANNEL * channels)
    encoder.codec_context.layout = av.AudioLayout(f"{channels}c")  # the usual layout for so many
    return encoder
