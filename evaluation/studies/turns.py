"""Timing candidates against each other.

A stored score keeps the time of the run that first made it, under whatever load the machine had
then. So a study never compares stored times. Its candidates take turns on one triplet, and a change
of load then falls on all of them alike.
"""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic

import numpy as np
import pandas as pd
from scipy.special import bdtr

from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from evaluation.analysis.results import Results
from evaluation.records.request import size_text
from evaluation.studies.lab import Lab

_ENOUGH_ROUNDS, _MOST_ROUNDS, _SECONDS = 6, 30, 8
"""Six rounds are the fewest that give a median a 95% interval."""

Times = Mapping[str, float | None]


@dataclass(frozen=True)
class Turns:
    times: dict[int, pd.DataFrame]
    """By candidate: `time_ms` and `prepare_ms`, with a row for each round."""

    def median(self, column: str, candidate_id: int) -> float:
        return float(self.times[candidate_id][column].dropna().median())

    def ratio(self, column: str, candidate_id: int, against: int) -> tuple[float, float, float]:
        return _median_between(self.times[candidate_id][column] / self.times[against][column])

    def gap(self, column: str, candidate_id: int, against: int) -> tuple[float, float, float]:
        return _median_between(self.times[candidate_id][column] - self.times[against][column])


def _median_between(rounds: "pd.Series[float]") -> tuple[float, float, float]:
    """Return the median and its 95% interval by the sign test, which one slow turn cannot move."""
    values = np.sort(rounds.to_numpy())
    rank = np.count_nonzero(bdtr(np.arange(len(values)), len(values), 0.5) <= 0.025)
    low, high = (values[rank - 1], values[-rank]) if rank else (math.nan, math.nan)
    return float(np.median(values)), float(low), float(high)


def pair_to_time(results: Results) -> Pair:
    """Return the middle triplet's inputs, of the sequence with the largest frames."""
    triplets, (run,) = results.counted.triplets, results.runs.values()
    ids = triplets["sequence"].unique()
    largest = max(ids, key=lambda id: math.prod(results.sequences[id].size(None)))
    frames = triplets["frame"][triplets["sequence"] == largest].tolist()
    (span,) = results.originals[largest].spans([frames[len(frames) // 2]], run.request.crop)
    return span.pair


def timing_note(pair: Pair) -> str:
    return (
        "Times are this machine's. They were measured for this study, with the candidates taking "
        f"turns on one triplet of {size_text(pair.size)}."
    )


def whole_frame(interpolator: Interpolator, pair: Pair) -> Times:
    made = interpolator.make(pair)
    return {"time_ms": made.time_ms, "prepare_ms": made.prepare_ms}


def prealignment_alone(interpolator: Interpolator, pair: Pair) -> Times:
    return {"prepare_ms": pair.prepared(interpolator.method.prealignment).prepare_ms}


def take_turns(
    lab: Lab,
    results: Results,
    ids: list[int],
    pair: Pair,
    turn: Callable[[Interpolator, Pair], Times] = whole_frame,
    fewest: int = _ENOUGH_ROUNDS,
) -> Turns:
    interpolators = {id: lab.interpolator(results, id) for id in ids}
    shuffler = random.Random(0)  # so that none always runs in the wake of the same other one

    def one_round(activity: str) -> dict[int, Times]:
        fresh, times = Pair(pair.first, pair.last), {}  # a pair remembers its prealignments
        for id in shuffler.sample(ids, len(ids)):
            lab.report(activity)
            times[id] = turn(interpolators[id], fresh)
        return times

    one_round("Timing: warming up")
    rounds: list[dict[int, Times]] = []
    end = monotonic() + _SECONDS
    while len(rounds) < fewest or (len(rounds) < _MOST_ROUNDS and monotonic() < end):
        rounds.append(one_round(f"Timing: round {len(rounds) + 1}"))
    return Turns({id: pd.DataFrame([times[id] for times in rounds], dtype=float) for id in ids})
