"""Which of a run's missing scores are made next. See Note [Rounds]."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evaluation.protocol.rounds import round_ends, sampling_order, scattered
from evaluation.records.candidate import Candidate
from evaluation.records.request import Request
from evaluation.sources.sequence import Sequence

Missing = set[tuple[int, int]]
"""Candidates and frames."""

_ROUNDS_IN_A_PASS = 3
"""Each pass may decode all of a clip, so a run that has nothing to decide joins its rounds."""
_STRETCH_FRAMES = 1000
"""A longer clip is visited in parts, each of which holds several keyframes."""


class Visit(NamedTuple):
    """Work on one sequence, whose frames are read in playing order."""

    sequence: int
    missing: Missing


class Order:
    """The spans of one dataset, in the order in which they are taken."""

    def __init__(self, sequences: dict[int, Sequence], limit: int | None) -> None:
        ids = list(sequences)
        firsts = [s.frames(limit)[:: s.factor - 1] for s in sequences.values()]
        self.lengths = np.array(list(map(len, firsts)))
        self.sequences, places = sampling_order(self.lengths.tolist())
        self.ends = round_ends(len(places))
        self._all = sequences
        self._turns = {
            (ids[number], firsts[number][place] - 1): turn
            for turn, (number, place) in enumerate(zip(self.sequences, places, strict=True))
        }

    def turn(self, sequence: int, frame: int) -> int:
        """How many spans are taken before that of this hidden frame."""
        return self._turns[sequence, self._all[sequence].span_start(frame)]


class Schedule:
    def __init__(self, sequences: dict[int, Sequence], request: Request) -> None:
        self._sequences, self._crop = sequences, request.crop
        datasets: dict[str, dict[int, Sequence]] = defaultdict(dict)
        for id, sequence in sequences.items():
            datasets[sequence.dataset][id] = sequence
        self.orders = {name: Order(own, request.limit) for name, own in datasets.items()}

    def everything(self, lacking: dict[int, Missing], candidates: list[Candidate]) -> list[Visit]:
        # Such a program may look at the whole sequence, and is promised one call for it.
        if any(c.origin.tool and c.origin.tool.is_per_sequence for c in candidates):
            return self._in_turn({(id, 0): missing for id, missing in lacking.items()})

        def pass_of(dataset: str, _candidate: int, turn: int) -> int:
            ends = self.orders[dataset].ends
            return -(-bisect_right(ends, turn) // _ROUNDS_IN_A_PASS)

        return self._visits(lacking, pass_of)

    def some(self, lacking: dict[int, Missing], turns: dict[tuple[str, int], range]) -> list[Visit]:
        """One pass, over the spans with these turns, which are by dataset and candidate."""
        return self._visits(
            lacking, lambda dataset, id, turn: 0 if turn in turns.get((dataset, id), ()) else None
        )

    def _visits(
        self, lacking: dict[int, Missing], pass_of: Callable[[str, int, int], int | None]
    ) -> list[Visit]:
        """`pass_of` takes a dataset, a candidate and a span's turn. None leaves that score out."""
        passes: dict[int, dict[tuple[int, int], Missing]] = defaultdict(lambda: defaultdict(set))
        for id, missing in lacking.items():
            sequence = self._sequences[id]
            order = self.orders[sequence.dataset]
            for candidate, frame in missing:
                if (
                    number := pass_of(sequence.dataset, candidate, order.turn(id, frame))
                ) is not None:
                    stretch = sequence.span_start(frame) // _STRETCH_FRAMES
                    passes[number][id, stretch].add((candidate, frame))
        return [visit for number in sorted(passes) for visit in self._in_turn(passes[number])]

    def _in_turn(self, stretches: dict[tuple[int, int], Missing]) -> list[Visit]:
        """Scattered, so that half a pass is fair too, but by size, since each has its engines."""
        visits = [Visit(id, stretches[id, number]) for id, number in sorted(stretches)]
        if all(len(order.ends) == 1 for order in self.orders.values()):
            return visits
        by_size = defaultdict(list)
        for visit in (visits[index] for index in scattered(len(visits)).argsort()):
            by_size[self._sequences[visit.sequence].size(self._crop)].append(visit)
        return [visit for alike in by_size.values() for visit in alike]
