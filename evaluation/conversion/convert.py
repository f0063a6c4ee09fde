"""Carrying a doubling out."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from anvil.devices import passed_over
from anvil.devices.base import QUALIFIERS, STAND_IN
from anvil.errors import AnvilError
from anvil.methods.interpolator import Interpolator
from anvil.system.cache import is_writable
from anvil.transcode import stages
from anvil.transcode.reading import Footage
from anvil.transcode.stages import Gap, double
from anvil.transcode.writing import Writer, format_of, writing
from anvil.weights import STARTER
from evaluation.candidates.opening import open_interpolator
from evaluation.conversion.records import DEFAULT_CRF, DEFAULT_METHOD, Choices, Doubled
from evaluation.outputs import Output, kinds
from evaluation.outputs.inputs import is_among
from evaluation.profiling.timing.subject import Subject
from evaluation.profiling.timing.writing import LogWriter, logs_folder, timing_log
from evaluation.records.request import Names, PathText, parse_request
from evaluation.runs.downloads import Downloads
from evaluation.runs.plan import make_plan
from evaluation.sources import absolute
from evaluation.wording import duration
from evaluation.workspace import Workspace
from evaluation.workspace.records import Plan, Progress, RunRecord

OnProgress = Callable[[Doubled], None]
_WAIT_SECONDS, _LONG_SECONDS = 0.1, 60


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
) -> Doubled:
    """Double a video's frame rate in this process, with the choices of `anvil-eval interpolate`.

    Whatever stops it raises `AnvilError`, and leaves no output.
    """
    named = [weights] if isinstance(weights, str) else list(weights)
    choices = Choices(method, precision, device, named, str(calibrate or "") or None, crf, soc)
    folder = Workspace(Path(workspace) if workspace else None).folder
    paths = absolute(str(source)), absolute(str(output))
    return carry_out(*paths, choices, folder, on_progress or (lambda _: None), overwrite)


def plan(choices: Choices) -> Plan:
    """The checks, the placement and the weights of a run. Its footage is never scored."""
    if not 0 <= choices.crf <= 51:
        raise AnvilError(f"The CRF is {choices.crf:g}; it must be from 0 to 51.")
    precisions = [choices.precision] if choices.precision else None
    asked = [choices.method], precisions, [choices.device], "psnr", choices.weights
    request = parse_request("synthetic", *asked, choices.calibrate, 1, None, None, soc=choices.soc)
    planned = make_plan(request)
    if len({candidate.weights_sha256 for candidate in planned.candidates}) > 1:
        raise AnvilError("--weights names more than one file; a video is made with one.")
    return planned


def carry_out(
    source: Path,
    output: Path,
    choices: Choices,
    workspace: Path,
    on_progress: OnProgress,
    overwrite: bool = False,
    plain_copy: Path | None = None,
) -> Doubled:
    """`plain_copy` gets the input's own frames, encoded as the output is."""
    format_of(output)
    if output.exists() and is_among(output, [source]):
        raise AnvilError(f"{output}: this is the input, and is not overwritten.")
    planned, doubled = plan(choices), Doubled()
    file = Output(output, kinds.VIDEO, planned.request.input_paths, overwrite, workspace).check()

    def report(activity: str) -> None:
        doubled.activity = activity
        on_progress(doubled)

    report("Reading the video")
    footage = Footage(source)
    doubled.gaps, doubled.fps = footage.frame_count - 1, float(footage.timeline.rate)
    interpolator = _open(planned, doubled, report)
    with ExitStack() as stack:

        def open_writer(file: Output, rate: Fraction) -> Writer:
            draft = stack.enter_context(file.draft())
            return stack.enter_context(writing(file.path, draft, footage, rate, choices.crf))

        rate = footage.timeline.rate
        writer = open_writer(file, 2 * rate)
        plain = open_writer(replace(file, path=plain_copy), rate) if plain_copy else None
        doubled.notices += [*footage.notes, *writer.sound.notes]
        stack.enter_context(interpolator.device.held())
        if network := interpolator.method.network:
            width, height = size = footage.canvas.width, footage.canvas.height
            wait = interpolator.device.expected_seconds(network, width * height * doubled.gaps)
            if wait > _LONG_SECONDS:
                doubled.notices.append(f"This device is slow: expect roughly {duration(wait)}.")
            report("Preparing the network")
            interpolator.engine(size)
        log = _open_log(stack, workspace, footage, interpolator, doubled)
        report("Making frames")
        tally = _Tally(doubled, interpolator, log, on_progress)
        double(footage, interpolator, writer, tally.add, plain)
    doubled.activity, doubled.seconds_left = "", None
    doubled.log = str(log.path) if log and log.rows else ""
    if failed := doubled.ways.get(stages.FAILED):
        doubled.problems.append(f"The network's output held NaN or infinity in {failed:,} frames.")
    return doubled


def _open(planned: Plan, doubled: Doubled, report: Callable[[str], None]) -> Interpolator:
    run = RunRecord(
        0, 0, "running", 0, planned.request, replace(planned.setup, notices=[]), Progress(), {}
    )
    candidate = planned.candidates[-1]  # before an NPU's comes its FP32 reference
    downloads = Downloads(run, [candidate])
    while not downloads.settle_weights(candidate):
        report(f"Waiting for a download: {downloads.downloading}")
        time.sleep(_WAIT_SECONDS)
    interpolator = open_interpolator(candidate, run)
    remarks = [candidate.soc, candidate.weights and f"{candidate.weights} weights"]
    remarks += [word for word in QUALIFIERS if word in candidate.arithmetic]
    doubled.candidate = f"{candidate.method} {candidate.precision} on {candidate.device}"
    doubled.candidate += f" ({', '.join(filter(None, remarks))})" * any(remarks)
    if interpolator.method.network:
        doubled.notices += passed_over(planned.request.devices)
    doubled.notices += run.notices
    if candidate.weights == STARTER:
        doubled.notices.append(
            "Starter weights: this shows a briefly trained checkpoint, not the published method."
        )
    if not interpolator.arithmetic.is_timed:
        doubled.notices.append(f"No timing log is written. {interpolator.arithmetic.explanation}")
    if interpolator.method.stream:
        doubled.notices.append("The video is the stream here, so no stream is simulated.")
    return interpolator


def _open_log(
    stack: ExitStack,
    workspace: Path,
    footage: Footage,
    interpolator: Interpolator,
    doubled: Doubled,
) -> LogWriter | None:
    if not interpolator.arithmetic.is_timed:
        return None
    if not is_writable(logs_folder(workspace)):
        doubled.notices.append("No timing log is written, because the workspace is read-only.")
        return None
    method, device = interpolator.method, interpolator.device
    names = [stages.DECODE, *[stages.ALIGN] * method.uses_vectors]
    names += [*[stages.TRANSFER, stages.NETWORK] * bool(method.network), stages.OUTPUT]
    vectors = stages.ENCODE if method.uses_vectors else stages.NONE
    if method.uses_vectors and footage.has_vectors:
        vectors = f"{stages.STREAM} where trusted, else {stages.ENCODE}"
    candidate = f"{doubled.candidate} at {footage.canvas.width}x{footage.canvas.height}"
    hardware = f"{device.name} ({interpolator.runtime})"
    is_phone = device.is_phone and STAND_IN not in interpolator.arithmetic.label
    subject = Subject(hardware, candidate, is_phone, leaves_out="display")
    title = f"{footage.path.stem} {method.name} {interpolator.precision} {device.name}"
    return stack.enter_context(timing_log(workspace, title, subject, names, vectors=vectors))


class _Tally:
    def __init__(
        self,
        doubled: Doubled,
        interpolator: Interpolator,
        log: LogWriter | None,
        on_progress: OnProgress,
    ) -> None:
        self._doubled, self._log, self._on_progress = doubled, log, on_progress
        self._is_adaptive = interpolator.method.is_adaptive
        self._made, self._skipped, self._first_done = 0, 0.0, 0.0

    def add(self, gap: Gap) -> None:
        doubled, now = self._doubled, time.monotonic()
        if gap.way not in (stages.CUT, stages.FAILED):
            self._made, self._skipped = self._made + 1, self._skipped + gap.skipped
            if self._is_adaptive:
                doubled.skipped = self._skipped / self._made
            if self._log:
                self._log.write(sum(gap.ms.values()), gap.ms)
        doubled.ways[gap.way] = doubled.ways.get(gap.way, 0) + 1
        doubled.done += 1
        if gap.index:
            pace = (now - self._first_done) / gap.index
            doubled.seconds_left = pace * (doubled.gaps - doubled.done)
        else:
            self._first_done = now
        self._on_progress(doubled)
