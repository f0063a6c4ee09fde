"""Any frame of a run: from the store, or made again and checked against its score."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from weakref import ref

from anvil.errors import AnvilError, one_line
from anvil.images import Image, decode_image, encode_png
from anvil.methods.made import BadFrameError, Made
from anvil.motion import MIDPOINT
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
    t: float
    """Its time between the two frames of `made.pair`, which after halving are made ones."""


class Frames:
    def __init__(self, workspace: Workspace, most_open: int = 16) -> None:
        """`most_open` is how many candidates are kept ready to make frames."""
        self.workspace = workspace
        self._one_at_a_time = threading.RLock()
        # A triplet is wanted for several candidates in a row, and a candidate for several views.
        self._read = lru_cache(maxsize=2)(self._read_source)
        self._opened = lru_cache(maxsize=most_open)(self._open)
        self.remake = lru_cache(maxsize=6)(self._remake)
        self.sequence = lru_cache(maxsize=16)(workspace.sequence)
        self._serving: dict[int, tuple[ref[OpenCandidate], ref[Reading]]] = {}
        self._unchanged: set[tuple[int, int]] = set()

    def key(self, triplet_id: int, subject: Subject) -> str:
        if isinstance(subject, str):
            record = self.triplet(triplet_id)
            return source_key((record if subject == "truth" else self.head(record)).pixels, subject)
        return self.scored(triplet_id, subject)[1].key

    def png(self, triplet_id: int, subject: Subject) -> bytes:
        key, store = self.key(triplet_id, subject), self.workspace.frames
        if stored := store.png(key):
            return stored
        if isinstance(subject, int):
            remade = self.remake(triplet_id, subject)
            return store.put(key, remade.made.frame, keep=not self._opened(subject)[0].can_remake)
        record = self.triplet(triplet_id)
        images = self._span_of(record).triplet(record.frame)
        return store.put(key, images[SOURCE_FRAMES.index(subject)])

    def image(self, triplet_id: int, subject: Subject) -> Image:
        return decoded(self.png(triplet_id, subject))

    def head(self, record: TripletRecord) -> TripletRecord:
        """Return the first hidden frame of the same span, with which the inputs are stored."""
        frame = self.sequence(record.sequence)[0].span_start(record.frame) + 1
        return self.workspace.scores.triplet_at(record.sequence, frame) or record

    def why_not_made(self, candidate: Candidate, is_kept: bool) -> str | None:
        """Return why looking at a candidate must not make its frames, if that is so.

        `is_kept` says whether the run kept its frames for good.
        """
        if candidate.is_unpacked:
            return "A pack holds neither footage nor weights."
        if is_kept and not candidate.is_imported:
            return f"The frames of {candidate.title} are made only by a run."
        imported = candidate.origin.imported
        path = imported.address.path if imported else candidate.origin.mirror
        if path and not os.path.exists(path):
            return f"The result that {candidate.title} was imported from is no longer there."
        return None

    @contextmanager
    def ready(self, reading: "Reading", candidate_id: int, span: Span) -> Iterator[OpenCandidate]:
        """Hold a candidate, ready for this span of a reading and for those after it."""
        with self._one_at_a_time:
            opened = self._opened(candidate_id)[0]
            if self._serving.get(candidate_id) != (serving := (ref(opened), ref(reading))):
                reading.expect(opened, span)
                self._serving[candidate_id] = serving
            yield opened

    def make(self, reading: "Reading", candidate_id: int, span: Span, frame: int) -> Image:
        """Make one of the frames that are wanted in order. Nothing is checked or stored."""
        with self.ready(reading, candidate_id, span) as opened:
            interpolator = opened.interpolator
            if interpolator is None or interpolator.method.makes_any_time:
                return opened.make(span, frame).frame
            if candidate_id not in reading.halved:  # each frame rests on others of its span
                pair = opened.pair(span)
                made = interpolator.make_all([(pair, t) for t in span.times])
                reading.halved[candidate_id] = [x.frame if isinstance(x, Made) else x for x in made]
            image = reading.halved[candidate_id][span.hidden.index(frame)]
            if isinstance(image, BadFrameError):
                raise image
            return image

    def check(self, image: Image, span: Span, triplet_id: int, candidate_id: int) -> None:
        """Refuse a scored frame that has been made again, unless it gives its score."""
        record, score = self.scored(triplet_id, candidate_id)
        drift = abs(psnr(span.triplet(record.frame)[1], image) - score.values[PSNR.column])
        if drift > TOLERANCE_DB:
            raise AnvilError(
                f"Made again, this frame scores {drift:.2f} dB away from its stored score, so it "
                "is not shown. The software or the machine has changed: run the evaluation again."
            )

    def check_unchanged(self, triplet_id: int, candidate_id: int) -> None:
        """Refuse a candidate that no longer makes this frame as it was scored."""
        if (triplet_id, candidate_id) not in self._unchanged:
            self.remake(triplet_id, candidate_id)
            self._unchanged.add((triplet_id, candidate_id))

    def in_order(self, wanted: dict[TripletRecord, list[Subject]]) -> Iterator[list[bytes | str]]:
        """For each triplet, yield each subject's PNG file, or the reason why it cannot be had.

        The footage is read once from first to last, where `png` would seek for every frame.
        """
        for sequence_id, group in groupby(wanted, lambda record: record.sequence):
            (sequence, run), records = self.sequence(sequence_id), list(group)
            reading = Reading(sequence, run, [record.frame for record in records])
            for record in records:
                yield [self._next_png(reading, record, subject) for subject in wanted[record]]

    def _next_png(self, reading: "Reading", record: TripletRecord, subject: Subject) -> bytes | str:
        store = self.workspace.frames
        try:
            if stored := store.png(key := self.key(record.id, subject)):
                return stored
            span = reading.span_of(record)
            if isinstance(subject, str):  # it is not cached, so as not to crowd out other frames
                return encode_png(span.triplet(record.frame)[SOURCE_FRAMES.index(subject)])
            image = self.make(reading, subject, span, record.frame)
            self.check(image, span, record.id, subject)
            return store.put(key, image, keep=not self._opened(subject)[0].can_remake)
        except AnvilError as error:
            return one_line(error)

    def _remake(self, triplet_id: int, candidate_id: int) -> Remade:
        record, _ = self.scored(triplet_id, candidate_id)
        with self._one_at_a_time:
            span, (opened, candidate) = self._span_of(record), self._opened(candidate_id)
            self._serving.pop(candidate_id, None)
            opened.expect(self.sequence(record.sequence)[0], list(span.hidden))
            made = opened.make(span, record.frame)
        self.check(made.frame, span, record.id, candidate_id)
        is_halved = opened.interpolator and not opened.interpolator.method.makes_any_time
        t = MIDPOINT if is_halved else span.times[span.hidden.index(record.frame)]
        return Remade(made, candidate, t)

    def triplet(self, triplet_id: int) -> TripletRecord:
        record = self.workspace.scores.triplet(triplet_id)
        if record is None:
            raise AnvilError("This workspace has no such frame.")
        return record

    def scored(self, triplet_id: int, candidate_id: int) -> tuple[TripletRecord, Score]:
        scores = self.workspace.scores
        record = scores.twin(self.triplet(triplet_id), candidate_id)
        score = scores.score(candidate_id, record.id) if record else None
        if record is None or score is None:
            raise AnvilError("This candidate has not scored this frame.")
        if score.error:
            raise AnvilError(score.error)
        return record, score

    def _span_of(self, record: TripletRecord) -> Span:
        """It is read once for all its hidden frames."""
        span = self._read(self.head(record))
        if record.pixels not in span.pixels:
            raise self.sequence(record.sequence)[0].changed()
        return span

    def _read_source(self, record: TripletRecord) -> Span:
        return Reading(*self.sequence(record.sequence), [record.frame]).span_of(record)

    def _open(self, candidate_id: int) -> tuple[OpenCandidate, Candidate]:
        candidate = self.workspace.candidate(candidate_id)
        if candidate.is_unpacked:
            raise AnvilError(_NOT_IN_THE_PACK)
        if candidate.origin.module or candidate.origin.tool:
            raise AnvilError(
                f"This frame of {candidate.method} is not stored, and your code is never run just "
                "to show one. Repeat the run to make it."
            )
        return open_candidate(candidate, self.workspace.run(candidate.run)), candidate


class Reading:
    """One pass over some hidden frames of a sequence. After a fault it only repeats the reason."""

    def __init__(self, sequence: Sequence, run: RunRecord, hidden: list[int]) -> None:
        self._sequence, self._hidden = sequence, hidden
        self._spans = sequence.spans(hidden, run.request.crop)
        self._span: Span | None = None
        self.halved: dict[int, list[Image | BadFrameError]] = {}
        """By candidate, the frames of the present span, if they could only be made together."""
        self._fault = AnvilError(_NOT_IN_THE_PACK) if run.is_unpacked else None

    def span_of(self, record: TripletRecord) -> Span:
        span = self.span_at(record.frame)
        if record.pixels not in span.pixels:
            raise self._sequence.changed()
        return span

    def span_at(self, frame: int) -> Span:
        while not (self._span and frame in self._span.hidden):
            if self._fault:
                raise self._fault
            try:
                self.halved.clear()
                self._span = next(self._spans)
            except AnvilError as error:
                self._fault = error
        return self._span

    def expect(self, opened: OpenCandidate, span: Span) -> None:
        """Tell a candidate that this span and those after it come next."""
        starts = {self._sequence.span_start(frame) for frame in self._hidden if frame > span.start}
        steps = range(1, self._sequence.factor)
        opened.expect(self._sequence, [start + step for start in sorted(starts) for step in steps])


def decoded(png: bytes) -> Image:
    image = decode_image(png)
    if image is None:
        raise AnvilError("This frame's stored file is damaged. Clear the cache.")
    return image
