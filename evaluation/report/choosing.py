"""Which candidate to choose for a device and a budget, by measured latency alone."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anvil.devices import DEVICE_KINDS, describe_device, devices_of
from anvil.errors import AnvilError, unknown_name
from anvil.images import Floats
from anvil.methods import METHODS
from anvil.methods.times import passes_per_frame
from anvil.quantisation.schemes import family
from evaluation.analysis.comparisons import ranking
from evaluation.analysis.results import Results
from evaluation.candidates.weights import method_of
from evaluation.profiling.measured import Measurement
from evaluation.profiling.timing import DEFAULT_BUDGET_MS
from evaluation.profiling.timing.budget import HOLDS, MOSTLY, SEEMS, check_budget, outcome
from evaluation.records.candidate import Candidate
from evaluation.records.metric import MetricDescription
from evaluation.records.request import Size


@dataclass(frozen=True)
class Target:
    """What the user asks for. Whatever is None follows from the results and the measurements."""

    budget_ms: float = DEFAULT_BUDGET_MS
    """The time between two input frames, in which all the frames of a span have to be made."""
    device: str | None = None
    size: Size | None = None


@dataclass(frozen=True)
class Latency:
    """What one span costs a candidate."""

    measurement: Measurement
    passes: int
    budget_ms: float

    @cached_property
    def times_ms(self) -> Floats:
        return (self.measurement.times_ms + (self.measurement.prepare_ms or 0)) * self.passes

    @cached_property
    def median_ms(self) -> float:
        return float(np.median(self.times_ms))

    @cached_property
    def share_within(self) -> float:
        return float(np.mean(self.times_ms <= self.budget_ms))

    @property
    def outcome(self) -> str:
        return outcome(self.share_within, len(self.times_ms))


@dataclass(frozen=True)
class Choice:
    """The answer for one dataset and one kind of input."""

    results: Results
    metric: MetricDescription
    budget_ms: float
    device: str
    size: Size
    ranked: list[int]
    """The candidates whose scores speak for that device, best first."""
    latencies: dict[int, Latency]
    chosen: int | None
    is_comparable: bool
    """False if some candidates were scored on other footage than the best."""
    other_sizes: list[Size]
    """The other frame sizes at which some of them were timed on that device."""
    cannot_run: list[Candidate]
    """Those that are not ranked, because the device cannot run their precision or network."""
    outdone: int | None = None
    """The best that fits the budget, if a plain baseline is better and is chosen untimed."""

    @property
    def subject(self) -> int | None:
        """The chosen candidate or, without one, the best."""
        return self.chosen or next(iter(self.ranked), None)

    @property
    def rival(self) -> int | None:
        """The best candidate or, if that is the subject, the best of another method."""
        if self.subject is None:
            return None
        if self.subject != self.ranked[0]:
            return self.ranked[0]
        method, others = self.results.candidates[self.subject].method, self.ranked[1:]
        rivals = [id for id in others if self.results.candidates[id].method != method]
        return next(iter(rivals or others), None)

    @property
    def untimed(self) -> list[Candidate]:
        """Those that a latency test could time, and whose times could change the choice."""
        return [c for c in self._open if _can_be_timed(c, self.device)]

    @property
    def needing_logs(self) -> list[Candidate]:
        """Those without a network, which only a log can time, that could change the choice."""
        return [c for c in self._open if not c.has_network and not is_plain(c)]

    @property
    def _open(self) -> list[Candidate]:
        better = self.ranked[: self.ranked.index(self.chosen)] if self.chosen else self.ranked
        candidates = [self.results.candidates[id] for id in better if id not in self.latencies]
        return [c for c in candidates if not c.error]


def choose(
    results: Results, metric: MetricDescription, measured: list[Measurement], target: Target
) -> Choice:
    """Take the best that holds the budget or else mostly holds it. Give one kind of input."""
    check_budget(target.budget_ms)
    device = _device(target.device, device_options(results, measured))
    size = target.size or played_size(results)
    ranked = _speaking_for(device, results, ranking(results, metric))
    timed_there = [one for one in measured if one.device == device]
    is_phone = any(one.is_phone for one in timed_there)
    cannot_run = [
        c
        for c in (results.candidates[id] for id in ranked)
        if not _can_run(c, device, is_phone) and not any(one.is_of(c) for one in timed_there)
    ]
    ranked = [id for id in ranked if results.candidates[id] not in cannot_run]
    if cannot_run and all(results.candidates[id].is_baseline for id in ranked):
        # Baselines must not win only because the networks have yet to be scored for this device.
        is_timed = any(one.is_of(results.candidates[id]) for one in timed_there for id in ranked)
        ranked = ranked if is_timed else []
    factor = results.factor
    latencies, other_sizes = {}, set()
    for id in ranked:
        candidate = results.candidates[id]
        own = [one for one in timed_there if one.is_of(candidate)]
        other_sizes |= {one.size for one in own} - {size}
        if found := next((one for one in own if one.size == size), None):
            each = passes_per_frame(candidate.makes_any_time or candidate.is_imported, factor)
            latencies[id] = Latency(found, round(each * (factor - 1)), target.budget_ms)
    scored = results.counted.values[metric.column].notna()
    is_comparable = all((scored[id] & scored[ranked[0]]).any() for id in ranked)
    fitting = [
        id
        for wanted in ((HOLDS, SEEMS), (MOSTLY,))
        for id, latency in latencies.items()
        if latency.outcome in wanted and not results.candidates[id].error
    ]
    chosen = fitting[0] if fitting and is_comparable else None
    outdone = None
    for id in ranked[: ranked.index(chosen)] if chosen else []:
        candidate = results.candidates[id]
        if is_plain(candidate) and id not in latencies and not candidate.error:
            chosen, outdone = id, chosen
            break
    about = results, metric, target.budget_ms, device, size, ranked, latencies
    return Choice(*about, chosen, is_comparable, sorted(other_sizes), cannot_run, outdone)


def is_plain(candidate: Candidate) -> bool:
    """Whether it only weighs the two inputs, which costs next to nothing on any device."""
    method = METHODS.get(candidate.method) if candidate.is_baseline else None
    return method is not None and method.weighs_by_time and not method.uses_vectors


def scored_size(results: Results) -> Size:
    """The largest frames that were scored."""
    return _largest(sequence.size(None) for sequence in results.sequences.values())


def played_size(results: Results) -> Size:
    """The largest frames of the footage. A crop only shortens a run, so it is undone."""
    return _largest(
        run.uncropped_size(results.originals[id])
        for run in results.runs.values()
        for id, sequence in results.sequences.items()
        if sequence.dataset in run.setup.available
    )


def _largest(sizes: Iterable[Size]) -> Size:
    return max(sizes, key=lambda size: (size[0] * size[1], size), default=(0, 0))


def device_options(results: Results, measured: list[Measurement]) -> list[str]:
    """The first is the default: one on which these were timed, a phone if there is any."""
    candidates = (results.unfiltered or results).candidates.values()
    ordered = sorted(measured, key=lambda m: (not any(map(m.is_of, candidates)), not m.is_phone))
    real = [kind for kind, (role, _) in DEVICE_KINDS.items() if role != "simulator"]
    scored_on = [_kind(c.device) for c in candidates if c.has_network and _kind(c.device) in real]
    scored_on.sort(key=lambda kind: DEVICE_KINDS[kind][0] != "phone")
    useful = [one.device for one in ordered if any(map(one.is_of, candidates))]
    names = [*useful, *scored_on, *real[:1], *(one.device for one in ordered), *real]
    serials = {_kind(name) for name in names if ":" in name}
    return [name for name in dict.fromkeys(names) if name not in serials]


def _device(asked: str | None, options: list[str]) -> str:
    if asked is None:
        return options[0]
    roles = {kind: role for kind, (role, _) in DEVICE_KINDS.items()}
    if roles.get(asked.lower()) == "simulator":
        raise AnvilError(f"{asked} is a simulator, which has no latency. Name {_kind(asked)}.")
    for name_of in (str, _kind):
        if found := [name for name in options if name_of(name).lower() == asked.lower()]:
            return found[0]
    if ":" in asked and roles.get(_kind(asked)) == "phone":
        return asked
    raise unknown_name("device", asked, options)


def _kind(device: str) -> str:
    """A phone and its simulator are of one kind."""
    return device.partition(":")[0].removesuffix("-sim")


def _speaking_for(device: str, results: Results, ranked: list[int]) -> list[int]:
    """Of one network's scores on several devices, keep those from the most similar device."""

    def distance(id: int) -> int:
        own = results.candidates[id].device
        return (own != device) + (_kind(own) != _kind(device))

    def network(id: int) -> tuple[str, ...]:
        candidate = results.candidates[id]
        return *candidate.model, candidate.precision

    nearest = {network(id): distance(id) for id in sorted(ranked, key=distance, reverse=True)}
    return [id for id in ranked if distance(id) == nearest[network(id)]]


def is_from_a_log(device: str) -> bool:
    """Whether all that is known of the device is what an imported log says."""
    return _kind(device) not in DEVICE_KINDS


def usable_precisions(device: str) -> list[str]:
    """A phone that is known only from a log is taken to have those of any known phone."""
    known = devices_of("phone") if is_from_a_log(device) else [describe_device(device)]
    return list(dict.fromkeys(name for one in known for name in one.precisions))


def _can_run(candidate: Candidate, device: str, is_phone: bool = False) -> bool:
    if not candidate.has_network:
        return True
    if is_from_a_log(device):
        return not is_phone or family(candidate.precision) in usable_precisions(device)
    described = describe_device(device)
    is_known = family(candidate.precision) in described.precisions
    is_refused = not is_known or described.precision_refusal(candidate.precision)
    return not (is_refused or network_refusal(candidate, device))


def network_refusal(candidate: Candidate, device: str) -> str | None:
    """Why the device cannot run it in any precision, as far as is known without reading a file."""
    if candidate.origin.graph:
        return None
    with suppress(AnvilError):  # a pack may name a method that this release lacks
        if network := method_of(candidate).network:
            return describe_device(device).network_refusal(network)
    return None


def _can_be_timed(candidate: Candidate, device: str) -> bool:
    if not candidate.has_network:
        return False
    if is_from_a_log(device):
        return True  # the user's own player logs it
    can_run = _can_run(candidate, device)
    return can_run and describe_device(device).arithmetic(candidate.precision).is_timed
