"""Running a user's program for its frames. Only the runner may open one.

Note [Keys of tools]: nobody can list what a program depends on. So it is run for every span, and
its scores are found by the pixels that it made. The files that its command names are watched only
so that one run's mean does not mix two versions.
"""

import os
import shlex
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from math import gcd
from pathlib import Path

from anvil.errors import AnvilError, one_line
from anvil.images import Floats, Image, encode_png
from anvil.methods.made import Made
from anvil.methods.times import STEPS, by_halving
from anvil.methods.trial import MOVING, TRIAL_TIMES, check_picture, check_times, trial_pair
from anvil.motion import MIDPOINT
from anvil.motion.pair import Pair
from anvil.system.cancellation import check_cancelled
from anvil.system.drafts import scratch_folder
from anvil.system.programs import patience_seconds, run_program
from anvil.video.clip import Clip
from evaluation.candidates.given import GivenFrames
from evaluation.candidates.inputs import Cursor, Inputs
from evaluation.protocol.span import Span
from evaluation.records.address import Address
from evaluation.records.candidate import TOOL, Candidate, Details, Origin
from evaluation.records.request import Request, Size, size_text
from evaluation.records.tool import Tool, parse_tool
from evaluation.sources import single_address
from evaluation.sources.alignment import signature
from evaluation.sources.clips import open_clip
from evaluation.sources.folders import is_video_name
from evaluation.sources.imported_spans import is_full_rate, refuse_moved_inputs
from evaluation.sources.sequence import Sequence


def tool_candidates(request: Request) -> list[Candidate]:
    """Check the request's commands. Nothing is run."""
    candidates = []
    for text in request.tools:
        patience_seconds()
        name, tool = parse_tool(text, request.tools_folder or os.getcwd())
        origin = Origin(tool=tool.as_it_is_now())
        candidates.append(
            Candidate(name, device=TOOL, origin=origin, makes_any_time=tool.makes_any_time)
        )
    return candidates


def open_tool(tool: Tool) -> GivenFrames:
    return _PerSequence(tool) if tool.is_per_sequence else _PerFrame(tool)


class _ToolFrames(GivenFrames):
    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self._stamps: dict[str, object] | None = None
        """Of the files that are watched. None until it has passed its trial."""

    def expect(self, sequence: Sequence, frames: list[int], inputs: Inputs) -> None:
        self._sequence = sequence

    def shown(self, span: Span, pair: Pair) -> list[Image]:
        if self._stamps is None:
            self._stamps = self._try(pair.size)
        with _blamed_on(f"In {self._sequence.name}, at frame {span.hidden[0]}"):
            return self._span(span, pair)

    def details(self) -> Details:
        return {"command": shlex.join(self._tool.words), "run in": self._tool.folder}

    @abstractmethod
    def _span(self, span: Span, pair: Pair) -> list[Image]:
        """The whole span, with its ends."""

    @abstractmethod
    def _trial_frame(self, pair: Pair) -> Image:
        """A frame between these two."""

    def _try(self, size: Size) -> dict[str, object]:
        before, edited = {path: _stamp(path) for path in self._tool.hashes}, self._tool.edited()
        first, last = trial_pair(size)
        with _blamed_on("On a generated pair of frames"):
            check_picture(self._trial_frame(Pair(first, last)), first)
        # A file that it writes itself, such as a log, is no part of it.
        stamps = {path: stamp for path, stamp in before.items() if stamp == _stamp(path)}
        _refuse_edits([path for path in edited if path in stamps])
        return stamps

    def _run(self, outputs: Path, values: dict[str, object]) -> str:
        said = run_program(self._tool.filled(**values), self._tool.folder, outputs)
        if touched := [path for path, was in (self._stamps or {}).items() if was != _stamp(path)]:
            _refuse_edits([path for path in self._tool.edited() if path in touched])
            self._stamps = {path: _stamp(path) for path in self._stamps or ()}
        return said


class _PerFrame(_ToolFrames):
    def _span(self, span: Span, pair: Pair) -> list[Image]:
        if self._tool.makes_any_time:
            return [pair.first, *self._frames(pair, span.times), pair.last]
        made = by_halving(self._middles, [(pair, t) for t in span.times])
        return [pair.first, *(one.frame for one in made if isinstance(one, Made)), pair.last]

    def _trial_frame(self, pair: Pair) -> Image:
        if self._tool.makes_any_time and self._sequence.factor > 2:
            moving = trial_pair(pair.size, MOVING)
            early, late = self._frames(Pair(*moving), list(TRIAL_TIMES))
            check_times(early, late, *moving)
        return self._frames(pair, [MIDPOINT])[0]

    def _middles(self, pairs: list[Pair]) -> Iterator[Made]:
        return (Made(self._frames(pair, [MIDPOINT])[0]) for pair in pairs)

    def _frames(self, pair: Pair, times: list[float]) -> list[Image]:
        frames: list[Image] = []
        files = encode_png(pair.first), encode_png(pair.last)
        for t in times:
            with scratch_folder() as folder:
                first, last, outputs = folder / "first.png", folder / "last.png", folder / "out"
                first.write_bytes(files[0])
                last.write_bytes(files[1])
                outputs.mkdir()
                values = {"first": first, "last": last, "output": outputs / "made.png", "t": t}
                said = self._run(outputs, values)
                with _with_its_output(said, outputs):
                    if not (outputs / "made.png").is_file():
                        raise AnvilError("It wrote no picture to {output}.")
                    clip = open_clip(Address("stills", str(outputs), names=("made.png",)))
                    frames += _of_size(clip, pair.size).read([0])
        return frames


class _PerSequence(_ToolFrames):
    def expect(self, sequence: Sequence, frames: list[int], inputs: Inputs) -> None:
        super().expect(sequence, frames, inputs)
        self._cursor = Cursor(self._spans(sequence, frames, inputs))

    def _span(self, span: Span, pair: Pair) -> list[Image]:
        return self._cursor.at(span.start)

    def _trial_frame(self, pair: Pair) -> Image:
        factor = self._sequence.factor if self._tool.makes_any_time else 2
        images = pair.first, pair.first, pair.last, pair.last  # some methods look at four inputs
        with scratch_folder() as folder:
            frames = self._multiplied(images, factor, folder, is_checked=False)
            return next(islice(frames, factor + factor // 2, None))

    def _spans(
        self, sequence: Sequence, frames: list[int], inputs: Inputs
    ) -> Iterator[tuple[int, list[Image]]]:
        """Under a limit it is given the wanted spans, and those on either side as their context."""
        factor, wanted = sequence.factor, set(map(sequence.span_start, frames))
        near = {start + step for start in wanted for step in (-factor, 0, factor)}
        starts = sorted(near.intersection(sequence.inputs[:-1]))
        numbers = sorted({*starts, *(start + factor for start in starts)})
        images = _each_once(inputs.pairs(sequence, [start + 1 for start in starts]), factor)
        steps = [round(STEPS * step / factor) for step in range(factor + 1)]
        if self._tool.makes_any_time:
            steps, factors = list(range(factor + 1)), [factor]
        else:  # see Note [Other times]
            steps = [step // gcd(*steps) for step in steps]
            factors = [2] * (steps[-1].bit_length() - 1)
        with ExitStack() as folders:
            for one in factors:
                images = self._multiplied(images, one, folders.enter_context(scratch_folder()))
            cursor = Cursor(enumerate(images))
            for position, start in enumerate(numbers):
                if start in wanted:
                    whole = [cursor.at(position * steps[-1] + step) for step in steps]
                    wanted.remove(start)
                    if not wanted:  # nobody will ask for more, so the files go now
                        folders.close()
                    yield start, whole

    def _asked_for(self, factor: int) -> str:
        if self._tool.makes_any_time:
            return f"Asked for factor {factor}"
        return "Its command has neither {factor} nor {count}, so it is taken to double the rate"

    def _multiplied(
        self, images: Iterable[Image], factor: int, folder: Path, is_checked: bool = True
    ) -> Iterator[Image]:
        """Call it once. Yields the full-rate frames, even if it writes only those that it made."""
        inputs, outputs = folder / "inputs", folder / "outputs"
        inputs.mkdir()
        outputs.mkdir()
        given: list[Floats] = []
        for image in images:
            check_cancelled()
            given.append(signature(image))
            size = image.shape[1], image.shape[0]
            (inputs / f"{len(given):08}.png").write_bytes(encode_png(image))
        count, spans = len(given) * factor, len(given) - 1
        values = {"inputs": inputs, "outputs": outputs, "factor": factor, "count": count}
        said = self._run(outputs, values)
        with _with_its_output(said, outputs):
            if not (files := list(outputs.iterdir())):
                raise AnvilError("It wrote no picture into {outputs}.")
            is_video = len(files) == 1 and is_video_name(files[0].name)
            clip = _of_size(
                open_clip(single_address(files[0] if is_video else outputs, None)), size
            )
            whole = range(spans * factor + 1)
            with _blamed_on(self._asked_for(factor)):
                has_inputs = is_full_rate(clip.info.frame_count, spans, factor)
            if has_inputs:
                if is_checked:
                    refuse_moved_inputs(given, list(map(signature, clip.read(whole))), factor)
                yield from clip.read(whole)
                return
            made = clip.read(range(clip.info.frame_count))
            for image in open_clip(single_address(inputs, None)).read(range(len(given))):
                yield image
                yield from islice(made, factor - 1)


def _each_once(pairs: Iterable[tuple[int, Pair]], factor: int) -> Iterator[Image]:
    """Neighbouring spans share an input."""
    reached = None
    for start, pair in pairs:
        if start != reached:
            yield pair.first
        yield pair.last
        reached = start + factor


def _of_size(clip: Clip, size: Size) -> Clip:
    if (found := (clip.info.width, clip.info.height)) != size:
        raise AnvilError(f"Its picture is {size_text(found)}, for inputs of {size_text(size)}.")
    return clip


def _stamp(path: str) -> object:
    """Unlike the date, the time of the last change cannot be set back."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _refuse_edits(paths: list[str]) -> None:
    if paths:
        raise AnvilError(
            f"{paths[0]} has changed since the run began, and one mean must not mix two versions. "
            "Repeat the run to score it as it is now."
        )


@contextmanager
def _blamed_on(occasion: str) -> Iterator[None]:
    try:
        yield
    except AnvilError as error:
        raise AnvilError(f"{occasion}: {one_line(error)}") from error


@contextmanager
def _with_its_output(said: str, outputs: Path) -> Iterator[None]:
    """The scratch folder has gone by the time that anybody reads the message."""
    try:
        yield
    except AnvilError as error:
        reason = one_line(error).replace(f"{outputs}{os.sep}", "").replace(f"{outputs}: ", "It ")
        raise AnvilError(f"{reason} {said}") from error
