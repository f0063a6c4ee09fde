"""`study` and `graph`."""

from pathlib import Path

from anvil.errors import AnvilError
from evaluation.analysis.comparisons import find_baseline
from evaluation.analysis.results import load_results
from evaluation.candidates.export import deploy
from evaluation.cli.progress import display
from evaluation.cli.terminal import err, out, print_grid, say
from evaluation.outputs import Output, kinds
from evaluation.outputs.tables import csv_bytes
from evaluation.records.request import Size
from evaluation.report.export import csv_output
from evaluation.report.findings import findings_frame, table_grid
from evaluation.studies.lab import conduct
from evaluation.workspace import Workspace
from evaluation.workspace.studies import StudyRecord

_ENDINGS = {".onnx", ".bin", ".tflite"}


def start(record: StudyRecord, csv: Path | None) -> None:
    workspace = Workspace()
    file = csv_output(csv, record.input_paths)
    show_study(workspace, workspace.jobs.add(record), file)


def show_study(workspace: Workspace, record: StudyRecord, file: Output | None) -> None:
    """Carry out a stored study."""
    kept = f"The scores so far are kept: anvil-eval resume study {record.id}"
    with display(kept) as shown:
        conduct(workspace, record, shown.job)
    findings = record.findings
    if findings is None:
        raise AnvilError(next(iter(record.problems), f"{record.label} was cancelled. {kept}"))
    if file:
        file.write(csv_bytes(findings_frame(findings)))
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
    for note in (*findings.notes, *findings.caveats):
        say(out, f"- {note}")


def write_graph(
    run_id: int, label: str, output: Path, device: str | None, soc: str | None, size: Size | None
) -> None:
    workspace = Workspace()
    results = load_results(workspace, [run_id])
    inputs = results.runs[run_id].request.input_paths
    graph = Output(output, kinds.GRAPH, inputs).check()
    notes_path = kinds.notes_of(graph.target if output.is_symlink() else output)
    # Nothing can be put beside /dev/stdout.
    notes = None if graph.is_stream else Output(notes_path, kinds.NOTES, inputs).check()
    # The device that follows a label may be left out where that is not ambiguous.
    longer = [text for text in results.labels.values() if text.startswith(f"{label.lower()} (")]
    chosen = find_baseline(results, longer[0] if len(longer) == 1 else label)
    with err.status("Making the file"):
        made = deploy(workspace, results.candidates[chosen], device, soc, size)
    if output.suffix.lower() in _ENDINGS - {made.suffix}:
        raise AnvilError(
            f"{output}: the name of this {made.notes['format']} should end in {made.suffix}. Or "
            "choose another format with --device."
        )
    graph.write(made.data)
    if notes:
        notes.write(made.notes_bytes())
        file_format = made.notes["format"]
        say(err, f"Wrote {output} ({file_format}). Its layout and scales are in {notes.path}.")
