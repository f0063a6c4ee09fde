"""Frame times against a budget, and the verdict on them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from anvil.errors import AnvilError
from evaluation.profiling.timing import MAX_BUDGET_MS
from evaluation.profiling.timing.subject import Subject
from evaluation.rounding import beside, rounded_share

HOLDS, MOSTLY, FAILS = "holds", "mostly holds", "does not hold"
SEEMS, UNFINISHED = "seems to hold", "unfinished"
_HOLDS_FROM, _MOSTLY_FROM = 0.99, 0.9
ENOUGH_FRAMES = 100
"""Fewer cannot show that only one frame in a hundred misses."""
RULE = (
    f"A budget holds if {_HOLDS_FROM:.0%} of at least {ENOUGH_FRAMES} frames are within it, "
    f"and mostly holds from {_MOSTLY_FROM:.0%}."
)
_FEWEST_FOR = {95: 20, 99: ENOUGH_FRAMES}
"""The fewest times that each percentile needs. With fewer, it would just be the maximum."""


@dataclass(frozen=True)
class Figures:
    frames: int
    misses: int
    """A time equal to the budget is no miss."""
    share_within: float
    median_ms: float
    p95_ms: float
    p99_ms: float
    mean_ms: float
    min_ms: float
    max_ms: float
    miss_runs: int
    """Stretches of consecutive misses."""
    single_miss_runs: int
    longest_miss_run: int

    @property
    def outcome(self) -> str:
        return outcome(self.share_within, self.frames)


def outcome(share_within: float, frames: int) -> str:
    if share_within >= _HOLDS_FROM:
        return HOLDS if frames >= ENOUGH_FRAMES else SEEMS
    return MOSTLY if share_within >= _MOSTLY_FROM else FAILS


def check_budget(budget_ms: float) -> None:
    if not 0 < budget_ms <= MAX_BUDGET_MS:
        rule = f"it must be over 0, up to {MAX_BUDGET_MS:,}"
        raise AnvilError(f"The budget is {budget_ms:g} ms; {rule}.")


def figures_of(times_ms: ArrayLike, budget_ms: float) -> Figures:
    """Summarise one or more frame times, given in the order in which they were measured."""
    times = np.asarray(times_ms, float)
    runs = miss_runs(times, budget_ms)
    p95, p99 = (
        float(np.percentile(times, rank)) if len(times) >= fewest else np.nan
        for rank, fewest in _FEWEST_FOR.items()
    )
    misses = int(runs.sum())
    return Figures(
        frames=len(times),
        misses=misses,
        share_within=(len(times) - misses) / len(times),
        median_ms=float(np.median(times)),
        p95_ms=p95,
        p99_ms=p99,
        mean_ms=float(times.mean()),
        min_ms=float(times.min()),
        max_ms=float(times.max()),
        miss_runs=len(runs),
        single_miss_runs=int((runs == 1).sum()),
        longest_miss_run=int(runs.max(initial=0)),
    )


def miss_runs(times_ms: ArrayLike, budget_ms: float) -> np.typing.NDArray[np.intp]:
    """Return the length of each stretch of consecutive misses."""
    edges = np.flatnonzero(np.diff(np.asarray(times_ms) > budget_ms, prepend=False, append=False))
    return edges[1::2] - edges[::2]


def share_as_judged(share: float, decimals: int = 6) -> float:
    """Round a share of frames so that it still earns the same verdict."""
    return rounded_share(share, decimals, _MOSTLY_FROM, _HOLDS_FROM)


def percent(share: float) -> str:
    """Format a share, which reads as 0%, 100% or a verdict's limit only if it has reached that."""
    return f"{share_as_judged(share, 4):.2%}" if 0 < share < 1 else f"{share:.0%}"


def milliseconds(time_ms: float, budget_ms: float, decimals: int = 1) -> str:
    """With enough decimals that it reads as neither the budget nor zero unless it is that."""
    return beside(time_ms, decimals, budget_ms, 0)


def verdict(figures: Figures, budget_ms: float, subject: Subject, shortfall: str = "") -> str:
    """A `shortfall` says how the test fell short of its end. Its times then get no verdict."""
    name = subject.candidate or "This log"
    place = subject.device or "a device that the log does not name"
    count = "1 frame" if figures.frames == 1 else f"{figures.frames:,} frames"
    within = f"{percent(figures.share_within)} of {count} within"
    median = f"median {milliseconds(figures.median_ms, budget_ms)} ms"
    if shortfall:
        return (
            f"{name} has no verdict on {place}: {shortfall}. "
            f"Until then: {within} {budget_ms:g} ms, {median}."
        )
    sentences = [f"{name} {figures.outcome} {budget_ms:g} ms on {place}: {within} it, {median}."]
    if figures.outcome != FAILS and np.isnan(figures.p99_ms):
        sentences.append("So few frames say little of the tail.")
    if subject.leaves_out:
        sentences.append(f"The time leaves out {subject.leaves_out.rstrip('.')}.")
    else:
        sentences.append("The log does not say which stages it leaves out.")
    if subject.is_phone is None:
        sentences.append("It is not known to be a phone's time, so it is no verdict on a phone.")
    elif not subject.is_phone:
        sentences.append("This is not a phone, so it is no verdict on one.")
    return " ".join(sentences)
