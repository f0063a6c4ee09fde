"""Carrying out a stored run: the one place where sources, methods and metrics meet."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from anvil.devices import CPU, DEVICES
from anvil.errors import AnvilError, one_line
from anvil.images import Image
from anvil.interpolator import BadFrameError
from evaluation.makers import Maker, open_maker
from evaluation.metrics import CHOICES
from evaluation.metrics.base import Metric, Scorer
from evaluation.metrics.psnr import PSNR, psnr
from evaluation.pace import Pace
from evaluation.provenance import provenance
from evaluation.request import Size, size_text
from evaluation.screening import screen
from evaluation.sources.sequence import Sequence, Triplet
from evaluation.supplies import Supplies
from evaluation.workspace import Workspace
from evaluation.workspace.frames import source_key
from evaluation.workspace.records import Candidate, Plan, Progress, RunRecord, Score

OnProgress = Callable[[RunRecord], None]
Judges = Callable[[Metric], Callable[[Image], float]]
_WAIT_SECONDS = 0.1


class _CancelledError(Exception):
    pass


def store(workspace: Workspace, plan: Plan) -> int:
    return workspace.add_run(plan, provenance())


def execute(workspace: Workspace, run_id: int, on_progress: OnProgress | None = None) -> RunRecord:
    """Score whatever the run still lacks. Every row is committed as it is made."""
    with workspace.claim(run_id):
        run = workspace.run(run_id)
        run.state, run.progress = "running", Progress(total=run.progress.total)
        try:
            _Runner(workspace, run, on_progress).finish()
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
            run.progress.activity, run.progress.seconds_left = "", None
            with suppress(sqlite3.Error):  # it then shows as interrupted
                workspace.save_run(run)
    return run


class _Runner:
    def __init__(
        self, workspace: Workspace, run: RunRecord, on_progress: OnProgress | None
    ) -> None:
        self.workspace, self.run, self.on_progress = workspace, run, on_progress
        self.sequences = workspace.sequences(run.id)
        self.candidates = workspace.candidates(run.id)
        for candidate in self.candidates:
            candidate.error = ""
            workspace.save_candidate(candidate)
        workspace.scores.add_columns(m.column for c in run.setup.metrics for m in CHOICES[c])
        self.supplies = Supplies(run, self.candidates)
        self.pace = Pace()
        self.makers: dict[int, Maker] = {}
        self.scorers: dict[str, Scorer] = {}
        self.given_up: set[tuple[int, Size | None]] = set()
        """Candidates that failed at one frame size, such as for lack of memory, or at all sizes."""
        self.failed_frames: set[tuple[int, int, int]] = set()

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
                self._report(f"Waiting for a download: {', '.join(awaited)}")
                time.sleep(_WAIT_SECONDS)

    def _awaited(self) -> list[str]:
        self.supplies.metrics()
        waiting = [c.method for c in self.candidates if not self._maker(c) and not c.error]
        return [*dict.fromkeys(waiting), *self.supplies.awaited_metrics]

    def _sweep(self) -> None:
        self._count_rows()
        for sequence_id, sequence in list(self.sequences.items()):
            try:
                self._sweep_sequence(sequence_id, sequence)
            except AnvilError as error:
                self.run.progress.problems.append(str(error))
                del self.sequences[sequence_id]

    def _count_rows(self) -> None:
        self.run.progress.done = 0
        self.pace.pixels_left.clear()
        for sequence_id, sequence in self.sequences.items():
            width, height = size = sequence.size(self.run.request.crop)
            self.run.progress.done += len(self._finished(sequence_id, size))
            for candidate, _ in self._missing(sequence_id, sequence):
                self.pace.pixels_left[candidate] += width * height

    def _finished(self, sequence_id: int, size: Size) -> set[tuple[int, int]]:
        return self.workspace.scores.finished(sequence_id, [m.column for m in self._metrics(size)])

    def _missing(self, sequence_id: int, sequence: Sequence) -> set[tuple[int, int]]:
        size = sequence.size(self.run.request.crop)
        wanted = {
            (candidate.id, frame)
            for frame in sequence.frames(self.run.request.limit)
            for candidate in self.candidates
            if self._is_alive(candidate, size)
            and (candidate.id, sequence_id, frame) not in self.failed_frames
        }
        return wanted - self._finished(sequence_id, size)

    def _sweep_sequence(self, sequence_id: int, sequence: Sequence) -> None:
        missing = self._missing(sequence_id, sequence)
        ready = {candidate.id for candidate in self.candidates if self._maker(candidate)}
        frames = sorted({frame for candidate, frame in missing if candidate in ready})
        if not frames:
            return
        self._report(f"Reading {sequence.name}")
        for maker in self.makers.values():
            maker.expect(sequence, frames)
        info = sequence.open().info
        self._refuse_changed(sequence_id, sequence)
        scores = self.workspace.scores
        for triplet in sequence.triplets(frames, self.run.request.crop):
            stored = scores.triplet_at(sequence_id, triplet.frame)
            if stored is None:
                seen = screen(
                    triplet.pair.first, triplet.truth, triplet.pair.last, info, triplet.frame
                )
                stored = scores.add_triplet(sequence_id, triplet.frame, triplet.pixels, seen)
            elif stored.pixels != triplet.pixels:
                raise sequence.changed()
            if not self.workspace.frames.has(source_key(triplet.pixels)):
                self.workspace.frames.put(source_key(triplet.pixels), triplet.truth)

            judges = self._judges(triplet.truth)
            for candidate in self.candidates:
                if (candidate.id, triplet.frame) not in missing:
                    continue
                where = f"{sequence.name}, frame {triplet.frame}"
                if score := self._attempt(candidate, triplet, judges, where):
                    scores.put(candidate.id, stored.id, score)
                    self.pace.tick(candidate.id, triplet.truth.size // 3)
                    if score.error:
                        self.failed_frames.add((candidate.id, sequence_id, triplet.frame))
                        self._blame(candidate, score.error)
                    else:
                        self.run.progress.done += 1

    def _refuse_changed(self, sequence_id: int, sequence: Sequence) -> None:
        """Going on with another clip under the same name would mix two in one mean."""
        first = sequence.frames(self.run.request.limit)[0]
        if stored := self.workspace.scores.triplet_at(sequence_id, first):
            (triplet,) = sequence.triplets([first], self.run.request.crop)
            if triplet.pixels != stored.pixels:
                raise sequence.changed()

    def _attempt(
        self, candidate: Candidate, triplet: Triplet, judges: Judges, where: str
    ) -> Score | None:
        """None if the candidate is not ready, or has failed. That never stops the others."""
        size = triplet.pair.size
        maker = self._maker(candidate)
        if maker is None or not self._is_alive(candidate, size):
            return None
        self._report(f"{where}: {candidate.method} {candidate.precision}")
        try:
            score = self._score(maker, triplet, judges)
        except (OSError, sqlite3.Error):
            raise
        except Exception as error:
            self._give_up(candidate, size, _explain(error, size))
            return None
        details = _merged(candidate.details, maker.details(size))
        if details != candidate.details:
            candidate.details = details
            self.workspace.save_candidate(candidate)
        return score

    def _score(self, maker: Maker, triplet: Triplet, judges: Judges) -> Score:
        key, frames = maker.key(triplet), self.workspace.frames
        score = self.workspace.scores.reusable(key)
        metrics = self._metrics(triplet.pair.size)
        lacking = [metric for metric in metrics if not score or metric.column not in score.values]
        if score and not lacking and (maker.can_remake or frames.has(key)):
            return score
        frame = frames.image(key) if score else None
        if score is None or frame is None:
            try:
                made = maker.make(triplet)
            except BadFrameError as error:
                return Score(key, error=str(error))
            frame = made.frame
            frames.put(key, frame, keep=not maker.can_remake)
            measured = made.time_ms, made.prepare_ms, made.clipped
            score = score or Score(key, {PSNR.column: psnr(triplet.truth, frame)}, *measured)
        for metric in lacking:
            if metric.column not in score.values:
                try:
                    score.values[metric.column] = judges(metric)(frame)
                except Exception as error:
                    self.supplies.drop(metric, _explain(error, triplet.pair.size))
        return score

    def _judges(self, truth: Image) -> Judges:
        """Each metric's view of the truth is taken once, and only if some candidate needs it."""

        def judge(metric: Metric) -> Callable[[Image], float]:
            if metric.column not in self.scorers:
                used = {candidate.device for candidate in self.candidates}
                device = next((item for name, item in DEVICES.items() if name in used), CPU)
                self.scorers[metric.column] = metric.open(device)
            return self.scorers[metric.column](truth)

        return cache(judge)

    def _metrics(self, size: Size) -> list[Metric]:
        metrics = self.supplies.metrics()
        for metric in metrics:
            if min(size) < metric.min_side:
                reason = f"it needs {metric.min_side} pixels each way"
                self.supplies.lack(f"{metric.label} is left empty at {size_text(size)}: {reason}.")
        return [metric for metric in metrics if min(size) >= metric.min_side]

    def _maker(self, candidate: Candidate) -> Maker | None:
        if candidate.id not in self.makers and (candidate.id, None) not in self.given_up:
            try:
                if self.supplies.settle_weights(candidate):
                    self.workspace.save_candidate(candidate)
                    self.makers[candidate.id] = open_maker(candidate, self.run)
            except AnvilError as error:
                self._give_up(candidate, None, str(error))
        return self.makers.get(candidate.id)

    def _is_alive(self, candidate: Candidate, size: Size) -> bool:
        return self.given_up.isdisjoint({(candidate.id, size), (candidate.id, None)})

    def _give_up(self, candidate: Candidate, size: Size | None, reason: str) -> None:
        self.given_up.add((candidate.id, size))
        del self.pace.pixels_left[candidate.id]
        self._blame(candidate, reason)

    def _blame(self, candidate: Candidate, reason: str) -> None:
        if not candidate.error:
            candidate.error = reason
            self.workspace.save_candidate(candidate)
            name = f"{candidate.method} {candidate.precision}".strip()
            self.run.progress.problems.append(f"{name} failed. {reason}")

    def _report(self, activity: str) -> None:
        if self.workspace.is_cancelled(self.run.id):
            raise _CancelledError
        progress = self.run.progress
        progress.activity = activity
        progress.rows_per_second = self.pace.rows_per_second()
        progress.seconds_left = self.pace.seconds_left()
        self.workspace.save_run(self.run)
        if self.on_progress:
            self.on_progress(self.run)


def _explain(error: Exception, size: Size) -> str:
    signs = "out of memory", "failed to allocate", "bad_alloc", "insufficient memory"
    if isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs):
        return f"There is not enough memory for {size_text(size)}. Try a smaller --crop."
    return one_line(error)


def _merged(recorded: dict[str, object], new: dict[str, object]) -> dict[str, object]:
    """Lists grow, since one candidate may meet several calibrations."""
    merged = recorded | new
    for name, value in recorded.items():
        if isinstance(value, list) and isinstance(added := new.get(name), list):
            merged[name] = list(dict.fromkeys(value + added))
    return merged
