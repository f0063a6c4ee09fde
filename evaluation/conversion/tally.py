"""Counting a conversion's frames into its job and its timing log."""

from collections.abc import Iterable
from time import monotonic

from anvil.transcode.stages import END, MADE, ORIGINAL, Outcome, Slot
from evaluation.conversion.records import Conversion
from evaluation.jobs import JobContext
from evaluation.profiling.timing.writing import LogWriter


class Tally:
    def __init__(
        self,
        context: JobContext[Conversion],
        earlier: Iterable[Outcome],
        is_adaptive: bool,
        log: LogWriter | None,
    ) -> None:
        """`earlier` are the frames that are there already. The job's counts start from those."""
        self._context, self._is_adaptive, self._log = context, is_adaptive, log
        self._made, self._skipped = 0, 0.0
        self._first: tuple[int, float] | None = None
        conversion = context.job
        conversion.ways, conversion.t_rules, conversion.progress.done = {}, {}, 0
        for outcome in earlier:
            self._count(outcome)

    def add(self, slot: Slot) -> None:
        progress, now = self._context.job.progress, monotonic()
        if self._log and slot.outcome.way in MADE:
            self._log.write(sum(slot.ms.values()), slot.ms)
        if self._count(slot.outcome):
            done, since = self._first = self._first or (progress.done, now)
            if progress.done > done:
                seconds_each = (now - since) / (progress.done - done)
                progress.seconds_left = seconds_each * (progress.total - progress.done)
        self._context.report(progress.activity)

    def _count(self, outcome: Outcome) -> bool:
        """Returns whether it is a new frame between two of the input's."""
        conversion, (way, rule, skipped) = self._context.job, outcome
        if way in (ORIGINAL, END):
            return False
        conversion.ways[way] = conversion.ways.get(way, 0) + 1
        conversion.progress.done += 1
        if way in MADE:
            conversion.t_rules[rule] = conversion.t_rules.get(rule, 0) + 1
            self._made, self._skipped = self._made + 1, self._skipped + skipped
            if self._is_adaptive:
                conversion.skipped = self._skipped / self._made
        return True
