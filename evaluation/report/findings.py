"""A study's tables, as grids and files."""

import math
from typing import Any

import pandas as pd

from evaluation.report.colours import method_colour
from evaluation.report.grid import Cell, Column, Grid, number
from evaluation.report.tables import Link, no_link
from evaluation.rounding import beside, decimals_for, share_text
from evaluation.workspace.studies import Findings, Table

LINK_FIELDS = "run", "candidate"
_FOLDED_IN = "low", "high"
_BUDGET = "budget_db"
_UNITS = {"db": "dB", "ms": "ms", "mb": "MB", "px": "px"}
_SPELLINGS = {word: word.upper() for word in ("psnr", "snr", "int8", "rms")}
_SPELLINGS |= {"1db": "over 1 dB", "3db": "over 3 dB", "worst5": "worst 5%"}


def findings_frame(findings: Findings) -> pd.DataFrame:
    """Join all of a study's tables into one, for export."""
    frames = [pd.DataFrame({"table": t.title} | row for row in t.rows) for t in findings.tables]
    return pd.concat(frames, ignore_index=True)


def table_grid(table: Table, link: Link = no_link) -> Grid:
    first = table.rows[0] if table.rows else {}
    names = [name for name in first if name not in (*LINK_FIELDS, *_FOLDED_IN, _BUDGET)]
    columns = [named_column(name, not isinstance(first[name], str)) for name in names]
    return Grid(columns, [[_cell(name, row, link) for name in names] for row in table.rows])


def row_link(link: Link, run: int, candidate: int) -> str:
    view = {"run": run, "candidate": candidate, "only": candidate}
    return link("sequences", **dict.fromkeys(("method", "precision", "device", "sequence")), **view)


def named_column(name: str, numeric: bool) -> Column:
    """Make a heading and a unit from a column's exported name, such as `own_snr_db`."""
    words = name.replace("share_of", "share of").removeprefix("share_").split("_")
    unit = _UNITS[words.pop()] if words[-1] in _UNITS else ""
    title = " ".join(_SPELLINGS.get(word, word) for word in words)
    return Column(title[0].upper() + title[1:], unit, numeric=numeric)


def _interval(row: dict[str, Any], decimals: int, mark: float, signed: bool = False) -> str:
    bounds = (beside(row.get(name, math.nan), decimals, mark, signed=signed) for name in _FOLDED_IN)
    return " to ".join(filter(None, bounds))


def _cell(name: str, row: dict[str, Any], link: Link) -> Cell:
    value = row[name]
    if isinstance(value, str):
        style = "warn" if (name, value) == ("weights", "starter") else ""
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
    elif name == "time_ratio":
        text, detail = beside(value, 2, 1), _interval(row, 2, 1)
    else:
        text = number(value, 0 if abs(value) >= 100 else 2 if abs(value) >= 0.1 else 4)
    return Cell(text, detail, row_link(link, row["run"], row["candidate"]))
