"""Which moment of the input each frame of the output shows, and when it is shown."""

from bisect import bisect_right
from dataclasses import replace
from fractions import Fraction
from math import ceil

from anvil.transcode.rates import Retiming
from anvil.transcode.timeline import Timeline

_SAME_MOMENT = Fraction(1, 256)
"""So near to an original, as a share of the gap, a made frame could only be a worse copy of it."""
_LEAST_TICKS_PER_SECOND = 10_000


class Schedule:
    """Divides every gap into equal parts, or lays frames at a constant rate over the timeline.

    The output's frames are numbered from 0. Nothing is stored for each of them.
    """

    def __init__(self, timeline: Timeline, retiming: Retiming) -> None:
        slow, parts = retiming.slow, retiming.parts
        self.timeline, self._parts, ticks = replace(timeline, slow=slow), parts, timeline.ticks
        self.rate = timeline.rate * parts / slow if parts else retiming.fps or timeline.rate
        self.is_constant = timeline.is_constant or not parts
        self._step = 1 / (self.rate * slow * timeline.time_base)
        """At a constant rate, how many of the input's ticks lie between two frames."""
        self.count = parts * (len(ticks) - 1) if parts else max(round(ticks[-1] / self._step), 1)
        # A frame must last a whole number of ticks, or players take the rate for a variable one.
        unit = timeline.time_base * slow / parts if parts else 1 / self.rate
        finer = ceil(_LEAST_TICKS_PER_SECOND / unit.denominator)
        self.time_base = Fraction(1, unit.denominator * finer)
        self._unit = unit.numerator * finer
        self._lead = round((timeline.start - timeline.origin) * slow / self.time_base)

    def numbers(self, index: int) -> range:
        """Return the frames from the input's frame `index` up to its next, or to the end."""
        return range(self._first(index), self._first(index + 1))

    def index_of(self, number: int) -> int:
        """Return the input's frame whose `numbers` hold that one."""
        return bisect_right(range(len(self.timeline.ticks) - 1), number, key=self._first) - 1

    def t(self, index: int, number: int) -> Fraction:
        """Return where one of those lies in its gap. At 0 it is the input's own frame."""
        if self._parts:
            return Fraction(number % self._parts, self._parts)
        start, end = self.timeline.ticks[index : index + 2]
        t = (number * self._step - start) / (end - start)
        return t if t > _SAME_MOMENT else Fraction(0)

    def new_numbers(self, index: int) -> range:
        """Return those of `numbers` that are not the input's own frame."""
        numbers = self.numbers(index)
        while numbers and not self.t(index, numbers[0]):
            numbers = numbers[1:]
        return numbers

    def tick(self, number: int) -> int:
        """Return when a frame begins, in `time_base`. Frame `count` begins where the video ends."""
        if number < 0:
            return self._lead + number * (self.tick(1) - self._lead)
        position, ticks = number, self.timeline.ticks
        if self._parts:
            index, part = divmod(number, self._parts)
            position = ticks[index] * self._parts
            position += part * (ticks[index + 1] - ticks[index]) if part else 0
        return self._lead + position * self._unit

    def _first(self, index: int) -> int:
        ticks = self.timeline.ticks
        if self._parts or not index:
            return index * (self._parts or 0)
        if index == len(ticks) - 1:
            return self.count
        earliest = ticks[index] - _SAME_MOMENT * (ticks[index] - ticks[index - 1])
        return min(ceil(earliest / self._step), self.count)
