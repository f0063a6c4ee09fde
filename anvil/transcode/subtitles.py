"""Carrying a video's subtitles into another file."""

from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import av
from av.container import InputContainer, OutputContainer
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle, SubtitleSet

from anvil.transcode.labels import copy_labels
from anvil.transcode.timeline import Timeline

_MILLISECOND = Fraction(1, 1000)


class _Cue(NamedTuple):
    start: int
    end: int
    text: bytes


class Subtitles:
    """Every subtitle track: copied if its codec is in `held`, or else as text in the first one.

    They are few and far between, so they are read at once.
    """

    def __init__(
        self, source: InputContainer, target: OutputContainer, held: list[str], timeline: Timeline
    ) -> None:
        self._target, self._timeline = target, timeline
        self.notes: list[str] = []
        self.packets: list[av.Packet[Any]] = []
        tracks = source.streams.subtitles
        stored: dict[int, list[av.Packet[Any]]] = {track.index: [] for track in tracks}
        for packet in source.demux(tracks) if tracks else ():
            if packet.size and packet.pts is not None:
                stored[packet.stream_index].append(packet)
        for track in tracks:
            codec = track.codec_context.codec if track.codec_context else None
            name = f"Its subtitle track {track.index}"
            if codec and codec.canonical_name in held:
                self._copy(track, stored[track.index])
            elif codec and codec.text_sub:
                try:
                    self._convert(track, stored[track.index], held[0])
                    self.notes.append(f"{name} becomes {held[0]}, which may change its look.")
                except av.FFmpegError:
                    self.notes.append(f"{name} cannot be read, and is left out.")
            else:
                kind = codec.canonical_name if codec else "unknown codec"
                self.notes.append(f"{name} ({kind}) is left out: this container cannot hold it.")
        self.packets.sort(key=lambda packet: packet.pts or 0)

    def _copy(self, track: SubtitleStream, packets: "list[av.Packet[Any]]") -> None:
        made = self._target.add_stream_from_template(track)
        copy_labels(track, made)
        for packet in packets:
            if span := self._span(packet):
                self._add(packet, made, *span)

    def _convert(self, track: SubtitleStream, packets: "list[av.Packet[Any]]", codec: str) -> None:
        cues = [
            _Cue(*span, line.ass.split(b",", 8)[-1])
            for packet in packets
            if (span := self._span(packet))
            for line in packet.decode()
            if isinstance(line, AssSubtitle)
        ]
        made = self._target.add_stream(codec, time_base=_MILLISECOND)
        assert isinstance(made, SubtitleStream)
        made.codec_context.subtitle_header = track.codec_context.subtitle_header
        copy_labels(track, made)
        for start, end, text in _one_at_a_time(cues):
            cue = SubtitleSet.create(b"0,0,Default,,0,0,0,," + text, 0, end - start)
            self._add(made.codec_context.encode_subtitle(cue), made, start, end)

    def _span(self, packet: "av.Packet[Any]") -> tuple[int, int] | None:
        """Return when it is shown in the output, unless that is before the start."""
        assert packet.pts is not None
        ticks = packet.pts, packet.pts + (packet.duration or 0)
        start, end = (self._timeline.milliseconds(tick * packet.time_base) for tick in ticks)
        return (max(start, 0), end) if end > 0 or start == 0 else None

    def _add(self, packet: "av.Packet[Any]", made: SubtitleStream, start: int, end: int) -> None:
        packet.stream, packet.time_base = made, _MILLISECOND
        packet.pts, packet.dts, packet.duration = start, start, end - start
        self.packets.append(packet)


def _one_at_a_time(cues: list[_Cue]) -> list[_Cue]:
    """Join cues where they overlap, because in MP4 each one ends the one before."""
    waiting = sorted((cue for cue in cues if cue.text), key=lambda cue: cue.start)[::-1]
    joined, shown = [], list[_Cue]()
    for start, end in pairwise(sorted({time for cue in waiting for time in cue[:2]})):
        while waiting and waiting[-1].start <= start:
            shown.append(waiting.pop())
        if shown := [cue for cue in shown if cue.end > start]:
            joined.append(_Cue(start, end, rb"\N".join(cue.text for cue in shown)))
    return joined
