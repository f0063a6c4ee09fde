"""The five stages that fill the gaps between a video's frames."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple

import av

from anvil.graphs.program import Tensors
from anvil.methods.interpolator import Interpolator, Staged
from anvil.methods.made import BadFrameError, Made
from anvil.methods.times import Result, t_rule
from anvil.motion import MIDPOINT
from anvil.motion.cuts import Step, small_grey
from anvil.motion.pair import Pair, ms_since
from anvil.transcode.colour import Canvas, Planes
from anvil.transcode.overlap import ahead
from anvil.transcode.reading import Footage, Picture
from anvil.transcode.schedule import Schedule
from anvil.transcode.writing import Writer

STAGES = "decode", "align", "transfer", "network", "output"
DECODE, ALIGN, TRANSFER, NETWORK, OUTPUT = STAGES
MADE = STREAM, ENCODE, NONE = "stream", "encode", "none"
"""Where an interpolated frame's vectors came from."""
CUT, FAILED, END = "cut", "failed", "end"
"""Why a frame was repeated."""
ORIGINAL = "original"


class Outcome(NamedTuple):
    """How one frame of the output came about. It is kept in the journal with that frame."""

    way: str
    t_rule: str = ""
    skipped: float = 0.0


def outcomes_so_far(writer: Writer) -> Iterator[Outcome]:
    return (Outcome(*json.loads(entry.label)) for entry in writer.journal.entries())


@dataclass(kw_only=True)
class _Timed:
    ms: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Each stage's milliseconds, without the time spent waiting for another."""

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.ms[stage] += ms_since(start)


@dataclass
class Gap(_Timed):
    """Two neighbouring frames of the input, and the work on them that serves every time `t`."""

    index: int
    first: Picture
    last: Picture
    way: str = NONE
    pair: Pair | None = None
    times: list[float] = field(default_factory=list)
    """Those of the frames that are to be made in it."""
    results: Iterator[Result] | None = None
    """Those frames, from a method that has to be asked for all of them at once."""


@dataclass
class Slot(_Timed):
    """One frame of the output."""

    number: int
    gap: Gap
    t: float
    outcome: Outcome
    pair: Pair | None = None
    """Set if the frame can be made by itself, in one step."""
    staged: Staged | None = None
    outputs: Tensors = field(default_factory=dict)
    result: Result | None = None


Slots = Iterator[Slot]


def retime(
    footage: Footage,
    interpolator: Interpolator,
    writer: Writer,
    on_frame: Callable[[Slot], None],
    link: Callable[[Iterator[Any]], AbstractContextManager[Iterator[Any]]] = ahead,
) -> None:
    """Write the frames of the writer's schedule that its journal lacks.

    `link` joins each stage to the next. An error in `on_frame` stops them all.
    """
    method, schedule, done = interpolator.method, writer.schedule, writer.journal.count
    size = footage.canvas.width, footage.canvas.height
    start = max(schedule.index_of(done) - 1, 0)  # a cut is told by the gap before it too
    with ExitStack() as stack:
        pictures = stack.enter_context(closing(footage.pictures(method.uses_vectors, start)))
        gaps = _with_cuts(_decoded(pictures, start))
        gaps = stack.enter_context(link(_with_vectors(gaps, schedule, done, method.uses_vectors)))
        slots = stack.enter_context(link(_aligned(gaps, schedule, done, interpolator)))
        if method.network:
            slots = stack.enter_context(link(_transferred(slots, interpolator)))
        if method.network or not method.makes_any_time:
            batch_size = interpolator.device.batch_size(size)
            slots = stack.enter_context(link(_through_network(slots, interpolator, batch_size)))
        for slot in _written(slots, footage.canvas, interpolator, writer):
            on_frame(slot)


def _decoded(pictures: Iterator[Picture], first_index: int) -> Iterator[tuple[Gap, Step]]:
    first = next(pictures)
    start, small = perf_counter(), small_grey(first.image)
    for index, last in enumerate(pictures, first_index):
        following = small_grey(last.image)
        gap, step = Gap(index, first, last), Step.between(small, following)
        gap.ms[DECODE] = ms_since(start)
        yield gap, step
        first, small, start = last, following, perf_counter()


def _with_cuts(gaps: Iterator[tuple[Gap, Step]]) -> Iterator[Gap]:
    """Mark the cuts, which takes reading one frame ahead, and add the last frame's own time."""
    (gap, step), before = next(gaps), list[Step]()
    for following in chain(gaps, [None]):
        if step.is_cut([*before, following[1]] if following else before):
            gap.way = CUT
        yield gap
        (gap, step), before = following or (gap, step), [step]
    yield Gap(gap.index + 1, gap.last, gap.last, END)


def _with_vectors(
    gaps: Iterator[Gap], schedule: Schedule, done: int, uses_vectors: bool
) -> Iterator[Gap]:
    for gap in gaps:
        numbers = schedule.new_numbers(gap.index) if gap.way in MADE else ()
        gap.times = [float(schedule.t(gap.index, number)) for number in numbers if number >= done]
        if gap.times:
            gap.pair = Pair(gap.first.image, gap.last.image, gap.last.vectors)
            if uses_vectors:
                gap.way = ENCODE if gap.last.vectors is None else STREAM
                with gap.timed(DECODE):
                    _ = gap.pair.vectors
        yield gap


def _aligned(
    gaps: Iterator[Gap], schedule: Schedule, done: int, interpolator: Interpolator
) -> Slots:
    """From here on the frames travel one by one, so that memory does not grow with the factor."""
    method = interpolator.method
    for gap in gaps:
        for number in (number for number in schedule.numbers(gap.index) if number >= done):
            t = float(schedule.t(gap.index, number))
            slot = Slot(number, gap, t, Outcome(gap.way if t else ORIGINAL))
            if t and gap.pair:
                slot.outcome = Outcome(gap.way, t_rule(method.makes_any_time, t))
                slot.ms[DECODE] = gap.ms[DECODE] / len(gap.times)
                if method.makes_any_time or gap.times == [MIDPOINT]:
                    with slot.timed(ALIGN if method.uses_vectors else DECODE):
                        slot.pair = gap.pair.aligned_to(method.prealignment, t)
            yield slot


def _transferred(slots: Slots, interpolator: Interpolator) -> Slots:
    for slot in slots:
        if slot.pair:
            with slot.timed(TRANSFER):
                slot.staged = interpolator.stage(slot.pair, slot.t)
        yield slot


def _through_network(slots: Slots, interpolator: Interpolator, batch_size: int) -> Slots:
    batch: list[Slot] = []
    for slot in slots:
        if slot.outcome.way in MADE and not slot.pair:
            _make_with_its_gap(slot, interpolator)
        batch.append(slot)
        staged = sum(bool(slot.staged) for slot in batch)
        if staged in (0, batch_size) or len(batch) >= 2 * batch_size:
            yield from _run(batch, interpolator)
            batch = []
    yield from _run(batch, interpolator)


def _run(batch: list[Slot], interpolator: Interpolator) -> list[Slot]:
    if fed := [slot for slot in batch if slot.staged]:
        start = perf_counter()
        results = list(interpolator.run([slot.staged for slot in fed if slot.staged]))
        # What the device does not count as the network's time went into getting there and back.
        rest_ms = max(ms_since(start) - sum(time_ms for _, time_ms in results), 0)
        for slot, (outputs, time_ms) in zip(fed, results, strict=True):
            slot.outputs, slot.ms[NETWORK] = outputs, time_ms
            slot.ms[TRANSFER] += rest_ms / len(fed)
    return batch


def _make_with_its_gap(slot: Slot, interpolator: Interpolator) -> None:
    """A gap's frames are made from one another, and share the time. See Note [Other times]."""
    gap = slot.gap
    if gap.results is None:
        assert gap.pair
        with gap.timed(TRANSFER):
            gap.results = interpolator.make_all([(gap.pair, t) for t in gap.times])
    slot.result, whole_ms = next(gap.results), gap.ms[TRANSFER] / len(gap.times)
    if interpolator.method.network and isinstance(slot.result, Made):
        slot.ms[NETWORK] = slot.result.time_ms or 0
        slot.ms[TRANSFER] = max(whole_ms - slot.ms[NETWORK], 0)
    else:
        slot.ms[OUTPUT] = whole_ms


def _written(slots: Slots, canvas: Canvas, interpolator: Interpolator, writer: Writer) -> Slots:
    @lru_cache(2)
    def lost(picture: Picture) -> Planes:
        return canvas.lost_in_rgb(picture.frame, picture.image)

    def frame_of(slot: Slot) -> av.VideoFrame:
        first, last = slot.gap.first, slot.gap.last
        made = _finished(slot, interpolator) if slot.outcome.way in MADE else None
        if isinstance(made, BadFrameError):
            slot.outcome = Outcome(FAILED)
        if not isinstance(made, Made) or made.frame is first.image:
            return first.frame
        if made.frame is last.image:
            return last.frame
        slot.outcome = slot.outcome._replace(skipped=float(made.skipped))
        return canvas.made(made.frame, lost(first), lost(last))

    carried_ms = 0.0
    for slot in slots:
        with slot.timed(OUTPUT):
            frame = frame_of(slot)
            writer.write(slot.number, frame, json.dumps(slot.outcome).encode())
        # Only made frames have a row in the timing log, so each answers for the original before it.
        slot.ms[OUTPUT] += carried_ms
        carried_ms = slot.ms.pop(OUTPUT) if slot.outcome.way == ORIGINAL else 0
        yield slot


def _finished(slot: Slot, interpolator: Interpolator) -> Result | None:
    try:
        if slot.staged:
            return interpolator.finish(slot.staged, slot.outputs, slot.ms[NETWORK])
        return interpolator.make(slot.pair, slot.t) if slot.pair else slot.result
    except BadFrameError as error:
        return error
