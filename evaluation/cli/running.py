"""`run` and `score`: progress while it lasts, then the table."""

import shlex
from pathlib import Path

import typer

from evaluation.analysis.caveats import caveats
from evaluation.analysis.comparisons import verdict
from evaluation.analysis.levels import by_dataset, summarise
from evaluation.analysis.results import Results, load_results
from evaluation.cli.progress import display
from evaluation.cli.terminal import err, out, print_grid, say
from evaluation.outputs import Output
from evaluation.records.request import Request
from evaluation.report.export import csv_output, export
from evaluation.report.tables import summary_grid
from evaluation.runs.cluster import check_address
from evaluation.runs.plan import make_plan
from evaluation.runs.runner import execute, store
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord

_NOTED_SEQUENCES = 3


def start(request: Request, csv: Path | None, cluster: str | None) -> None:
    workspace = Workspace()
    workspace.database.check_writable()
    table = csv_output(csv, request.input_paths)
    check_address(cluster)
    with err.status("Reading the footage"):
        plan = make_plan(request)
    show_run(workspace, store(workspace, plan), table, cluster)


def show_run(
    workspace: Workspace, run: RunRecord, csv: Output | None = None, cluster: str | None = None
) -> None:
    """Carry out a stored run."""
    options = ["--csv", str(csv.path)] if csv else []
    options += ["--cluster", cluster] if cluster else []
    resume = shlex.join(["anvil-eval", "resume", str(run.id), *options])
    for note in _footage_notes(workspace, run.id):
        say(err, f"Note: {note}")
    with display(f"The scores so far are kept: {resume}") as shown:
        run = execute(workspace, run.id, shown.job, cluster)
        shown.job(run)
    results = load_results(workspace, [run.id])
    if csv:
        csv.write(export(workspace, results, "frames", "csv"))
    _print_results(results, run)
    if run.state != "done":
        when = "To go on" if run.state == "cancelled" else "Once the cause is mended"
        say(err, f"{run.label} is {run.state}. {when}: {resume}", "red")
        raise typer.Exit(1)


def _footage_notes(workspace: Workspace, run_id: int) -> list[str]:
    names_by_note: dict[str, list[str]] = {}
    for sequence in workspace.sequences(run_id).values():
        for note in sequence.notes:
            names_by_note.setdefault(note, []).append(sequence.name)
    return [f"{_named(names)}: {note}" for note, names in names_by_note.items()]


def _named(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= _NOTED_SEQUENCES else f"{len(names):,} sequences"


def _print_results(results: Results, run: RunRecord) -> None:
    for part, baseline in by_dataset(results, None):
        say(out, f"Run {run.id}: {part.datasets[0]} (* marks the best)", "bold")
        print_grid(summary_grid(part, summarise(part, baseline)))
        if len(part.candidates) > 1:
            say(out, "")
            say(out, verdict(part, part.metrics[0]))
        say(out, "")
    for note in caveats(results):
        say(out, f"- {note}")
