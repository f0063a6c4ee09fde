"""A gate for CI: is a candidate no more than so much worse than a baseline?"""

import math
from dataclasses import dataclass, replace
from typing import Literal

from anvil.errors import AnvilError
from anvil.messages import option
from evaluation.analysis.comparisons import difference
from evaluation.analysis.paired import ENOUGH_SEQUENCES
from evaluation.analysis.results import FAILED, Results
from evaluation.records.metric import MetricDescription
from evaluation.rounding import decimals_for
from evaluation.wording import count_of

Outcome = Literal["pass", "cannot tell", "fail"]
EXIT_STATUS: dict[Outcome, int] = {"pass": 0, "cannot tell": 4, "fail": 3}
"""From best to worst."""
_MOST_TIMES_MORE = 100


@dataclass(frozen=True)
class Limits:
    max_loss: float
    max_frame_loss: float | None = None
    frames_allowed: float = 0
    """The percentage of frames that may lose more than `max_frame_loss`."""

    def __post_init__(self) -> None:
        for name, value in (("max-loss", self.max_loss), ("max-frame-loss", self.max_frame_loss)):
            if not math.isfinite(value or 0):
                raise AnvilError(f"{option(name)} is {value}; it must be a number.")
        if not 0 <= self.frames_allowed < 100:
            raise AnvilError(f"{option('frames-allowed')} must be a percentage below 100.")
        if self.frames_allowed and self.max_frame_loss is None:
            raise AnvilError(f"{option('frames-allowed')} needs {option('max-frame-loss')}.")


@dataclass(frozen=True)
class WorstFrame:
    sequence: str
    frame: int
    loss: float


@dataclass(frozen=True)
class DatasetCheck:
    """A loss is positive when the candidate is worse, whichever way the metric runs."""

    dataset: str
    outcome: Outcome
    message: str
    frames: int
    loss: float | None = None
    loss_low: float | None = None
    loss_high: float | None = None
    worst_frame: WorstFrame | None = None
    frames_over_limit: int | None = None
    frames_needed: int | None = None
    """About how many would tell, if these cannot."""


@dataclass(frozen=True)
class Check:
    outcome: Outcome
    """The worst of the datasets'."""
    candidate: str
    baseline: str
    metric: str
    limits: Limits
    datasets: list[DatasetCheck]

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.outcome]


def check(
    results: Results, metric: MetricDescription, candidate: int, baseline: int, limits: Limits
) -> Check:
    if candidate == baseline:
        raise AnvilError(f"{results.labels[candidate]} is both the candidate and the baseline.")
    for id in candidate, baseline:
        run, error = results.runs[results.candidates[id].run], results.candidates[id].error
        if run.state not in ("done", "incomplete"):
            raise AnvilError(f"{run.label} is {run.state}, so it has not all its scores.")
        if error and not results.values[FAILED][id].any():
            raise AnvilError(f"{results.labels[id]} has not all its scores. {error}")
    pair = results.with_candidates([candidate, baseline])
    parts = list(map(pair.of_dataset, pair.datasets))
    if all(len(part.candidates) < 2 for part in parts):
        raise AnvilError("The candidate and the baseline have no footage in common.")
    checks = [_check_dataset(part, metric, candidate, baseline, limits) for part in parts]
    if len(pair.inputs) > 1:
        kinds = " and ".join(pair.inputs)
        remark = f"Their inputs differ ({kinds}), so the loss includes what that costs."
        checks = [replace(one, message=f"{one.message} {remark}") for one in checks]
    outcome = max((one.outcome for one in checks), key=list(EXIT_STATUS).index)
    labels = results.full_label(candidate), results.full_label(baseline)
    return Check(outcome, *labels, metric.column, limits, checks)


def _check_dataset(
    part: Results, metric: MetricDescription, candidate: int, baseline: int, limits: Limits
) -> DatasetCheck:
    dataset, counted = part.datasets[0], part.counted
    if len(part.candidates) < 2:
        only = part.labels[next(iter(part.candidates))]
        return DatasetCheck(dataset, "cannot tell", f"Only {only} was scored on it.", 0)
    scores = counted.values[metric.column]
    losses = ((scores[baseline] - scores[candidate]) * metric.sign).dropna()
    if unmade := part.failure_count(candidate):
        message = f"It could not make {count_of(unmade, 'frame')}."
        return DatasetCheck(dataset, "fail", message, len(losses))
    if losses.empty:
        raise AnvilError(
            f"{dataset}: the candidate and the baseline have no {metric.label} scores of the same "
            "pixels. Score both on the same footage, with the same settings."
        )
    place = counted.triplets.loc[losses.index[int(losses.argmax())]].to_dict()
    worst = WorstFrame(part.sequences[place["sequence"]].name, int(place["frame"]), losses.max())
    found = replace(_check_mean(part, metric, candidate, baseline, limits), worst_frame=worst)
    shared = int(part.is_scored.all(axis=1).sum())
    if shared < (available := max(map(part.available, part.candidates.values()))):
        share = f"Both were scored on {shared:,} of its {available:,} {part.noun}s."
        found = replace(found, message=f"{found.message} {share}")
    if limits.max_frame_loss is None:
        return found
    over = int((losses > limits.max_frame_loss).sum())
    is_too_many = 100 * over > limits.frames_allowed * len(losses)
    words = (
        f"Frames that lose over {_amount(limits.max_frame_loss, metric)}: {over:,}, which is "
        f"{'too many' if is_too_many else 'allowed'}. The worst is frame {worst.frame} of "
        f"{worst.sequence}, with a loss of {_amount(round(worst.loss, metric.decimals), metric)}."
    )
    found = replace(found, message=f"{found.message} {words}", frames_over_limit=over)
    if is_too_many:
        return replace(found, outcome="fail", frames_needed=None)
    is_sample = shared < available and any(
        part.runs[one.run].setup.has_settled for one in part.candidates.values()
    )
    if is_sample and found.outcome == "pass":
        rest = "Worse ones may be among those that a settled run leaves out: resume it first."
        unsure = replace(found, outcome="cannot tell", frames_needed=available)
        return replace(unsure, message=f"{found.message} {rest}")
    return found


def _check_mean(
    part: Results, metric: MetricDescription, candidate: int, baseline: int, limits: Limits
) -> DatasetCheck:
    gap, limit = difference(part, metric, baseline, candidate), limits.max_loss
    assert gap
    loss, low, high = gap.as_gain(metric.sign)
    decimals = max(decimals_for(value, metric.decimals, limit) for value in (loss, low, high))
    words = (
        f"The mean loss of {metric.label} is {f'{loss:z.{decimals}f} {metric.unit}'.strip()} on "
        f"{count_of(gap.count, part.noun)}"
    )
    found = DatasetCheck(part.datasets[0], "cannot tell", "", gap.count, loss)
    if math.isnan(low):
        needed = max(6 * (part.factor - 1), gap.count + 1)
        words += f", which are too few for an interval. It takes {needed}, or three sequences."
        return replace(found, message=words, frames_needed=needed)
    words += f" (95% interval {low:z.{decimals}f} to {high:z.{decimals}f})"
    found, allowed = replace(found, loss_low=low, loss_high=high), _amount(limit, metric)
    if high <= limit:
        return replace(found, outcome="pass", message=f"{words}, within the limit of {allowed}.")
    if low > limit:
        return replace(found, outcome="fail", message=f"{words}, over the limit of {allowed}.")
    words += f", which may be on either side of the limit of {allowed}."
    # An interval narrows with the root of the amount of footage, and has to clear the limit.
    if abs(loss - limit) * math.sqrt(_MOST_TIMES_MORE) < high - loss:
        too_near = f"It is so near it that {_MOST_TIMES_MORE} times the footage would not tell."
        return replace(found, message=f"{words} {too_near}")
    times = max(float(f"{((high - loss) / (loss - limit)) ** 2:.2g}"), 1.1)
    needed = math.ceil(gap.count * times)
    more = f"About {times:g} times the footage would tell: {count_of(needed, part.noun)}"
    if (sequences := len(part.sequences)) >= ENOUGH_SEQUENCES:  # then only new sequences help
        more += f" of {math.ceil(sequences * times):,} sequences"
    return replace(found, message=f"{words} {more}.", frames_needed=needed)


def _amount(value: float, metric: MetricDescription) -> str:
    return f"{value:g} {metric.unit}".strip()
