"""A study's tables, as grids and files."""

import math
from typing import Any

import pandas as pd

from anvil.weights import STARTER
from evaluation.records.inputs import INPUT_KBPS
from evaluation.report.colours import method_colour
from evaluation.report.grid import Cell, Column, Grid, number
from evaluation.report.tables import Link, no_link
from evaluation.rounding import beside, decimals_for, share_text
from evaluation.workspace.studies import Findings, Table

LINK_FIELDS = "run", "candidate", "sequence_id", "frame"
_FOLDED_IN = "low", "high"
_BUDGET = "budget_db"
_UNITS = {"db": "dB", "ms": "ms", "mb": "MB", "px": "px", "kbps": "kbit/s"}
_SPELLINGS = {word: word.upper() for word in ("psnr", "snr", "int8", "w8a16", "rms")}
_SPELLINGS |= {"1db": "over 1 dB", "3db": "over 3 dB", "worst5": "worst 5%"}
_TITLES = {INPUT_KBPS.column: INPUT_KBPS.label}


def findings_frame(findings: Findings) -> pd.DataFrame:
    """Join all of a study's tables into one, for export."""
    frames = [pd.DataFrame({"table": t.title} | row for row in t.rows) for t in findings.tables]
    return pd.concat(frames, ignore_index=True)


def table_grid(table: Table, link: Link = no_link) -> Grid:
    first = table.rows[0] if table.rows else {}
    hidden = *LINK_FIELDS, *_FOLDED_IN, _BUDGET, table.plot and table.plot.series
    names = [name for name in first if name not in hidden]
    columns = [named_column(name, not isinstance(first[name], str)) for name in names]
    return Grid(columns, [[_cell(name, row, link) for name in names] for row in table.rows])


def row_link(
    link: Link, run: int, candidate: int, sequence_id: int | None = None, frame: int | None = None
) -> str:
    view: dict[str, object] = dict.fromkeys(("method", "precision", "device", "input"))
    view |= {"run": run, "candidate": candidate, "only": candidate, "sequence": sequence_id}
    return link("sequences", **view) if frame is None else link("frames", **view, frame=frame)


def named_column(name: str, numeric: bool) -> Column:
    """Make a heading and a unit from a column's exported name, such as `own_snr_db`."""
    words = name.replace("share_of", "share of").removeprefix("share_").split("_")
    unit = _UNITS[words.pop()] if words[-1] in _UNITS else ""
    title = " ".join(_SPELLINGS.get(word, word) for word in words)
    return Column(_TITLES.get(name) or title[0].upper() + title[1:], unit, numeric=numeric)


def _interval(row: dict[str, Any], decimals: int, mark: float, signed: bool = False) -> str:
    bounds = (beside(row.get(name, math.nan), decimals, mark, signed=signed) for name in _FOLDED_IN)
    return " to ".join(filter(None, bounds))


def _cell(name: str, row: dict[str, Any], link: Link) -> Cell:
    value = row[name]
    if isinstance(value, str):
        style = "warn" if (name, value) == ("weights", STARTER) else ""
        swatch = method_colour(value) if name == "method" else ""
        return Cell(value, hint=value, swatch=swatch, style=style)
    detail = ""
    if isinstance(value, int):
        text = f"{value:,}"
    elif math.isnan(value):
        text = ""
    elif name.startswith("share_"):
        text = share_text(value, 2 if 0 < value < 0.01 else 0)
    elif name == "change_db":
        marks = [0, -row[_BUDGET]] if _BUDGET in row else [0]
        text = beside(value, 3, *marks, signed=True)
        detail = _interval(row, decimals_for(value, 2, *marks), 0, signed=True)
    elif name == "worst_change_db":
        text = number(value, 3, signed=True)
    elif name == "time_ratio":
        text, detail = beside(value, 2, 1), _interval(row, 2, 1)
    else:
        text = number(value, 0 if abs(value) >= 100 else 2 if abs(value) >= 0.1 else 4)
    return Cell(text, detail, row_link(link, *(row[key] for key in LINK_FIELDS if key in row)))
