"""When each frame of a video is shown."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path

from av.container import InputContainer
from av.rational import AVRational
from av.video.stream import VideoStream

from anvil.errors import AnvilError
from anvil.transcode.rates import as_broadcast
from anvil.video.clip import ClipInfo

_USUAL_RATE = Fraction(25)
_FINEST_TICK = Fraction(1, 10**7)
"""A 32nd of this still fits the containers' 32-bit clocks."""


@dataclass(frozen=True)
class Timeline:
    ticks: list[int]
    """Each frame's start, counted from the first one's, and then the end of the last."""
    time_base: Fraction
    start: Fraction
    """The input's time, in seconds, of the first frame."""
    origin: Fraction
    """The input's time that becomes zero. Sound is moved by the same."""
    rate: Fraction
    """Frames per second: the mean, where it varies."""
    is_constant: bool
    notes: list[str]
    slow: Fraction = Fraction(1)
    """How many times as long everything lasts in the output."""

    @property
    def length(self) -> Fraction:
        """Seconds of the input from the origin to the end of the last frame."""
        return self.start - self.origin + self.ticks[-1] * self.time_base

    def milliseconds(self, seconds: Fraction) -> int:
        """Return where a time of the input lies in the output."""
        return round((seconds - self.origin) * self.slow * 1000)


def read_timeline(
    container: InputContainer, track: VideoStream, info: ClipInfo, path: Path
) -> Timeline:
    """Work out when each frame is shown. This reads the container to its end."""
    tick = _fraction(track.time_base) or 1 / _USUAL_RATE
    rate, notes = _fraction(track.guessed_rate) or _USUAL_RATE, []
    shown = (packet for packet in container.demux(track) if packet.size and not packet.is_discard)
    packets = [(packet.pts, packet.dts, packet.duration) for packet in shown]
    stored = [dts for _, dts, _ in packets if dts is not None]
    if any((before - after) * tick > 1 for before, after in pairwise(stored)):
        raise AnvilError(
            f"{path}: its timestamps start over, as in files that were joined end to end. "
            "Copy it into an MP4 or MKV file first."
        )
    starts = info.ticks
    if starts is None:  # some are missing, the same, or in the order of decoding
        stamps = sorted(pts for pts, _, _ in packets if pts is not None)[-info.frame_count :]
        if len(stamps) == info.frame_count:
            starts = _rising(stamps)
        else:
            notes.append(f"It lacks timestamps, so it is read at {float(rate):.4g} fps.")
            first = round((track.start_time or 0) * tick * rate)
            starts, tick = list(range(first, first + info.frame_count)), 1 / rate
            packets = []

    step = Fraction(starts[-1] - starts[0], len(starts) - 1)
    if abs(step * tick * rate - 1) > 0.01:
        rate = (1 / (step * tick)).limit_denominator(1001)
    last = next((length for pts, _, length in packets if pts == starts[-1]), 0) or round(step)
    audio = container.streams.audio
    sounds = [s.start_time * s.time_base for s in audio if s.start_time is not None and s.time_base]
    start = starts[0] * tick
    ticks, origin = [at - starts[0] for at in (*starts, starts[-1] + last)], min([start, *sounds])
    for exact in as_broadcast(rate, 0.001), rate:
        if _is_constant(ticks[:-1], tick, exact):
            count = len(starts)
            ticks = [*range(count), count - 1 + max(round(last * tick * exact), 1)]
            return Timeline(ticks, 1 / exact, start, origin, exact, True, notes)
    if tick < _FINEST_TICK:
        ticks, tick = _rising([round(at * tick / _FINEST_TICK) for at in ticks]), _FINEST_TICK
    return Timeline(ticks, tick, start, origin, rate, False, notes)


def _is_constant(ticks: list[int], tick: Fraction, rate: Fraction) -> bool:
    """Whether the frames keep that rate, but for a rounding to milliseconds as in Matroska."""
    step, slack = float(1 / (rate * tick)), float(min(Fraction(1, 1000), 1 / (4 * rate)) / tick)
    return all(abs(at - index * step) < slack for index, at in enumerate(ticks))


def _rising(ticks: list[int]) -> list[int]:
    return list(accumulate(ticks, lambda before, after: max(before + 1, after)))


def _fraction(ratio: AVRational) -> Fraction | None:
    """Convert a ratio, or return None for FFmpeg's unknown value, 0/1 or 0/0."""
    return Fraction(ratio.num, ratio.den) if ratio.num and ratio.den else None
