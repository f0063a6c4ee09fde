"""`export`."""

import sys
from dataclasses import replace
from pathlib import Path

from anvil.errors import AnvilError
from evaluation.analysis.comparisons import find_baseline
from evaluation.analysis.results import load_results
from evaluation.report.export import check_destination, export, format_of, save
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
    if output:
        check_destination(
            output, [p for run in results.runs.values() for p in run.request.input_paths]
        )
    elif format_name == "parquet" and sys.stdout.isatty():
        raise AnvilError("Parquet is not text: name a file with -o.")
    data = export(workspace, results, level.lower(), format_name, find_baseline(results, baseline))
    if output:
        save(output, data)
    else:
        sys.stdout.buffer.write(data)
