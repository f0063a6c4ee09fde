"""The frames worth looking at, and how quality follows motion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evaluation.analysis.results import Results
from evaluation.records.metric import MetricDescription

MOTION_EDGES = [0, 1, 2, 5, 10, 20, 40, np.inf]
MOTION_BINS = ["0-1", "1-2", "2-5", "5-10", "10-20", "20-40", "40+"]
_MARK_SHARE = 0.015
"""The radius of a chart's mark, as a share of the height of its axis."""


@dataclass(frozen=True)
class Highlight:
    triplet: int
    candidates: list[int]
    """The candidate that it is about. For a disagreement, the best and then the worst."""
    value: float


def worst_frames(
    results: Results,
    metric: MetricDescription,
    candidate: int,
    count: int,
    baseline: int | None = None,
) -> list[Highlight]:
    """Find the worst scores or, with a baseline, the worst changes from it."""
    scores = results.counted.scores(metric.column, baseline)[candidate].dropna()
    worst = (scores * metric.sign).nsmallest(count).index
    return [Highlight(triplet, [candidate], scores[triplet]) for triplet in worst]


def contenders(results: Results, metric: MetricDescription) -> list[int]:
    """Baselines nearly always trail, so they count in disagreements only if they are needed."""
    counts = results.counted.values[metric.column].count()
    others = [id for id, c in results.candidates.items() if not c.is_baseline]
    return others if (counts[others] > 0).sum() > 1 else list(results.candidates)


def disagreements(results: Results, metric: MetricDescription, count: int) -> list[Highlight]:
    """Find where contenders with the same kind of input differ most."""
    found = [one for part in results.by_input() for one in _disagreements(part, metric, count)]
    largest: dict[int, Highlight] = {}
    for one in sorted(found, key=lambda one: -one.value):
        largest.setdefault(one.triplet, one)
    return list(largest.values())[:count]


def _disagreements(results: Results, metric: MetricDescription, count: int) -> list[Highlight]:
    scores = results.counted.values[metric.column][contenders(results, metric)]
    gains = scores.round(metric.decimals) * metric.sign
    spread = (gains.max(axis=1) - gains.min(axis=1)).loc[lambda gap: gap > 0].nlargest(count)
    return [
        Highlight(id, [int(gains.loc[id].idxmax()), int(gains.loc[id].idxmin())], gap)
        for id, gap in zip(spread.index, spread, strict=True)
    ]


def overlapping(
    scores: pd.DataFrame, row: Any, candidate: int, preferred: int | None = None
) -> list[int]:
    """Return the candidates whose marks a click on this one's mark hits too, the meant one first.

    `scores` holds what a chart draws, with a column for each line. The meant candidate is the
    `preferred` one if its mark is among them, and otherwise the one that was clicked.
    """
    reach = _MARK_SHARE * (scores.max().max() - scores.min().min())
    gaps = (scores.loc[row] - scores.loc[row][candidate]).abs()
    near = [int(id) for id in gaps[gaps <= reach].sort_values(kind="stable").index]
    return sorted(near, key=lambda id: (id != preferred, id != candidate)) or [candidate]


def by_motion(results: Results, baseline: int) -> pd.DataFrame:
    """Return each candidate's means in each bin of motion, in pixels between the two inputs."""
    return binned_means(results, baseline, motion_bins(results))


def binned_means(results: Results, baseline: int, bins: "pd.Series[Any]") -> pd.DataFrame:
    """`bins` has a value for each triplet that counts, and its name becomes the first column."""
    counted = results.counted
    scores = counted.scores_and_changes(baseline)
    columns = {name: x.groupby(bins, observed=True).mean().stack() for name, x in scores.items()}
    for metric in results.metrics if results.is_sampled else ():
        for name, _ in bins.groupby(bins, observed=True):
            means = counted.with_triplets(bins == name).means(metric.column)
            columns[metric.column].loc[name] = means.to_numpy()
    columns["triplets"] = counted.is_scored.groupby(bins, observed=True).sum().stack()
    table = pd.DataFrame(columns).rename_axis([bins.name, "candidate"]).reset_index()
    return table[table["triplets"] > 0]


def typical_of(
    results: Results,
    metric: MetricDescription,
    candidate: int,
    baseline: int,
    among: "pd.Series[bool]",
) -> dict[str, int]:
    """Return the `sequence` and `frame` of the median change from the baseline among those."""
    counted = results.counted
    changes = counted.scores(metric.column, baseline)[candidate]
    # A candidate that is the baseline has no changes to choose by.
    is_baseline = results.baseline_of(candidate, baseline) == candidate
    scores = counted.values[metric.column][candidate] if is_baseline else changes
    scores = scores[among].dropna()
    triplet = (scores - scores.median()).abs().idxmin()
    return {name: int(counted.triplets[name][triplet]) for name in ("sequence", "frame")}


def motion_bins(results: Results) -> "pd.Series[Any]":
    return pd.cut(results.counted.triplets["motion"], MOTION_EDGES, right=False, labels=MOTION_BINS)
