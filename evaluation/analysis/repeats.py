"""Candidates that several runs share, as when a later run reused the scores of an earlier one."""

import numpy as np

from evaluation.analysis.results import FAILED, Results
from evaluation.records.candidate import Candidate


def identity(results: Results, one: Candidate) -> object:
    """What makes it the same candidate in another run."""
    calibration = "calibration" in one.details and results.runs[one.run].request.calibrate
    return one.maker, one.input, calibration or None


def repeats(results: Results, id: int, other_id: int) -> bool:
    """Whether the other is this candidate in another run, with the same scores on the same frames.

    The other may have more datasets and more metrics.
    """
    one, other = results.candidates[id], results.candidates[other_id]
    if one.run == other.run or identity(results, one) != identity(results, other):
        return False
    if not results.is_scored[id].any() or {id, other_id} & set(results.stopped_early()):
        return False  # the mean of one that stopped early depends on its rivals
    rows = results.triplets["dataset"].isin(list(results.runs[one.run].setup.available))
    matrices = (results.values[name] for name in (FAILED, *(m.column for m in results.metrics)))
    return all(m[id].isna().all() or m[id][rows].equals(m[other_id][rows]) for m in matrices)


def agrees(results: Results, id: int, other_id: int) -> bool:
    """Whether the other is this candidate in another run, and nothing in their scores conflicts.

    Each may have datasets and metrics that the other lacks. On a dataset that both have, they must
    have been scored on the same frames.
    """
    one, other = results.candidates[id], results.candidates[other_id]
    if one.run == other.run or identity(results, one) != identity(results, other):
        return False
    own, others = (results.runs[c.run].setup.available for c in (one, other))
    for part in map(results.of_dataset, own.keys() & others.keys()):
        if {id, other_id} & set(part.stopped_early()):
            return False
        pairs = [part.values[metric.column][[id, other_id]] for metric in part.metrics]
        shared = [part.values[FAILED], *(pair for pair in pairs if pair.notna().any().all())]
        if not all(np.allclose(pair[id], pair[other_id], equal_nan=True) for pair in shared):
            return False
    return True


def without_repeats(results: Results) -> Results:
    def count(id: int) -> int:
        return sum(results.values[metric.column][id].count() for metric in results.metrics)

    kept: list[int] = []
    for id in sorted(results.candidates, key=count, reverse=True):
        if not any(repeats(results, id, other) for other in kept):
            kept.append(id)
    return results.with_candidates(id for id in results.candidates if id in kept)
