"""Any frame of a run: from the store, or made again and checked against its score."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from anvil.errors import AnvilError
from anvil.images import Image, decode_image, encode_png
from anvil.methods.interpolator import Made
from evaluation.candidates.opening import OpenCandidate, open_candidate
from evaluation.metrics.psnr import PSNR, psnr
from evaluation.protocol.span import Span
from evaluation.records.candidate import Candidate
from evaluation.workspace import Workspace
from evaluation.workspace.frames import SOURCE_FRAMES as SOURCE_FRAMES
from evaluation.workspace.frames import source_key
from evaluation.workspace.records import Score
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
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._one_at_a_time = threading.RLock()
        # A triplet is wanted for several candidates in a row, and a candidate for several views.
        self._read = lru_cache(maxsize=2)(self._read_source)
        self._opened = lru_cache(maxsize=16)(self._open)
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

    def read_in_order(self, records: list[TripletRecord]) -> Iterator[dict[Subject, bytes]]:
        """Yield each triplet's source frames as PNG files, in one pass and without caching.

        Frames that cannot be read are left out. `png` then returns a cached copy, or says why not.
        """
        for sequence_id, group in groupby(records, lambda record: record.sequence):
            (sequence, run), own = self.workspace.sequence(sequence_id), list(group)
            hidden = [record.frame for record in own]
            spans = iter(()) if run.is_unpacked else sequence.spans(hidden, run.request.crop)
            span = None
            for record in own:
                files: dict[Subject, bytes] = {}
                with suppress(AnvilError):
                    span = span if span and record.frame in span.hidden else next(spans, None)
                    if span and record.pixels in span.pixels:
                        pngs = map(encode_png, span.triplet(record.frame))
                        files.update(zip(SOURCE_FRAMES, pngs, strict=True))
                yield files

    def _remake(self, triplet_id: int, candidate_id: int) -> Remade:
        record, score = self._scored(triplet_id, candidate_id)
        with self._one_at_a_time:
            span, (opened, candidate) = self._read(record), self._opened(candidate_id)
            opened.expect(self.workspace.sequence(record.sequence)[0], list(span.hidden))
            made = opened.make(span, record.frame)
        drift = abs(psnr(span.triplet(record.frame)[1], made.frame) - score.values[PSNR.column])
        if drift > TOLERANCE_DB:
            raise AnvilError(
                f"Made again, this frame scores {drift:.2f} dB away from its stored score, so it "
                "is not shown. The software or the machine has changed: run the evaluation again."
            )
        return Remade(made, candidate)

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
        sequence, run = self.workspace.sequence(record.sequence)
        if run.is_unpacked:
            raise AnvilError(_NOT_IN_THE_PACK)
        (span,) = sequence.spans([record.frame], run.request.crop)
        if record.pixels not in span.pixels:
            raise sequence.changed()
        return span

    def _open(self, candidate_id: int) -> tuple[OpenCandidate, Candidate]:
        candidate = self.workspace.candidate(candidate_id)
        if candidate.is_unpacked:
            raise AnvilError(_NOT_IN_THE_PACK)
        return open_candidate(candidate, self.workspace.run(candidate.run)), candidate
