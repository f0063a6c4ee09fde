"""Any frame of a run: from the store, or made again and checked against its score."""

import threading
from dataclasses import dataclass
from functools import lru_cache

from anvil.errors import AnvilError
from anvil.images import Image, decode_image
from anvil.interpolator import Made
from evaluation.makers import Maker, open_maker
from evaluation.metrics.psnr import PSNR, psnr
from evaluation.sources.sequence import Triplet
from evaluation.workspace import Workspace
from evaluation.workspace.frames import source_key
from evaluation.workspace.records import Candidate, Score
from evaluation.workspace.scores import TripletRecord

Subject = int | str
"""A candidate's id, or one of `SOURCE_FRAMES`."""
SOURCE_FRAMES = "first", "truth", "last"
TOLERANCE_DB = 0.01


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
        self._maker = lru_cache(maxsize=16)(self._open_maker)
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
            return store.put(key, remade.made.frame, keep=not self._maker(subject)[0].can_remake)
        triplet = self._read(self._triplet(triplet_id))
        images = triplet.pair.first, triplet.truth, triplet.pair.last
        return store.put(key, images[SOURCE_FRAMES.index(subject)])

    def image(self, triplet_id: int, subject: Subject) -> Image:
        image = decode_image(self.png(triplet_id, subject))
        assert image is not None
        return image

    def _remake(self, triplet_id: int, candidate_id: int) -> Remade:
        record, score = self._scored(triplet_id, candidate_id)
        with self._one_at_a_time:
            triplet, (maker, candidate) = self._read(record), self._maker(candidate_id)
            maker.expect(self.workspace.sequence(record.sequence)[0], [triplet.frame])
            made = maker.make(triplet)
        drift = abs(psnr(triplet.truth, made.frame) - score.values[PSNR.column])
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

    def _read_source(self, record: TripletRecord) -> Triplet:
        sequence, run = self.workspace.sequence(record.sequence)
        (triplet,) = sequence.triplets([record.frame], run.request.crop)
        if triplet.pixels != record.pixels:
            raise sequence.changed()
        return triplet

    def _open_maker(self, candidate_id: int) -> tuple[Maker, Candidate]:
        candidate = self.workspace.candidate(candidate_id)
        return open_maker(candidate, self.workspace.run(candidate.run)), candidate
