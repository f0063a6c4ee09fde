"""Two input frames, and the work on them that all methods and all times share."""

from copy import copy
from dataclasses import dataclass
from threading import RLock
from time import perf_counter
from typing import Any

from anvil.images import Image
from anvil.motion import MIDPOINT
from anvil.motion.fields import Aligner
from anvil.motion.prealign import PREALIGNMENTS
from anvil.motion.vectors import Vectors, motion_vectors


@dataclass(frozen=True)
class Prepared:
    """What a method's network or blend is given."""

    first: Image
    last: Image
    prepare_ms: float | None = None
    """The whole time for vectors and prealignment, even if methods share them."""
    fit_ms: float = 0
    """The part of that which serves every time `t`."""


class Pair:
    """Several threads may use one."""

    def __init__(self, first: Image, last: Image, vectors: Vectors | None = None) -> None:
        """Pass `vectors` if they came with a stream. Otherwise they are made on first use."""
        self.first, self.last, self.given_vectors = first, last, vectors
        self._vectors, self._vectors_ms = vectors, 0.0
        self._fitted: dict[str, tuple[Aligner, float]] = {}
        self._latest: dict[str, tuple[float, Prepared]] = {}
        """One time for each prealignment, so that memory does not grow with the factor."""
        self._lock = RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())

    @property
    def size(self) -> tuple[int, int]:
        return self.first.shape[1], self.first.shape[0]

    @property
    def vectors(self) -> Vectors:
        with self._lock:
            if self._vectors is None:
                start = perf_counter()
                self._vectors = motion_vectors(self.first, self.last)
                self._vectors_ms = ms_since(start)
            return self._vectors

    def prepared(self, prealignment: str | None, t: float = MIDPOINT) -> Prepared:
        """Return the two frames aligned to time `t`. Their motion is found only once."""
        if prealignment is None or (fit := PREALIGNMENTS[prealignment]) is None:
            return Prepared(self.first, self.last)
        with self._lock:
            if prealignment not in self._fitted:
                vectors, start = self.vectors, perf_counter()
                aligner = fit(self.first, self.last, vectors)
                self._fitted[prealignment] = aligner, self._vectors_ms + ms_since(start)
            if prealignment not in self._latest or self._latest[prealignment][0] != t:
                (aligner, fit_ms), start = self._fitted[prealignment], perf_counter()
                aligned = aligner(float(t))
                self._latest[prealignment] = t, Prepared(*aligned, fit_ms + ms_since(start), fit_ms)
            return self._latest[prealignment][1]

    def aligned_to(self, prealignment: str | None, t: float) -> "Pair":
        """Return a copy that stays prepared for `t`, while this pair goes on to other times."""
        with self._lock:
            self.prepared(prealignment, t)
            twin = copy(self)
            twin._latest = dict(self._latest)
            return twin


def ms_since(start: float) -> float:
    return (perf_counter() - start) * 1000
