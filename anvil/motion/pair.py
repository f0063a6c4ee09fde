"""Two input frames, and the work on them that all methods share."""

from dataclasses import dataclass
from time import perf_counter

from anvil.images import Image
from anvil.motion import MIDPOINT
from anvil.motion.prealign import PREALIGNMENTS
from anvil.motion.vectors import Vectors, motion_vectors


@dataclass(frozen=True)
class Prepared:
    """What a method's network or blend is given."""

    first: Image
    last: Image
    prepare_ms: float | None
    """The whole time for vectors and prealignment, even if methods share them."""


class Pair:
    def __init__(self, first: Image, last: Image, vectors: Vectors | None = None) -> None:
        """Pass `vectors` if they came with a stream. Otherwise they are made on first use."""
        self.first, self.last = first, last
        self._vectors, self._vectors_ms = vectors, 0.0
        self._prepared: dict[tuple[str, float], Prepared] = {}

    @property
    def size(self) -> tuple[int, int]:
        return self.first.shape[1], self.first.shape[0]

    @property
    def vectors(self) -> Vectors:
        if self._vectors is None:
            start = perf_counter()
            self._vectors = motion_vectors(self.first, self.last)
            self._vectors_ms = ms_since(start)
        return self._vectors

    def prepared(self, prealignment: str | None, t: float = MIDPOINT) -> Prepared:
        """Return the two frames aligned to time `t`. Each result is computed only once."""
        if prealignment is None or (align := PREALIGNMENTS[prealignment]) is None:
            return Prepared(self.first, self.last, None)
        if (key := (prealignment, t)) not in self._prepared:
            vectors, start = self.vectors, perf_counter()
            aligned = align(self.first, self.last, vectors, float(t))
            self._prepared[key] = Prepared(*aligned, self._vectors_ms + ms_since(start))
        return self._prepared[key]


def ms_since(start: float) -> float:
    return (perf_counter() - start) * 1000
