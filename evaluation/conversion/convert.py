"""Carrying out a video conversion."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from numbers import Real
from os import PathLike
from pathlib import Path

from anvil.errors import AnvilError
from anvil.messages import Notice, option
from anvil.methods.interpolator import Interpolator
from anvil.system.cache import is_writable
from anvil.transcode import stages
from anvil.transcode.reading import Footage, check_input
from anvil.transcode.stages import Gap, double
from anvil.transcode.writing import Writer, format_of, writing
from anvil.weights import STARTER
from evaluation.candidates.assignment import assign, device_notices
from evaluation.candidates.calibration import open_calibration, plan_calibration
from evaluation.candidates.opening import open_interpolator
from evaluation.candidates.resolve import method_words
from evaluation.candidates.weights import parse_weights, settle_weights
from evaluation.conversion.records import DEFAULT_CRF, DEFAULT_METHOD, Choices, Conversion
from evaluation.conversion.videos import SIDES, free_number, video_path
from evaluation.jobs import JobContext, carry_out
from evaluation.outputs import Output, kinds
from evaluation.outputs.inputs import is_among
from evaluation.profiling.timing.subject import Subject
from evaluation.profiling.timing.writing import LogWriter, logs_folder, timing_log
from evaluation.records.candidate import Candidate
from evaluation.records.request import Names, PathText, path_list, path_text
from evaluation.sources import absolute, source_word
from evaluation.wording import duration
from evaluation.workspace import Workspace

OnProgress = Callable[[Conversion], None]
_LONG_SECONDS = 60


def interpolate(
    source: PathText,
    output: PathText,
    *,
    method: str = DEFAULT_METHOD,
    precision: str | None = None,
    device: str = "auto",
    soc: str | None = None,
    weights: Names = (),
    calibrate: PathText | None = None,
    crf: float = DEFAULT_CRF,
    overwrite: bool = False,
    workspace: PathText | None = None,
    on_progress: OnProgress | None = None,
) -> Conversion:
    """Double a video's frame rate in this process, with the choices of `anvil-eval interpolate`.

    Whatever stops it raises `AnvilError`, and leaves no output.
    """
    if not isinstance(crf, Real):
        raise AnvilError(f"The CRF is {crf!r}; it must be a number from 0 to 51.")
    choices = Choices(
        _one_name("method", method),
        None if precision is None else _one_name("precision", precision),
        _one_name("device", device),
        path_list(weights or None),
        path_text(calibrate) if calibrate else None,
        float(crf),
        str(soc) if soc else None,
    )
    asked = Conversion(
        path_text(source), choices, str(absolute(path_text(output))), bool(overwrite)
    )
    opened = Workspace(Path(path_text(workspace)) if workspace else None)
    return convert(opened, store_conversion(opened, asked), on_progress)


def _one_name(name: str, value: object) -> str:
    names = path_list(value) if isinstance(value, list | tuple) else [value]
    if len(names) != 1 or not isinstance(names[0], str | PathLike):
        raise AnvilError(f"{option(name)} is {value!r}; a video is made with one, given by name.")
    return path_text(names[0])


def store_conversion(workspace: Workspace, asked: Conversion) -> Conversion:
    """A new job with those settings. What can be refused in a moment is refused, and makes none."""
    choices = asked.choices
    if not 0 <= choices.crf <= 51:
        raise AnvilError(f"The CRF is {choices.crf:g}; it must be from 0 to 51.")
    (method,), weights = method_words([choices.method]), parse_weights(choices.weights).words
    calibrate = choices.calibrate and source_word(choices.calibrate)
    choices = replace(choices, method=method, weights=weights, calibrate=calibrate)
    new = Conversion(str(absolute(asked.source)), choices, asked.output, asked.overwrite)
    new.progress.unit = "new frames"
    if new.output:
        _output(workspace, new, Path(new.output))
    _candidate(choices)
    check_input(Path(new.source))
    if new.output and workspace.database.is_read_only:  # it needs nothing of the workspace
        return new
    return workspace.jobs.add(new, free_number(workspace))


def convert(
    workspace: Workspace, conversion: Conversion, on_progress: OnProgress | None = None
) -> Conversion:
    """Whatever stops it raises `AnvilError`, and leaves no output."""
    return carry_out(workspace, conversion, _convert, on_progress, raises=True)


def _output(workspace: Workspace, conversion: Conversion, path: Path) -> Output:
    format_of(path)
    if path.exists() and is_among(path, [conversion.source]):
        raise AnvilError(f"{path}: this is the input, and is not overwritten.")
    inputs = conversion.choices.request.input_paths
    return Output(path, kinds.VIDEO, inputs, conversion.overwrite, workspace.folder).check()


def _candidate(choices: Choices) -> Candidate:
    candidates = assign(choices.request).candidates
    if len({candidate.weights_sha256 for candidate in candidates}) > 1:
        raise AnvilError(f"{option('weights')} names more than one file; a video is made with one.")
    return candidates[-1]  # before an NPU's comes its FP32 reference


def _convert(context: JobContext[Conversion]) -> None:
    workspace, conversion = context.workspace, context.job
    before, after = (video_path(workspace, conversion.id, side) for side in SIDES)
    if not conversion.output:
        after.parent.mkdir(parents=True, exist_ok=True)
    file = _output(workspace, conversion, Path(conversion.output or after))
    context.report("Reading the video")
    footage = Footage(Path(conversion.source))
    gaps = conversion.progress.total = footage.frame_count - 1
    conversion.fps = float(footage.timeline.rate)
    interpolator = _open(context)
    with ExitStack() as stack:

        def open_writer(file: Output, rate: Fraction) -> Writer:
            draft, crf = stack.enter_context(file.draft()), conversion.choices.crf
            return stack.enter_context(writing(file.path, draft, footage, rate, crf))

        rate = footage.timeline.rate
        writer = open_writer(file, 2 * rate)
        # The app plays the input beside the result, encoded in the same way.
        plain = None if conversion.output else open_writer(replace(file, path=before), rate)
        context.note(*footage.notes, *writer.notes)
        stack.enter_context(interpolator.device.held())
        if network := interpolator.method.network:
            width, height = size = footage.canvas.width, footage.canvas.height
            wait = interpolator.device.expected_seconds(network, width * height * gaps)
            if wait > _LONG_SECONDS:
                context.note(f"This device is slow: expect roughly {duration(wait)}.")
            context.report("Preparing the network")
            interpolator.engine(size)
        log = _open_log(stack, context, footage, interpolator)
        context.report("Making frames")
        double(footage, interpolator, writer, _Tally(context, interpolator, log).add, plain)
    context.note(*footage.notes, *writer.notes)  # some show only on the way
    conversion.log = str(log.path) if log and log.rows else ""
    if failed := conversion.ways.get(stages.FAILED):
        conversion.problems.append(
            f"The network's output held NaN or infinity in {failed:,} frames."
        )


def _open(context: JobContext[Conversion]) -> Interpolator:
    choices = context.job.choices
    candidate = _candidate(choices)
    if candidate.has_network:
        context.note(*device_notices([choices.device]), *settle_weights(candidate, context.report))
    calibration = open_calibration(plan_calibration(choices.request, scored=[]), crop=None)
    interpolator = open_interpolator(candidate, calibration)

    label = f"{candidate.method} {candidate.precision} on {candidate.device}"
    weights = candidate.weights and f"{candidate.weights} weights"
    remarks = ", ".join(filter(None, [candidate.soc, weights, candidate.qualifier]))
    context.job.candidate = f"{label} ({remarks})" if remarks else label
    if candidate.weights == STARTER:
        text = "Starter weights: this shows a briefly trained checkpoint, not the published method."
        context.note(Notice(text, "starter weights"))
    if not interpolator.arithmetic.is_timed:
        context.note(f"No timing log is written. {interpolator.arithmetic.explanation}")
    if interpolator.method.stream:
        context.note("The video is the stream here, so no stream is simulated.")
    return interpolator


def _open_log(
    stack: ExitStack, context: JobContext[Conversion], footage: Footage, interpolator: Interpolator
) -> LogWriter | None:
    workspace = context.workspace.folder
    if not interpolator.arithmetic.is_timed:
        return None
    if not is_writable(logs_folder(workspace)):
        context.note("No timing log is written, because the workspace is read-only.")
        return None
    method, device = interpolator.method, interpolator.device
    names = [stages.DECODE, stages.ALIGN] if method.uses_vectors else [stages.DECODE]
    names += [stages.TRANSFER, stages.NETWORK, stages.OUTPUT] if method.network else [stages.OUTPUT]
    vectors = stages.ENCODE if method.uses_vectors else stages.NONE
    if method.uses_vectors and footage.has_vectors:
        vectors = f"{stages.STREAM} where trusted, else {stages.ENCODE}"
    candidate = f"{context.job.candidate} at {footage.canvas.width}x{footage.canvas.height}"
    hardware = f"{device.name} ({interpolator.runtime})"
    is_phone = device.is_phone and not interpolator.arithmetic.qualifier
    subject = Subject(hardware, candidate, is_phone, leaves_out="display")
    title = f"{footage.path.stem} {method.name} {interpolator.precision} {device.name}"
    return stack.enter_context(timing_log(workspace, title, subject, names, vectors=vectors))


class _Tally:
    """Counts each finished gap into the job and its timing log."""

    def __init__(
        self, context: JobContext[Conversion], interpolator: Interpolator, log: LogWriter | None
    ) -> None:
        self._context, self._log = context, log
        self._is_adaptive = interpolator.method.is_adaptive
        self._made, self._skipped, self._first_done = 0, 0.0, 0.0

    def add(self, gap: Gap) -> None:
        conversion, now = self._context.job, time.monotonic()
        if gap.way not in (stages.CUT, stages.FAILED):
            self._made, self._skipped = self._made + 1, self._skipped + gap.skipped
            if self._is_adaptive:
                conversion.skipped = self._skipped / self._made
            if self._log:
                self._log.write(sum(gap.ms.values()), gap.ms)
        conversion.ways[gap.way] = conversion.ways.get(gap.way, 0) + 1
        progress = conversion.progress
        progress.done += 1
        if gap.index:
            seconds_each = (now - self._first_done) / gap.index
            progress.seconds_left = seconds_each * (progress.total - progress.done)
        else:
            self._first_done = now
        self._context.report(progress.activity)
