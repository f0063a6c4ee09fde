"""Weights and LPIPS backbones, fetched beside a run so that the run need not wait for them."""

from concurrent.futures import Future, wait
from functools import partial
from time import monotonic
from typing import Any

from anvil.downloads import DownloadError, in_background
from anvil.errors import AnvilError, one_line
from anvil.networks import Network
from anvil.weights import STARTER, Weights, has_starter, official_weights, starter_weights
from evaluation.makers import method_of
from evaluation.metrics import CHOICES, METRICS
from evaluation.metrics.base import Metric
from evaluation.planning import AUTO
from evaluation.workspace.records import Candidate, RunRecord

PATIENCE_SECONDS = 15
"""How long `auto` waits for official weights. The download goes on, for the next run."""
_MOMENT_SECONDS = 1


class Supplies:
    """Writes what each wish came to into the run and its candidates, which then stay with that."""

    def __init__(self, run: RunRecord, candidates: list[Candidate]) -> None:
        self._run = run
        self._deadline = monotonic() + PATIENCE_SECONDS
        self._networks: dict[int, Network] = {}
        self._downloads: dict[str, Future[Weights]] = {}
        self._chosen: dict[str, Weights] = {}
        for candidate in candidates:
            if "weights" in candidate.origin and not candidate.weights:
                network = method_of(candidate).network
                assert network
                self._networks[candidate.id] = network
                if candidate.origin["weights"] != STARTER and network.name not in self._downloads:
                    self._downloads[network.name] = in_background(
                        partial(official_weights, network)
                    )
        # A resumed run must not mix `auto`'s earlier choice with a new one.
        for candidate in candidates:
            if candidate.weights == STARTER and (network := method_of(candidate).network):
                self._chosen[network.name] = starter_weights(network)

        self._ready: dict[str, Metric] = {}
        self._backbones: dict[str, Future[tuple[Metric, list[str]]]] = {}
        for choice, column in run.setup.metrics.items():
            options = (METRICS[column],) if column else CHOICES[choice]
            if options[0].fetch:
                self._backbones[choice] = in_background(partial(_first_to_be_had, options))
            else:
                self._settle(choice, options[0])
        # What is cached or refused is known in a moment, which spares the run a second sweep.
        pending: list[Future[Any]] = [*self._downloads.values(), *self._backbones.values()]
        wait(pending, _MOMENT_SECONDS)

    def settle_weights(self, candidate: Candidate) -> bool:
        """Fill in the candidate's weights. False while they are on their way."""
        if network := self._networks.get(candidate.id):
            if network.name not in self._chosen:
                weights = self._choose(network, candidate.origin["weights"])
                if weights is None:
                    return False
                self._chosen[network.name] = weights
            weights = self._chosen[network.name]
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

    def _choose(self, network: Network, policy: str) -> Weights | None:
        if policy == STARTER:
            return starter_weights(network)
        download = self._downloads[network.name]
        may_fall_back = policy == AUTO and has_starter(network)
        if not download.done():
            if not may_fall_back or monotonic() < self._deadline:
                return None
            reason = "they are still downloading"
        elif error := download.exception():
            reason = _brief(error)
        else:
            return download.result()
        if not may_fall_back:
            raise AnvilError(f"Its official weights cannot be had: {reason}.")
        self._note(f"Starter weights stand in for official ones: {reason}.")
        return starter_weights(network)

    def _note(self, notice: str) -> None:
        if notice not in self._run.setup.notices:
            self._run.setup.notices.append(notice)


def _brief(error: BaseException) -> str:
    return error.brief if isinstance(error, DownloadError) else one_line(error).rstrip(".")


def _first_to_be_had(options: tuple[Metric, ...]) -> tuple[Metric, list[str]]:
    reasons: list[str] = []
    for metric in options:
        try:
            if metric.fetch:
                metric.fetch()
            return metric, reasons
        except AnvilError as error:
            reasons.append(_brief(error))
    raise AnvilError(f"Its backbone cannot be had: {'; '.join(reasons)}.")
