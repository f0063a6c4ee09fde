"""A run's books: which rows it has, which it lacks, and what has failed."""

from copy import deepcopy
from time import monotonic

from evaluation.metrics import CHOICES, METRICS
from evaluation.metrics.base import Metric
from evaluation.records.request import Size, size_text
from evaluation.runs.downloads import Downloads
from evaluation.runs.eta import Eta
from evaluation.runs.scorer import Outcome
from evaluation.workspace import Workspace
from evaluation.workspace.records import Candidate, RunRecord, Score

_COMMIT_SHARE, _LONGEST_REST_SECONDS = 0.02, 1
"""The part of a run's time that commits may take, unless a row would then wait for longer."""


class Recorder:
    def __init__(self, workspace: Workspace, run: RunRecord) -> None:
        self._workspace, self._run = workspace, run
        self.sequences = workspace.sequences(run.id)
        self.candidates = workspace.candidates(run.id)
        with workspace.database.transaction():
            for candidate in self.candidates:
                candidate.error = ""
                workspace.save_candidate(candidate)
            workspace.scores.add_columns(m.column for c in run.setup.metrics for m in CHOICES[c])
        self.downloads = Downloads(run, self.candidates)
        self.eta = Eta()
        self._given_up: set[tuple[int, Size | None]] = set()
        """Candidates that failed at one frame size, such as for lack of memory, or at all sizes."""
        self._failed_frames: set[tuple[int, int, int]] = set()
        self._dropped: set[int] = set()
        self._uncommitted: list[tuple[int, int, Score]] = []
        self._committed: object = None
        self._next_commit = 0.0

    def commit(self) -> None:
        """Store the rows that have been entered, together with the run's progress."""
        run, started = self._run, monotonic()
        # Each write makes the app read the run again.
        if self._uncommitted or (run.progress, run.setup) != self._committed:
            with self._workspace.database.transaction():
                for row in self._uncommitted:
                    self._workspace.scores.put(*row)
                self._workspace.save_run(run)
            self._uncommitted, self._committed = [], deepcopy((run.progress, run.setup))
            rest = min((monotonic() - started) / _COMMIT_SHARE, _LONGEST_REST_SECONDS)
            self._next_commit = monotonic() + rest

    def commit_if_due(self) -> None:
        """The slower the disk, the more rows share a commit. See Note [Journal]."""
        if monotonic() >= self._next_commit:
            self.commit()

    def take_stock(self) -> dict[int, set[tuple[int, int]]]:
        """By sequence, the (candidate, frame) rows that are still to be made."""
        request, lacking = self._run.request, {}
        self._run.progress.done = 0
        self.eta.pixels_left.clear()
        for id, sequence in self.sequences.items():
            width, height = size = sequence.size(request.crop)
            columns = [metric.column for metric in self.metrics(size)]
            finished = self._workspace.scores.finished(id, columns)
            self._run.progress.done += len(finished)
            missing = {
                (candidate.id, frame)
                for frame in sequence.frames(request.limit)
                for candidate in self.candidates
                if self.is_alive(candidate, size)
                and (candidate.id, id, frame) not in self._failed_frames
            } - finished
            if missing and id not in self._dropped:
                lacking[id] = missing
                for candidate_id, _ in missing:
                    self.eta.pixels_left[candidate_id] += width * height
        return lacking

    def metrics(self, size: Size) -> list[Metric]:
        metrics = self.downloads.metrics()
        for metric in metrics:
            if min(size) < metric.min_side:
                reason = f"it needs {metric.min_side} pixels each way"
                self.downloads.lack(f"{metric.label} is left empty at {size_text(size)}: {reason}.")
        return [metric for metric in metrics if min(size) >= metric.min_side]

    def settle_weights(self, candidate: Candidate) -> bool:
        if is_settled := self.downloads.settle_weights(candidate):
            self._workspace.save_candidate(candidate)
        return is_settled

    def enter(self, outcome: Outcome, keep_frames: bool = False) -> None:
        candidate = next(item for item in self.candidates if item.id == outcome.candidate)
        scores = self._workspace.scores
        details = _merged(candidate.details, outcome.details)
        if outcome.rows and details != candidate.details:
            candidate.details = details
            self._workspace.save_candidate(candidate)
        for row in outcome.rows:
            if row.png:  # first, so that a score never stands without its frame
                self._workspace.frames.put_png(row.score.key, row.png, keep_frames)
            self._uncommitted.append((candidate.id, row.triplet, row.score))
            seconds = outcome.seconds / len(outcome.rows)
            self.eta.tick(candidate.id, outcome.size[0] * outcome.size[1], seconds)
            if not row.score.error:
                self._run.progress.done += 1
            elif triplet := scores.triplet(row.triplet):
                self._failed_frames.add((candidate.id, triplet.sequence, triplet.frame))
                self._blame(candidate, row.score.error)
        for column, reason in outcome.broken_metrics.items():
            self.downloads.drop(METRICS[column], reason)
        if outcome.error:
            self.give_up(candidate, outcome.size, outcome.error)

    def is_alive(self, candidate: Candidate, size: Size | None) -> bool:
        return self._given_up.isdisjoint({(candidate.id, size), (candidate.id, None)})

    def give_up(self, candidate: Candidate, size: Size | None, reason: str) -> None:
        """That never stops the other candidates."""
        self._given_up.add((candidate.id, size))
        del self.eta.pixels_left[candidate.id]
        self._blame(candidate, reason)

    def drop_sequence(self, sequence_id: int, reason: str) -> None:
        self._dropped.add(sequence_id)
        self._run.progress.problems.append(reason)

    def _blame(self, candidate: Candidate, reason: str) -> None:
        if not candidate.error:
            candidate.error = reason
            self._workspace.save_candidate(candidate)
            name = f"{candidate.method} {candidate.precision}".strip()
            self._run.progress.problems.append(f"{name} failed. {reason}")


def _merged(recorded: dict[str, object], new: dict[str, object]) -> dict[str, object]:
    """Lists grow, since one candidate may meet several calibrations."""
    merged = recorded | new
    for name, value in recorded.items():
        if isinstance(value, list) and isinstance(added := new.get(name), list):
            merged[name] = list(dict.fromkeys(value + added))
    return merged
