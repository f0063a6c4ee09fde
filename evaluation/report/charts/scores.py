"""Charts of a run's scores. A click on a point leads the app to that point's frames."""

from collections.abc import Sequence
from typing import TypeVar

import altair as alt
import numpy as np
import pandas as pd

from anvil.quantisation.schemes import PRECISIONS, family
from evaluation.analysis.highlights import MOTION_BINS, by_motion
from evaluation.analysis.losses import changes_from_fp32
from evaluation.analysis.results import Results
from evaluation.analysis.times import by_time
from evaluation.records.metric import MetricDescription
from evaluation.report.charts import frontier, parts
from evaluation.report.charts.parts import Chart, Legend, unvalidated
from evaluation.report.choosing import Choice
from evaluation.report.colours import method_colour

MAX_POINTS = 4000
_NUMBERS_ON_A_LINE = 8
_GLYPHS = dict(zip(PRECISIONS, "●◆▲▼", strict=True))
_SHAPES = dict(zip(PRECISIONS, ("circle", "diamond", "triangle-up", "triangle-down"), strict=True))
_LOSS = "Change in {} from FP32"
_Axis = TypeVar("_Axis", alt.X, alt.Y)


@unvalidated()
def quality_against_time(
    results: Results, summary: pd.DataFrame, metric: MetricDescription, choice: Choice | None = None
) -> Chart | None:
    """Draw one kind of input, by the choice's measured times if it has any, else by the run's."""
    data = summary.loc[list(results.candidates), [metric.column, "time_ms"]]
    data = data.rename(columns={metric.column: "score"})
    title, budget_ms = "Network time during the run, on shared cores (ms)", None
    if choice and choice.latencies:
        data["time_ms"] = pd.Series({id: one.median_ms for id, one in choice.latencies.items()})
        title, budget_ms = f"Measured time of a span on {choice.device} (ms)", choice.budget_ms
    elif len(runs := results.timed_runs) > 1:  # only the times of one run were measured together
        data = data[summary["run"][data.index] == max(runs)]
        title = f"{title}, run {max(runs)} only"
    data = data[data["time_ms"] > 0].dropna().reset_index(names="candidate")
    if data.empty:
        return None
    x, time = _axis(alt.X, "time_ms", title, ",.1f")
    y, score = _score(metric, is_change=False)
    times, scores = frontier.domains(data, metric, budget_ms)
    x["scale"] = alt.Scale(type="log", domain=list(times), nice=False)
    y["scale"], x["axis"].tickCount = alt.Scale(domain=list(scores), nice=False, zero=False), 5
    names = {id: results.short_label(id) for id in results.candidates}
    data = data.assign(
        name=data["candidate"].map(names), frontier=frontier.on_frontier(data, metric)
    )
    data = frontier.with_labels(data, times, scores)
    return _chart(results, data, x, y, [time, score], frontier.layers(times, scores, budget_ms))


@unvalidated()
def precision_cost(
    results: Results, summary: pd.DataFrame, metric: MetricDescription
) -> Chart | None:
    prefix = f"{metric.column}_vs_fp32"
    names = {prefix: "score", f"{prefix}_low": "low", f"{prefix}_high": "high"}
    data = summary[list(names)].rename(columns=names).dropna(subset="score")
    x, change = _axis(alt.X, "score", _LOSS.format(metric.heading), f"+.{metric.decimals + 1}f")
    x["scale"].zero = True
    # A label that is flush with the end of the axis is cut off at the edge of its column.
    x["scale"].nice, x["axis"].labelFlush, x["axis"].tickCount = False, False, 5
    y = parts.names_axis("label", 220)
    return _chart(results, data.reset_index(names="candidate"), x, y, [change], [parts.interval()])


@unvalidated()
def loss_spread(results: Results, metric: MetricDescription) -> Chart | None:
    """Draw each triplet's change from FP32. Of many, keep evenly spaced ranks and both ends."""
    changes = changes_from_fp32(results, metric)
    kept = []
    for id in changes:
        ordered = changes[id].dropna().sort_values()
        count = min(len(ordered), MAX_POINTS // changes.shape[1])
        ranks = np.linspace(0, len(ordered) - 1, count).astype(int)
        kept.append(pd.DataFrame({"candidate": id, "score": ordered.iloc[ranks]}))
    data = pd.concat(kept).join(results.triplets[["sequence", "frame"]])
    x, change = _axis(alt.X, "score", _LOSS.format(metric.heading), f"+.{metric.decimals}f")
    y = parts.names_axis("label", 220)
    return _chart(results, data, x, y, [change], size=40, picked=["sequence", "frame"])


@unvalidated()
def quality_by_motion(results: Results, metric: MetricDescription, baseline: int) -> Chart | None:
    """Draw changes from the baseline, because lines of the scores themselves would coincide."""
    names = {f"{metric.column}_delta": "score", metric.column: "mean"}
    data = by_motion(results, baseline).rename(columns=names).dropna(subset="score")
    data = data[["motion", "candidate", "score", "mean", "triplets"]].astype({"motion": str})
    title = "Motion between the inputs (px)"
    x = alt.X("motion:O", title=title, sort=MOTION_BINS, axis=alt.Axis(labelAngle=0))
    y, score = _score(metric, is_change=True)
    tips = [alt.Tooltip("motion:O", title=title), score]
    tips.append(alt.Tooltip("mean:Q", title="Mean score", format=".4~f"))
    tips.append(alt.Tooltip("triplets:N", title=f"{results.noun.title()}s"))
    data = _stacked(results, data)
    return _chart(results, data, x, y, tips, [_lines()], size=45, picked=["motion"])


@unvalidated()
def quality_by_time(results: Results, metric: MetricDescription, baseline: int) -> Chart | None:
    """None at factor 2, where every frame is halfway."""
    data = (
        by_time(results, baseline).rename(columns={metric.column: "score"}).dropna(subset="score")
    )
    if data["t"].nunique() < 2:
        return None
    x, time = _axis(alt.X, "t", "t, from the first input to the last", ".3~f")
    x["scale"].domain = [0, 1]
    y, score = _score(metric, is_change=False)
    tips = [time, score, alt.Tooltip("t_rule:N", title="Reached")]
    data = _stacked(results, data[["t", "t_rule", "candidate", "score"]])
    return _chart(results, data, x, y, tips, [_lines()], size=45, picked=["t"])


def legend(results: Results) -> Legend:
    """Return the glyphs, colours and meanings that all the charts of a page share."""
    candidates = results.candidates.values()
    methods = dict.fromkeys(c.method for c in candidates)
    is_emulated = {family(c.precision): c.arithmetic.startswith("emulated") for c in candidates}
    return (
        [("■", method_colour(name), name) for name in methods]
        + list(dict.fromkeys(_checkpoints(results).values()))
        + [
            (glyph, "", f"{name} (emulated)" if is_emulated[name] else name)
            for name, glyph in _GLYPHS.items()
            if name in is_emulated
        ]
        + [
            ("●", f"rgba(128, 128, 128, {fill})", f"{kind} inputs")
            for kind, fill in _fills(results).items()
        ]
    )


def _checkpoints(results: Results) -> dict[int, tuple[str, str, str]]:
    """The checkpoints of one method share its colour, so their lines are numbered.

    Return the legend's entry for each candidate whose method has several.
    """
    entries = {}
    for id, candidate in results.candidates.items():
        kin = (c for c in results.candidates.values() if c.method == candidate.method)
        files = {c.weights_sha256: c.weights for c in kin if c.weights}
        if len(files) > 1 and candidate.weights:
            digest, method = candidate.weights_sha256, candidate.method
            name = files[digest] if len(set(files.values())) == len(files) else digest[:6]
            number = list(files).index(digest) + 1
            entries[id] = str(number), method_colour(method), f"{method} {name}"
    return entries


def _fills(results: Results) -> dict[str, float]:
    """Colour is the method's and shape the precision's, so kinds of input differ in opacity."""
    kinds = results.inputs
    fills = np.linspace(1, 0.35, len(kinds)).round(2).tolist()
    return dict(zip(kinds, fills, strict=True)) if len(kinds) > 1 else {}


@unvalidated()
def frame_curves(
    results: Results, metric: MetricDescription, baseline: int | None, focus: int | None = None
) -> Chart | None:
    """Draw one sequence. A long one keeps each stretch's worst frame, so no failure is hidden.

    The line of the candidate in `focus` is bold and lies on top, where it takes the clicks.
    """
    counted = results.counted
    scores = counted.scores(metric.column, baseline)
    stacked = scores.rename_axis(index="triplet", columns="candidate").stack().dropna()
    data = pd.DataFrame({"score": stacked}).reset_index()
    table = data.join(counted.triplets["frame"], on="triplet")
    if len(table) > MAX_POINTS:
        stretch = pd.cut(table["frame"], max(MAX_POINTS // len(results.candidates), 1))
        gains = (table["score"] * metric.sign).groupby([table["candidate"], stretch], observed=True)
        table = table.loc[gains.idxmin()]
    x, frame = _axis(alt.X, "frame", "Frame", "d")
    x["scale"].nice, x["axis"] = False, alt.Axis(tickMinStep=1, format="d")
    y, score = _score(metric, is_change=baseline is not None)
    size = 45 if len(scores) < 60 else 10
    table = _stacked(results, table, focus)
    return _chart(results, table, x, y, [frame, score], [_lines(focus)], size, ["frame"], focus)


def _stacked(results: Results, data: pd.DataFrame, focus: int | None = None) -> pd.DataFrame:
    """Number the checkpoints' lines, and put FP32 over the precisions that coincide with it."""
    if numbers := {id: entry[0] for id, entry in _checkpoints(results).items()}:
        lines = data.groupby("candidate")["candidate"]
        is_marked = lines.cumcount() % np.ceil(lines.transform("size") / _NUMBERS_ON_A_LINE) == 0
        data = data.assign(checkpoint=data["candidate"].map(numbers).where(is_marked).fillna(""))
    heights = {
        id: (c.precision == "fp32") + 2 * (id == focus) for id, c in results.candidates.items()
    }
    return data.sort_values("candidate", key=lambda ids: ids.map(heights), kind="stable")


def _chart(
    results: Results,
    data: pd.DataFrame,
    x: alt.X,
    y: alt.Y,
    tips: list[alt.Tooltip],
    under: Sequence[alt.Chart] = (),
    size: int = 110,
    picked: Sequence[str] = (),
    focus: int | None = None,
) -> Chart | None:
    """Draw a point for each row. A click reports its candidate and the `picked` fields."""
    if data.empty:
        return None
    ids, candidates = data["candidate"], results.candidates
    data = data.assign(
        method=ids.map({id: c.method for id, c in candidates.items()}),
        precision=ids.map({id: family(c.precision) or "fp32" for id, c in candidates.items()}),
        label=ids.map(results.labels),
        about=ids.map({id: results.full_label(id) for id in candidates}),
    )
    shapes = alt.Scale(domain=list(_SHAPES), range=list(_SHAPES.values()))
    points = parts.pickable_points(["candidate", *picked], size, opacity=0.9).encode(
        shape=alt.Shape("precision:N", scale=shapes, legend=None),
        tooltip=[alt.Tooltip("about:N", title="Candidate"), *tips],
    )
    if focus is not None:
        points = points.encode(
            size=alt.SizeValue(size, condition=_in_focus(focus, 2.5 * size)),
            opacity=alt.OpacityValue(0.55, condition=_in_focus(focus, 1)),
        )
    shared: dict[str, object] = {"x": x, "y": y, "color": parts.by_method(data)}
    if fills := _fills(results):
        data = data.assign(fill=ids.map({id: fills[c.input] for id, c in candidates.items()}))
        shared["fillOpacity"] = alt.FillOpacity("fill:Q", scale=None, legend=None)
        shared["strokeOpacity"] = alt.StrokeOpacity("fill:Q", scale=None, legend=None)
    if "checkpoint" in data:
        numbers = alt.Chart().mark_text(dy=-10, fontSize=12, fontWeight="bold", aria=False)
        under = [*under, numbers.encode(alt.Text("checkpoint:N"))]
    return parts.layered(data, [*under, points], 290, **shared)


def _lines(focus: int | None = None) -> alt.Chart:
    dashes = alt.Scale(domain=PRECISIONS, range=[[1, 0], [6, 3], [2, 2], [7, 2, 2, 2]])
    by_precision = alt.StrokeDash("precision:N", scale=dashes, legend=None)
    lines = alt.Chart().mark_line().encode(by_precision, alt.Detail("candidate:N"))
    if focus is None:
        return lines.mark_line(strokeWidth=1.5)
    return lines.encode(
        strokeWidth=alt.StrokeWidthValue(1.2, condition=_in_focus(focus, 3)),
        opacity=alt.OpacityValue(0.55, condition=_in_focus(focus, 1)),
    )


def _in_focus(focus: int, value: float) -> alt.ConditionalPredicateValueDefnumberExprRef:
    test = f"datum.candidate == {focus:d}"
    return alt.ConditionalPredicateValueDefnumberExprRef(test=test, value=value)


def _axis(channel: type[_Axis], field: str, title: str, digits: str) -> tuple[_Axis, alt.Tooltip]:
    """Return a numeric axis, and a tooltip that shows its value in the format `digits`."""
    # Left to itself, an axis with a single value prints every digit of it.
    scale, axis = alt.Scale(zero=False, padding=12), alt.Axis(format=",.4~r")
    tip = alt.Tooltip(f"{field}:Q", title=title, format=digits)
    return channel(f"{field}:Q", title=title, scale=scale, axis=axis), tip


def _score(metric: MetricDescription, is_change: bool) -> tuple[alt.Y, alt.Tooltip]:
    title = f"Change in {metric.heading}" if is_change else metric.heading
    return _axis(alt.Y, "score", title, f".{metric.decimals}f")
