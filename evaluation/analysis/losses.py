"""What a lower precision costs, frame by frame."""

import pandas as pd

from evaluation.analysis.comparisons import fp32_twin
from evaluation.analysis.highlights import Highlight
from evaluation.analysis.results import Results
from evaluation.metrics.psnr import PSNR
from evaluation.records.metric import MetricDescription

THRESHOLDS_DB = 1, 3


def changes_from_fp32(results: Results, metric: MetricDescription = PSNR) -> pd.DataFrame:
    """Return each triplet's change from FP32, with a column for each candidate that has a twin."""
    scores = results.counted.values[metric.column]
    twins = {id: twin for id in results.candidates if (twin := fp32_twin(results, id))}
    return pd.DataFrame({id: scores[id] - scores[twin] for id, twin in twins.items()}, scores.index)


def shares_losing(changes: "pd.Series[float]") -> dict[str, float]:
    known = changes.dropna()
    return {f"share_losing_{limit}db": float((known < -limit).mean()) for limit in THRESHOLDS_DB}


def worst_losses(results: Results, metric: MetricDescription, count: int) -> list[Highlight]:
    """Return the largest losses from FP32, each on a different triplet."""
    gains = changes_from_fp32(results, metric).dropna(how="all") * metric.sign
    if gains.empty:
        return []
    worst = gains.min(axis=1).nsmallest(count)
    return [
        Highlight(triplet, [int(gains.loc[triplet].idxmin())], gain * metric.sign)
        for triplet, gain in zip(worst.index, worst, strict=True)
    ]
