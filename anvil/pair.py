"""Two input frames, and the work on them that all methods share."""

from dataclasses import dataclass
from functools import cached_property
from time import perf_counter

from anvil.images import Image
from anvil.motion.prealign import PREALIGNMENTS
from anvil.motion.vectors import Vectors, motion_vectors


@dataclass(frozen=True)
class Prepared:
    """What a method's network or blend is given."""

    first: Image
    last: Image
    prepare_ms: float | None
    """Vectors and prealignment in full, though methods share them; None if there are none."""


class Pair:
    def __init__(self, first: Image, last: Image) -> None:
        self.first, self.last = first, last
        self._prepared: dict[str | None, Prepared] = {None: Prepared(first, last, None)}

    @property
    def size(self) -> tuple[int, int]:
        return self.first.shape[1], self.first.shape[0]

    @property
    def vectors(self) -> Vectors:
        return self._timed_vectors[0]

    def prepared(self, prealignment: str | None) -> Prepared:
        if prealignment is not None and prealignment not in self._prepared:
            vectors, vectors_ms = self._timed_vectors
            start = perf_counter()
            aligned = PREALIGNMENTS[prealignment](self.first, self.last, vectors)
            self._prepared[prealignment] = Prepared(*aligned, vectors_ms + ms_since(start))
        return self._prepared[prealignment]

    @cached_property
    def _timed_vectors(self) -> tuple[Vectors, float]:
        start = perf_counter()
        return motion_vectors(self.first, self.last), ms_since(start)


def ms_since(start: float) -> float:
    return (perf_counter() - start) * 1000
