"""Whether a network fits the frame budget: `audit`, `latency`, `latencies` and `timing`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from anvil.errors import AnvilError, one_line
from anvil.messages import option
from evaluation.cli.options import WEIGHTS_HELP, flag, open_workspace, takes
from evaluation.cli.progress import INTERRUPTED, display
from evaluation.cli.terminal import console, print_grid, print_notes, say, tell
from evaluation.profiling import DEFAULT_METHODS, DEFAULT_PRECISION, DEFAULT_SIZE
from evaluation.profiling.timing import DEFAULT_BUDGET_MS
from evaluation.profiling.timing.subject import Subject
from evaluation.records.request import parse_size, size_text, split_list

if TYPE_CHECKING:
    import pandas as pd

    from evaluation.outputs import Output
    from evaluation.profiling.records import LatencyTest, Timed
    from evaluation.workspace import Workspace

commands = Typer()

_METHODS, _SIZE = ",".join(DEFAULT_METHODS), size_text(DEFAULT_SIZE)
_PRECISION_HELP = "int8, w8a16, fp16 or fp32. It determines the memory traffic."
_SUSTAIN_HELP = "Run each for so long, and log temperature and battery."
_LOG_HELP = "A .csv or .csv.gz file, or a log of the workspace."
Networks = Annotated[str, takes("A,B", "Networks as for run, FILE.py:NAME or FILE.onnx.")]
Weights = Annotated[list[str] | None, takes("CHOICE", WEIGHTS_HELP, "starter, else official")]
Size = Annotated[str, takes("WxH", "The size of the video's frames.")]
Budget = Annotated[float, takes("MS", "The time allowed for each interpolated frame.")]
Csv = Annotated[Path | None, takes("FILE", "Also write the tables.")]


@commands.command()
def audit(
    methods: Networks = _METHODS,
    size: Size = _SIZE,
    precision: Annotated[str, takes("NAME", _PRECISION_HELP)] = DEFAULT_PRECISION,
    weights: Weights = None,
    profile: Annotated[
        bool, flag("--profile", "Also time each type of operator on this CPU.")
    ] = False,
    csv: Csv = None,
) -> None:
    """Count a network's operators, and say how each NPU handles them."""
    from evaluation.profiling.audit import audit
    from evaluation.profiling.plan import networks_to_profile, plan_latency_test, profile_request
    from evaluation.report import operators
    from evaluation.report.export import csv_output

    names, frame_size = split_list(methods), parse_size(size) or DEFAULT_SIZE
    request = profile_request(names, weights or [], frame_size)
    file = csv_output(csv, request.input_paths)
    audits, problems = [], []
    with console().status("Reading the graphs"):
        for candidate in networks_to_profile(names, weights or []):
            try:
                audits.append(audit(candidate, frame_size, precision.lower()))
            except AnvilError as error:
                problems.append(one_line(error))
    failure = AnvilError(" ".join(dict.fromkeys(problems)))
    if not audits:
        raise failure
    for found in audits:
        title = f"{found.candidate.title}: {operators.audit_detail(found)}"
        print_grid(operators.audit_grid(found), title)
        say(*found.conclusion(), "", style="bold")
    test = None
    if profile:
        workspace = open_workspace()
        test = _measure(workspace, workspace.jobs.add(plan_latency_test(request)))
    _save(file, operators.audit_frame(audits, _print_profiles(test) if test else []))
    print_notes(operators.audit_notes())
    if test:
        _finish(test)
    if problems:
        raise failure


@commands.command()
def latency(
    methods: Networks = _METHODS,
    precision: Annotated[str, takes("A,B", "Any of fp32, fp16, int8, w8a16.")] = DEFAULT_PRECISION,
    device: Annotated[str, takes("A,B", "Any that is not a simulator.")] = "auto",
    size: Size = _SIZE,
    budget: Budget = DEFAULT_BUDGET_MS,
    runs: Annotated[int | None, takes("N", "Timed runs.", "100, or fewer if slow")] = None,
    warm_up: Annotated[int | None, takes("N", "Runs before those.", "10, or fewer if slow")] = None,
    sustain: Annotated[float | None, takes("MINUTES", _SUSTAIN_HELP)] = None,
    weights: Weights = None,
    csv: Csv = None,
) -> None:
    """Time networks on a device, against a frame budget."""
    from evaluation.profiling.plan import plan_latency_test
    from evaluation.profiling.records import LatencyRequest
    from evaluation.report.export import csv_output

    candidates = split_list(methods), split_list(precision), split_list(device)
    conditions = parse_size(size) or DEFAULT_SIZE, budget, weights or []
    length = runs, warm_up, 60 * (sustain or 0)
    request = LatencyRequest(
        "latency" if sustain is None else "sustained", *candidates, *conditions, *length
    )
    workspace, file = open_workspace(), csv_output(csv, request.input_paths)
    carry_out_test(workspace, workspace.jobs.add(plan_latency_test(request)), file)


@commands.command()
def latencies(
    number: Annotated[int | None, Argument(show_default="list them all")] = None,
    budget: Annotated[float | None, takes("MS", "Judge by this budget.", "the test's own")] = None,
    csv: Csv = None,
) -> None:
    """List the workspace's latency tests, or show one again."""
    from evaluation.profiling.measured import judged_at
    from evaluation.profiling.records import LatencyTest
    from evaluation.report.export import csv_output
    from evaluation.report.latency import latency_frame, latency_tests_grid

    workspace, file = open_workspace(), csv_output(csv, [])
    if number is not None:
        test = workspace.jobs.get(LatencyTest, number)
        _print_test(workspace, test, file, budget)
        _print_problems(test)
    elif tests := workspace.jobs.all(LatencyTest):
        print_grid(latency_tests_grid(tests))
        timed = [test for test in tests if test.request.kind != "profile"]
        _save(file, latency_frame([judged_at(workspace, test, budget) for test in timed if file]))
    else:
        tell(f"The workspace {workspace.folder} has no latency tests. Try: anvil-eval latency")


@commands.command()
def timing(
    log: Annotated[str | None, Argument(description=_LOG_HELP, show_default="the newest")] = None,
    telemetry: Annotated[
        Path | None, takes("FILE", "Temperature and battery, with timestamps.")
    ] = None,
    budget: Budget = DEFAULT_BUDGET_MS,
    candidate: Annotated[str, takes("TEXT", "What the log timed, such as 'anvil-s int8'.")] = "",
    size: Annotated[str, takes("WxH", "The size of the frames that it timed.")] = "",
    device: Annotated[str, takes("TEXT", "The device that the log was made on.")] = "",
    phone: Annotated[
        bool | None, Option(description="Whether that is a phone.", show_default=False)
    ] = None,
    leaves_out: Annotated[str, takes("TEXT", "The stages that the log does not time.")] = "",
    count_repeats: Annotated[
        bool, flag("--count-repeats", "Count rows that repeat earlier ones.")
    ] = False,
    keep: Annotated[
        bool, flag("--import", "Copy it into the workspace, where the app shows it.")
    ] = False,
    lists: Annotated[bool, flag("--list", "Only list the workspace's logs, newest first.")] = False,
    remove: Annotated[
        list[str] | None, takes("NAME", "Remove this log from the workspace, for good.")
    ] = None,
    csv: Csv = None,
) -> None:
    """Analyse a log of frame times: ours, or a player's."""
    from evaluation.layout import workspace_folder
    from evaluation.profiling.measured import use_of_log
    from evaluation.profiling.timing.analysis import analyse
    from evaluation.profiling.timing.library import candidate_at, find_log, import_log, open_log
    from evaluation.report.export import csv_output
    from evaluation.report.timing import timing_grids

    if remove or lists:
        if log or keep or csv:
            alone = option("remove" if remove else "list")
            raise AnvilError(f"{alone} analyses no log, so give it by itself.")
        _manage_logs(remove or [], lists)
        return
    path = find_log(workspace_folder(), log)
    subject = Subject(device, candidate_at(candidate, size), phone, leaves_out)
    file = csv_output(csv, [path, telemetry] if telemetry else [path])
    if keep and path.is_dir():
        raise AnvilError(f"{path}: {option('import')} takes a file.")
    analysis = analyse(open_log(path, telemetry, subject), budget, count_repeats)
    _save(file, analysis.frame())
    for title, grid in timing_grids(analysis).items():
        print_grid(grid, title)
    say(*analysis.verdict, "", style="bold")
    print_notes(analysis.warnings, "yellow")
    print_notes(analysis.notes)
    if keep or path.is_dir():
        workspace = open_workspace()
        name = import_log(workspace.folder, path, telemetry, subject) if keep else path.name
        used, unused = use_of_log(workspace, name)
        print_notes(used)
        print_notes(unused, "yellow")
        if keep:
            tell(f"Imported as {name}")


def _manage_logs(unwanted: list[str], lists: bool) -> None:
    from evaluation.profiling.timing.library import remove_log, stored_logs

    workspace = open_workspace()
    for name in dict.fromkeys(unwanted):
        remove_log(workspace, name)
        say(f"Removed {name}.")
    if lists and (names := stored_logs(workspace.folder)):
        say(*names)
    elif lists:
        tell(f"The workspace {workspace.folder} has no timing logs.")


def carry_out_test(workspace: "Workspace", test: "LatencyTest", csv: "Output | None") -> None:
    _print_test(workspace, _measure(workspace, test), csv)
    _finish(test)


def _measure(workspace: "Workspace", test: "LatencyTest") -> "LatencyTest":
    from evaluation.profiling.latency import measure

    # After Ctrl-C the times so far are still printed.
    with display("", has_thread=False) as shown, suppress(KeyboardInterrupt):
        measure(workspace, test, lambda now: shown.progress(now.progress))
    return test


def _print_test(
    workspace: "Workspace", test: "LatencyTest", csv: "Output | None", budget: float | None = None
) -> None:
    from evaluation.profiling.measured import judged_at
    from evaluation.profiling.timing.library import stored_logs
    from evaluation.report import latency, operators

    if test.request.kind == "profile":
        _save(csv, operators.audit_frame([], _print_profiles(test)))
        return
    test = judged_at(workspace, test, budget)
    _save(csv, latency.latency_frame([test]))
    if (grid := latency.latency_grid(test)).rows:
        print_grid(grid, f"{test.label}: {test.subject}")
    say(*latency.verdicts(test), "", style="bold")
    print_notes(latency.kept_budget(test, budget), "yellow")
    print_notes(latency.latency_notes(test))
    command = f"anvil-eval timing --budget {test.request.budget_ms:g}"
    kept = stored_logs(workspace.folder)
    print_notes(f"Over time: {command} {t.log}" for t in test.candidates if t.log in kept)


def _print_profiles(test: "LatencyTest") -> list["Timed"]:
    """Print the time by operator of each candidate that has one, and return those candidates."""
    from evaluation.report.operators import profile_grid, profile_notes

    profiles = [timed for timed in test.candidates if timed.profile_ms]
    for timed in profiles:
        print_grid(profile_grid(timed, timed), f"{timed.title}: time by operator on this CPU")
    print_notes(profile_notes(profiles, profiles))
    return profiles


def _print_problems(test: "LatencyTest") -> None:
    print_notes(test.notices, "yellow")
    tell(*(f"Error: {problem}" for problem in test.problems), style="red")
    if test.state != "done":
        tell(f"{test.label} is {test.state}. Its times so far are kept.")


def _finish(test: "LatencyTest") -> None:
    _print_problems(test)
    if test.state != "done":
        raise Exit(INTERRUPTED if test.state == "cancelled" else 1)


def _save(csv: "Output | None", table: "pd.DataFrame") -> None:
    from evaluation.outputs.tables import csv_bytes

    if csv:
        csv.write(csv_bytes(table))
