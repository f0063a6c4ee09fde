"""Results as files. The app and the command line both call `export`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from anvil.errors import AnvilError, unknown_name
from anvil.messages import as_flags, option
from evaluation.analysis.caveats import caveats
from evaluation.analysis.costs import COST_COLUMNS
from evaluation.analysis.levels import PAPER
from evaluation.analysis.paper import Paper, paper_of
from evaluation.analysis.results import Results
from evaluation.frames.remake import Frames
from evaluation.outputs import Output, kinds
from evaluation.outputs.kinds import Kind
from evaluation.outputs.tables import csv_bytes
from evaluation.preferences.tables import any_level
from evaluation.records.inputs import CLEAN
from evaluation.records.metric import MetricDescription
from evaluation.report.choosing import Target
from evaluation.report.escaping import markdown_text, table_cells
from evaluation.report.latex_pages import latex_pages
from evaluation.report.paper import paper_latex, paper_markdown
from evaluation.workspace import Workspace

_ONLY_IF_TRUE = "settled", "stopped_early"
_BESIDE_THE_MEANS = (
    "time_ms",
    "triplets",
    "available",
    "partial",
    "resize",
    "factor",
    *_ONLY_IF_TRUE,
)


@dataclass(frozen=True)
class Format:
    suffix: str
    kind: Kind
    mime: str
    write: Callable[[pd.DataFrame, list[str]], bytes] | None
    """Encodes a table and its caveats. It is None for the report, which is more than a table."""
    typeset: Callable[[Paper], bytes] | None = None
    """Writes the level `paper` with its marks and footnotes."""


def export(
    workspace: Workspace,
    results: Results,
    level: str,
    format: str,
    baseline: int | None = None,
    metric: MetricDescription | None = None,
    target: Target | None = None,
) -> bytes:
    """`metric` and `target` are what the report is about. A table holds every metric."""
    if level == PAPER and (typeset := find_format(format).typeset):
        return typeset(paper_of(results))
    table = any_level(workspace, level, results, baseline)
    if write := find_format(format).write:
        return write(table, list(map(str, caveats(results))))
    from evaluation.report.page import html_report

    return as_flags(html_report(results, baseline, Frames(workspace), metric, target)).encode()


def format_of(path: Path | None) -> str:
    """Return the name of the format that the file's suffix implies, or `csv` if it has none."""
    names = {known.suffix: name for name, known in FORMATS.items()}
    suffix = (path.suffix.lower() if path else "") or ".csv"
    if suffix not in names:
        endings = ", ".join(names)
        raise AnvilError(f"{path}: end its name with one of {endings}, or give {option('format')}.")
    return names[suffix]


def find_format(name: str) -> Format:
    if name not in FORMATS:
        raise unknown_name("format", name, FORMATS)
    return FORMATS[name]


def csv_output(path: Path | None, inputs: Sequence[str | Path]) -> Output | None:
    """Return the file that `--csv` names, if any, after checking that it may be written."""
    return Output(path, kinds.CSV, inputs).check() if path else None


def _parquet(table: pd.DataFrame, notes: list[str]) -> bytes:
    table.attrs["caveats"] = notes
    return table.to_parquet(index=False)


def _json(table: pd.DataFrame, _notes: list[str]) -> bytes:
    return table.to_json(orient="records", indent=2, double_precision=15).encode() + b"\n"


def _markdown(table: pd.DataFrame, notes: list[str]) -> bytes:
    lines = []
    for part in _narrow_parts(table):
        header, *rows = table_cells(part, markdown_text)
        rule = ["---:" if numeric else "---" for numeric in _numeric(part)]
        lines += [*(f"| {' | '.join(row)} |" for row in (header, rule, *rows)), ""]
    return "\n".join([*lines, *(f"- {markdown_text(note)}" for note in notes), ""]).encode()


def _latex(table: pd.DataFrame, notes: list[str]) -> bytes:
    return latex_pages(_narrow_parts(table), notes).encode()


def _narrow_parts(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Fit a table to a page: drop empty columns, and split a summary up, with the means first."""
    columns = table.columns
    table = table.loc[:, table.replace("", None).notna().any()] if len(table) else table
    if "left_out" not in table:
        return [table]
    table = table.drop(columns=[name for name in _ONLY_IF_TRUE if not table[name].any()])
    table = table if (table["factor"] > 2).any() else table.drop(columns="factor")
    varying = [name for name in ("run", "dataset", "device") if table[name].nunique() > 1]
    varying += ["input"] if (table["input"] != CLEAN).any() else []
    table = table if "input" in varying else table.drop(columns="input")
    keys = [name for name in table if name in (*varying, "method", "weights", "precision")]
    if table.duplicated(keys).any():
        keys.insert(0, "candidate")
    groups: dict[str, list[str]] = {}
    for name in table.columns.drop([*keys, "candidate"]):
        is_metric = f"{name}_delta" in columns
        is_headline = is_metric or name in _BESIDE_THE_MEANS
        difference = re.match(r".+_(delta|vs_fp32)", name)
        rest = "tails" if name.endswith(("_triplets", "_worst5", "db")) else "other"
        group = "means" if is_headline else difference[0] if difference else rest
        groups.setdefault("cost" if name in COST_COLUMNS else group, []).append(name)
    ordered = sorted(groups, key=lambda group: (group != "means", group == "other"))
    return [table[keys + groups[group]] for group in ordered]


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


FORMATS = {
    "csv": Format(".csv", kinds.CSV, "text/csv", csv_bytes),
    "json": Format(".json", kinds.JSON, "application/json", _json),
    "parquet": Format(".parquet", kinds.PARQUET, "application/vnd.apache.parquet", _parquet),
    "markdown": Format(".md", kinds.MARKDOWN, "text/markdown", _markdown, paper_markdown),
    "latex": Format(".tex", kinds.LATEX, "application/x-tex", _latex, paper_latex),
    "html": Format(".html", kinds.REPORT, "text/html", None),
}
