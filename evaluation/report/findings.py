"""A study's tables, as grids, charts and files."""

import math
from typing import Any

import pandas as pd

from evaluation.report.charts import Chart
from evaluation.report.colours import method_colour
from evaluation.report.grid import Cell, Column, Grid, number
from evaluation.report.tables import Link, no_link
from evaluation.workspace.studies import Findings, Table

_FOR_LINKS = "run", "candidate"
_FOLDED_IN = "low", "high"
_UNITS = {"db": "dB", "ms": "ms", "mb": "MB", "px": "px"}
_CAPITALS = {
    "psnr": "PSNR",
    "snr": "SNR",
    "int8": "INT8",
    "rms": "RMS",
    "1db": "over 1 dB",
    "3db": "over 3 dB",
}
_ROW_HEIGHT = 20


def findings_frame(findings: Findings) -> pd.DataFrame:
    """All the tables as one, for export."""
    frames = [pd.DataFrame({"table": t.title} | row for row in t.rows) for t in findings.tables]
    return pd.concat(frames, ignore_index=True)


def table_grid(table: Table, link: Link = no_link) -> Grid:
    first = table.rows[0] if table.rows else {}
    names = [name for name in first if name not in (*_FOR_LINKS, *_FOLDED_IN)]
    columns = [_column(name, not isinstance(first[name], str)) for name in names]
    return Grid(columns, [[_cell(name, row, link) for name in names] for row in table.rows])


def row_link(link: Link, run: int, candidate: int) -> str:
    view = {"run": run, "candidate": candidate, "only": candidate}
    return link("sequences", **dict.fromkeys(("method", "precision", "device", "sequence")), **view)


def _column(name: str, numeric: bool) -> Column:
    words = (
        name.replace("worst5", "worst 5%")
        .replace("share_of", "share of")
        .removeprefix("share_")
        .split("_")
    )
    unit = _UNITS[words.pop()] if words[-1] in _UNITS else ""
    title = " ".join(_CAPITALS.get(word, word) for word in words)
    return Column(title[0].upper() + title[1:], unit, numeric=numeric)


def _cell(name: str, row: dict[str, Any], link: Link) -> Cell:
    value = row[name]
    if isinstance(value, str):
        style = "warn" if (name, value) == ("weights", "starter") else ""
        return Cell(
            value, hint=value, swatch=method_colour(value) * (name == "method"), style=style
        )
    detail = ""
    if isinstance(value, int):
        text = f"{value:,}"
    elif math.isnan(value):
        text = ""
    elif name.startswith("share_"):
        text = f"{value:.2%}" if 0 < value < 0.01 else f"{value:.0%}"
    elif name == "change_db":
        text = number(value, 3, signed=True)
        bounds = [number(row.get(bound, math.nan), 2, signed=True) for bound in _FOLDED_IN]
        detail = " to ".join(filter(None, bounds))
    else:
        text = number(value, 0 if abs(value) >= 100 else 2 if abs(value) >= 0.1 else 4)
    return Cell(text, detail, row_link(link, row["run"], row["candidate"]))


def table_chart(table: Table) -> Chart | None:
    plot = table.plot
    if plot is None or not table.rows:
        return None
    data = pd.DataFrame(table.rows)
    data = data.groupby("method", sort=False).head(plot.most) if plot.most else data
    methods = list(dict.fromkeys(data["method"]))
    scale = {"domain": methods, "range": list(map(method_colour, methods))}
    legend = {"title": None, "orient": "top"} if plot.across else None
    encoding: dict[str, Any] = {
        "color": {"field": "method", "type": "nominal", "scale": scale, "legend": legend}
    }
    value = {
        "field": plot.value,
        "type": "quantitative",
        "title": plot.title,
        "scale": {"padding": 10},
    }
    tooltip = [{"field": "method"}, {"field": "weights"}, {"field": plot.value, "format": ".3f"}]
    points = {
        "mark": {"type": "point", "filled": True, "size": 80, "opacity": 1, "cursor": "pointer"},
        "params": [{"name": "pick", "select": {"type": "point", "fields": list(_FOR_LINKS)}}],
        "encoding": {"tooltip": tooltip},
    }
    if plot.across:
        across = {"field": plot.across, "type": "ordinal", "sort": None, "axis": {"labelAngle": 0}}
        column = _column(plot.across, True)
        encoding |= {"x": across | {"title": f"{column.title} ({column.detail})"}, "y": value}
        return Chart(
            data, {"height": 320, "encoding": encoding, "layer": [{"mark": "line"}, points]}
        )

    shown = data["method"] if plot.label == "method" else data["method"] + ": " + data[plot.label]
    names = {"field": "shown", "type": "nominal", "sort": list(shown), "title": None}
    encoding |= {
        "x": value,
        "y": names | {"axis": {"labelOverlap": False, "labelLimit": 320, "labelFlush": False}},
    }
    interval = {
        "mark": {"type": "rule", "strokeWidth": 2},
        "encoding": {"x": {"field": "low", "type": "quantitative"}, "x2": {"field": "high"}},
    }
    layers = [interval, points] if "low" in data else [points]
    height = 80 + _ROW_HEIGHT * len(data)
    return Chart(
        data.assign(shown=shown), {"height": height, "encoding": encoding, "layer": layers}
    )
