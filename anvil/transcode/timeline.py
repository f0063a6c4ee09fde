"""When each frame of a video is shown."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path

from av.container import InputContainer
from av.rational import AVRational
from av.video.stream import VideoStream

from anvil.errors import AnvilError
from anvil.video.clip import ClipInfo

_USUAL_RATE = Fraction(25)


@dataclass(frozen=True)
class Timeline:
    ticks: list[int]
    """Each frame's start, and then the end of the last. All even, so that halfway is whole."""
    time_base: Fraction
    origin: Fraction
    """The input's time, in seconds, that becomes zero. Sound is moved by the same."""
    rate: Fraction
    """Frames per second: the mean, where it varies."""
    notes: list[str]

    def milliseconds(self, seconds: Fraction) -> int:
        """Return where a time of the input lies in the output."""
        return round((seconds - self.origin) * 1000)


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
            starts = list(accumulate(stamps, lambda before, after: max(before + 1, after)))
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
    origin = round(min([starts[0] * tick, *sounds]) / tick)
    ticks = [2 * (start - origin) for start in (*starts, starts[-1] + last)]
    return Timeline(ticks, tick / 2, origin * tick, rate, notes)


def _fraction(ratio: AVRational) -> Fraction | None:
    """Convert a ratio, or return None for FFmpeg's unknown value, 0/1 or 0/0."""
    return Fraction(ratio.num, ratio.den) if ratio.num and ratio.den else None
