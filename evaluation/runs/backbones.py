"""Which metrics a run can compute. LPIPS backbones are fetched while the run goes on."""

from concurrent.futures import Future, wait
from functools import partial

from anvil.errors import AnvilError, one_line
from anvil.messages import Notice
from anvil.system.cancellation import in_background
from anvil.weights.choosing import brief
from evaluation.candidates.weights import PendingWeights
from evaluation.jobs import JobContext
from evaluation.metrics.base import Metric
from evaluation.metrics.psnr import PSNR
from evaluation.metrics.user import choices_with
from evaluation.records.request import Size, size_text
from evaluation.workspace.records import RunRecord


class PendingMetrics:
    """Records which metric serves each choice, so that a resumed run uses the same one."""

    def __init__(self, context: JobContext[RunRecord], weights: PendingWeights) -> None:
        self._context, self._weights, self._setup = context, weights, context.job.setup
        self._ready = {PSNR.column: PSNR}  # always stored, since it proves a frame that is remade
        self.downloads: dict[str, Future[tuple[Metric, list[str]]]] = {}
        """By the choice that waits for it."""
        choices = choices_with(self._setup.user_metrics)
        self.options = {
            name: choices[column or name] for name, column in self._setup.metrics.items()
        }
        for choice, options in self.options.items():
            if options[0].fetch:
                self.downloads[choice] = in_background(partial(self._first_to_be_had, options))
            else:
                self._settle(choice, options[0])

    def ready(self, size: Size) -> list[Metric]:
        """Those that can be computed by now, on frames of this size."""
        self.take_arrivals()
        for metric in self._ready.values():
            if min(size) < metric.min_side:
                reason = f"it needs {metric.min_side} pixels each way"
                self._lack(f"{metric.label} is left empty at {size_text(size)}: {reason}.")
        return [metric for metric in self._ready.values() if min(size) >= metric.min_side]

    def take_arrivals(self) -> None:
        for choice in [choice for choice, future in self.downloads.items() if future.done()]:
            try:
                metric, passed_over = self.downloads.pop(choice).result()
            except Exception as error:
                self._lack(f"{self.options[choice][0].label} is left empty. {one_line(error)}")
                continue
            self._settle(choice, metric)
            if passed_over:
                text = f"{metric.label} stands in, since {passed_over[0]}. {metric.description}"
                self._setup.notices.append(Notice(text))

    def drop(self, column: str, reason: str) -> None:
        if metric := self._ready.pop(column, None):
            self._lack(f"{metric.label} is left empty from here on. {reason}")

    def _lack(self, message: str) -> None:
        """A default metric that cannot be served is a notice; one asked for by name, a problem."""
        run = self._context.job
        if not run.request.metrics:
            self._context.note(message)
        elif message not in run.progress.problems:
            run.progress.problems.append(message)

    def _settle(self, choice: str, metric: Metric) -> None:
        self._ready[metric.column] = metric
        self._setup.metrics[choice] = metric.column

    def _first_to_be_had(self, options: list[Metric]) -> tuple[Metric, list[str]]:
        wait([self._weights.choice])  # a backbone is several times their size, and would slow them
        reasons: list[str] = []
        for metric in options:
            try:
                if metric.fetch:
                    report = partial(self._weights.report, f"the backbone of {metric.label}")
                    report(0, 0)
                    metric.fetch(report)
                return metric, reasons
            except AnvilError as error:
                reasons.append(brief(error))
        raise AnvilError(f"Its backbone cannot be had: {'; '.join(reasons)}.")
