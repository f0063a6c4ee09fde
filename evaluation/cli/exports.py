"""Writing a run's scores: `export`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from anvil.errors import AnvilError
from evaluation.cli.options import flag, open_workspace, output_file, takes
from evaluation.cli.terminal import tell
from evaluation.profiling.timing import DEFAULT_BUDGET_MS

commands = Typer()

_RUNS_HELP = "Several runs are shown side by side."
_LEVEL_HELP = (
    "frames, sequences, summary, motion, t, groups, paper. "
    "Of a blind test: votes, preferences, predictions or viewers."
)
_FORMAT_HELP = "csv, json, parquet, markdown, latex, or html for the whole report."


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
        bool, flag("--include-flagged", "Count cuts, repeats, copies and uneven triplets too.")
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
    if file and not file.is_stream:
        tell(f"Wrote {output}.")
