"""The layers that make a scatter of quality against time readable: the frontier and labels."""

import altair as alt
import numpy as np
import pandas as pd

from evaluation.records.metric import MetricDescription
from evaluation.report.charts.labels import place_labels

WIDTH, HEIGHT = 700, 200
"""The least room that the plot gets, in pixels. With more, the labels only move apart."""
_GREY, _RED = "#8a93a3", "#e5484d"
Domain = tuple[float, float]


def on_frontier(data: pd.DataFrame, metric: MetricDescription) -> "pd.Series[bool]":
    """Mark the rows that no faster one equals or beats."""
    gains = data.assign(gain=data["score"] * metric.sign)
    ordered = gains.sort_values(["time_ms", "gain"], ascending=[True, False])["gain"]
    return (ordered > ordered.cummax().shift(fill_value=-np.inf)).reindex(data.index)


def domains(
    data: pd.DataFrame, metric: MetricDescription, budget_ms: float | None
) -> tuple[Domain, Domain]:
    times = [*data["time_ms"], *([budget_ms] if budget_ms else [])]
    margin = max((max(times) / min(times)) ** 0.22, 1.15)
    low, high = data["score"].min(), data["score"].max()
    # A gap that the table rounds away must not fill the chart's height.
    half = max(0.6 * (high - low), 10 * 10.0**-metric.decimals)
    middle = (low + high) / 2
    return (min(times) / margin, max(times) * margin), (middle - half, middle + half)


def with_labels(data: pd.DataFrame, times: Domain, scores: Domain) -> pd.DataFrame:
    """Add where each row's `name` is written. Those on the `frontier` get the first choice."""
    data = data.sort_values(["frontier", "score"], ascending=False)
    stretch, rise = np.log(times[1] / times[0]), scores[1] - scores[0]
    xs = WIDTH * np.log(data["time_ms"] / times[0]) / stretch
    ys = HEIGHT * (scores[1] - data["score"]) / rise
    points = list(zip(xs, ys, strict=True))
    steps = sorted(points[: data["frontier"].sum()])
    steps.append((WIDTH, steps[-1][1]))
    placed = place_labels(points, list(data["name"]), WIDTH, HEIGHT, steps)
    x, y, align = map(np.array, zip(*placed, strict=True))
    at_time, at_score = times[0] * np.exp(x / WIDTH * stretch), scores[1] - y / HEIGHT * rise
    return data.assign(name_x=at_time, name_y=at_score, align=align)


def layers(times: Domain, scores: Domain, budget_ms: float | None) -> list[alt.Chart]:
    grey, plain = alt.ColorValue(_GREY), alt.Chart()
    steps = plain.mark_line(
        interpolate="step-after", strokeWidth=1.5, strokeDash=[5, 3], aria=False
    )
    leaders = plain.mark_rule(strokeWidth=0.7, aria=False)
    names = plain.mark_text(align=alt.ExprRef("datum.align"), fontSize=11, aria=False)
    onwards = plain.mark_rule(strokeDash=[5, 3], strokeWidth=1.5, aria=False)
    last = onwards.transform_filter("datum.frontier").transform_joinaggregate(last="max(time_ms)")
    placed = "isValid(datum.name_x)"
    drawn = [
        steps.encode(color=grey).transform_filter("datum.frontier"),
        last.transform_filter("datum.time_ms == datum.last").encode(
            x2=alt.X2Datum(times[1]), color=grey
        ),
        leaders.encode(alt.X2("name_x"), alt.Y2("name_y"), color=grey).transform_filter(placed),
        names.encode(
            alt.X("name_x:Q"),
            alt.Y("name_y:Q"),
            alt.Text("name:N"),
            color=alt.ColorValue("currentColor"),
        ).transform_filter(placed),
    ]
    if budget_ms:
        once = plain.transform_sample(1)
        at = {"x": alt.XDatum(budget_ms), "y": alt.YDatum(scores[1]), "color": alt.ColorValue(_RED)}
        caption = once.mark_text(align="left", baseline="top", dx=4, fontSize=11, aria=False)
        drawn.append(once.mark_rule(aria=False).encode(y2=alt.Y2Datum(scores[0]), **at))
        drawn.append(caption.encode(text=alt.TextValue("budget"), **at))
    return drawn
