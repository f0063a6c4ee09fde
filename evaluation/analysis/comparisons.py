"""Which candidate leads, and what a lower precision costs."""

import math
from dataclasses import replace

import pandas as pd

from evaluation.analysis.naming import candidates_named
from evaluation.analysis.paired import Difference, compare
from evaluation.analysis.results import Results
from evaluation.records.metric import MetricDescription
from evaluation.rounding import decimals_for, share_text
from evaluation.wording import count_of, first_few


def difference(
    results: Results, metric: MetricDescription, first: int, second: int
) -> Difference | None:
    return difference_from(results, metric, first, results.counted.values[metric.column][second])


def difference_from(
    results: Results, metric: MetricDescription, candidate: int, others: "pd.Series[float]"
) -> Difference | None:
    """Compare a candidate with other scores of the triplets that count."""
    counted = results.counted
    scores = counted.values[metric.column][candidate].to_numpy()
    sequences, times = (counted.triplets[name].to_numpy() for name in ("sequence", "t"))
    return compare(scores, others.to_numpy(), sequences, metric.sign, times)


def common_means(results: Results, metric: MetricDescription) -> "pd.Series[float]":
    """The scored candidates' means, on the triplets that all have or else made comparable."""
    scores = results.counted.values[metric.column].dropna(axis=1, how="all")
    if results.is_sampled and len({c.run for c in results.candidates.values()}) == 1:
        return results.means(metric.column).dropna()
    common = scores.dropna()
    return (common if len(common) else scores).mean()


def ranking(results: Results, metric: MetricDescription) -> list[int]:
    """Return the scored candidates, best first. Those that failed on some frames come last."""
    # Rounded as shown, so that FP16 does not pass its FP32 twin on a digit that nobody sees.
    means = common_means(results, metric).round(metric.decimals) * metric.sign
    ranked = means.sort_values(ascending=False, kind="stable").index
    return sorted(ranked, key=lambda id: results.failure_count(id) > 0)


def verdict(results: Results, metric: MetricDescription) -> str:
    """Compare the best candidate with the best one of another method, on the same triplets."""
    if len(parts := results.by_input()) > 1:
        return " ".join(f"From {part.inputs[0]} inputs: {verdict(part, metric)}" for part in parts)
    ranked = ranking(results, metric)
    if not ranked:
        return f"There are no {metric.label} scores to compare."
    if len(results.candidates) == 1:
        return f"{results.labels[ranked[0]]} is the only candidate shown."
    if (sound := [id for id in ranked if not results.failure_count(id)]) and sound != ranked:
        unsound = first_few([results.labels[id] for id in ranked[len(sound) :]])
        others = results.with_candidates(sound)
        lead = (
            verdict(others, metric)
            if len(sound) > 1
            else f"Only {results.labels[sound[0]]} made every frame."
        )
        return f"{lead} Not ranked, since some frames could not be made: {unsound}."
    scored, sentences = results.counted.values[metric.column].notna(), []
    while ranked:
        group = [id for id in ranked if (scored[id] & scored[ranked[0]]).any()]
        sentences.append(_lead(results.with_candidates(group), metric))
        ranked = [id for id in ranked if id not in group]
    if len(sentences) > 1:
        sentences.insert(0, "These were scored on different footage, so none leads overall.")
    return " ".join(sentences)


def _lead(results: Results, metric: MetricDescription) -> str:
    leader, *behind = ranking(results, metric)
    method = results.candidates[leader].method
    scored = results.counted.values[metric.column].notna()
    others = [id for id in behind if (scored[id] & scored[leader]).any()]
    rivals = [id for id in others if results.candidates[id].method != method] or others
    gap = difference(results, metric, leader, rivals[0]) if rivals else None
    if gap is None:
        return (
            f"No other candidate has scored the same {results.noun}s as {results.labels[leader]}."
        )
    rival = rivals[0]
    if gap.mean * metric.sign < 0:  # the two share more triplets than all candidates do
        leader, rival = rival, leader
        gap = replace(gap, mean=-gap.mean, low=-gap.high, high=-gap.low, win_rate=1 - gap.win_rate)

    first, second = results.labels[leader], results.labels[rival]
    if gap.mean == gap.worst5 == 0 and gap.win_rate == 0.5:
        return f"{first} and {second} have the same {metric.label}."
    decimals = max(
        decimals_for(value, metric.decimals, 0) for value in (gap.mean, gap.low, gap.high)
    )
    amount = f"{abs(gap.mean):.{decimals}f} {metric.unit}".strip()
    triplets = count_of(gap.count, results.noun)
    lead = f"{first} is ahead of {second} by {amount}"
    if math.isnan(gap.low):
        doubt = f"but on only {triplets}: too few to tell whether that is real."
        return f"{lead} in {metric.label}, {doubt}"
    _, low, high = gap.as_gain(metric.sign)
    interval = f"95% interval {low:z.{decimals}f} to {high:z.{decimals}f}"
    evidence = f"({interval}), and wins {share_text(gap.win_rate)} of {triplets}."
    if gap.is_clear:
        return f"{first} leads in {metric.label}: it beats {second} by {amount} {evidence}"
    return f"Too close to call in {metric.label}: {lead} {evidence}"


def fp32_twin(results: Results, candidate_id: int) -> int | None:
    """Find the same model and inputs in FP32, preferring the same run and device."""
    candidate = results.candidates[candidate_id]
    exact = [c for c in results.candidates.values() if c.precision == "fp32"]
    twins = [c for c in exact if (c.model, c.input) == (candidate.model, candidate.input)]
    if candidate.precision == "fp32" or not twins:
        return None
    return min(twins, key=lambda c: (c.run != candidate.run, c.device != candidate.device)).id


def named_baseline(results: Results, text: str | None) -> int | None:
    """Like `find_baseline`, but without `text` each table is left to choose its own."""
    return None if text is None else find_baseline(results, text)


def find_baseline(results: Results, text: str | None) -> int:
    """Find a candidate by its label, or else by its method. Without `text`, take the first."""
    return next(iter(results.candidates)) if text is None else candidates_named(results, text)[0]
