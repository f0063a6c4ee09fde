"""Frames that somebody else's software gives us, in place of an interpolator of ours."""

from abc import ABC, abstractmethod

from anvil.errors import AnvilError
from anvil.images import Image, centre_crop
from anvil.motion.pair import Pair
from evaluation.candidates.inputs import Cursor, Inputs
from evaluation.protocol.span import Span
from evaluation.records.candidate import Candidate, Details, Imported
from evaluation.records.request import Size
from evaluation.sources.clips import open_clip
from evaluation.sources.imported import mark
from evaluation.sources.sequence import Sequence


class GivenFrames(ABC):
    @abstractmethod
    def expect(self, sequence: Sequence, frames: list[int], inputs: Inputs) -> None:
        """The spans of these hidden frames, or some of them, come next. This does no work yet."""

    @abstractmethod
    def shown(self, span: Span, pair: Pair) -> list[Image]:
        """The whole span as a viewer would get it. Ends that it lacks are those of `pair`."""

    @abstractmethod
    def details(self) -> Details:
        """What is worth recording about where the frames come from."""


class ImportedFrames(GivenFrames):
    """A result that was made elsewhere, for one clip or for each sequence of a dataset."""

    def __init__(self, candidate: Candidate, crop: Size | None) -> None:
        self._name, self._origin, self._crop = candidate.method, candidate.origin, crop
        if self._origin.imported:
            open_clip(self._origin.imported.address)  # a file that has gone fails at once
        self._imported: Imported
        self._indices: list[int] = []
        self._cursor: Cursor[Image] | None = None
        self._forms: dict[str, None] = {}

    def expect(self, sequence: Sequence, frames: list[int], inputs: Inputs) -> None:
        imported = self._origin.imported or sequence.imports[self._name]
        indices = (self._index(imported, frame) for frame in sequence.frames_around(frames))
        self._imported, self._cursor = imported, None
        self._indices = [index for index in indices if index is not None]

    def shown(self, span: Span, pair: Pair) -> list[Image]:
        self._forms[self._imported.form] = None
        try:
            made = (self._frame(n) for n in range(span.start, span.hidden.stop + 1))
            first, *between, last = made
        except AnvilError:
            self._cursor = None
            raise
        frames = [pair.first if first is None else first, *between, last]
        return [pair.last if frame is None else frame for frame in frames]

    def details(self) -> Details:
        if imported := self._origin.imported:
            return {"imported from": imported.address.path, "read as": imported.form}
        return {"imported from": self._origin.mirror or "", "read as": list(self._forms)}

    @staticmethod
    def _index(imported: Imported, frame: int) -> int | None:
        """None for an input that it does not hold."""
        is_absent = frame % imported.factor == 0 and not imported.holds(frame)
        return None if is_absent else imported.index(frame)

    def _frame(self, frame: int) -> Image | None:
        imported, path = self._imported, self._imported.place
        if (index := self._index(imported, frame)) is None:
            return None
        if self._cursor is None:
            clip = open_clip(imported.address)
            if self._indices[-1] >= clip.info.frame_count:
                raise AnvilError(f"{path}: it has lost frames since this run began.")
            self._cursor = Cursor(zip(self._indices, clip.read(self._indices), strict=True))
        image = self._cursor.at(index)
        # The tool may be writing over its result while the run reads it.
        if imported.marks and mark(image) != imported.mark_at(index):
            raise AnvilError(f"{path}: it has changed since this run began.")
        return centre_crop(image, self._crop)
