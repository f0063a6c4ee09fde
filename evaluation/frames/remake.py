"""Any frame of a run: from the store, or made again and checked against its score."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from anvil.errors import AnvilError, one_line
from anvil.images import Image, decode_image, encode_png
from anvil.methods.interpolator import Made
from evaluation.candidates.opening import OpenCandidate, open_candidate
from evaluation.metrics.psnr import PSNR, psnr
from evaluation.protocol.span import Span
from evaluation.records.candidate import Candidate
from evaluation.sources.sequence import Sequence
from evaluation.workspace import Workspace
from evaluation.workspace.frames import SOURCE_FRAMES as SOURCE_FRAMES
from evaluation.workspace.frames import source_key
from evaluation.workspace.records import RunRecord, Score
from evaluation.workspace.scores import TripletRecord

Subject = int | str
"""A candidate's id, or one of `SOURCE_FRAMES`."""
TOLERANCE_DB = 0.01
_NOT_IN_THE_PACK = "This run came from a pack, which did not hold this picture."


@dataclass(frozen=True)
class Remade:
    made: Made
    candidate: Candidate


class Frames:
    def __init__(self, workspace: Workspace, most_open: int = 16) -> None:
        """`most_open` is how many candidates are kept ready to make frames."""
        self.workspace = workspace
        self._one_at_a_time = threading.RLock()
        # A triplet is wanted for several candidates in a row, and a candidate for several views.
        self._read = lru_cache(maxsize=2)(self._read_source)
        self._opened = lru_cache(maxsize=most_open)(self._open)
        self.remake = lru_cache(maxsize=6)(self._remake)

    def key(self, triplet_id: int, subject: Subject) -> str:
        if isinstance(subject, str):
            return source_key(self._triplet(triplet_id).pixels, subject)
        return self._scored(triplet_id, subject)[1].key

    def png(self, triplet_id: int, subject: Subject) -> bytes:
        key, store = self.key(triplet_id, subject), self.workspace.frames
        if stored := store.png(key):
            return stored
        if isinstance(subject, int):
            remade = self.remake(triplet_id, subject)
            return store.put(key, remade.made.frame, keep=not self._opened(subject)[0].can_remake)
        record = self._triplet(triplet_id)
        images = self._read(record).triplet(record.frame)
        return store.put(key, images[SOURCE_FRAMES.index(subject)])

    def image(self, triplet_id: int, subject: Subject) -> Image:
        image = decode_image(self.png(triplet_id, subject))
        if image is None:
            raise AnvilError("This frame's stored file is damaged. Clear the cache.")
        return image

    def in_order(self, wanted: dict[TripletRecord, list[Subject]]) -> Iterator[list[bytes | str]]:
        """For each triplet, yield each subject's PNG file, or the reason why it cannot be had.

        The footage is read once from first to last, where `png` would seek for every frame.
        """
        for sequence_id, group in groupby(wanted, lambda record: record.sequence):
            (sequence, run), records = self.workspace.sequence(sequence_id), list(group)
            reading = _Reading(sequence, run, [record.frame for record in records])
            for record in records:
                yield [self._next_png(reading, record, subject) for subject in wanted[record]]

    def _next_png(
        self, reading: "_Reading", record: TripletRecord, subject: Subject
    ) -> bytes | str:
        store = self.workspace.frames
        try:
            if stored := store.png(key := self.key(record.id, subject)):
                return stored
            span = reading.span_of(record)
            if isinstance(subject, str):  # it is not cached, so as not to crowd out other frames
                return encode_png(span.triplet(record.frame)[SOURCE_FRAMES.index(subject)])
            opened = reading.prepared(subject, self._opened(subject)[0], record)
            made = _checked(opened, span, *self._scored(record.id, subject))
            return store.put(key, made.frame, keep=not opened.can_remake)
        except AnvilError as error:
            return one_line(error)

    def _remake(self, triplet_id: int, candidate_id: int) -> Remade:
        record, score = self._scored(triplet_id, candidate_id)
        with self._one_at_a_time:
            span, (opened, candidate) = self._read(record), self._opened(candidate_id)
            opened.expect(self.workspace.sequence(record.sequence)[0], list(span.hidden))
            return Remade(_checked(opened, span, record, score), candidate)

    def _triplet(self, triplet_id: int) -> TripletRecord:
        record = self.workspace.scores.triplet(triplet_id)
        if record is None:
            raise AnvilError("This workspace has no such frame.")
        return record

    def _scored(self, triplet_id: int, candidate_id: int) -> tuple[TripletRecord, Score]:
        scores = self.workspace.scores
        record = scores.twin(self._triplet(triplet_id), candidate_id)
        score = scores.score(candidate_id, record.id) if record else None
        if record is None or score is None:
            raise AnvilError("This candidate has not scored this frame.")
        if score.error:
            raise AnvilError(score.error)
        return record, score

    def _read_source(self, record: TripletRecord) -> Span:
        return _Reading(*self.workspace.sequence(record.sequence), [record.frame]).span_of(record)

    def _open(self, candidate_id: int) -> tuple[OpenCandidate, Candidate]:
        candidate = self.workspace.candidate(candidate_id)
        if candidate.is_unpacked:
            raise AnvilError(_NOT_IN_THE_PACK)
        return open_candidate(candidate, self.workspace.run(candidate.run)), candidate


class _Reading:
    """One pass over some hidden frames of a sequence. After a fault it only repeats the reason."""

    def __init__(self, sequence: Sequence, run: RunRecord, hidden: list[int]) -> None:
        self._sequence, self._hidden = sequence, hidden
        self._spans = sequence.spans(hidden, run.request.crop)
        self._span: Span | None = None
        self._fault = AnvilError(_NOT_IN_THE_PACK) if run.is_unpacked else None
        self._opened: dict[int, OpenCandidate] = {}

    def span_of(self, record: TripletRecord) -> Span:
        while not (self._span and record.frame in self._span.hidden):
            if self._fault:
                raise self._fault
            try:
                self._span = next(self._spans)
            except AnvilError as error:
                self._fault = error
        if record.pixels not in self._span.pixels:
            raise self._sequence.changed()
        return self._span

    def prepared(self, id: int, opened: OpenCandidate, record: TripletRecord) -> OpenCandidate:
        """Return that candidate, ready for this frame and those after it."""
        if self._opened.get(id) is not opened:
            opened.expect(self._sequence, self._hidden[self._hidden.index(record.frame) :])
            self._opened[id] = opened
        return opened


def _checked(opened: OpenCandidate, span: Span, record: TripletRecord, score: Score) -> Made:
    made = opened.make(span, record.frame)
    drift = abs(psnr(span.triplet(record.frame)[1], made.frame) - score.values[PSNR.column])
    if drift > TOLERANCE_DB:
        raise AnvilError(
            f"Made again, this frame scores {drift:.2f} dB away from its stored score, so it is "
            "not shown. The software or the machine has changed: run the evaluation again."
        )
    return made
