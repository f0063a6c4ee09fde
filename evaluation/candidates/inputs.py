"""The input frames as a candidate gets them: clean, or through a codec.

A stream always holds all the inputs of its sequence, so that a score does not depend on the limit.
It is encoded once, into the cache, for all candidates, later runs and the viewer.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import Generic, TypeVar

import av

from anvil.images import Image, pixel_digest
from anvil.motion.pair import Pair
from anvil.motion.stream import FPS, Stream, StreamVectors, stream_vectors
from anvil.motion.vectors import even_frame, repeatable
from anvil.system.cache import digest_of
from anvil.system.cancellation import check_cancelled
from anvil.system.code import fingerprint
from anvil.transcode.compression import Compression, parse_compression
from anvil.transcode.encoded import Encoded, Encoding
from evaluation.metrics.psnr import psnr
from evaluation.protocol.span import Span
from evaluation.records.inputs import INPUT_BPP, INPUT_KBPS, INPUT_PSNR, STILLS_FPS
from evaluation.records.request import Size
from evaluation.sources.sequence import Sequence

T = TypeVar("T")
Report = Callable[[str], None]


class Cursor(Generic[T]):
    """Numbered items that can only be read forwards. The present one may be asked for again."""

    def __init__(self, items: Iterable[tuple[int, T]]) -> None:
        self._items = iter(items)
        self._held: tuple[int, T] | None = None

    def at(self, number: int) -> T:
        while self._held is None or self._held[0] != number:
            self._held = next(self._items)
        return self._held[1]


class Inputs:
    """The clean inputs. Subclasses give others."""

    def __init__(self, crop: Size | None = None, report: Report | None = None) -> None:
        self.crop, self.report = crop, report

    def expect(self, sequence: Sequence, frames: list[int]) -> None:
        """The spans of these hidden frames, or some of them, come next and in order."""

    def pair(self, span: Span) -> Pair:
        return span.pair

    def identity(self, span: Span) -> object:
        """What the pair depends on, apart from the span's own pixels."""
        return None

    def facts(self, span: Span) -> dict[str, float]:
        """The values of `INPUT_FACTS` that apply, which are stored with the span's scores."""
        return {}

    def pairs(self, sequence: Sequence, frames: list[int]) -> Iterator[tuple[int, Pair]]:
        """Each span's start and its two frames, in a pass that does not disturb `pair`."""
        return ((span.start, span.pair) for span in sequence.spans(frames, self.crop))

    def images(self, sequence: Sequence) -> Iterator[Image]:
        """All the inputs of the sequence."""
        return sequence.input_images(self.crop)

    def source(self, sequence: Sequence) -> object:
        """A plain value that stands for `images`."""
        clip, unnamed = sequence.open(), replace(sequence, dataset="", name="", notes=[])
        frames = digest_of(*map(clip.identity, sequence.inputs))
        return unnamed, frames, self.crop, fingerprint("evaluation.sources", __name__)


class _FromStream(Inputs):
    """Inputs for which others are encoded."""

    def __init__(self, encoded_from: Inputs, name: str) -> None:
        super().__init__(encoded_from.crop, encoded_from.report)
        self._from, self._name = encoded_from, name
        self._latest: tuple[Sequence, Encoded] | None = None

    def _encoded(
        self, sequence: Sequence, encoding: Encoding, convert: Callable[[Image], av.VideoFrame]
    ) -> Encoded:
        def frames() -> Iterator[av.VideoFrame]:
            for number, image in enumerate(self._from.images(sequence), 1):
                check_cancelled()
                if self.report:
                    count = f"{number:,} of {len(sequence.inputs):,}"
                    self.report(f"Encoding {sequence.name} as {self._name}, input {count}")
                yield convert(image)

        # The cache may have been cleared while the viewer held on to this.
        if not (self._latest and self._latest[0] == sequence and self._latest[1].path.exists()):
            self._latest = sequence, Encoded(self._from.source(sequence), encoding, frames)
        return self._latest[1]


class CompressedInputs(_FromStream):
    def __init__(self, clean: Inputs, compression: Compression) -> None:
        super().__init__(clean, compression.name)
        self._compression = compression
        self._cursor: Cursor[Pair] = Cursor(())
        self._rates: dict[str, float] = {}
        self._described: tuple[Pair, object, dict[str, float]] | None = None

    def stream(self, sequence: Sequence) -> Encoded:
        encoding = self._compression.encoding(_input_fps(sequence))
        return self._encoded(sequence, encoding, self._compression.to_frame)

    def expect(self, sequence: Sequence, frames: list[int]) -> None:
        bits, (width, height) = self.stream(sequence).bits_per_frame, sequence.size(self.crop)
        kbps = bits * _input_fps(sequence) / 1000
        self._rates = {INPUT_KBPS.column: kbps, INPUT_BPP.column: bits / (width * height)}
        self._cursor = Cursor(self.pairs(sequence, frames))

    def pair(self, span: Span) -> Pair:
        return self._cursor.at(span.start)

    def identity(self, span: Span) -> object:
        return self._description(span)[0]

    def facts(self, span: Span) -> dict[str, float]:
        return self._description(span)[1]

    def pairs(self, sequence: Sequence, frames: list[int]) -> Iterator[tuple[int, Pair]]:
        firsts = _first_inputs(sequence, frames)
        wanted = sorted({first + step for first in firsts for step in (0, 1)})
        decoded = self._compression.decode(self.stream(sequence), wanted, sequence.size(self.crop))
        for (number, first), (_, last) in pairwise(zip(wanted, decoded, strict=True)):
            if number in firsts:
                yield sequence.inputs[number], Pair(first.image, last.image, last.vectors)

    def images(self, sequence: Sequence) -> Iterator[Image]:
        every, size = range(len(sequence.inputs)), sequence.size(self.crop)
        return (one.image for one in self._compression.decode(self.stream(sequence), every, size))

    def source(self, sequence: Sequence) -> object:
        return self.stream(sequence).key

    def _description(self, span: Span) -> tuple[object, dict[str, float]]:
        """Worked out once for all candidates."""
        pair = self.pair(span)
        if self._described is None or self._described[0] is not pair:
            quality = (psnr(span.pair.first, pair.first) + psnr(span.pair.last, pair.last)) / 2
            given = [] if pair.given_vectors is None else [pair.given_vectors]
            identity = pixel_digest(pair.first, pair.last, *given), self._rates
            self._described = pair, identity, self._rates | {INPUT_PSNR.column: quality}
        return self._described[1:]


class StreamInputs(_FromStream):
    """Other inputs, with the vectors of one stream of them all: what a `:stream` variant gets."""

    def __init__(self, frames: Inputs, stream: Stream) -> None:
        super().__init__(frames, stream.variant)
        self._stream = stream
        self._cursor: Cursor[StreamVectors] = Cursor(())
        self._pair: tuple[int, Pair] | None = None

    def expect(self, sequence: Sequence, frames: list[int]) -> None:
        self._from.expect(sequence, frames)
        self._cursor, self._pair = Cursor(self.vectors(sequence, frames)), None

    def vectors(self, sequence: Sequence, frames: list[int]) -> Iterator[tuple[int, StreamVectors]]:
        """The start and the vectors of each span that holds one of these hidden frames."""
        encoding = Encoding("libx264", repeatable(self._stream.options), Fraction(FPS))
        lasts = {first + 1 for first in _first_inputs(sequence, frames)}
        reach = self._stream.b_frames + 1  # to the nearest I- or P-frames
        decoded = self._encoded(sequence, encoding, even_frame).frames(sorted(lasts), reach, reach)
        return (
            (sequence.inputs[n - 1], found) for n, found in stream_vectors(decoded) if n in lasts
        )

    def pair(self, span: Span) -> Pair:
        if self._pair is None or self._pair[0] != span.start:
            frames, vectors = self._from.pair(span), self._cursor.at(span.start).vectors
            self._pair = span.start, Pair(frames.first, frames.last, vectors)
        return self._pair[1]

    def identity(self, span: Span) -> object:
        # The vectors depend on the rest of the clip too, which the span's pixels do not show.
        return self._from.identity(span), pixel_digest(self.pair(span).vectors)

    def facts(self, span: Span) -> dict[str, float]:
        return self._from.facts(span)


class SharedInputs:
    """One `Inputs` of each kind, for candidates that go through the footage in step."""

    def __init__(self, crop: Size | None, report: Report | None = None) -> None:
        self._made: dict[tuple[Compression | None, Stream | None], Inputs] = {}
        self._made[None, None] = Inputs(crop, report)

    def of_kind(self, kind: str, stream: Stream | None = None) -> Inputs:
        """`kind` is a candidate's `input`, and `stream` its method's."""
        made, compression = self._made, parse_compression(kind)
        if compression and (compression, None) not in made:
            made[compression, None] = CompressedInputs(made[None, None], compression)
        if stream and (compression, stream) not in made:
            made[compression, stream] = StreamInputs(made[compression, None], stream)
        return made[compression, stream]


def _first_inputs(sequence: Sequence, frames: list[int]) -> set[int]:
    """Where in a stream of the sequence's inputs the spans of these hidden frames begin."""
    return {sequence.inputs.index(sequence.span_start(frame)) for frame in frames}


def _input_fps(sequence: Sequence) -> float:
    return (sequence.fps or STILLS_FPS) / sequence.factor
