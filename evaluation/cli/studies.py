"""Carrying out a study: `study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from anvil.errors import AnvilError
from evaluation.cli import options
from evaluation.cli.options import open_workspace, takes
from evaluation.cli.progress import display
from evaluation.cli.terminal import print_grid, print_notes, say
from evaluation.studies import STUDIES, find_study

if TYPE_CHECKING:
    from evaluation.outputs import Output
    from evaluation.workspace import Workspace
    from evaluation.workspace.studies import StudyRecord

commands = Typer()

_STUDIED_HELP = "For the quantisation studies: int8 or w8a16."
_BUDGET_HELP = "For mixed: the acceptable loss of PSNR. For compression: the least useful gain."
_BUDGETS = ", ".join(f"{s.budget_db} for {name}" for name, s in STUDIES.items() if s.budget_db)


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
