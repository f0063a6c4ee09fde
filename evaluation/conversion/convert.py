"""Carrying out a video conversion."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from numbers import Real
from os import PathLike
from pathlib import Path

from anvil.errors import AnvilError
from anvil.messages import Notice, option
from anvil.methods.interpolator import Interpolator
from anvil.system.cache import is_writable
from anvil.transcode import stages
from anvil.transcode.rates import Retiming, rate_text
from anvil.transcode.reading import Footage, check_input
from anvil.transcode.schedule import Schedule
from anvil.transcode.writing import Writer, format_of, writing
from anvil.weights import AUTO, STARTER
from evaluation.candidates.assignment import assign, device_notices
from evaluation.candidates.calibration import open_calibration, plan_calibration
from evaluation.candidates.opening import open_interpolator
from evaluation.candidates.resolve import method_words
from evaluation.candidates.weights import for_any_time, parse_weights, settle_weights
from evaluation.conversion.records import DEFAULT_CRF, DEFAULT_METHOD, Choices, Conversion
from evaluation.conversion.resuming import basis_of, has_frames, journals
from evaluation.conversion.tally import Tally
from evaluation.conversion.videos import AFTER, BEFORE, SIDES, free_number, video_path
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
    factor: int | None = None,
    fps: float | Fraction | str | None = None,
    slow: float | None = None,
    method: str | None = None,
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
    """Change a video's frame rate or speed, with the choices of `anvil-eval interpolate`.

    Whatever stops it raises `AnvilError`, and leaves no output. The same call then goes on from the
    frames that were finished.
    """
    if not isinstance(crf, Real):
        raise AnvilError(f"The CRF is {crf!r}; it must be a number from 0 to 51.")
    choices = Choices(
        DEFAULT_METHOD if method is None else _one_name("method", method),
        None if precision is None else _one_name("precision", precision),
        _one_name("device", device),
        path_list(weights or None),
        path_text(calibrate) if calibrate else None,
        float(crf),
        str(soc) if soc else None,
        *(None if value is None else str(value) for value in (factor, fps, slow)),
    )
    if method is None:
        choices = choices.with_default_method()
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
    (method,) = method_words([choices.method])
    weights = parse_weights(choices.weights, [method]).words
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
    candidate = candidates[-1]  # before an NPU's comes its FP32 reference
    return candidate if choices.retiming.parts == 2 else for_any_time(candidate)


def _convert(context: JobContext[Conversion]) -> None:
    workspace, conversion = context.workspace, context.job
    paths = {side: video_path(workspace, conversion.id, side) for side in SIDES}
    if not conversion.output:
        paths[AFTER].parent.mkdir(parents=True, exist_ok=True)
        for path in paths.values():
            path.unlink(missing_ok=True)  # a kill can come between the two
    file = _output(workspace, conversion, Path(conversion.output or paths[AFTER]))
    context.report("Reading the video")
    footage = Footage(Path(conversion.source))
    schedule = Schedule(footage.timeline, conversion.choices.retiming)
    interpolator = _open(context)
    with journals(context, basis_of(footage, interpolator), file.target) as kept:
        _describe(context, footage, schedule)
        with ExitStack() as stack:

            def open_writer(file: Output, schedule: Schedule, side: str) -> Writer:
                draft, crf = stack.enter_context(file.draft()), conversion.choices.crf
                opened = writing(file.path, draft, footage, schedule, crf, kept[side])
                return stack.enter_context(opened)

            writer = open_writer(file, schedule, AFTER)
            context.note(*footage.notes, *writer.notes)
            _make_frames(context, footage, interpolator, writer)
            if not conversion.output:  # the app plays the input beside it, at the same speed
                unchanged = Schedule(footage.timeline, Retiming(1, slow=schedule.timeline.slow))
                plain = open_writer(replace(file, path=paths[BEFORE]), unchanged, BEFORE)
                _copy_frames(context, footage, plain)
            context.report("Writing the file")
            writer.finish()
            footage.check_unchanged()
        conversion.is_written = True
    context.note(*footage.notes, *writer.notes)  # some show only on the way
    if failed := conversion.ways.get(stages.FAILED):
        conversion.problems.append(
            f"The network's output held NaN or infinity in {failed:,} frames."
        )


def _describe(context: JobContext[Conversion], footage: Footage, schedule: Schedule) -> None:
    conversion, timeline = context.job, schedule.timeline
    *new, conversion.held = (len(schedule.new_numbers(i)) for i in range(footage.frame_count))
    conversion.progress.total = sum(new)
    conversion.fps, conversion.output_fps = float(timeline.rate), float(schedule.rate)
    conversion.input_frames, conversion.frames = footage.frame_count, schedule.count
    ratio = schedule.rate * timeline.slow / timeline.rate
    if ratio < 1:
        context.note("The output has fewer frames than the input, so some are left out.")
    simple = ratio.limit_denominator(2)
    if timeline.is_constant and conversion.choices.fps and 0 < abs(simple / ratio - 1) < 0.002:
        better = option("fps", rate_text(schedule.rate * simple / ratio))
        context.note(
            f"The input has {rate_text(timeline.rate)} fps, so few of its own frames fall on the "
            f"new rate. {better} would keep more of them."
        )


def _make_frames(
    context: JobContext[Conversion], footage: Footage, interpolator: Interpolator, writer: Writer
) -> None:
    conversion, method = context.job, interpolator.method
    progress = conversion.progress
    with ExitStack() as stack:
        log = _open_log(stack, context, footage, interpolator)
        tally = Tally(context, stages.outcomes_so_far(writer), method.is_adaptive, log)
        if writer.journal.count:
            context.note(
                f"Resuming after {writer.journal.count:,} of {conversion.frames:,} frames."
            )
        stack.enter_context(interpolator.device.held())
        if method.network and (left := progress.total - progress.done):
            width, height = size = footage.canvas.width, footage.canvas.height
            wait = interpolator.device.expected_seconds(method.network, width * height * left)
            if wait > _LONG_SECONDS:
                context.note(f"This device is slow: expect roughly {duration(wait)}.")
            context.report("Preparing the network")
            interpolator.engine(size)
        context.report("Making frames")
        try:
            stages.retime(footage, interpolator, writer, tally.add)
        finally:
            conversion.log = str(log.path) if log and log.rows else conversion.log


def _copy_frames(context: JobContext[Conversion], footage: Footage, plain: Writer) -> None:
    done = plain.journal.count
    with closing(footage.originals()) as frames:
        for number, frame in islice(enumerate(frames), done, None):
            context.report("Encoding the input in the same way")
            plain.write(number, frame)
    plain.finish()


def _open(context: JobContext[Conversion]) -> Interpolator:
    choices = context.job.choices
    candidate = _candidate(choices)
    if candidate.origin.weights == AUTO and has_frames(context.workspace, context.job):
        candidate.origin = replace(candidate.origin, weights=context.job.weights)  # not newer ones
    if candidate.has_network:
        context.note(*device_notices([choices.device]), *settle_weights(candidate, context.report))
    elif unused := ", ".join(map(option, choices.for_network)):
        context.note(f"{candidate.method} has no network, so these have no effect: {unused}.")
    calibration = open_calibration(plan_calibration(choices.request, scored=[]), crop=None)
    interpolator = open_interpolator(candidate, calibration)

    if not has_frames(context.workspace, context.job):
        context.job.weights = candidate.weights
    precision = f" {candidate.precision}" if candidate.has_network else ""
    label = f"{candidate.method}{precision} on {candidate.device}"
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
    precision = f" {interpolator.precision}" if method.network else ""
    title = f"{footage.path.stem} {method.name}{precision} {device.name}"
    return stack.enter_context(timing_log(workspace, title, subject, names, vectors=vectors))
