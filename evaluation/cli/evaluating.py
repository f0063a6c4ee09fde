"""Scoring frames, and writing the scores: `run`, `score`, `export`, `fetch` and `study`."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer, confirm

from anvil.devices import DEVICE_KINDS
from anvil.errors import AnvilError
from anvil.methods import DEFAULT_METHODS, METHODS
from evaluation.cli import options
from evaluation.cli.options import DEFAULT_PRECISIONS, flag, open_workspace, output_file, takes
from evaluation.cli.progress import display
from evaluation.cli.terminal import console, print_grid, print_notes, say, tell
from evaluation.profiling.timing import DEFAULT_BUDGET_MS
from evaluation.records.request import default_methods, parse_request
from evaluation.studies import STUDIES, find_study

if TYPE_CHECKING:
    from evaluation.outputs import Output
    from evaluation.workspace import Workspace
    from evaluation.workspace.records import RunRecord
    from evaluation.workspace.studies import StudyRecord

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
_RUNS_HELP = "Several runs are shown side by side."
_LEVEL_HELP = (
    "frames, sequences, summary, motion, t, groups, paper. "
    "Of a blind test: votes, preferences, predictions or viewers."
)
_FORMAT_HELP = "csv, json, parquet, markdown, latex, or html for the whole report."
_FROM_HELP = "From now on use this copy or mirror (or 'default'), and download nothing yet."
_STUDIED_HELP = "For the quantisation studies: int8 or w8a16."
_BUDGET_HELP = "For mixed: the acceptable loss of PSNR. For compression: the least useful gain."
_BUDGETS = ", ".join(f"{s.budget_db} for {name}" for name, s in STUDIES.items() if s.budget_db)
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
            way_on = f"{when}: {resume}\nIf that changes the files that it scores or runs: {anew}"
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


@commands.command()
def export(
    runs: Annotated[
        list[int] | None,
        Argument(metavar="[RUN]...", description=_RUNS_HELP, show_default="the newest"),
    ] = None,
    level: Annotated[str, takes("NAME", _LEVEL_HELP)] = "frames",
    format: Annotated[
        str | None, takes("NAME", _FORMAT_HELP, "by the file's ending, else csv")
    ] = None,
    output: Annotated[Path | None, output_file("standard output")] = None,
    baseline: Annotated[str | None, takes("CANDIDATE", "Such as 'rife fp32'.", "the first")] = None,
    include_flagged: Annotated[
        bool, flag("--include-flagged", "Count cuts, repeats and uneven triplets too.")
    ] = False,
    metric: Annotated[str | None, takes("NAME", "What a report is about.", "the first")] = None,
    budget: Annotated[
        float, takes("MS", "For a report's recommendation: the time between two input frames.")
    ] = DEFAULT_BUDGET_MS,
    device: Annotated[str | None, takes("NAME", "The device for that.", "the last timed")] = None,
    size: Annotated[str | None, takes("WxH", "The frame size for that.", "as scored")] = None,
) -> None:
    """Write a run's scores as a table or a report."""
    from evaluation.analysis.comparisons import named_baseline
    from evaluation.analysis.naming import find_metric
    from evaluation.analysis.results import load_results
    from evaluation.outputs import Output
    from evaluation.records.request import parse_size
    from evaluation.report.choosing import Target
    from evaluation.report.export import export, find_format, format_of

    workspace = open_workspace()
    results = load_results(workspace, runs or [workspace.run().id])
    results = replace(results, include_flagged=include_flagged)
    format = (format or format_of(output)).lower()
    kind = find_format(format).kind
    inputs = [path for run in results.runs.values() for path in run.input_paths]
    file = Output(output, kind, inputs).check() if output else None
    if file is None and format == "parquet" and sys.stdout.isatty():
        raise AnvilError("Parquet is not text: name a file with -o.")
    write = file.write if file else sys.stdout.buffer.write
    about = find_metric(results, metric)
    against = named_baseline(results, baseline)
    target = Target(budget, device, parse_size(size))
    write(export(workspace, results, level.lower(), format, against, about, target))


@commands.command()
def fetch(
    dataset: Annotated[
        str, Argument(description="xiph, xiph-cif, xiph-2k, xiph-4k, vimeo90k or DATASET/CLIP.")
    ],
    place: Annotated[
        str | None, Option("--from", metavar="PATH|URL", description=_FROM_HELP)
    ] = None,
    yes: Annotated[bool, flag("--yes -y", "Accept the size and the terms.")] = False,
) -> None:
    """Download a whole dataset, or say where your copy is."""
    from rich import progress
    from rich.filesize import decimal

    from evaluation.layout import catalogue
    from evaluation.sources.catalogued import catalogue_of, find_catalogued, transfers
    from evaluation.sources.locations import location, set_location

    name = catalogue_of(dataset)
    if "url" not in catalogue(name):
        raise AnvilError(f"{dataset} needs no download.")
    if place:
        set_location(name, place)
        tell(f"{dataset.partition('/')[0]} is now taken from {location(name)}")
        return
    if wanted := transfers(dataset):
        size = decimal(sum(transfer.total_bytes for transfer in wanted))
        tell(catalogue(name)["terms"], f"This downloads {size} from {location(name)}")
        if not yes:
            confirm("Go on?", abort=True, err=True)
    amounts = progress.BarColumn(), progress.DownloadColumn()
    rates = progress.TransferSpeedColumn(), progress.TimeRemainingColumn()
    bars = progress.Progress("{task.description}", *amounts, *rates, console=console())

    def show(task: progress.TaskID, done: int, total: int) -> None:
        bars.update(task, completed=done, total=total or None)

    with bars:
        for transfer in wanted:
            transfer.run(partial(show, bars.add_task(transfer.name, total=transfer.total_bytes)))
    found = find_catalogued(dataset)
    tell(*(f"Note: {notice}" for notice in found.notices + found.problems))
    tell(f"{dataset} is ready: {sum(s.available for s in found.sequences):,} triplets.")


@commands.command(epilog="\b\n" + "\n".join(f"{name}: {s.question}" for name, s in STUDIES.items()))
def study(
    name: Annotated[str, Argument(description="One of those listed below.")],
    sources: Annotated[
        list[str] | None, Argument(metavar="[SOURCE]...", show_default="a quick one, on the sample")
    ] = None,
    methods: Annotated[str | None, takes("A,B", default="the study's own")] = None,
    precision: Annotated[str | None, takes("NAME", _STUDIED_HELP, "int8")] = None,
    weights: options.Weights = None,
    calibrate: options.Calibrate = None,
    limit: options.Limit = None,
    benchmark: options.Benchmark = None,
    resize: options.Resize = None,
    crop: options.Crop = None,
    budget: Annotated[float | None, takes("DB", _BUDGET_HELP, _BUDGETS)] = None,
    compress: Annotated[
        str | None, takes("A,B", "For compression: the kinds of input.", "none, and five of h264")
    ] = None,
    csv: Annotated[Path | None, takes("FILE", "Also write its tables.")] = None,
) -> None:
    """Answer one question about INT8 or real viewing, or repeat one of the paper's experiments."""
    from evaluation.report.export import csv_output
    from evaluation.studies.lab import plan_study

    choices = sources or [], methods, weights, calibrate, limit, crop, budget, compress
    record = plan_study(find_study(name), *choices, resize, benchmark, precision)
    workspace = open_workspace()
    file = csv_output(csv, record.input_paths)
    carry_out_study(workspace, workspace.jobs.add(record), file)


def carry_out_study(workspace: "Workspace", record: "StudyRecord", csv: "Output | None") -> None:
    from evaluation.outputs.tables import csv_bytes
    from evaluation.report.findings import findings_frame, table_grid
    from evaluation.studies.lab import conduct

    kept = f"The scores so far are kept: anvil-eval resume study {record.id}"
    with display(kept) as shown:
        conduct(workspace, record, shown.job)
    findings = record.findings
    if findings is None:
        raise AnvilError(next(iter(record.problems), f"{record.label} was cancelled. {kept}"))
    if csv:
        csv.write(csv_bytes(findings_frame(findings)))
    for table in findings.tables:
        print_grid(table_grid(table), table.title)
    say(*findings.conclusion, style="bold")
    for candidate in map(workspace.candidate, findings.graphs):
        label = f"{candidate.method} {candidate.precision}"
        say(f"Its graph: anvil-eval graph {candidate.run} '{label}' -o mixed.onnx")
    say("")
    print_notes([*findings.notes, *findings.caveats])
