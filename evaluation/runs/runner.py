"""Carrying out a stored run: reading what it lacks, and handing that out to be scored."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from itertools import groupby

from anvil.devices import CPU
from anvil.devices.base import Device
from anvil.devices.cuda import TorchDevice
from anvil.errors import AnvilError, one_line
from evaluation.candidates.inputs import SharedInputs
from evaluation.candidates.opening import OpenCandidate, open_candidate
from evaluation.candidates.resuming import check_imports, check_users_code
from evaluation.jobs import POLL_SECONDS, JobContext, carry_out
from evaluation.metrics.user import choices_with
from evaluation.protocol.flags import screen_span
from evaluation.protocol.provenance import code_hash, provenance
from evaluation.protocol.span import Span
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size
from evaluation.runs.cluster import joined
from evaluation.runs.costs import Meter
from evaluation.runs.executors import Executor, ThreadExecutor, cpu_workers, memory_ceiling
from evaluation.runs.recorder import Recorder
from evaluation.runs.schedule import Missing, Schedule, Visit
from evaluation.runs.scorer import Item, Outcome, Row, SharedSpan, Task, explain
from evaluation.runs.timing import Retiming
from evaluation.runs.until import Settling
from evaluation.sources.sequence import Sequence
from evaluation.workspace import Workspace
from evaluation.workspace.frames import source_key
from evaluation.workspace.records import Plan, RunRecord, Score

OnProgress = Callable[[RunRecord], None]


def store(workspace: Workspace, plan: Plan) -> RunRecord:
    return workspace.add_run(plan, provenance())


def check_resumable(workspace: Workspace, run: RunRecord) -> None:
    """Refuse to go on with other code or imported frames, since one mean would mix two versions.

    The code of a run that is older than such hashes is taken on trust.
    """
    choices = choices_with(run.setup.user_metrics)
    for name in (column or choice for choice, column in run.setup.metrics.items()):
        if name not in choices:
            raise AnvilError(
                f"{run.label} cannot go on, because there is no metric {name} any more."
            )
    known = {"", *(metric.code for options in choices.values() for metric in options)}
    metrics_differ = any(metric.code not in known for metric in workspace.scores.metrics_of(run.id))
    if metrics_differ or run.provenance.get("code", code_hash()) != code_hash():
        raise AnvilError(
            f"{run.label} cannot go on, because the code of its methods or metrics has changed "
            "since it began. Its scores are kept. Repeat it to get scores from the present code."
        )
    check_imports(workspace, run)
    if run.setup.has_settled:
        check_users_code(workspace, run)


def execute(
    workspace: Workspace,
    run_id: int,
    on_progress: OnProgress | None = None,
    cluster: str | None = None,
) -> RunRecord:
    """Score whatever the run still lacks. Scores are stored as they are made."""

    def work(context: JobContext[RunRecord]) -> None:
        with ExitStack() as held:
            _Runner(context, cluster, held).finish()

    return carry_out(workspace, workspace.run(run_id), work, on_progress)


class _Runner:
    def __init__(self, context: JobContext[RunRecord], cluster: str | None, held: ExitStack):
        self.context, self.held = context, held
        self.workspace, self.run = context.workspace, context.job
        self.cluster = held.enter_context(joined(cluster)) if cluster else None
        if self.run.setup.has_settled:
            self.run.setup.has_settled, self.run.setup.margin = False, None
        self.meter = Meter()
        self.recorder = Recorder(context)
        self.schedule = Schedule(self.recorder.sequences, self.run.request)
        sequences = self.recorder.sequences.values()
        self.workers = self._workers_for(next(iter(sequences), None))
        self.ceiling = memory_ceiling(s.size(self.run.request.crop) for s in sequences)
        self.retiming = Retiming(self.workspace.scores)
        self.inputs = SharedInputs(self.run.request.crop, self._report)
        self.opened: dict[int, OpenCandidate] = {}
        self.pending: dict[Future[list[Outcome]], str] = {}
        """Work in hand, oldest first, and what to call it."""

    def finish(self) -> None:
        """Go over the footage with what has been downloaded, and again as more arrives."""
        swept_with, has_settled = None, False
        while True:
            awaited = self._awaited()
            if awaited != swept_with:
                has_settled = self._sweep()
                swept_with = awaited
            elif not awaited:
                self.run.setup.has_settled = has_settled and not self.run.progress.problems
                return
            else:
                self._report(self.recorder.weights.activity)
                time.sleep(POLL_SECONDS)

    def _awaited(self) -> list[str]:
        """The methods and the metrics that are still waiting for a download."""
        recorder = self.recorder
        recorder.metrics.take_arrivals()
        waiting = [c.method for c in recorder.candidates if not self._open(c) and not c.error]
        return [*dict.fromkeys(waiting), *recorder.metrics.downloads]

    def _sweep(self) -> bool:
        """Return whether scores were left out because the ranking is settled."""
        recorder, lacking = self.recorder, self.recorder.missing()
        choice, column = next(iter(self.run.setup.metrics.items()))
        if self.run.setup.margin and choice in recorder.metrics.downloads:
            return False  # without the first metric, nothing could be decided
        if not (self.run.setup.margin and column):
            self._work([self.schedule.everything(lacking, recorder.candidates)])
            return False
        settling = Settling(recorder, self.schedule, self.workspace.scores, self.run)
        metric = next(m for m in recorder.metrics.options[choice] if m.column == column)
        self._work(settling.rounds(lacking, metric))
        return settling.has_left_some

    def _work(self, rounds: Iterable[list[Visit]]) -> None:
        sequences, executor = self.recorder.sequences, None
        with ExitStack() as working:
            for visits in rounds:
                by_workers = groupby(visits, lambda v: self._workers_for(sequences[v.sequence]))
                for workers, alike in by_workers:
                    if workers != self.workers:
                        working.close()
                        self.workers, self.opened, executor = workers, {}, None
                    executor = executor or working.enter_context(self._working())
                    for activity, tasks in self._tasks(alike):
                        self.pending |= dict.fromkeys(executor.submit(tasks), activity)
                        self._collect(executor, leaving=executor.width + 1)
                    self._collect(executor, leaving=0)
                self.context.save()

    @contextmanager
    def _working(self) -> Iterator[Executor]:
        executor = self._executor()
        self.recorder.eta.width = executor.width
        self.meter.begin()
        try:
            yield executor
        except BaseException:
            self.context.stopping.set()
            raise
        finally:
            with ExitStack() as steps:  # last to first, and each even if another fails
                steps.callback(self._keep_finished)
                steps.callback(executor.stop)
                self.context.save()  # first, since a phone finishes its batch before it stops

    def _workers_for(self, sequence: Sequence | None) -> int:
        if self.cluster:
            return self.cluster.workers
        return cpu_workers(sequence.size(self.run.request.crop)) if sequence else 1

    def _executor(self) -> Executor:
        opened = filter(None, map(self._open, self.recorder.candidates))
        devices = list({m.device.name: m.device for m in opened if m.device}.values())
        metric_device: Device = next((d for d in devices if isinstance(d, TorchDevice)), CPU)
        if self.cluster:
            return self.cluster.executor(metric_device, devices)
        return ThreadExecutor(self.workers, metric_device, devices)

    def _tasks(self, visits: Iterable[Visit]) -> Iterator[tuple[str, list[Task]]]:
        """What is ready after each span. A phone's batch may span sequences of one size."""
        sequences, crop = self.recorder.sequences, self.run.request.crop
        batches: dict[int, list[Item]] = defaultdict(list)

        def taken(candidates: list[int]) -> list[Task]:
            return [Task(id, self.opened[id].interpolator, batches.pop(id)) for id in candidates]

        for size, alike in groupby(visits, lambda visit: sequences[visit.sequence].size(crop)):
            where = ""
            for id, missing in (v for v in alike if not self.recorder.is_dropped(v.sequence)):
                try:
                    for where, items in self._items(id, sequences[id], missing):
                        for candidate, item in items.items():
                            batches[candidate].append(item)
                        full = [
                            c
                            for c, batch in batches.items()
                            if _frames_in(batch) >= self._most(c, size)
                        ]
                        yield where, taken(full)
                except AnvilError as error:
                    self.recorder.drop_sequence(id, one_line(error))
            yield where, taken(list(batches))

    def _most(self, candidate: int, size: Size) -> int:
        device = self.opened[candidate].device
        return device.batch_size(size) if device else 1

    def _items(
        self, sequence_id: int, sequence: Sequence, missing: Missing
    ) -> Iterator[tuple[str, dict[int, Item]]]:
        """For each span that lacks scores, the work that no earlier run has done, by candidate."""
        recorder = self.recorder
        ready = [candidate for candidate in recorder.candidates if self._open(candidate)]
        frames = sorted({frame for id, frame in missing if id in self.opened})
        if not frames:
            return
        if not self.pending:
            self._report(f"Reading {sequence.name}")
        for opened in self.opened.values():
            opened.expect(sequence, frames)
        for shared in self._read(sequence_id, sequence, frames):
            span, known = shared.span, {}
            hidden, size = span.hidden, span.pair.size
            for candidate in ready:
                lacking = sum((candidate.id, frame) in missing for frame in hidden)
                if lacking and recorder.is_alive(candidate, size):
                    self.run.progress.done -= len(hidden) - lacking  # they are counted again
                    with self._failing_alone(candidate, size):
                        known[candidate.id] = self._known(candidate, span)
            timed = [score for id in known if self.opened[id].is_timed for score in known[id]]
            retimes, items = self.retiming.settle(timed, size), {}
            for candidate in (candidate for candidate in ready if candidate.id in known):
                with self._failing_alone(candidate, size):
                    if item := self._item(candidate, shared, known[candidate.id], retimes):
                        items[candidate.id] = item
            self.meter.read(self.run.request, sequence)
            yield f"{sequence.name}, frame {hidden[0]}", items

    def _read(
        self, sequence_id: int, sequence: Sequence, frames: list[int]
    ) -> Iterator[SharedSpan]:
        scores, store, clip = self.workspace.scores, self.workspace.frames, sequence.open()
        # Going on with another clip under the same name would mix two in one mean.
        checked, wanted = scores.first_frames(sequence_id), set(frames)
        for span in sequence.spans(checked + frames, self.run.request.crop, clip):
            ids, seen = [], None
            for frame, t, pixels in zip(span.hidden, span.times, span.pixels, strict=True):
                images, stored = span.triplet(frame), scores.triplet_at(sequence_id, frame)
                if stored is None:
                    seen = seen or screen_span(span.with_ends(span.truths), clip.info, span.start)
                    stored = scores.add_triplet(sequence_id, frame, t, pixels, seen)
                elif stored.pixels != pixels:
                    raise sequence.changed()
                if not store.has(source_key(pixels)):
                    store.put(source_key(pixels), images[1])
                ids.append(stored.id)
            if not wanted.isdisjoint(span.hidden):
                yield SharedSpan(span, ids)

    @contextmanager
    def _failing_alone(self, candidate: Candidate, size: Size) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error):
            raise
        except Exception as error:
            self.recorder.give_up(candidate, size, explain(error, size))

    def _known(self, candidate: Candidate, span: Span) -> list[Score]:
        """Return the span's scores, with whatever earlier runs have measured under their keys."""
        opened, ids = self.opened[candidate.id], self.recorder.metric_ids
        keys = opened.keys(span)
        usable = [key for key in keys if opened.can_remake or self.workspace.frames.has(key)]
        scores = [score for key in usable if (score := self.workspace.scores.reusable(key, ids))]
        return scores if len(scores) == len(keys) else list(map(Score, keys))

    def _item(
        self, candidate: Candidate, shared: SharedSpan, scores: list[Score], retimes: bool
    ) -> Item | None:
        """None if earlier runs have measured all of it."""
        opened, span = self.opened[candidate.id], shared.span
        size, frames = span.pair.size, opened.given(span)
        metrics = self.recorder.metrics.ready(size)
        if not opened.can_remake:
            self.workspace.frames.keep_ends(scores[0].key, opened.pair(span), span.pair)
        if all(score.values for score in scores) and not (retimes and opened.is_timed):
            if all(metric.column in score.values for metric in metrics for score in scores):
                rows = list(map(Row, shared.triplets, scores))
                self.recorder.enter(Outcome(candidate.id, size, rows, details=opened.details(size)))
                return None
            images = (self.workspace.frames.image(score.key) for score in scores)
            stored = [image for image in images if image is not None]
            frames = stored if len(stored) == len(scores) else frames
        for score in scores:
            score.values |= opened.inputs.facts(span)
        return Item(shared, opened.pair(span), scores, metrics, frames)

    def _collect(self, executor: Executor, leaving: int) -> None:
        """Store what is finished, and wait until at most so much work is in hand."""
        while True:
            for future in [future for future in self.pending if future.done()]:
                del self.pending[future]
                self._enter(future.result())
            self.ceiling.enforce()
            self.recorder.eta.width = executor.width
            self._report(next(iter(self.pending.values()), self.run.progress.activity))
            if len(self.pending) <= leaving:
                return
            with self.meter.waiting():
                wait(self.pending, POLL_SECONDS, FIRST_COMPLETED)

    def _keep_finished(self) -> None:
        """After a cancellation or a fault, the rows that were in hand still count."""
        pending, self.pending = self.pending, {}
        try:
            for future in pending:
                if future.done() and not future.cancelled() and not future.exception():
                    self._enter(future.result())
        finally:
            if not self.cluster:  # its times are those of other machines
                self.run.costs = self.meter.costs(self.run.costs)
            self.context.save()

    def _enter(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            opened = self.opened[outcome.candidate]
            outcome.details = opened.details(outcome.size) | outcome.details
            self.recorder.enter(outcome, keep_frames=not opened.can_remake)
            self.meter.worked(outcome, self.recorder.candidates, self.recorder.eta.width)

    def _open(self, candidate: Candidate) -> OpenCandidate | None:
        """None while its weights are on their way, and if it has failed."""
        if candidate.id not in self.opened and self.recorder.is_alive(candidate, None):
            try:
                if self.recorder.settle_weights(candidate):
                    opened = open_candidate(candidate, self.run, self.workers, self.inputs)
                    self.recorder.record_cost(candidate)
                    if opened.device:
                        self.held.enter_context(opened.device.held())
                    self.opened[candidate.id] = opened
            except AnvilError as error:
                self.recorder.give_up(candidate, None, one_line(error))
        return self.opened.get(candidate.id)

    def _report(self, activity: str) -> None:
        progress, eta = self.run.progress, self.recorder.eta
        progress.per_second = eta.rows_per_second()
        progress.seconds_left = None if self.run.setup.margin else eta.seconds_left()
        self.context.report(activity)


def _frames_in(batch: list[Item]) -> int:
    return sum(len(item.scores) for item in batch)
