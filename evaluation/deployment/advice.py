"""Which precision to ship, by one stated rule."""

import math
from dataclasses import dataclass

import pandas as pd

from anvil.devices.android.phone import Phone
from anvil.errors import AnvilError, unknown_name
from anvil.messages import option
from evaluation.analysis.naming import named
from evaluation.analysis.results import Results
from evaluation.deployment.options import KINDS, MIXED, Option, networks, options_of
from evaluation.deployment.targets import closeness, simulator_of, target_title
from evaluation.metrics.psnr import PSNR
from evaluation.profiling.records import LatencyTest
from evaluation.records.candidate import Candidate
from evaluation.records.inputs import CLEAN
from evaluation.records.request import Size, size_text
from evaluation.rounding import beside
from evaluation.sources.framing import unframed
from evaluation.wording import count_of
from evaluation.workspace import Workspace

RULE = (
    "The rule: of the precisions that the phone can run and whose mean PSNR is within the allowed "
    "loss of FP32, take the fastest if one latency test timed them all on such a phone. Otherwise "
    "take the first in the order INT8, W8A16, mixed, FP16. No time is ever estimated."
)
_TIMED_KINDS = "latency", "sustained"


@dataclass(frozen=True)
class Advice:
    """For one network, on one dataset."""

    results: Results
    network: Candidate
    """Its FP32 candidate."""
    target: Phone
    max_loss_db: float
    options: list[Option]

    @property
    def name(self) -> str:
        return network_name(self.results, self.network.id)

    @property
    def with_inputs(self) -> str:
        """Names the kind of input, unless clean ones are all there is. The losses depend on it."""
        return "" if self.results.inputs == [CLEAN] else f" with {self.network.input} inputs"

    @property
    def usable(self) -> list[Option]:
        return [one for one in self.options if one.change and not one.refusal]

    @property
    def within(self) -> list[Option]:
        return [one for one in self.usable if _loss(one) <= self.max_loss_db]

    @property
    def is_by_time(self) -> bool:
        return len(self.within) > 1 and all(one.median_ms is not None for one in self.within)

    @property
    def chosen(self) -> Option | None:
        """See `RULE`."""
        if self.is_by_time:
            return min(self.within, key=lambda one: one.median_ms or 0)
        return next(iter(self.within), None)

    @property
    def unscored(self) -> list[str]:
        """The kinds that the phone could run, and that have no scores."""
        return [one.kind for one in self.options if not (one.change or one.refusal)]

    @property
    def file_size(self) -> Size:
        """The frame size for the phone's file. A crop only shortens a run, so it is undone."""
        request = self.results.runs[self.network.run].request
        id, sequence = next(iter(self.results.sequences.items()))
        if not request.crop:
            return sequence.size(None)
        return request.resize or unframed(self.results.originals[id]).size(None)

    def outcome(self, one: Option) -> str:
        if one.refusal:
            return "cannot run"
        if one.change is None:
            return "not scored"
        if one is self.chosen:
            return "recommended"
        return "within the limit" if one in self.within else "loses too much"

    def sentences(self) -> list[str]:
        phone, limit = target_title(self.target), f"{self.max_loss_db:g} dB"
        inputs = self.with_inputs
        if all(one.refusal for one in self.options):
            return [f"A {phone} cannot run {self.name}: {self.options[0].refusal}."]
        if not self.usable:
            return [f"{self.name} has no scores yet{inputs} in a precision that a {phone} runs."]
        if (chosen := self.chosen) is None:
            nearest = min(self.usable, key=_loss)
            return [
                f"No scored precision of {self.name} that a {phone} runs is within {limit} of "
                f"FP32{inputs}. The nearest is {nearest.title}, which {self._costs(nearest)}."
            ]
        lines = [
            f"On a {phone}{inputs}, run {self.name} in {chosen.title}. It {self._costs(chosen)} "
            f"against FP32, and a loss of {limit} is allowed."
        ]
        if self.is_by_time:
            size = size_text(chosen.timed_size)
            lines.append(f"It was the fastest within that, at {chosen.median_ms:.1f} ms in {size}.")
        elif (first := self.usable[0]) is not chosen:
            lines.append(f"{first.title[0].upper()}{first.title[1:]} {self._costs(first)}.")
        return [" ".join(lines)]

    def doubts(self) -> list[str]:
        """What the recommendation does not rest on, and how to find that out."""
        chosen = self.chosen
        if not (chosen and chosen.change and chosen.candidate):
            return self._frame_doubts()
        lines, order = [], list(KINDS)
        if not chosen.change.low >= -self.max_loss_db:
            triplets = count_of(chosen.change.count, self.results.noun)
            lines.append(f"With {triplets}, a loss above the limit cannot be ruled out.")
        earlier = [kind for kind in self.unscored if order.index(kind) < order.index(chosen.kind)]
        if names := [KINDS[kind] if kind != MIXED else "a mixed precision" for kind in earlier]:
            lines.append(f"Not scored, and ahead of it in the rule's order: {', '.join(names)}.")
        if not closeness(chosen.candidate, self.target):
            simulator = simulator_of(self.target)
            device = self.target if simulator.precision_refusal(chosen.precision) else simulator
            lines.append(
                "That loss was measured on this machine. An NPU rounds differently, and a flow "
                "network may lose more there. To find out, start a run with "
                f"{option('device', device.name)}."
            )
        lines += self._frame_doubts()
        if chosen.median_ms is None:
            lines.append("It has not been timed on such a phone, so it may not be fast enough.")
        return lines

    def _frame_doubts(self) -> list[str]:
        runs = (self.results.runs[one.candidate.run] for one in self.usable if one.candidate)
        lines = [
            f"The losses were measured on frames that were {framing}, and may differ on whole "
            "ones. On an NPU, a flow network may lose more in wider frames, because it rounds "
            "their sampling coordinates."
            for framing in dict.fromkeys(run.request.framing for run in runs)
            if framing
        ]
        scored = self.results.with_candidates(o.candidate.id for o in self.usable if o.candidate)
        if scored.is_uneven(PSNR.column):
            lines.append(
                f"These precisions were not all scored on the same {self.results.noun}s. Each loss "
                "is against FP32 on its own ones, so the losses do not compare exactly."
            )
        return lines

    def frame(self) -> pd.DataFrame:
        about = {"dataset": next(iter(self.results.datasets), ""), "method": self.network.method}
        about |= {"weights": self.network.weights, "input": self.network.input}
        about |= {"phone": self.target.kind, "soc": self.target.soc}
        return pd.DataFrame([about | self._row(one) for one in self.options])

    def _row(self, one: Option) -> dict[str, object]:
        figures = {"": "mean", "_low": "low", "_high": "high", "_worst5": "worst5"}
        return {
            "kind": one.kind,
            "precision": one.precision,
            "device": one.candidate and one.candidate.device,
            "arithmetic": one.candidate and one.candidate.arithmetic,
            **{f"psnr_vs_fp32{n}": getattr(one.change, f, math.nan) for n, f in figures.items()},
            "triplets": one.change.count if one.change else 0,
            "median_ms": math.nan if one.median_ms is None else one.median_ms,
            "timed_size": size_text(one.timed_size),
            "max_loss_db": self.max_loss_db,
            "outcome": self.outcome(one),
            "reason": one.refusal or "",
        }

    def _costs(self, one: Option) -> str:
        loss = _loss(one)
        amount = beside(abs(loss), 2, 0, self.max_loss_db)
        qualifier = one.candidate and one.candidate.qualifier
        return f"{'loses' if loss >= 0 else 'gains'} {amount} dB" + (
            f" ({qualifier})" if qualifier else ""
        )


def _loss(one: Option) -> float:
    return -one.change.mean if one.change else math.inf


def network_name(results: Results, exact: int) -> str:
    own = results.candidates[exact]
    kin = [results.candidates[id] for id in networks(results)]
    alike = [c for c in kin if (c.title, c.input) == (own.title, own.input)]
    if len({c.code for c in alike}) > 1:
        return f"{own.title} ({own.weights} {own.weights_sha256[:6]}, run {own.run})"
    weights = f" ({own.weights} {own.weights_sha256[:6]})" if len(alike) > 1 else ""
    return f"{own.title}{weights}"


def advise(
    workspace: Workspace, results: Results, exact: int, target: Phone, max_loss_db: float
) -> Advice:
    """`results` are of one dataset, and `exact` is one of their `networks`."""
    if not 0 < max_loss_db < math.inf:
        raise AnvilError(f"{option('max-loss')} is {max_loss_db:g} dB; it must be above 0.")
    tests = [test for test in workspace.jobs.all(LatencyTest) if test.request.kind in _TIMED_KINDS]
    options = options_of(results, exact, target, tests)
    return Advice(results, results.candidates[exact], target, max_loss_db, options)


def advise_all(
    workspace: Workspace, results: Results, method: str | None, target: Phone, max_loss_db: float
) -> list[Advice]:
    """For each dataset and each network, or only those of this method."""
    parts = [results.of_dataset(name) for name in results.datasets]
    found = [(part, id) for part in parts for id in networks(part)]
    if not found:
        raise AnvilError(
            "This run has no network with scores in FP32, from which a loss is measured. "
            f"Score one with {option('precision', 'fp32,int8,w8a16,fp16')}."
        )
    names = {id: results.candidates[id].method for _, id in found}
    chosen = named(method, names) if method else list(names)
    wanted = [(part, id) for part, id in found if id in chosen]
    if not wanted:
        raise unknown_name("network of this run", str(method), dict.fromkeys(names.values()))
    return [advise(workspace, part, id, target, max_loss_db) for part, id in wanted]
