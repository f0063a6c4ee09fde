"""The frames worth looking at, and how quality follows motion."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evaluation.analysis.results import FAILED, Results
from evaluation.metrics.base import Metric

MOTION_EDGES = [0, 1, 2, 5, 10, 20, 40, np.inf]
MOTION_BINS = ["0-1", "1-2", "2-5", "5-10", "10-20", "20-40", "40+"]


@dataclass(frozen=True)
class Highlight:
    triplet: int
    candidates: list[int]
    """The candidate meant; for a disagreement, the best and then the worst."""
    value: float


def worst_frames(results: Results, metric: Metric, candidate: int, count: int) -> list[Highlight]:
    scores = results.counted.values[metric.column][candidate].dropna()
    worst = (scores * metric.sign).nsmallest(count).index
    return [Highlight(triplet, [candidate], scores[triplet]) for triplet in worst]


def disagreements(results: Results, metric: Metric, count: int) -> list[Highlight]:
    """Where candidates lie furthest apart. Baselines, which always trail, count only if needed."""
    contenders = [id for id, candidate in results.candidates.items() if candidate.origin]
    gains = results.counted.values[metric.column] * metric.sign
    gains = gains[contenders] if len(contenders) > 1 else gains
    spread = (gains.max(axis=1) - gains.min(axis=1)).loc[lambda gap: gap > 0].nlargest(count)
    return [
        Highlight(id, [int(gains.loc[id].idxmax()), int(gains.loc[id].idxmin())], gap)
        for id, gap in zip(spread.index, spread, strict=True)
    ]


def by_motion(results: Results) -> pd.DataFrame:
    """Each candidate's means in each bin of motion (pixels from the first frame to the last)."""
    counted = results.counted
    bins = pd.cut(counted.triplets["motion"], MOTION_EDGES, right=False, labels=MOTION_BINS)
    matrices = {
        metric.column: (counted.values[metric.column], "mean") for metric in results.metrics
    }
    matrices["triplets"] = counted.values[FAILED] == 0, "sum"
    columns = {
        name: matrix.groupby(bins, observed=True).agg(how).stack()
        for name, (matrix, how) in matrices.items()
    }
    table = pd.DataFrame(columns).rename_axis(["motion", "candidate"]).reset_index()
    return table[table["triplets"] > 0]
