"""Measured latencies as verdicts, a table and a file."""

import math
from collections.abc import Callable
from dataclasses import fields
from functools import partial

import pandas as pd

from anvil.messages import as_flags
from anvil.weights import STARTER
from evaluation.layout import catalogue
from evaluation.profiling.records import LatencyTest, Timed
from evaluation.profiling.timing.budget import (
    FAILS,
    RULE,
    Figures,
    figures_of,
    milliseconds,
    percent,
    share_as_judged,
    verdict,
)
from evaluation.records.request import size_text
from evaluation.report.colours import method_colour
from evaluation.report.grid import Cell, Column, Grid, Rows, make_grid, number, numeric
from evaluation.report.runs import started
from evaluation.report.tables import Link, no_link
from evaluation.report.timing import TIME_TITLES, within_cell
from evaluation.rounding import beside
from evaluation.wording import duration, first_few

_CANDIDATE = "method", "weights", "precision", "device"
_CONDITIONS = "hardware", "is_phone", "leaves_out", "log", "error"
_TIMES = {name: TIME_TITLES[name] for name in ("median_ms", "p95_ms", "p99_ms", "max_ms")}


def latency_tests_grid(tests: list[LatencyTest]) -> Grid:
    rows = [(str(t.id), started(t), t.request.kind, t.state, t.subject) for t in tests]
    return make_grid([*numeric("Number"), "Started", "Kind", "State", "Of"], rows)


def verdicts(test: LatencyTest) -> list[str]:
    budget_ms, sentences = test.request.budget_ms, []
    for timed in test.candidates:
        if (figures := timed.figures) and not timed.error:
            shortfall = "" if test.is_judged(timed) else _shortfall(test)
            text = verdict(figures, budget_ms, timed.subject(test.request.size), shortfall)
            if timed.is_phone and not shortfall and figures.outcome != FAILS:
                spare = beside(budget_ms - figures.median_ms, 1, 0)
                text += f" The median leaves {spare} ms for those."
            sentences.append(" ".join([text, *_with_prealignment(test, [timed])]))
    return sentences


def _prealigned(test: LatencyTest, timed: Timed) -> Figures | None:
    """The figures that a recommendation gives, if they are not those of the network alone."""
    if timed.prepare_ms is None or not timed.times_ms:
        return None
    return figures_of([ms + timed.prepare_ms for ms in timed.times_ms], test.request.budget_ms)


def _with_prealignment(test: LatencyTest, candidates: list[Timed]) -> list[str]:
    budget_ms = test.request.budget_ms
    said = [
        f"{_names([timed])} {whole.outcome} {budget_ms:g} ms on {timed.device} (median "
        f"{milliseconds(whole.median_ms, budget_ms)} ms, {percent(whole.share_within)} within)"
        for timed in candidates
        if test.is_judged(timed) and (whole := _prealigned(test, timed))
    ]
    return [f"With prealignment, {'; '.join(said)}."] if said else []


def joint_verdict(test: LatencyTest) -> str:
    """The outcomes alone, to stand under the table. `conditions` has what they rest on."""
    budget = f"{test.request.budget_ms:g} ms"

    def said(timed: Timed) -> str:
        if not test.is_judged(timed):
            return f"has no verdict on {timed.device}: {_shortfall(test)}"
        return f"{test.outcome(timed)} {budget} on {timed.device}"

    sound = [timed for timed in test.candidates if timed.figures and not timed.error]
    sentences = [
        f"{'Each of ' if len(own) > 1 else ''}{_names(own)} {words}."
        for words, own in _grouped(sound, said).items()
    ]
    if sound:
        sentences.append("That leaves out the other stages of playback.")
    sentences += _with_prealignment(test, sound)
    if others := dict.fromkeys(timed.device for timed in sound if not timed.is_phone):
        sentences.append(f"A time on {' or '.join(others)} is no verdict on a phone.")
    return " ".join(sentences)


def kept_budget(test: LatencyTest, asked_ms: float | None) -> list[str]:
    if asked_ms in (None, test.request.budget_ms):
        return []
    own = f"{test.request.budget_ms:g} ms"
    return [f"A log with its times is gone, so this test can be judged only for its own {own}."]


def conditions(test: LatencyTest) -> list[str]:
    """What the times leave out and what they were taken on, each fact once."""
    timed = [item for item in test.candidates if item.figures]
    notes = [
        f"{'The' if own == timed else f'For {_names(own)}, the'} time leaves out {stages}."
        for stages, own in _grouped(timed, lambda item: item.leaves_out).items()
        if stages
    ]
    # The fingerprint of the method's code is in the table's tooltips and in the CSV file.
    machines = (
        f"{item.device} is {item.hardware.partition(', code ')[0]}."
        for item in timed
        if item.hardware
    )
    if any(item.figures and math.isnan(item.figures.p99_ms) for item in timed):
        notes.append("Where p99 is empty, the runs are too few to say much of the tail.")
    return [*notes, *dict.fromkeys(machines)]


def _grouped(timed: list[Timed], fact: Callable[[Timed], str]) -> dict[str, list[Timed]]:
    groups: dict[str, list[Timed]] = {}
    for item in timed:
        groups.setdefault(fact(item), []).append(item)
    return groups


def _names(timed: list[Timed]) -> str:
    names = list(dict.fromkeys(f"{item.title} {item.precision}" for item in timed))
    return first_few(names, len(names))


def _shortfall(test: LatencyTest) -> str:
    request = test.request
    if request.kind == "sustained":
        return f"it was stopped before the end of its {duration(request.seconds)}"
    return "it was stopped before its last run"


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
    notes += dict.fromkeys(
        f"For {item.method}, motion vectors and prealignment take another "
        f"{item.prepare_ms:,.1f} ms, as last timed at this size."
        for item in timed
        if item.prepare_ms is not None
    )
    for item in timed:
        facts = [f"{name}: {text}" for name, text in item.details.items() if isinstance(text, str)]
        if facts:
            notes.append(f"For {item.label}, {'; '.join(facts).rstrip('.')}.")
    return notes if timed else []


def latency_grid(test: LatencyTest, link: Link = no_link) -> Grid:
    budget_ms, log_link = test.request.budget_ms, partial(link, "devices", part="logs")
    columns = [Column("Candidate"), Column("Weights"), Column("Device")]
    columns.append(Column("First run", "ms", "It is part of the warm-up.", numeric=True))
    columns += numeric("Warm-up", "Timed", unit="runs") + numeric(*_TIMES.values(), unit="ms")
    columns += numeric("Within", unit=f"{budget_ms:g} ms")
    if has_prealignment := any(_prealigned(test, timed) for timed in test.candidates):
        columns += numeric("With prealignment", unit="median, ms")
    if any(timed.log for timed in test.candidates):
        columns.append(Column("Log"))

    def prealigned(timed: Timed) -> list[Cell]:
        whole = _prealigned(test, timed)
        text = milliseconds(whole.median_ms, budget_ms) if whole else ""
        return [Cell(text)] if has_prealignment else []

    rows = [
        [
            Cell(f"{timed.method} {timed.precision}", swatch=method_colour(timed.method)),
            Cell(timed.weights, style="warn" if timed.weights == STARTER else ""),
            Cell(timed.device, "stand-in" if timed.is_stand_in else "", hint=timed.hardware),
            Cell(milliseconds(_first_run(timed), budget_ms)),
            Cell(f"{len(timed.warm_up_ms):,}"),
            Cell(f"{figures.frames:,}", _ending(test, timed)),
            *(Cell(milliseconds(getattr(figures, name), budget_ms)) for name in _TIMES),
            within_cell(figures.share_within, figures.frames, test.is_judged(timed)),
            *prealigned(timed),
            Cell(timed.log, link=log_link(log=timed.log, budget=budget_ms), style="link"),
        ][: len(columns)]
        for timed in test.candidates
        if (figures := timed.figures)
    ]
    return Grid(columns, rows)


def latency_frame(tests: list[LatencyTest]) -> pd.DataFrame:
    """Return the exported table, which has a row for each candidate of each test."""
    rows = [
        {"measurement": m.id, "size": size_text(m.request.size), "budget_ms": m.request.budget_ms}
        | {name: getattr(timed, name) for name in _CANDIDATE + _CONDITIONS}
        | {"error": as_flags(timed.error)}
        | {"first_run_ms": _first_run(timed), "warm_up_runs": len(timed.warm_up_ms)}
        | {"outcome": m.outcome(timed), "state": m.state}
        | timed.summary
        for m in tests
        for timed in m.candidates
    ]
    kinds = {item.name: "Int64" if item.type is int else float for item in fields(Figures)}
    about = "size", "budget_ms", "outcome", "first_run_ms", "warm_up_runs"
    columns = ["measurement", *_CANDIDATE, *about, *kinds, *_CONDITIONS, "state"]
    table = pd.DataFrame(rows, columns=columns).astype(kinds)
    return table.assign(share_within=table["share_within"].map(share_as_judged)).round(6)


def published_latency_detail() -> str:
    known = catalogue("published")["sources"]
    sources = " and ".join(known[name]["title"] for name in catalogue("npus")["latency"]["sources"])
    return f"from {sources}, not measured here: the network alone, in INT8, in the author's builds"


def published_latency_grid() -> Grid:
    published = catalogue("npus")["latency"]
    rows: Rows = []
    for row in published["rows"]:
        name = Cell(row["subject"], swatch=method_colour(row["method"]))
        rows.append([name, *(number(ms, 1) for ms in row["ms"])])
    return make_grid(["Network", *numeric(*published["chips"], unit="ms")], rows)


def _ending(test: LatencyTest, timed: Timed) -> str:
    if timed.error:
        return "then failed"
    return "" if test.is_judged(timed) else "then stopped"


def _first_run(timed: Timed) -> float:
    return timed.warm_up_ms[0] if timed.warm_up_ms else math.nan
