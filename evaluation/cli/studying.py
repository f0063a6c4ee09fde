"""`study` and `graph`."""

from pathlib import Path

import typer

from anvil.errors import AnvilError
from evaluation.analysis.comparisons import find_baseline
from evaluation.analysis.results import load_results
from evaluation.cli.running import progress
from evaluation.cli.terminal import err, out, print_grid, say
from evaluation.makers import export_graph
from evaluation.report.export import check_destination, csv_bytes, save
from evaluation.report.findings import findings_frame, table_grid
from evaluation.studies.lab import conduct
from evaluation.workspace import Workspace
from evaluation.workspace.studies import StudyRecord


def carry_out(record: StudyRecord, csv: Path | None) -> None:
    workspace = Workspace()
    if csv:
        check_destination(csv, record.request.input_paths)
    workspace.studies.save(record)
    try:
        with progress(with_problems=False) as show:
            conduct(workspace, record, show)
    except KeyboardInterrupt:
        say(err, "Stopped. The scores so far are kept, and the same command reuses them.")
        raise typer.Exit(130) from None
    findings = record.findings
    if findings is None:
        raise AnvilError(record.error)
    if csv:
        save(csv, csv_bytes(findings_frame(findings)))
    for table in findings.tables:
        say(out, table.title, "bold")
        print_grid(table_grid(table))
        say(out, "")
    for sentence in findings.conclusion:
        say(out, sentence, "bold")
    for candidate in map(workspace.candidate, findings.graphs):
        label = f"{candidate.method} {candidate.precision}"
        say(out, f"Its graph: anvil-eval graph {candidate.run} '{label}' -o mixed.onnx")
    say(out, "")
    for note in findings.notes:
        say(out, f"- {note}")


def write_graph(run_id: int, label: str, output: Path) -> None:
    workspace = Workspace()
    results = load_results(workspace, [run_id])
    check_destination(output, results.runs[run_id].request.input_paths)
    save(output, export_graph(workspace, find_baseline(results, label)))
