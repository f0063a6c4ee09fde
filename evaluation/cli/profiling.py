"""`audit`, `latency`, `latencies` and `timing`."""

from pathlib import Path

import pandas as pd
import typer
from rich.live import Live

from anvil.errors import AnvilError
from evaluation.cli.terminal import err, out, plain, print_grid, say
from evaluation.layout import workspace_folder
from evaluation.outputs import Output
from evaluation.outputs.tables import csv_bytes
from evaluation.profiling.audit import audit
from evaluation.profiling.latency import measure
from evaluation.profiling.networks import choose_networks
from evaluation.profiling.plan import plan_measurement, profile_request
from evaluation.profiling.records import LatencyRequest, Measurement, Measurements, Timed
from evaluation.profiling.timing.analysis import analyse
from evaluation.profiling.timing.library import find_log, import_log, open_log
from evaluation.profiling.timing.subject import Subject
from evaluation.records.request import Request, Size
from evaluation.report import latency, operators
from evaluation.report.export import csv_output
from evaluation.report.grid import Grid
from evaluation.report.timing import timing_grids
from evaluation.workspace import Workspace


def print_audits(
    methods: list[str],
    weights: list[str],
    size: Size,
    precision: str,
    profile: bool,
    csv: Path | None,
) -> None:
    file = csv_output(csv, _files(methods, weights))
    audits, problems = [], []
    with err.status("Reading the graphs"):
        for chosen in choose_networks(methods, weights):
            try:
                audits.append(audit(chosen, size, precision))
            except AnvilError as error:
                problems.append(str(error))
    failure = AnvilError(" ".join(dict.fromkeys(problems)))
    if not audits:
        raise failure
    for found in audits:
        _table(f"{found.method}: {operators.audit_detail(found)}", operators.audit_grid(found))
        _conclude(found.conclusion())
    measurement = _carry_out(profile_request(methods, weights, size)) if profile else None
    _save(file, operators.audit_frame(audits, _print_profiles(measurement) if measurement else []))
    _notes(operators.audit_notes())
    if measurement:
        _end(measurement)
    if problems:
        raise failure


def time_networks(request: LatencyRequest, csv: Path | None) -> None:
    file = csv_output(csv, _files(request.methods, request.weights))
    measurement = _carry_out(request)
    _print_measurement(measurement, file)
    _end(measurement)


def show_measurements(number: int | None, csv: Path | None) -> None:
    store = Measurements(Workspace())
    file = csv_output(csv, [])
    if number is not None:
        measurement = store.get(number)
        _print_measurement(measurement, file)
        _problems(measurement)
    elif found := store.all():
        print_grid(latency.measurements_grid(found))
        _save(file, latency.latency_frame([m for m in found if m.request.kind != "profile"]))
    else:
        say(
            err,
            f"The workspace {store.workspace.folder} has no measurements. Try: anvil-eval latency",
        )


def print_timing(
    name: str | None,
    telemetry: Path | None,
    told: Subject,
    budget_ms: float,
    count_repeats: bool,
    keep: bool,
    csv: Path | None,
) -> None:
    path = find_log(workspace_folder(), name)
    file = csv_output(csv, [path, telemetry] if telemetry else [path])
    if keep and path.is_dir():
        raise AnvilError(f"{path}: --import takes a file.")
    analysis = analyse(open_log(path, telemetry, told), budget_ms, count_repeats)
    _save(file, analysis.frame())
    for title, grid in timing_grids(analysis).items():
        _table(title, grid)
    _conclude(analysis.verdict)
    _notes(analysis.warnings, "yellow")
    _notes(analysis.notes)
    if keep:
        say(err, f"Imported as {import_log(Workspace().folder, path, telemetry, told)}")


def _carry_out(request: LatencyRequest) -> Measurement:
    store, measurement = Measurements(Workspace()), plan_measurement(request)
    store.add(measurement)
    # No spinner: its thread would take turns with the network that is being timed.
    with Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        measure(store, measurement, lambda now: live.update(plain(now.activity), refresh=True))
    return measurement


def _print_measurement(measurement: Measurement, file: Output | None) -> None:
    if measurement.request.kind == "profile":
        _save(file, operators.audit_frame([], _print_profiles(measurement)))
        return
    _save(file, latency.latency_frame([measurement]))
    if (grid := latency.latency_grid(measurement)).rows:
        _table(f"Measurement {measurement.id}: {latency.title(measurement)}", grid)
    _conclude(latency.verdicts(measurement))
    _notes(latency.latency_notes(measurement))
    command = f"anvil-eval timing --budget {measurement.request.budget_ms:g}"
    _notes([f"Over time: {command} {timed.log}" for timed in measurement.candidates if timed.log])


def _print_profiles(measurement: Measurement) -> list[Timed]:
    profiles = [timed for timed in measurement.candidates if timed.profile_ms]
    for timed in profiles:
        _table(f"{timed.method}: time by operator on this CPU", operators.profile_grid(timed))
    _notes(operators.profile_notes(profiles))
    return profiles


def _problems(measurement: Measurement) -> None:
    _notes(measurement.warnings, "yellow")
    for problem in latency.problems(measurement):
        say(err, f"Error: {problem}", "red")
    if measurement.state != "done":
        say(err, f"Measurement {measurement.id} is {measurement.state}. Its times so far are kept.")


def _end(measurement: Measurement) -> None:
    _problems(measurement)
    if measurement.state != "done":
        raise typer.Exit(130 if measurement.state == "cancelled" else 1)


def _files(methods: list[str], weights: list[str]) -> list[str]:
    return Request([], methods, weights=weights).input_paths


def _save(file: Output | None, table: pd.DataFrame) -> None:
    if file:
        file.write(csv_bytes(table))


def _table(title: str, grid: Grid) -> None:
    say(out, title, "bold")
    print_grid(grid)
    say(out, "")


def _conclude(sentences: list[str]) -> None:
    for sentence in sentences:
        say(out, sentence, "bold")
    say(out, "")


def _notes(notes: list[str], style: str = "") -> None:
    for note in notes:
        say(out, f"- {note}", style)
