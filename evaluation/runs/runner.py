"""Carrying out a stored run: reading what it lacks, and handing that out to be scored."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from copy import deepcopy
from itertools import groupby

from anvil.devices import CPU
from anvil.devices.base import Device
from anvil.devices.cuda import TorchDevice
from anvil.errors import AnvilError, one_line
from anvil.system.heap import return_freed_memory
from evaluation.candidates.opening import OpenCandidate, open_candidate
from evaluation.protocol.flags import screen
from evaluation.protocol.provenance import provenance
from evaluation.records.request import Size
from evaluation.runs.cluster import joined
from evaluation.runs.executors import Executor, ThreadExecutor, cpu_workers, memory_ceiling
from evaluation.runs.recorder import Recorder
from evaluation.runs.scorer import Order, Outcome, Row, Subject, Task, explain
from evaluation.sources.sequence import Sequence, Triplet
from evaluation.workspace import Workspace
from evaluation.workspace.frames import source_key
from evaluation.workspace.records import Candidate, Plan, Progress, RunRecord, Score

OnProgress = Callable[[RunRecord], None]
_WAIT_SECONDS = 0.2


class _CancelledError(Exception):
    pass


def store(workspace: Workspace, plan: Plan) -> int:
    return workspace.add_run(plan, provenance())


def execute(
    workspace: Workspace,
    run_id: int,
    on_progress: OnProgress | None = None,
    cluster: str | None = None,
) -> RunRecord:
    """Score whatever the run still lacks. Rows are committed as they are made."""
    with workspace.claim(run_id):
        run = workspace.run(run_id)
        run.state, run.progress = "running", Progress(total=run.progress.total)
        try:
            with ExitStack() as held:
                _Runner(workspace, run, on_progress, cluster, held).finish()
            run.state = "incomplete" if run.problems else "done"
        except _CancelledError:
            run.state = "cancelled"
        except KeyboardInterrupt:
            run.state = "cancelled"
            raise
        except Exception as error:  # such as a full disk: the run ends, its scores stay
            run.state = "incomplete"
            run.progress.problems.append(f"The run stopped. {one_line(error)}")
        finally:
            return_freed_memory()
            run.progress.activity, run.progress.seconds_left = "", None
            with suppress(sqlite3.Error):  # it then shows as interrupted
                workspace.save_run(run)
    return run


class _Runner:
    def __init__(
        self,
        workspace: Workspace,
        run: RunRecord,
        on_progress: OnProgress | None,
        cluster: str | None,
        held: ExitStack,
    ) -> None:
        self.workspace, self.run, self.on_progress, self.held = workspace, run, on_progress, held
        self.reported: object = None
        self.cluster = held.enter_context(joined(cluster)) if cluster else None
        self.recorder = Recorder(workspace, run)
        self.workers = self._workers_for(next(iter(self.recorder.sequences.values()), None))
        self.ceiling = memory_ceiling(
            s.size(run.request.crop) for s in self.recorder.sequences.values()
        )
        self.makers: dict[int, OpenCandidate] = {}
        self.pending: dict[Future[list[Outcome]], str] = {}
        """Work in hand, oldest first, and what to call it."""

    def finish(self) -> None:
        """Sweep with what has arrived, and again as more does, until nothing is awaited."""
        swept_with = None
        while True:
            awaited = self._awaited()
            if awaited != swept_with:
                self._sweep()
                swept_with = awaited
            elif not awaited:
                return
            else:
                self._report(f"Waiting for a download: {self.recorder.downloads.downloading}")
                time.sleep(_WAIT_SECONDS)

    def _awaited(self) -> list[str]:
        recorder = self.recorder
        recorder.downloads.metrics()
        waiting = [c.method for c in recorder.candidates if not self._maker(c) and not c.error]
        return [*dict.fromkeys(waiting), *recorder.downloads.awaited_metrics]

    def _sweep(self) -> None:
        lacking = self.recorder.take_stock()
        sequences = self.recorder.sequences
        for workers, ids in groupby(lacking, lambda id: self._workers_for(sequences[id])):
            if workers != self.workers:
                self.workers, self.makers = workers, {}
            executor = self._executor()
            try:
                for activity, tasks in self._tasks({id: lacking[id] for id in ids}):
                    self.pending |= dict.fromkeys(executor.submit(tasks), activity)
                    self._collect(executor, leaving=executor.width + 1)
                self._collect(executor, leaving=0)
            finally:
                with ExitStack() as steps:  # last to first, and each even if another fails
                    steps.callback(self._keep_finished)
                    steps.callback(executor.stop)
                    self.recorder.commit()  # first, since stopping may take minutes

    def _workers_for(self, sequence: Sequence | None) -> int:
        if self.cluster:
            return self.cluster.workers
        return cpu_workers(sequence.size(self.run.request.crop)) if sequence else 1

    def _executor(self) -> Executor:
        makers = filter(None, map(self._maker, self.recorder.candidates))
        devices = list({m.device.name: m.device for m in makers if m.device}.values())
        metric_device: Device = next((d for d in devices if isinstance(d, TorchDevice)), CPU)
        if self.cluster:
            return self.cluster.executor(metric_device, devices)
        return ThreadExecutor(self.workers, metric_device, devices)

    def _tasks(self, lacking: dict[int, set[tuple[int, int]]]) -> Iterator[tuple[str, list[Task]]]:
        """What is ready after each triplet. A phone's batch may span sequences of one size."""
        sequences, crop = self.recorder.sequences, self.run.request.crop
        batches: dict[int, list[Order]] = defaultdict(list)

        def taken(candidates: list[int]) -> list[Task]:
            return [Task(id, self.makers[id].interpolator, batches.pop(id)) for id in candidates]

        for size, ids in groupby(lacking, lambda id: sequences[id].size(crop)):
            where = ""
            for id in ids:
                try:
                    for where, orders in self._orders(id, sequences[id], lacking[id]):
                        for candidate, order in orders.items():
                            batches[candidate].append(order)
                        full = [
                            c for c, batch in batches.items() if len(batch) >= self._most(c, size)
                        ]
                        yield where, taken(full)
                except AnvilError as error:
                    self.recorder.drop_sequence(id, str(error))
            yield where, taken(list(batches))

    def _most(self, candidate: int, size: Size) -> int:
        device = self.makers[candidate].device
        return device.batch_size(size) if device else 1

    def _orders(
        self, sequence_id: int, sequence: Sequence, missing: set[tuple[int, int]]
    ) -> Iterator[tuple[str, dict[int, Order]]]:
        """For each triplet that lacks rows, those that no earlier run can supply, by candidate."""
        ready = [candidate for candidate in self.recorder.candidates if self._maker(candidate)]
        frames = sorted({frame for id, frame in missing if id in self.makers})
        if not frames:
            return
        if not self.pending:
            self._report(f"Reading {sequence.name}")
        for maker in self.makers.values():
            maker.expect(sequence, frames)
        for subject, triplet in self._read(sequence_id, sequence, frames):
            orders = {}
            for candidate in ready:
                size = triplet.pair.size
                if (candidate.id, triplet.frame) in missing and self.recorder.is_alive(
                    candidate, size
                ):
                    try:
                        if order := self._order(candidate, subject, triplet):
                            orders[candidate.id] = order
                    except (OSError, sqlite3.Error):
                        raise
                    except Exception as error:
                        self.recorder.give_up(candidate, size, explain(error, size))
            yield f"{sequence.name}, frame {triplet.frame}", orders

    def _read(
        self, sequence_id: int, sequence: Sequence, frames: list[int]
    ) -> Iterator[tuple[Subject, Triplet]]:
        scores, store, clip = self.workspace.scores, self.workspace.frames, sequence.open()
        # Going on with another clip under the same name would mix two in one mean.
        first = sequence.frames(self.run.request.limit)[0]
        checked = [first] if first < frames[0] and scores.triplet_at(sequence_id, first) else []
        for triplet in sequence.triplets(checked + frames, self.run.request.crop, clip):
            pair, frame = triplet.pair, triplet.frame
            stored = scores.triplet_at(sequence_id, frame)
            if stored is None:
                seen = screen(pair.first, triplet.truth, pair.last, clip.info, frame)
                stored = scores.add_triplet(sequence_id, frame, triplet.pixels, seen)
            elif stored.pixels != triplet.pixels:
                raise sequence.changed()
            if not store.has(source_key(triplet.pixels)):
                store.put(source_key(triplet.pixels), triplet.truth)
            if frame not in checked:
                yield Subject(stored.id, triplet.truth), triplet

    def _order(self, candidate: Candidate, subject: Subject, triplet: Triplet) -> Order | None:
        """None if an earlier run has measured all of it."""
        maker, frames, size = self.makers[candidate.id], self.workspace.frames, triplet.pair.size
        key, metrics = maker.key(triplet), self.recorder.metrics(size)
        score = self.workspace.scores.reusable(key)
        if score and not maker.can_remake and not frames.has(key):
            score = None
        if score and all(metric.column in score.values for metric in metrics):
            row = Row(subject.id, score)
            self.recorder.enter(Outcome(candidate.id, size, [row], details=maker.details(size)))
            return None
        frame = frames.image(key) if score else None
        frame = maker.given(triplet) if frame is None else frame
        return Order(subject, maker.pair(triplet), score or Score(key), metrics, frame)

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
            wait(self.pending, _WAIT_SECONDS, FIRST_COMPLETED)

    def _keep_finished(self) -> None:
        """After a cancellation or a fault, the rows that were in hand still count."""
        pending, self.pending = self.pending, {}
        try:
            for future in pending:
                if future.done() and not future.cancelled() and not future.exception():
                    self._enter(future.result())
        finally:
            self.recorder.commit()

    def _enter(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            maker = self.makers[outcome.candidate]
            outcome.details = maker.details(outcome.size) | outcome.details
            self.recorder.enter(outcome, keep_frames=not maker.can_remake)

    def _maker(self, candidate: Candidate) -> OpenCandidate | None:
        if candidate.id not in self.makers and self.recorder.is_alive(candidate, None):
            try:
                if self.recorder.settle_weights(candidate):
                    maker = open_candidate(candidate, self.run, self.workers)
                    if maker.device:
                        self.held.enter_context(maker.device.held())
                    self.makers[candidate.id] = maker
            except AnvilError as error:
                self.recorder.give_up(candidate, None, str(error))
        return self.makers.get(candidate.id)

    def _report(self, activity: str) -> None:
        if self.workspace.is_cancelled(self.run.id):
            raise _CancelledError
        progress, eta = self.run.progress, self.recorder.eta
        progress.activity = activity
        progress.rows_per_second, progress.seconds_left = (
            eta.rows_per_second(),
            eta.seconds_left(),
        )
        self.recorder.commit_if_due()
        if self.on_progress and (progress, self.run.setup) != self.reported:
            self.reported = deepcopy((progress, self.run.setup))
            self.on_progress(self.run)
