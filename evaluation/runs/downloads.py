"""Weights and LPIPS backbones, fetched beside a run so that the run need not wait for them."""

from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from rich.filesize import decimal

from anvil.errors import AnvilError, one_line
from anvil.system.cancellation import in_background
from anvil.weights import AUTO, OFFICIAL, STARTER, has_starter
from anvil.weights.choosing import brief, choose_weights
from evaluation.candidates.opening import method_of
from evaluation.metrics import CHOICES, METRICS
from evaluation.metrics.base import Metric
from evaluation.workspace.records import Candidate, RunRecord

_MOMENT_SECONDS = 1


def settled_policy(candidates: list[Candidate]) -> str | None:
    """What `auto` has come to for these candidates, `official` or `starter`, if it is settled."""
    labels = {
        candidate.weights
        for candidate in candidates
        if candidate.weights and candidate.origin.get("weights") == AUTO
        if (network := method_of(candidate).network) and has_starter(network)
    }
    if not labels:
        return None
    return STARTER if STARTER in labels else OFFICIAL


class Downloads:
    """Records which weights and backbones were chosen, so that a resumed run uses the same ones."""

    def __init__(self, run: RunRecord, candidates: list[Candidate]) -> None:
        self._run = run
        self.downloading = ""
        """What is on its way, and how much of it has come."""
        unsettled = [c for c in candidates if "weights" in c.origin and not c.weights]
        self._networks = {c.id: network for c in unsettled if (network := method_of(c).network)}
        asked = unsettled[0].origin["weights"] if unsettled else AUTO
        policy = settled_policy(candidates) or asked
        self._weights = in_background(
            partial(choose_weights, self._networks.values(), policy, self._report)
        )

        self._ready: dict[str, Metric] = {}
        self._backbones: dict[str, Future[tuple[Metric, list[str]]]] = {}
        for choice, column in run.setup.metrics.items():
            options = (METRICS[column],) if column else CHOICES[choice]
            if options[0].fetch:
                self._backbones[choice] = in_background(partial(self._first_to_be_had, options))
            else:
                self._settle(choice, options[0])
        # What is cached or refused is known in a moment, which spares the run a second sweep.
        pending: list[Future[Any]] = [self._weights, *self._backbones.values()]
        wait(pending, _MOMENT_SECONDS)

    def settle_weights(self, candidate: Candidate) -> bool:
        """Fill in the candidate's weights. False while any network's are on their way."""
        if network := self._networks.get(candidate.id):
            if not self._weights.done():
                return False
            choice = self._weights.result()
            if reason := choice.failures.get(network.name):
                raise AnvilError(f"Its official weights cannot be had: {reason}.")
            for notice in choice.notices:
                self._note(notice)
            weights = choice.weights[network.name]
            candidate.weights, candidate.weights_sha256 = weights.label, weights.sha256
        return True

    def metrics(self) -> list[Metric]:
        """Those that can be computed by now."""
        for choice in [choice for choice, future in self._backbones.items() if future.done()]:
            future = self._backbones.pop(choice)
            if error := future.exception():
                self.lack(f"{CHOICES[choice][0].label} is left empty. {one_line(error)}")
                continue
            metric, passed_over = future.result()
            self._settle(choice, metric)
            if passed_over:
                self._note(
                    f"{metric.label} stands in, since {passed_over[0]}. {metric.description}"
                )
        return list(self._ready.values())

    def drop(self, metric: Metric, reason: str) -> None:
        self._ready.pop(metric.column, None)
        self.lack(f"{metric.label} is left empty. {reason}")

    def lack(self, message: str) -> None:
        """A default metric that cannot be served is a notice; one asked for by name, a failure."""
        progress = self._run.progress
        messages = progress.problems if self._run.request.metrics else progress.notices
        if message not in messages:
            messages.append(message)

    @property
    def awaited_metrics(self) -> list[str]:
        return [CHOICES[choice][0].label for choice in self._backbones]

    def _settle(self, choice: str, metric: Metric) -> None:
        self._ready[metric.column] = metric
        self._run.setup.metrics[choice] = metric.column

    def _note(self, notice: str) -> None:
        if notice not in self._run.setup.notices:
            self._run.setup.notices.append(notice)

    def _report(self, what: str, done: int, total: int) -> None:
        self.downloading = f"{what}, {decimal(done)} of {decimal(total)}" if total else what

    def _first_to_be_had(self, options: tuple[Metric, ...]) -> tuple[Metric, list[str]]:
        wait([self._weights])  # a backbone is several times their size, and would share the line
        reasons: list[str] = []
        for metric in options:
            try:
                if metric.fetch:
                    report = partial(self._report, f"the backbone of {metric.label}")
                    report(0, 0)
                    metric.fetch(report)
                return metric, reasons
            except AnvilError as error:
                reasons.append(brief(error))
        raise AnvilError(f"Its backbone cannot be had: {'; '.join(reasons)}.")
