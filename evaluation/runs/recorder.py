"""Recording a run as it goes: which scores it has, which it lacks, and what has failed."""

from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from evaluation.candidates.cost import record_cost
from evaluation.candidates.weights import PendingWeights
from evaluation.jobs import JobContext
from evaluation.metrics.psnr import PSNR
from evaluation.records.candidate import Candidate, Details
from evaluation.records.inputs import INPUT_FACTS
from evaluation.records.request import Size
from evaluation.runs.backbones import PendingMetrics
from evaluation.runs.eta import Eta
from evaluation.runs.scorer import Outcome
from evaluation.sources.sequence import usual_shapes
from evaluation.workspace.records import RunRecord

_MOMENT_SECONDS = 1


class Recorder:
    def __init__(self, context: JobContext[RunRecord]) -> None:
        workspace, run = self._workspace, self._run = context.workspace, context.job
        self._context = context
        self.sequences = workspace.sequences(run.id)
        self.candidates = workspace.candidates(run.id)
        self.weights = PendingWeights(self.candidates)
        self.metrics = PendingMetrics(context, self.weights)
        with workspace.database.transaction():
            for candidate in self.candidates:
                candidate.error = ""
                workspace.save_candidate(candidate)
            possible = [metric for options in self.metrics.options.values() for metric in options]
            facts = INPUT_FACTS if run.request.compress else ()
            self.metric_ids = workspace.scores.describe([PSNR, *possible, *facts])
        # What is cached or refused is known in a moment, which spares the run a second sweep.
        downloads: list[Future[Any]] = [self.weights.choice, *self.metrics.downloads.values()]
        wait(downloads, _MOMENT_SECONDS)
        self.eta = Eta()
        self._given_up: set[tuple[int, Size | None]] = set()
        """Candidates that failed at one frame size, such as for lack of memory, or at all sizes."""
        self._failed_frames: set[tuple[int, int, int]] = set()
        self._dropped: set[int] = set()

    def missing(self) -> dict[int, set[tuple[int, int]]]:
        """By sequence, the (candidate, frame) scores that are still to be made."""
        request, lacking = self._run.request, {}
        stored = self._workspace.scores.descriptions()
        self._run.progress.done = 0
        self.eta.pixels_left.clear()
        for id, sequence in self.sequences.items():
            width, height = size = sequence.size(request.crop)
            columns = [metric.column for metric in self.metrics.ready(size)]
            ids = [id for id, metric in stored.items() if metric.column in columns]
            finished = self._workspace.scores.finished(id, ids, len(columns))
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

    def settle_weights(self, candidate: Candidate) -> bool:
        """Record its weights, so that a resumed run uses the same. False until they have come."""
        if candidate.has_network and not candidate.weights:
            if not self.weights.choice.done():
                return False
            notices = self._run.setup.notices + self.weights.settle(candidate)
            self._run.setup.notices = list(dict.fromkeys(notices))
            self._workspace.save_candidate(candidate)
        return True

    def record_cost(self, candidate: Candidate) -> None:
        """Record its parameters, and its operations at the usual frame size of each dataset."""
        shapes = usual_shapes(self.sequences.values(), self._run.request.crop)
        if record_cost(candidate, {size for size, _ in shapes.values()}):
            self._workspace.save_candidate(candidate)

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
            place = candidate.id, row.triplet
            self._context.defer(partial(scores.put, *place, row.score, self.metric_ids))
            seconds = outcome.seconds / len(outcome.rows)
            self.eta.tick(candidate.id, outcome.size[0] * outcome.size[1], seconds)
            if not row.score.error:
                self._run.progress.done += 1
            elif triplet := scores.triplet(row.triplet):
                self._failed_frames.add((candidate.id, triplet.sequence, triplet.frame))
                self._blame(candidate, row.score.error)
        for column, reason in outcome.broken_metrics.items():
            self.metrics.drop(column, reason)
        if outcome.error:
            self.give_up(candidate, outcome.size, outcome.error)

    def is_alive(self, candidate: Candidate, size: Size | None) -> bool:
        return self._given_up.isdisjoint({(candidate.id, size), (candidate.id, None)})

    def give_up(self, candidate: Candidate, size: Size | None, reason: str) -> None:
        """Make no more of its frames of this size, or of any. The other candidates go on."""
        self._given_up.add((candidate.id, size))
        del self.eta.pixels_left[candidate.id]
        self._blame(candidate, reason)

    def is_dropped(self, sequence_id: int) -> bool:
        return sequence_id in self._dropped

    def drop_sequence(self, sequence_id: int, reason: str) -> None:
        self._dropped.add(sequence_id)
        self._run.progress.problems.append(reason)

    def _blame(self, candidate: Candidate, reason: str) -> None:
        if not candidate.error:
            candidate.error = reason
            self._workspace.save_candidate(candidate)
            name = f"{candidate.method} {candidate.precision}".strip() + candidate.input_suffix
            self._run.progress.problems.append(f"{name} failed. {reason}")


def _merged(recorded: Details, new: Details) -> Details:
    """Lists grow, since one candidate may meet several calibrations."""
    merged = recorded | new
    for name, value in recorded.items():
        if isinstance(value, list) and isinstance(added := new.get(name), list):
            merged[name] = list(dict.fromkeys(value + added))
    return merged
