"""The five stages that fill the gap between two frames."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from time import perf_counter

import av

from anvil.graphs.program import Tensors
from anvil.images import Image
from anvil.methods.interpolator import Interpolator, Staged
from anvil.methods.made import BadFrameError
from anvil.motion import MIDPOINT
from anvil.motion.cuts import Step, small_grey
from anvil.motion.pair import Pair, ms_since
from anvil.transcode.overlap import ahead
from anvil.transcode.reading import Footage, Picture
from anvil.transcode.writing import Writer

STAGES = "decode", "align", "transfer", "network", "output"
DECODE, ALIGN, TRANSFER, NETWORK, OUTPUT = STAGES
STREAM, ENCODE, NONE = "stream", "encode", "none"
"""Where an interpolated frame's vectors came from."""
CUT, FAILED = "cut", "failed"
"""Why a frame was repeated."""


@dataclass
class Gap:
    index: int
    first: Picture
    last: Picture
    step: Step
    t: float = MIDPOINT
    way: str = NONE
    ms: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Each stage's milliseconds, without the time spent waiting for another."""
    skipped: float = 0.0
    pair: Pair | None = None
    staged: Staged | None = None
    outputs: Tensors = field(default_factory=dict)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.ms[stage] += ms_since(start)


Gaps = Iterator[Gap]


def double(
    footage: Footage,
    interpolator: Interpolator,
    writer: Writer,
    on_gap: Callable[[Gap], None],
    plain: Writer | None = None,
    link: Callable[[Gaps], AbstractContextManager[Gaps]] = ahead,
) -> None:
    """Write two frames for each of the footage's, and its own frames alone to `plain`.

    `link` joins each stage to the next. An error in `on_gap` stops them all.
    """
    uses_vectors = interpolator.method.uses_vectors
    size = footage.canvas.width, footage.canvas.height
    with ExitStack() as stack:
        pictures = stack.enter_context(closing(footage.pictures(uses_vectors)))
        gaps = stack.enter_context(link(_with_vectors(_decoded(pictures), uses_vectors)))
        gaps = stack.enter_context(link(_aligned(gaps, interpolator)))
        if interpolator.method.network:
            gaps = stack.enter_context(link(_transferred(gaps, interpolator)))
            batch_size = interpolator.device.batch_size(size)
            gaps = stack.enter_context(link(_through_network(gaps, interpolator, batch_size)))
        for gap in _written(gaps, footage, interpolator, writer, plain):
            on_gap(gap)


def _decoded(pictures: Iterator[Picture]) -> Gaps:
    start = perf_counter()
    first = next(pictures)
    small = small_grey(first.image)
    for index, last in enumerate(pictures):
        following = small_grey(last.image)
        gap = Gap(index, first, last, Step.between(small, following))
        gap.ms[DECODE] = ms_since(start)
        yield gap
        first, small, start = last, following, perf_counter()


def _with_vectors(gaps: Gaps, uses_vectors: bool) -> Gaps:
    """Mark the cuts, and find the other gaps' vectors. It has to read one frame ahead."""
    gap, before = next(gaps), list[Step]()
    for following in chain(gaps, [None]):
        if gap.step.is_cut([*before, following.step] if following else before):
            gap.way = CUT
        else:
            gap.pair = Pair(gap.first.image, gap.last.image, gap.last.vectors)
            if uses_vectors:
                gap.way = ENCODE if gap.last.vectors is None else STREAM
                with gap.timed(DECODE):
                    _ = gap.pair.vectors
        yield gap
        gap, before = following or gap, [gap.step]


def _aligned(gaps: Gaps, interpolator: Interpolator) -> Gaps:
    for gap in gaps:
        if gap.pair and interpolator.method.uses_vectors:
            with gap.timed(ALIGN):
                gap.pair.prepared(interpolator.method.prealignment, gap.t)
        yield gap


def _transferred(gaps: Gaps, interpolator: Interpolator) -> Gaps:
    for gap in gaps:
        if gap.pair:
            with gap.timed(TRANSFER):
                gap.staged = interpolator.stage(gap.pair, gap.t)
        yield gap


def _through_network(gaps: Gaps, interpolator: Interpolator, batch_size: int) -> Gaps:
    while batch := list(islice(gaps, batch_size)):
        fed = [gap for gap in batch if gap.staged]
        start = perf_counter()
        results = list(interpolator.run([gap.staged for gap in fed if gap.staged]))
        # What the device does not count as the network's time went into getting there and back.
        rest_ms = max(ms_since(start) - sum(time_ms for _, time_ms in results), 0)
        for gap, (outputs, time_ms) in zip(fed, results, strict=True):
            gap.outputs, gap.ms[NETWORK] = outputs, time_ms
            gap.ms[TRANSFER] += rest_ms / len(fed)
        yield from batch


def _written(
    gaps: Gaps, footage: Footage, interpolator: Interpolator, writer: Writer, plain: Writer | None
) -> Gaps:
    canvas, ticks = footage.canvas, footage.timeline.ticks

    def write(index: int, original: Picture, made: av.VideoFrame | None) -> None:
        start, end = ticks[index : index + 2]
        writer.write(original.frame, start, (start + end) // 2)
        writer.write(made or original.frame, (start + end) // 2, end)

    lost = None
    for gap in gaps:
        with gap.timed(OUTPUT):
            before = lost or canvas.lost_in_rgb(gap.first.frame, gap.first.image)
            lost = canvas.lost_in_rgb(gap.last.frame, gap.last.image)
            image = _finished(gap, interpolator)
            write(gap.index, gap.first, None if image is None else canvas.made(image, before, lost))
        if plain:
            plain.write(gap.first.frame, *ticks[gap.index : gap.index + 2])
        yield gap
    # The last frame is shown twice, so that the rate and the length both hold to the end.
    write(gap.index + 1, gap.last, None)
    if plain:
        plain.write(gap.last.frame, *ticks[-2:])


def _finished(gap: Gap, interpolator: Interpolator) -> Image | None:
    if gap.pair is None:
        return None
    if gap.staged is None:
        return interpolator.make(gap.pair, gap.t).frame
    try:
        made = interpolator.finish(gap.staged, gap.outputs, gap.ms[NETWORK])
    except BadFrameError:
        gap.way = FAILED
        return None
    gap.skipped = made.skipped
    return made.frame
