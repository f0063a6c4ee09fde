"""What a lower precision costs, frame by frame."""

from dataclasses import replace

import pandas as pd

from evaluation.analysis.comparisons import fp32_twin
from evaluation.analysis.highlights import Highlight
from evaluation.analysis.results import Results
from evaluation.metrics.psnr import PSNR
from evaluation.records.metric import MetricDescription

THRESHOLDS_DB = 1, 3


def fp32_scores(results: Results, column: str) -> pd.DataFrame:
    """Return the scores of each candidate's FP32 twin, under the candidate's own id.

    The twin need not be among `results.candidates`, so a filter cannot hide what a precision costs.
    """
    whole = results.unfiltered or results
    scores = whole.values[column].loc[results.counted.triplets.index]
    present = [
        id for id in whole.candidates if id in results.candidates or scores[id].notna().any()
    ]
    whole = replace(whole, candidates={id: whole.candidates[id] for id in present})
    twins = {id: twin for id in results.candidates if (twin := fp32_twin(whole, id))}
    return scores[list(twins.values())].set_axis(list(twins), axis=1)


def changes_from_fp32(results: Results, metric: MetricDescription = PSNR) -> pd.DataFrame:
    """Return each triplet's change from FP32, with a column for each candidate that has a twin."""
    exact = fp32_scores(results, metric.column)
    return results.counted.values[metric.column][exact.columns] - exact


def shared_scores(results: Results, column: str) -> pd.DataFrame:
    """Return the scores of the candidates with a twin, on the triplets that all of them have."""
    scores = results.counted.values[column][fp32_scores(results, column).columns]
    return scores.dropna(axis=1, how="all").dropna()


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
