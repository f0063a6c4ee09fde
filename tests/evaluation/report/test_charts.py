"""Charts skip Altair's validation when they are built, so they are validated here."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import altair as alt
import numpy as np
import pandas as pd
import pytest
import vl_convert
from altair.utils import schemapi

from evaluation.analysis.levels import summarise
from evaluation.analysis.results import load_results
from evaluation.metrics import METRICS
from evaluation.profiling.records import LatencyRequest, LatencyTest, Timed
from evaluation.profiling.timing.analysis import analyse
from evaluation.profiling.timing.reading import read_log
from evaluation.report import charts
from evaluation.report.charts.studies import table_chart
from evaluation.report.charts.timing import battery_chart, course_chart, latency_chart
from evaluation.workspace import Workspace
from evaluation.workspace.studies import Plot, Table
from tests.helpers import ROOT
from tests.invented import add_run, twelve_networks

PICKED = {
    "time": ["candidate"],
    "cost": ["candidate"],
    "spread": ["candidate", "sequence", "frame"],
    "motion": ["candidate", "motion"],
    "curves": ["candidate", "frame"],
    "study dots": ["run", "candidate"],
    "study lines": ["run", "candidate"],
}
NAMES = [*PICKED, "latency", "course", "battery"]


def log_of(folder, times_ms):
    steps = np.arange(len(times_ms))
    log = {
        "timestamp": pd.date_range("2026-01-01 12:00", periods=len(steps), freq="s"),
        "total_ms": times_ms,
        "temperature_c": 30 + steps / 200,
        "battery_percent": 90 - steps // 100,
    }
    pd.DataFrame(log).to_csv(folder / "log.csv", index=False)
    return analyse(read_log(folder / "log.csv"), 33.3)


def latency_test():
    methods = ["anvil-s", "rife"]
    candidates = [Timed(method, "int8", "cpu") for method in methods]
    for slowness, timed in enumerate(candidates, 1):
        timed.summarise(list(slowness * np.linspace(15, 25, 100)), 33.3)
    request = LatencyRequest("latency", methods, ["int8"], ["cpu"], (640, 360), 33.3)
    return LatencyTest(request, candidates)


def builders_in(folder):
    random, workspace, psnr = np.random.default_rng(0), Workspace(folder / "home"), METRICS["psnr"]
    run = add_run(workspace, twelve_networks(), random.normal(33, 2, (60, 12)), [20] * 3)
    results = load_results(workspace, [run])
    summary, log = summarise(results, 1), log_of(folder, random.gamma(30, 1, 1800))
    rows = [
        {"method": method, "weights": "starter", "run": 1, "candidate": id, "step": f"step {px}"}
        | {"motion_px": px, "change_db": -id * px, "low": -id * px - 1, "high": -id * px + 1}
        for id, method in enumerate(["anvil-s", "rife"], 1)
        for px in (2, 4, 16)
    ]
    dots, lines = Plot("change_db", "dB", "step"), Plot("change_db", "dB", across="motion_px")
    test = latency_test()
    return {
        "time": lambda: charts.quality_against_time(results, summary, psnr),
        "cost": lambda: charts.precision_cost(results, summary, psnr),
        "spread": lambda: charts.loss_spread(results, psnr),
        "motion": lambda: charts.quality_by_motion(results, psnr, 1),
        "curves": lambda: charts.frame_curves(results.of_sequence(1), psnr, None, 2),
        "study dots": lambda: table_chart(Table("", rows, dots)),
        "study lines": lambda: table_chart(Table("", rows, lines)),
        "latency": lambda: latency_chart(test),
        "course": lambda: course_chart(log),
        "battery": lambda: battery_chart(log),
    }


@pytest.fixture(scope="module")
def builders(tmp_path_factory):
    return builders_in(tmp_path_factory.mktemp("charts"))


def with_rows(chart):
    return chart.spec | {"data": {"values": json.loads(chart.data.to_json(orient="records"))}}


def values_of(key, part):
    """Yield every value that `key` has, at any depth of a specification."""
    if isinstance(part, dict):
        if key in part:
            yield part[key]
        part = list(part.values())
    if isinstance(part, list):
        for child in part:
            yield from values_of(key, child)


@pytest.mark.parametrize("name", NAMES)
def test_a_chart_is_valid_vega_lite_and_draws_its_own_columns(name, builders):
    chart = builders[name]()
    alt.LayerChart.validate(with_rows(chart))
    inline = {key for rows in values_of("values", chart.spec) for row in rows for key in row}
    assert set(values_of("field", chart.spec)) <= {*chart.data, *inline}
    assert "role-mark" in vl_convert.vegalite_to_svg(with_rows(chart))


@pytest.mark.parametrize("name", NAMES)
def test_a_chart_leaves_its_rows_and_its_theme_to_the_page(name, builders):
    assert set(builders[name]().spec) <= {"layer", "encoding", "height"}


@pytest.mark.parametrize(("name", "fields"), PICKED.items())
def test_a_click_reports_the_fields_that_the_page_asks_for(name, fields, builders):
    chart = builders[name]()
    pick = {"name": "pick", "select": {"type": "point", "fields": fields}}
    assert chart.spec["layer"][-1]["params"] == [pick]
    assert set(fields) <= set(chart.data)


def test_threads_build_charts_without_validation_and_leave_altair_as_it_was(builders, monkeypatch):
    validated = []
    monkeypatch.setattr(schemapi, "validate_jsonschema", lambda *a, **_: validated.append(a[0]))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: builders[name](), NAMES * 3))
    assert validated == []
    alt.Scale(zero=False)
    assert validated == [{"zero": False}]


@pytest.mark.parametrize("times_ms", [[0.4] * 50, [20] * 900 + [2000] * 900, [33.3] * 9, [20]])
def test_the_frame_time_axis_holds_every_time_and_never_runs_below_zero(times_ms, tmp_path):
    svg = vl_convert.vegalite_to_svg(with_rows(course_chart(log_of(tmp_path, times_ms))))
    ends = re.search(r"titled 'Frame time \(ms\)'[^\"]* from (\S+) to ([^\"]+)", svg).groups()
    low, high = (float(end.replace("−", "-").replace(",", "")) for end in ends)
    assert 0 <= low <= min(*times_ms, 33.3)
    assert high >= max(*times_ms, 33.3)


def test_the_command_line_runs_without_importing_altair(clip):
    script = (
        "import atexit, sys; from evaluation.cli import main;"
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    command = [sys.executable, "-c", script, "run", clip, "--methods=blend", "--metrics=psnr"]
    imported = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1].split()
    assert "evaluation.cli" in imported
    assert "altair" not in imported
