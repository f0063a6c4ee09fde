"""How fast a run goes, and how long the rest will take."""

from collections import Counter, defaultdict, deque
from statistics import median_low
from time import monotonic

_REMEMBERED = 9


class Eta:
    """Candidates differ tenfold in cost and sequences in size, so time is reckoned per pixel."""

    def __init__(self) -> None:
        self.pixels_left: Counter[int] = Counter()
        """By candidate."""
        self._seconds_per_pixel: dict[int, deque[float]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )
        self.width = 1
        """How many rows are made at once."""
        self._started = self._last = monotonic()
        self._rows = 0

    def tick(self, candidate: int, pixels: int, seconds: float) -> None:
        """That candidate has finished a frame of this many pixels."""
        self._seconds_per_pixel[candidate].append(seconds / pixels)
        self.pixels_left[candidate] -= pixels
        self._last, self._rows = monotonic(), self._rows + 1

    def rows_per_second(self) -> float | None:
        return self._rows / (self._last - self._started) if self._last > self._started else None

    def seconds_left(self) -> float | None:
        """None until every candidate is past its first frame, which includes its export."""
        timings = {id: self._seconds_per_pixel[id] for id in +self.pixels_left}
        if any(len(seconds) < 2 for seconds in timings.values()):
            return None
        work = sum(median_low(seconds) * self.pixels_left[id] for id, seconds in timings.items())
        return work / self.width
