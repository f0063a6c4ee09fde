"""A timing log's analysis as tables."""

import math

from evaluation.profiling.timing.analysis import Analysis
from evaluation.profiling.timing.budget import FAILS, HOLDS, MOSTLY, outcome, percent
from evaluation.report.grid import Cell, Column, Grid, number

_STYLES = {HOLDS: "good", MOSTLY: "warn", FAILS: "bad"}
TIME_TITLES = {"median_ms": "Median", "p95_ms": "p95", "p99_ms": "p99", "mean_ms": "Mean"}
TIME_TITLES |= {"min_ms": "Fastest", "max_ms": "Slowest"}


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
        *_numeric(*TIME_TITLES.values(), unit="ms"),
        *_numeric("Runs of misses", "Of one frame", "Longest"),
    ]
    rows = [
        [
            Cell(name),
            *_counts(figures.frames, figures.misses),
            within_cell(figures.share_within),
            *(
                Cell(number(getattr(figures, time), 2 if time == "mean_ms" else 1))
                for time in TIME_TITLES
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
