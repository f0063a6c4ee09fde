"""Charts of times against a budget: those of a timing log, and those of a latency test."""

from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from evaluation.profiling.records import LatencyTest
from evaluation.profiling.timing.analysis import Analysis
from evaluation.profiling.timing.budget import UNFINISHED, share_as_judged
from evaluation.profiling.timing.reading import BATTERY, TEMPERATURE
from evaluation.report.charts import parts
from evaluation.report.latency import latency_frame
from evaluation.report.timing import TIME_TITLES

_BLUE, _ORANGE, _GREEN, _RED, _GREY = "#2f8fe0", "#ee7a2b", "#1fa583", "#e5484d", "#8d96a3"
_MINUTES_FROM_SECONDS = 180


@parts.unvalidated()
def latency_chart(test: LatencyTest) -> parts.Chart | None:
    """Draw each candidate's median, on a line from its fastest run to its slowest."""
    data = latency_frame([test]).dropna(subset="median_ms")
    if data.empty:
        return None
    drawn = [test.candidates[row] for row in data.index]
    data["label"] = [t.label + ("" if test.is_judged(t) else f", {UNFINISHED}") for t in drawn]
    times = ["median_ms", "p95_ms", "p99_ms", "max_ms"]
    title = "Network time (ms): fastest, median and slowest"
    x = partial(alt.X, title=title, axis=alt.Axis(tickCount=10))
    y = alt.Y("label:N", title=None, sort=None, axis=alt.Axis(labelLimit=300))
    rows = alt.Chart().encode(y, parts.by_method(data), tooltip=_time_tips(*times))
    layers = (
        rows.mark_rule(strokeWidth=2).encode(x("min_ms:Q"), alt.X2("max_ms")),
        rows.mark_point(filled=True, size=110, opacity=1).encode(x("median_ms:Q")),
        _budget(alt.XDatum(test.request.budget_ms), y=4, dx=5),
    )
    shown = data[["label", "method", "min_ms", *times]]
    return parts.layered(shown, layers, height=90 + 30 * len(data))


@parts.unvalidated()
def course_chart(analysis: Analysis) -> parts.Chart:
    """Draw frame times over the log, with its phases, and the temperature on a second axis."""
    data, x = _over_time(analysis, pd.concat([analysis.course, analysis.readings]))
    data["share_within"] = data["share_within"].map(partial(share_as_judged, decimals=4))
    # Vega's own padding would carry the axis below zero, so the margin is added here.
    drawn = pd.Series([analysis.budget_ms, data["median_ms"].min(), data["p95_ms"].max()])
    margin = 0.06 * (drawn.max() - drawn.min()) or 1
    scale = alt.Scale(domain=[max(drawn.min() - margin, 0), drawn.max() + margin], nice=True)
    y = alt.Y("median_ms:Q", title="Frame time (ms)", scale=scale)
    tips = [alt.Tooltip("at:Q", title=x["title"], format=".1f")]
    tips += _time_tips("median_ms", "p95_ms", "max_ms")
    tips.append(alt.Tooltip("share_within:Q", title="Within", format=".2%"))
    tips.append(alt.Tooltip("frames:N", title="Frames"))
    timed = alt.Chart().transform_filter("isValid(datum.median_ms)").encode(x=x, y=y)
    starts, _ = _over_time(analysis, analysis.phases.rename(columns={"from_s": "at_s"}))
    rows: Any = starts[["name", "at"]].to_dict("records")
    phases = alt.Chart(alt.InlineData(rows, name="phases")).encode(x=x)
    frames = [
        timed.mark_area(color=_BLUE, opacity=0.25).encode(alt.Y2("p95_ms")),
        timed.mark_line(color=_BLUE, strokeWidth=1.5),
        timed.mark_circle(color=_BLUE, size=16).encode(tooltip=tips),
        phases.mark_rule(color=_GREY, opacity=0.6),
        phases.mark_text(color=_GREY, align="left", dx=4, y=-7).encode(alt.Text("name:N")),
        _budget(alt.YDatum(analysis.budget_ms), x=4, dy=-7),
    ]
    layers: list[alt.SchemaBase] = [alt.LayerSpec(frames)]
    if data[TEMPERATURE].count():
        layers.append(_reading(TEMPERATURE, "Temperature (°C)", _ORANGE, x))
    two_axes = alt.Resolve(scale=alt.ScaleResolveMap(y="independent"))
    return parts.layered(data, [alt.LayerSpec(layers, resolve=two_axes)], height=320)


def course_legend(analysis: Analysis) -> parts.Legend:
    entries = [("━", _BLUE, "median"), ("■", _BLUE + "55", "up to p95"), ("┅", _RED, "budget")]
    if analysis.readings[TEMPERATURE].count():
        entries.append(("━", _ORANGE, "temperature"))
    return entries


@parts.unvalidated()
def battery_chart(analysis: Analysis) -> parts.Chart | None:
    data, x = _over_time(analysis, analysis.readings)
    if data[BATTERY].count() < 2:
        return None
    return parts.layered(data, [_reading(BATTERY, "Battery (%)", _GREEN, x)], height=320)


def _budget(budget_ms: alt.XDatum | alt.YDatum, **label_place: Any) -> alt.LayerSpec:
    """Mark the budget with a labelled line across its axis."""
    place, text = alt.Chart().encode(budget_ms), f"{budget_ms['datum']:g} ms"
    label = place.mark_text(text=text, color=_RED, align="left", **label_place)
    rule = place.mark_rule(color=_RED, strokeDash=[5, 4])
    return alt.LayerSpec([rule, label], data=alt.InlineData([{}]))


def _time_tips(*fields: str) -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{name}:Q", title=TIME_TITLES[name], format=",.3~f") for name in fields]


def _over_time(analysis: Analysis, table: pd.DataFrame) -> tuple[pd.DataFrame, alt.X]:
    """Return the table with its times in a fitting unit as `at`, and the axis for them."""
    span = analysis.phases["to_s"].max()
    unit, seconds = ("Minutes", 60) if span >= _MINUTES_FROM_SECONDS else ("Seconds", 1)
    x = alt.X("at:Q", title=unit, scale=alt.Scale(nice=False))
    return table.assign(at=table["at_s"].clip(0, span) / seconds).reset_index(drop=True), x


def _reading(field: str, title: str, colour: str, x: alt.X) -> alt.Chart:
    line = alt.Chart().mark_line(color=colour, strokeWidth=2, tooltip=True)
    y = alt.Y(f"{field}:Q", title=title, scale=alt.Scale(zero=False))
    return line.transform_filter(f"isValid(datum.{field})").encode(x=x, y=y)
