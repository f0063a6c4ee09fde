"""`export`."""

import sys
from dataclasses import replace
from pathlib import Path

from anvil.errors import AnvilError
from evaluation.analysis.comparisons import find_baseline
from evaluation.analysis.results import load_results
from evaluation.outputs import Output
from evaluation.report.export import export, find_format, format_of
from evaluation.workspace import Workspace


def write_export(
    run_ids: list[int],
    level: str,
    format_name: str | None,
    output: Path | None,
    baseline: str | None,
    include_flagged: bool,
) -> None:
    workspace = Workspace()
    results = load_results(workspace, run_ids or [workspace.run().id])
    results = replace(results, include_flagged=include_flagged)
    format_name = (format_name or format_of(output)).lower()
    kind = find_format(format_name).kind
    inputs = [path for run in results.runs.values() for path in run.request.input_paths]
    file = Output(output, kind, inputs).check() if output else None
    if file is None and format_name == "parquet" and sys.stdout.isatty():
        raise AnvilError("Parquet is not text: name a file with -o.")
    data = export(workspace, results, level.lower(), format_name, find_baseline(results, baseline))
    if file:
        file.write(data)
    else:
        sys.stdout.buffer.write(data)
