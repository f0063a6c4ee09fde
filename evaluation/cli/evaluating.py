"""Scoring frames: `run` and `score`."""

import shlex
from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Typer

from anvil.devices import DEVICE_KINDS
from anvil.methods import DEFAULT_METHODS, METHODS
from evaluation.cli import options
from evaluation.cli.options import DEFAULT_PRECISIONS, open_workspace, takes
from evaluation.cli.progress import display
from evaluation.cli.terminal import console, print_grid, print_notes, say, tell
from evaluation.records.request import default_methods, parse_request

if TYPE_CHECKING:
    from evaluation.outputs import Output
    from evaluation.workspace import Workspace
    from evaluation.workspace.records import RunRecord

commands = Typer()

_MOST_NAMES_IN_A_NOTE = 3
_DEFAULT_METHODS = f"{','.join(DEFAULT_METHODS)}; blend beside --tool"
_DEVICES = ", ".join(
    f"{name}[:SERIAL]" if role == "phone" else name for name, (role, _) in DEVICE_KINDS.items()
)
_SOURCES_HELP = (
    "Videos, folders, benchmarks, lists of triplets, or: sample, synthetic, xiph, xiph-cif, "
    "xiph-2k, xiph-4k, vimeo90k, DATASET/CLIP."
)
_METHODS_HELP = (
    f"Any of {', '.join(METHODS)}; a variant such as anvil-s:centre; or your own "
    "FILE.py:NAME, package.module:NAME or FILE.onnx."
)
_PRECISIONS_HELP = "Any of fp32, fp16, int8, w8a16, and schemes such as int8:minmax."
_METRICS_HELP = (
    "Such as psnr, ssim, lpips, dists, tof or flicker, or your own FILE.py:NAME. An unknown name "
    "lists them all."
)
_CANDIDATE_HELP = (
    "What a tool made of the truth's input frames: the full-rate video, or the made frames alone. "
    "For a dataset, a folder that mirrors its tree. May be repeated."
)
Methods = Annotated[str, takes("A,B", _METHODS_HELP)]


def _evaluate(
    sources: list[str],
    methods: str,
    imports: list[str],
    offset: int,
    *,
    precision: Annotated[str | None, takes("A,B", _PRECISIONS_HELP, DEFAULT_PRECISIONS)] = None,
    device: Annotated[str, takes("A,B", f"Any of auto, {_DEVICES}.")] = "auto",
    soc: options.Soc = None,
    metrics: Annotated[str | None, takes("A,B", _METRICS_HELP, "psnr,ssim,lpips")] = None,
    weights: options.Weights = None,
    calibrate: options.Calibrate = None,
    limit: options.Limit = None,
    until: options.Until = None,
    margin: options.Margin = None,
    factor: options.Factor = None,
    compress: options.Compress = None,
    overlays: options.Overlays = None,
    benchmark: options.Benchmark = None,
    resize: options.Resize = None,
    crop: options.Crop = None,
    yuv_size: options.YuvSize = None,
    tool: options.Tools = None,
    cluster: options.Cluster = None,
    csv: options.Csv = None,
) -> None:
    """Do the work of `run` and `score`. Each keyword-only parameter is an option of both."""
    from evaluation.report.export import csv_output
    from evaluation.runs.cluster import check_address
    from evaluation.runs.plan import make_plan
    from evaluation.runs.runner import store

    request = parse_request(
        sources,
        methods,
        precision=precision,
        device=device,
        soc=soc,
        metrics=metrics,
        weights=weights,
        calibrate=calibrate,
        limit=limit,
        until=until,
        margin=margin,
        factor=factor,
        compress=compress,
        overlays=overlays,
        benchmark=benchmark,
        resize=resize,
        crop=crop,
        yuv_size=yuv_size,
        tools=tool,
        imports=imports,
        offset=offset,
    )
    workspace = open_workspace()
    workspace.database.check_writable()
    table = csv_output(csv, request.input_paths)
    check_address(cluster)
    with console().status("Reading the footage"):
        plan = make_plan(request)
    carry_out_run(workspace, store(workspace, plan), table, cluster)


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the options of `_evaluate` in place of the command's `**shared`."""
    *own, _ = signature(command).parameters.values()
    shared = [p for p in signature(_evaluate).parameters.values() if p.kind is p.KEYWORD_ONLY]
    vars(command)["__signature__"] = signature(command).replace(parameters=own + shared)
    return command


@commands.command()
@_with_shared_options
def run(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", description=_SOURCES_HELP)],
    methods: Annotated[str | None, takes("A,B", _METHODS_HELP, _DEFAULT_METHODS)] = None,
    **shared: Any,
) -> None:
    """Evaluate methods on footage."""
    if methods is None:
        methods = ",".join(default_methods(bool(shared["tool"])))
    _evaluate(sources, methods, imports=[], offset=0, **shared)


@commands.command()
@_with_shared_options
def score(
    truth: Annotated[str, takes("SOURCE", "The original clip or dataset, with every frame.")],
    candidate: Annotated[list[str], takes("NAME=PATH", _CANDIDATE_HELP)],
    offset: Annotated[int, takes("N", "How many frames late the results are.")] = 0,
    methods: Methods = "blend",
    **shared: Any,
) -> None:
    """Evaluate what another tool made, beside any of our methods."""
    _evaluate([truth], methods, candidate, offset, **shared)


def carry_out_run(
    workspace: "Workspace", run: "RunRecord", csv: "Output | None", cluster: str | None
) -> None:
    from evaluation.analysis.caveats import caveats
    from evaluation.analysis.levels import by_dataset, summarise
    from evaluation.analysis.results import load_results
    from evaluation.analysis.winners import disagreement
    from evaluation.profiling.measured import measurements
    from evaluation.report.choosing import Target
    from evaluation.report.export import export
    from evaluation.report.recommendation import recommendation_lines
    from evaluation.report.tables import summary_grid
    from evaluation.runs.runner import execute

    flags = ["--csv", str(csv.path)] if csv else []
    flags += ["--cluster", cluster] if cluster else []
    resume = shlex.join(["anvil-eval", "resume", str(run.id), *flags])
    _tell_footage_notes(workspace, run.id)
    if not (cluster or run.progress.done):
        _tell_expected_time(workspace, run)
    with display(f"The scores so far are kept: {resume}") as shown:
        run = execute(workspace, run.id, shown.job, cluster)
        shown.job(run)
    results = load_results(workspace, [run.id])
    if csv:
        csv.write(export(workspace, results, "frames", "csv"))
    for part, baseline in by_dataset(results, None):
        title = f"Run {run.id}: {part.datasets[0]} (* marks the best)"
        print_grid(summary_grid(part, summarise(part, baseline)), title)
        if len(part.candidates) > 1:
            advice = recommendation_lines(part, part.metrics[0], measurements(workspace), Target())
            say(*advice, *disagreement(part), "")
    print_notes(caveats(results))
    if run.state != "done":
        when = "To go on" if run.state == "cancelled" else "Once the cause is mended"
        anew = f"anvil-eval repeat {run.id}"
        if run.state == "cancelled":
            way_on = f"{when}: {resume}"
        elif run.progress.problems:
            way_on = f"{when}: {resume} (or, if that changes code or results: {anew})"
        else:  # they were found when it was planned, and a resume does not plan again
            way_on = f"{when}: {anew}"
        tell(f"{run.label} is {run.state}. {way_on}", style="red")
        raise Exit(1)


def _tell_expected_time(workspace: "Workspace", run: "RunRecord") -> None:
    from evaluation.runs.expectation import expect

    sequences = list(workspace.sequences(run.id).values())
    if expected := expect(workspace, run.request, sequences, workspace.candidates(run.id)):
        tell(expected.text)


def _tell_footage_notes(workspace: "Workspace", run_id: int) -> None:
    names_by_note: dict[str, list[str]] = {}
    for sequence in workspace.sequences(run_id).values():
        for note in sequence.notes:
            names_by_note.setdefault(note, []).append(sequence.name)
    for note, names in names_by_note.items():
        are_few = len(names) <= _MOST_NAMES_IN_A_NOTE
        which = ", ".join(names) if are_few else f"{len(names):,} sequences"
        tell(f"Note: {which}: {note}")
