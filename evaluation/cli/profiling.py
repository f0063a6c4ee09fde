"""`audit`, `latency`, `latencies` and `timing`."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd
import typer

from anvil.errors import AnvilError, one_line
from evaluation.cli.progress import INTERRUPTED, display
from evaluation.cli.terminal import err, out, print_grid, say
from evaluation.layout import workspace_folder
from evaluation.outputs import Output
from evaluation.outputs.tables import csv_bytes
from evaluation.profiling.audit import audit
from evaluation.profiling.latency import measure
from evaluation.profiling.plan import networks_to_profile, plan_latency_test, profile_request
from evaluation.profiling.records import LatencyRequest, LatencyTest, Timed
from evaluation.profiling.timing.analysis import analyse
from evaluation.profiling.timing.library import find_log, import_log, open_log
from evaluation.profiling.timing.subject import Subject
from evaluation.records.request import Size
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
    file = csv_output(csv, profile_request(methods, weights, size).input_paths)
    audits, problems = [], []
    with err.status("Reading the graphs"):
        for candidate in networks_to_profile(methods, weights):
            try:
                audits.append(audit(candidate, size, precision))
            except AnvilError as error:
                problems.append(one_line(error))
    failure = AnvilError(" ".join(dict.fromkeys(problems)))
    if not audits:
        raise failure
    for found in audits:
        _table(
            f"{found.candidate.title}: {operators.audit_detail(found)}", operators.audit_grid(found)
        )
        _conclude(found.conclusion())
    test = None
    if profile:
        workspace, planned = Workspace(), plan_latency_test(profile_request(methods, weights, size))
        test = _carry_out(workspace, workspace.jobs.add(planned))
    _save(file, operators.audit_frame(audits, _print_profiles(test) if test else []))
    _notes(operators.audit_notes())
    if test:
        _end(test)
    if problems:
        raise failure


def time_networks(request: LatencyRequest, csv: Path | None) -> None:
    workspace, file = Workspace(), csv_output(csv, request.input_paths)
    show_latency_test(workspace, workspace.jobs.add(plan_latency_test(request)), file)


def show_latency_test(workspace: Workspace, test: LatencyTest, file: Output | None) -> None:
    """Carry out a stored latency test."""
    _print_test(_carry_out(workspace, test), file)
    _end(test)


def show_latency_tests(number: int | None, csv: Path | None) -> None:
    workspace = Workspace()
    file = csv_output(csv, [])
    if number is not None:
        test = workspace.jobs.get(LatencyTest, number)
        _print_test(test, file)
        _problems(test)
    elif found := workspace.jobs.all(LatencyTest):
        print_grid(latency.latency_tests_grid(found))
        _save(file, latency.latency_frame([m for m in found if m.request.kind != "profile"]))
    else:
        say(err, f"The workspace {workspace.folder} has no latency tests. Try: anvil-eval latency")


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


def _carry_out(workspace: Workspace, test: LatencyTest) -> LatencyTest:
    # After Ctrl-C the times so far are still printed.
    with display("", has_thread=False) as shown, suppress(KeyboardInterrupt):
        measure(workspace, test, lambda now: shown.progress(now.progress))
    return test


def _print_test(test: LatencyTest, file: Output | None) -> None:
    if test.request.kind == "profile":
        _save(file, operators.audit_frame([], _print_profiles(test)))
        return
    _save(file, latency.latency_frame([test]))
    if (grid := latency.latency_grid(test)).rows:
        _table(f"{test.label}: {test.subject}", grid)
    _conclude(latency.verdicts(test))
    _notes(latency.latency_notes(test))
    command = f"anvil-eval timing --budget {test.request.budget_ms:g}"
    _notes([f"Over time: {command} {timed.log}" for timed in test.candidates if timed.log])


def _print_profiles(test: LatencyTest) -> list[Timed]:
    profiles = [timed for timed in test.candidates if timed.profile_ms]
    for timed in profiles:
        _table(f"{timed.title}: time by operator on this CPU", operators.profile_grid(timed))
    _notes(operators.profile_notes(profiles))
    return profiles


def _problems(test: LatencyTest) -> None:
    _notes(test.notices, "yellow")
    for problem in test.problems:
        say(err, f"Error: {problem}", "red")
    if test.state != "done":
        say(err, f"{test.label} is {test.state}. Its times so far are kept.")


def _end(test: LatencyTest) -> None:
    _problems(test)
    if test.state != "done":
        raise typer.Exit(INTERRUPTED if test.state == "cancelled" else 1)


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


def _notes(notes: Iterable[object], style: str = "") -> None:
    for note in notes:
        say(out, f"- {note}", style)
