"""A timing log's analysis as tables and charts."""

import math

import pandas as pd

from evaluation.profiling.timing.analysis import Analysis
from evaluation.profiling.timing.budget import FAILS, HOLDS, MOSTLY, outcome, percent
from evaluation.profiling.timing.reading import BATTERY, TEMPERATURE
from evaluation.report.charts import Chart, Spec
from evaluation.report.grid import Cell, Column, Grid, number

_STYLES = {HOLDS: "good", MOSTLY: "warn", FAILS: "bad"}
_BLUE, _ORANGE, _GREEN, _RED, _GREY = "#2f8fe0", "#ee7a2b", "#1fa583", "#e5484d", "#8d96a3"
_WHOLE = {"median_ms": "Median", "p95_ms": "p95", "p99_ms": "p99", "mean_ms": "Mean"}
_WHOLE |= {"min_ms": "Fastest", "max_ms": "Slowest"}
_MINUTES_FROM_SECONDS = 180


def within_cell(share: float) -> Cell:
    return Cell(percent(share), style=_STYLES[outcome(share)])


def timing_grids(analysis: Analysis) -> dict[str, Grid]:
    """By title. One that has no rows is left out."""
    grids = {
        "The whole log": _figures(analysis),
        "Phases": _phases(analysis),
        "Stages": _stages(analysis),
        "Runs of misses": _miss_runs(analysis),
    }
    return {title: grid for title, grid in grids.items() if grid.rows}


def _figures(analysis: Analysis) -> Grid:
    columns = [
        Column("Rows"),
        *_numeric("Frames", "Misses"),
        Column("Within", f"{analysis.budget_ms:g} ms", numeric=True),
        *_numeric(*_WHOLE.values(), unit="ms"),
        *_numeric("Runs of misses", "Of one frame", "Longest"),
    ]
    rows = [
        [
            Cell(name),
            *_counts(figures.frames, figures.misses),
            within_cell(figures.share_within),
            *(
                Cell(number(getattr(figures, time), 2 if time == "mean_ms" else 1))
                for time in _WHOLE
            ),
            *_counts(figures.miss_runs, figures.single_miss_runs, figures.longest_miss_run),
        ]
        for name, figures in analysis.figures.items()
    ]
    return Grid(columns, rows)


def _phases(analysis: Analysis) -> Grid:
    columns = [
        Column("Phase"),
        Column("Time", "min:s"),
        *_numeric("Frames", "Within"),
        *_numeric("Median", "p95", unit="ms"),
        *_numeric("Temperature", unit="°C") * analysis.phases["lowest_c"].notna().any().item(),
    ]
    rows = [
        [
            Cell(row["name"]),
            Cell(f"{_clock(row['from_s'])}–{_clock(row['to_s'])}"),
            *_counts(row["frames"]),
            within_cell(row["share_within"]),
            *(Cell(number(row[name], 1)) for name in ("median_ms", "p95_ms")),
            Cell(
                ""
                if math.isnan(row["lowest_c"])
                else f"{row['lowest_c']:.1f}–{row['highest_c']:.1f}"
            ),
        ][: len(columns)]
        for row in analysis.phases.to_dict("records")
    ]
    return Grid(columns, rows)


def _stages(analysis: Analysis) -> Grid:
    columns = [
        Column("Stage"),
        *_numeric("Median", "p95", unit="ms"),
        Column("In misses", "ms", "Its median in the frames that miss the budget.", numeric=True),
        Column("Share", numeric=True),
    ]
    rows = [
        [
            Cell(row["name"]),
            *(
                Cell(number(row[name], 1))
                for name in ("median_ms", "p95_ms", "median_in_misses_ms")
            ),
            Cell(f"{row['share_of_time']:.0%}"),
        ]
        for row in analysis.stages.to_dict("records")
    ]
    return Grid(columns, rows)


def _miss_runs(analysis: Analysis) -> Grid:
    rows = [
        [Cell(row["name"]), *_counts(row["miss_runs"]), Cell(percent(row["share_of_runs"]))]
        for row in analysis.miss_runs.to_dict("records")
    ]
    return Grid([Column("Length", "frames"), *_numeric("Runs", "Share")], rows)


def _numeric(*titles: str, unit: str = "") -> list[Column]:
    return [Column(title, unit, numeric=True) for title in titles]


def _counts(*values: int) -> list[Cell]:
    return [Cell(f"{value:,}") for value in values]


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def budget_rule(budget_ms: float, channel: str) -> list[Spec]:
    """Layers that mark the budget across the axis `x` or `y`."""
    place = {"data": {"values": [{}]}, "encoding": {channel: {"datum": budget_ms}}}
    corner = {"x": 4, "dy": -7} if channel == "y" else {"y": 4, "dx": 5}
    label = {"type": "text", "text": f"{budget_ms:g} ms", "color": _RED, "align": "left"} | corner
    return [
        place | {"mark": {"type": "rule", "color": _RED, "strokeDash": [5, 4]}},
        place | {"mark": label},
    ]


def course_chart(analysis: Analysis) -> Chart:
    """Frame times over the log, with the phases, and the temperature on an axis of its own."""
    data, across = _over_time(analysis, pd.concat([analysis.course, analysis.readings]))
    time = {
        "type": "quantitative",
        "title": "Frame time (ms)",
        "scale": {"zero": False, "padding": 16},
    }
    tips = [{"field": "at", "title": across["title"], "format": ".1f"}]
    tips += [
        {"field": name, "title": _WHOLE[name], "format": ",.1f"}
        for name in ("median_ms", "p95_ms", "max_ms")
    ]
    tips += [
        {"field": "share_within", "title": "Within", "format": ".1%"},
        {"field": "frames", "title": "Frames"},
    ]
    timed = {"transform": [{"filter": "isValid(datum.median_ms)"}]}
    median = {"x": across, "y": time | {"field": "median_ms"}}
    starts, _ = _over_time(analysis, analysis.phases.rename(columns={"from_s": "at_s"}))
    phases = {"data": {"values": starts[["name", "at"]].to_dict("records")}}
    frames = [
        timed
        | {
            "mark": {"type": "area", "color": _BLUE, "opacity": 0.25},
            "encoding": median | {"y2": {"field": "p95_ms"}},
        },
        timed | {"mark": {"type": "line", "color": _BLUE, "strokeWidth": 1.5}, "encoding": median},
        timed
        | {
            "mark": {"type": "circle", "color": _BLUE, "size": 16},
            "encoding": median | {"tooltip": tips},
        },
        phases
        | {"mark": {"type": "rule", "color": _GREY, "opacity": 0.6}, "encoding": {"x": across}},
        phases
        | {
            "mark": {"type": "text", "color": _GREY, "align": "left", "dx": 4, "y": -7},
            "encoding": {"x": across, "text": {"field": "name"}},
        },
        *budget_rule(analysis.budget_ms, "y"),
    ]
    layers: list[Spec] = [{"layer": frames}]
    if data[TEMPERATURE].notna().any():
        layers.append(_reading(TEMPERATURE, "Temperature (°C)", _ORANGE, across))
    return Chart(data, {"height": 320, "layer": layers, "resolve": {"scale": {"y": "independent"}}})


def course_legend(analysis: Analysis) -> list[tuple[str, str, str]]:
    entries = [("━", _BLUE, "median"), ("■", _BLUE + "55", "up to p95"), ("┅", _RED, "budget")]
    return entries + [("━", _ORANGE, "temperature")] * bool(analysis.readings[TEMPERATURE].count())


def battery_chart(analysis: Analysis) -> Chart | None:
    data, across = _over_time(analysis, analysis.readings)
    line = _reading(BATTERY, "Battery (%)", _GREEN, across)
    return Chart(data, {"height": 320, "layer": [line]}) if data[BATTERY].count() > 1 else None


def _over_time(analysis: Analysis, table: pd.DataFrame) -> tuple[pd.DataFrame, Spec]:
    """The table with its times in a fitting unit as `at`, and the axis for them."""
    span = analysis.phases["to_s"].max()
    unit, seconds = ("Minutes", 60) if span >= _MINUTES_FROM_SECONDS else ("Seconds", 1)
    axis = {"field": "at", "type": "quantitative", "title": unit, "scale": {"nice": False}}
    return table.assign(at=table["at_s"].clip(0, span) / seconds).reset_index(drop=True), axis


def _reading(field: str, title: str, colour: str, across: Spec) -> Spec:
    value = {"field": field, "type": "quantitative", "title": title, "scale": {"zero": False}}
    return {
        "transform": [{"filter": f"isValid(datum.{field})"}],
        "mark": {"type": "line", "color": colour, "strokeWidth": 2, "tooltip": True},
        "encoding": {"x": across, "y": value},
    }
