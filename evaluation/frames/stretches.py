"""Consecutive frames of a sequence as a viewer would get them, be they scored or not.

Note [Passed-through frames]: a candidate's video consists of the frames that it makes and the
inputs that it passes through. Those are the clean inputs, unless they were compressed first or
another tool has rewritten them. Where the made frames cannot be made again, the run keeps such
inputs beside them (`FrameStore.keep_ends`). So a kept frame without stored ends had clean ones.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

from anvil.errors import AnvilError
from anvil.images import Image
from anvil.system.cache import digest_of
from evaluation.frames.remake import Frames, Reading, Subject, decoded
from evaluation.protocol.span import Span
from evaluation.records.inputs import CLEAN
from evaluation.workspace.frames import end_key, source_key
from evaluation.workspace.records import Score
from evaluation.workspace.scores import TripletRecord


@dataclass(frozen=True)
class Stretch:
    triplet: int
    """The id of a scored frame, by whose sequence the frames are numbered."""
    numbers: range
    """Its frames, which are whole spans: the first and the last are inputs."""
    factor: int
    fps: float | None
    """The true rate, or None if the footage states none."""
    note: str = ""
    """Why it is shorter than was asked for, unless the sequence simply ends."""

    def is_input(self, number: int) -> bool:
        return (number - self.numbers.start) % self.factor == 0


def choose_stretch(frames: Frames, triplet: int, subjects: list[Subject], length: int) -> Stretch:
    """Return the stretch around a scored frame that all these subjects can show. Nothing is made.

    It has at most `length` frames, but always one whole span. If the frames of a subject cannot be
    made here, it is the longest run of stored spans around that frame.
    """
    record = frames.triplet(triplet)
    sequence, _ = frames.sequence(record.sequence)
    factor, origin = sequence.factor, sequence.first_frame - 1
    tracks = [Track(frames, triplet, subject) for subject in subjects]
    stored_only = [track for track in tracks if track.why_only_stored]
    most = min(max((length - 1) // factor, 1), sequence.available)

    def can_show(span: int) -> bool:
        numbers = range(origin + span * factor, origin + (span + 1) * factor + 1)
        return 0 <= span < sequence.available and all(t.has_all(numbers) for t in stored_only)

    first = last = (record.frame - origin) // factor
    if not can_show(first):
        raise AnvilError(f"This span is not stored. {stored_only[0].why_only_stored}")
    while last - first + 1 < most:
        before, after = can_show(first - 1), can_show(last + 1)
        if after and not (before and (last - first) % 2):
            last += 1
        elif before:
            first -= 1
        else:
            break
    numbers, note = range(origin + first * factor, origin + (last + 1) * factor + 1), ""
    if last - first + 1 < most:
        reason = stored_only[0].why_only_stored
        note = f"Only {len(numbers)} consecutive frames are stored here. {reason}"
    return Stretch(triplet, numbers, factor, sequence.fps, note)


def stretch_frames(frames: Frames, stretch: Stretch, subject: Subject) -> Iterator[Image]:
    """Yield a candidate's frames of a stretch, or the truth's, making those that are not stored."""
    return map(decoded, Track(frames, stretch.triplet, subject).pngs(stretch.numbers))


class Track:
    """The video of one candidate, or of the truth, numbered as the sequence of a scored frame."""

    def __init__(self, frames: Frames, triplet: int, subject: Subject) -> None:
        self._frames, self._store = frames, frames.workspace.frames
        self._candidate = subject if isinstance(subject, int) else None
        self._anchor = asked = frames.triplet(triplet)
        self._is_kept = self._is_imported = self._is_compressed = False
        self.why_only_stored: str | None = None
        """Why it has no frames but the stored ones, if that is so."""
        if self._candidate is not None:
            # It may belong to another run on the same footage, which numbers the frames otherwise.
            self._anchor, score = frames.scored(triplet, self._candidate)
            self._is_kept = self._store.is_kept(score.key)
            candidate = frames.workspace.candidate(self._candidate)
            self._is_imported = candidate.is_imported
            self._is_compressed = candidate.input != CLEAN
            self.why_only_stored = frames.why_not_made(candidate, self._is_kept)
        self._shift = self._anchor.frame - asked.frame
        self._sequence, self._run = frames.sequence(self._anchor.sequence)
        if self._candidate is None and self._run.is_unpacked:
            self.why_only_stored = "A pack holds no footage."
        start = self._sequence.span_start(self._anchor.frame) - self._shift
        self.span = range(start, start + self._sequence.factor + 1)
        """The frames of the span that holds the scored frame."""

    def has_all(self, numbers: Iterable[int]) -> bool:
        """Return whether these frames can be had without opening the candidate."""
        reads_footage = not self._run.is_unpacked
        return all(
            any(map(self._store.has, self._keys(own))) or (reads_footage and self._is_clean(own))
            for own in (number + self._shift for number in numbers)
        )

    def is_clean(self, number: int) -> bool:
        """Return whether that frame is the footage's own. See Note [Passed-through frames]."""
        return self._is_clean(number + self._shift)

    def stored(self, number: int) -> bytes | None:
        return next(filter(None, map(self._store.png, self._keys(number + self._shift))), None)

    def pngs(self, numbers: Iterable[int]) -> Iterator[bytes]:
        """Yield these frames, in rising order, as PNG files. The footage is read at most once."""
        wanted = [number + self._shift for number in numbers]
        starts = [self._start(own) for own in wanted]
        reading = None
        for start, group in groupby(wanted, self._start):
            for own in group:
                if (data := self.stored(own - self._shift)) is None:
                    if reading is None:
                        hidden = sorted({later + 1 for later in starts if later >= start})
                        reading = Reading(self._sequence, self._run, hidden)
                    data = self._store.put(self._keys(own)[0], self._make(reading, own))
                yield data

    def _make(self, reading: Reading, own: int) -> Image:
        start = self._start(own)
        is_clean = self._is_clean(own)
        if self.why_only_stored and (self._run.is_unpacked or not is_clean):
            raise AnvilError(f"Frame {own - self._shift} is not stored. {self.why_only_stored}")
        head = self._record(start + 1)
        span = reading.span_of(head) if head else reading.span_at(start + 1)
        if is_clean or self._candidate is None:
            return span.with_ends(span.truths)[own - start]
        return self._made(reading, span, own, self._candidate)

    def _made(self, reading: Reading, span: Span, own: int, candidate: int) -> Image:
        frames = self._frames
        if own not in span.hidden:
            with frames.ready(reading, candidate, span) as opened:
                pair = opened.pair(span)
            return pair.first if own == span.start else pair.last
        record = self._record(own) if self._score(own) else None
        if record is None:  # nothing can vouch for this frame but one that was scored
            frames.check_unchanged(self._anchor.id, candidate)
        image = frames.make(reading, candidate, span, own)
        if record:
            frames.check(image, span, record.id, candidate)
        return image

    def _keys(self, own: int) -> list[str]:
        """Where that frame may be stored. An input is the end of one span and the start of one."""
        is_clean = self._is_clean(own)
        if self._is_input(own):
            keys = self._end_keys(own, is_clean)
        elif is_clean:
            keys = [source_key(record.pixels)] if (record := self._record(own)) else []
        else:
            keys = [score.key] if (score := self._score(own)) else []
        # This begins with a scored frame's key, so that it is sized and deleted with the run.
        owner = self._record(self._sequence.first_frame) or self._anchor
        whose = self._run.created, self._anchor.sequence, None if is_clean else self._candidate
        return keys or [f"{owner.pixels}-{digest_of(whose, own)}"]

    def _end_keys(self, own: int, is_clean: bool) -> list[str]:
        heads = {"first": own + 1, "last": own + 1 - self._sequence.factor}
        if is_clean:
            records = {end: self._record(head) for end, head in heads.items()}
            return [source_key(record.pixels, end) for end, record in records.items() if record]
        scores = {end: self._score(head) for end, head in heads.items()}
        return [end_key(score.key, end) for end, score in scores.items() if score]

    def _is_clean(self, own: int) -> bool:
        if self._candidate is None or not self._is_input(own):
            return self._candidate is None
        if self._is_compressed:
            return False
        if self._is_kept and (keys := self._end_keys(own, is_clean=False)):
            return not any(map(self._store.has, keys))
        return not self._is_imported

    def _is_input(self, own: int) -> bool:
        return (own + 1 - self._sequence.first_frame) % self._sequence.factor == 0

    def _start(self, own: int) -> int:
        """The span from which a frame is read. For an input, a scored span is preferred."""
        sequence, start = self._sequence, self._sequence.span_start(own)
        count = (start + 1 - sequence.first_frame) // sequence.factor
        if self._is_input(own) and count + 1 < sequence.available:
            is_later = count < 0 or self._record(own + 1) or not self._record(start + 1)
            start, count = (own, count + 1) if is_later else (start, count)
        if not 0 <= count < sequence.available:
            raise AnvilError(f"{sequence.name} has no frame {own - self._shift} in any span.")
        return start

    def _record(self, own: int) -> TripletRecord | None:
        return self._frames.workspace.scores.triplet_at(self._anchor.sequence, own)

    def _score(self, own: int) -> Score | None:
        if self._candidate is None or (record := self._record(own)) is None:
            return None
        return self._frames.workspace.scores.score(self._candidate, record.id)


class Playhead:
    """Serves frames that are asked for one by one, without reading the footage anew for each."""

    def __init__(self) -> None:
        self._playing: object = None
        self._next = 0
        self._pngs: Iterator[bytes] = iter(())

    def png(self, frames: Frames, triplet: int, subject: Subject, numbers: range) -> bytes:
        """Return the first of these frames. The others are expected to be asked for next."""
        wanted = frames, triplet, subject, numbers.stop
        playing, self._playing = self._playing, None  # so that a fault starts it afresh
        if playing != wanted or numbers.start < self._next:
            self._pngs, self._next = Track(frames, triplet, subject).pngs(numbers), numbers.start
        data = next(islice(self._pngs, numbers.start - self._next, None))
        if len(numbers) > 1:
            self._playing, self._next = wanted, numbers.start + 1
        else:
            self._pngs = iter(())  # lets go of the decoder, and of a span of frames
        return data
