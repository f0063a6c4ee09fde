"""Measured latencies as verdicts, a table and a file."""

import math
from dataclasses import fields
from datetime import datetime

import pandas as pd

from anvil.messages import as_flags
from anvil.weights import STARTER
from evaluation.layout import catalogue
from evaluation.profiling.records import LatencyTest, Timed
from evaluation.profiling.timing.budget import FAILS, RULE, Figures, verdict
from evaluation.records.request import size_text
from evaluation.report.colours import method_colour
from evaluation.report.grid import Cell, Column, Grid, number
from evaluation.report.tables import Link, no_link
from evaluation.report.timing import within_cell

_TEXTS = (
    "method",
    "weights",
    "precision",
    "device",
    "hardware",
    "is_phone",
    "leaves_out",
    "log",
    "error",
)
_TIMES = {"median_ms": "Median", "p95_ms": "p95", "p99_ms": "p99", "max_ms": "Slowest"}


def latency_tests_grid(tests: list[LatencyTest]) -> Grid:
    columns = [Column("Number", numeric=True), *map(Column, ("Started", "Kind", "State", "Of"))]
    rows = [
        (
            str(m.id),
            f"{datetime.fromtimestamp(m.created):%Y-%m-%d %H:%M}",
            m.request.kind,
            m.state,
            m.subject,
        )
        for m in tests
    ]
    return Grid(columns, [list(map(Cell, row)) for row in rows])


def verdicts(test: LatencyTest) -> list[str]:
    request = test.request
    return [
        verdict(figures, request.budget_ms, timed.subject(request.size))
        + f" The median leaves {request.budget_ms - figures.median_ms:.1f} ms for those."
        * (timed.is_phone and figures.outcome != FAILS)
        for timed in test.candidates
        if (figures := timed.figures) and not timed.error
    ]


def latency_notes(test: LatencyTest) -> list[str]:
    timed = [item for item in test.candidates if item.figures]
    notes = [
        "The network alone, back to back, on one generated scene. Warm-up runs are not counted.",
        f"{RULE} p95 needs 20 runs, and p99 needs 100.",
    ]
    if any(item.weights == STARTER for item in timed):
        notes.append("Starter weights make the same graph as official ones, with other values.")
    if test.request.kind == "sustained" and len(timed) > 1:
        notes.append("Each candidate starts with the heat that the one before it has left.")
    for item in timed:
        told = [f"{name}: {text}" for name, text in item.details.items() if isinstance(text, str)]
        notes += [f"For {item.label}, {'; '.join(told).rstrip('.')}."] * bool(told)
    return notes if timed else []


def latency_grid(test: LatencyTest, link: Link = no_link) -> Grid:
    columns = [
        *map(Column, ("Candidate", "Weights", "Device")),
        Column("First run", "ms", "It is part of the warm-up.", numeric=True),
        Column("Warm-up", "runs", numeric=True),
        Column("Timed", "runs", numeric=True),
        *(Column(name, "ms", numeric=True) for name in _TIMES.values()),
        Column("Within", f"{test.request.budget_ms:g} ms", numeric=True),
        *[Column("Log")] * any(timed.log for timed in test.candidates),
    ]
    rows = [
        [
            Cell(f"{timed.method} {timed.precision}", swatch=method_colour(timed.method)),
            Cell(timed.weights, style="warn" * (timed.weights == STARTER)),
            Cell(timed.device, "stand-in" * timed.is_stand_in, hint=timed.hardware),
            Cell(number(_first_run(timed), 1)),
            Cell(f"{len(timed.warm_up_ms):,}"),
            Cell(f"{figures.frames:,}", "then failed" * bool(timed.error)),
            *(Cell(number(getattr(figures, name), 1)) for name in _TIMES),
            within_cell(figures.share_within),
            Cell(
                timed.log,
                link=link("devices", part="logs", log=timed.log, budget=test.request.budget_ms),
                style="link",
            ),
        ][: len(columns)]
        for timed in test.candidates
        if (figures := timed.figures)
    ]
    return Grid(columns, rows)


def latency_frame(tests: list[LatencyTest]) -> pd.DataFrame:
    """A row for each candidate."""
    rows = [
        {"measurement": m.id, "size": size_text(m.request.size), "budget_ms": m.request.budget_ms}
        | {name: getattr(timed, name) for name in _TEXTS}
        | {"error": as_flags(timed.error)}
        | {"first_run_ms": _first_run(timed), "warm_up_runs": len(timed.warm_up_ms)}
        | {"outcome": timed.figures.outcome if timed.figures and not timed.error else ""}
        | timed.summary
        for m in tests
        for timed in m.candidates
    ]
    kinds = {item.name: "Int64" if item.type is int else float for item in fields(Figures)}
    first = "measurement", "size", "budget_ms", "outcome", "first_run_ms", "warm_up_runs"
    table = pd.DataFrame(rows, columns=[first[0], *_TEXTS[:4], *first[1:], *kinds, *_TEXTS[4:]])
    return table.astype(kinds).round(6)


def published_latency_detail() -> str:
    known = catalogue("published")["sources"]
    sources = " and ".join(known[name]["title"] for name in catalogue("npus")["latency"]["sources"])
    return f"from {sources}, not measured here: the network alone, in INT8, in the author's builds"


def published_latency_grid() -> Grid:
    published = catalogue("npus")["latency"]
    columns = [
        Column("Network"),
        *(Column(chip, "ms", numeric=True) for chip in published["chips"]),
    ]
    rows = [
        [
            Cell(row["subject"], swatch=method_colour(row["method"])),
            *(Cell(number(ms, 1)) for ms in row["ms"]),
        ]
        for row in published["rows"]
    ]
    return Grid(columns, rows)


def _first_run(timed: Timed) -> float:
    return timed.warm_up_ms[0] if timed.warm_up_ms else math.nan
