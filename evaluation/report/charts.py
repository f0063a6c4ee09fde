"""Charts, as Vega-Lite specifications. Plain dictionaries build in a fraction of Altair's time.

Every chart has a selection called `pick`, by which the app leads from a mark to its frames.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anvil.quantisation.schemes import PRECISIONS, family
from evaluation.analysis.highlights import MOTION_BINS, by_motion
from evaluation.analysis.losses import changes_from_fp32
from evaluation.analysis.results import Results
from evaluation.records.metric import MetricDescription
from evaluation.report.colours import method_colour

MAX_POINTS = 4000
Spec = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    data: pd.DataFrame
    spec: Spec


def quality_against_time(
    results: Results, summary: pd.DataFrame, metric: MetricDescription
) -> Chart | None:
    data = summary[[metric.column, "time_ms"]].dropna().rename(columns={metric.column: "score"})
    time_axis = _axis("time_ms", "Network time on its device (ms)", ",.0f")
    time_axis["scale"] |= {"type": "log", "nice": False}
    time_axis["axis"] |= {"tickCount": 5}
    encoding = {"x": time_axis, "y": _score_axis(metric)}
    return _chart(results, data.reset_index(names="candidate"), encoding, [])


def precision_cost(
    results: Results, summary: pd.DataFrame, metric: MetricDescription
) -> Chart | None:
    prefix = f"{metric.column}_vs_fp32"
    names = {prefix: "score", f"{prefix}_low": "low", f"{prefix}_high": "high"}
    data = summary[list(names)].rename(columns=names).dropna(subset="score")
    change = _axis("score", f"Change in {metric.heading} from FP32", f"+.{metric.decimals + 1}f")
    change["scale"]["zero"] = True
    encoding = {"x": change, "y": _NAMES_AXIS}
    interval = {
        "mark": {"type": "rule", "strokeWidth": 2},
        "encoding": {"x": {"field": "low", "type": "quantitative"}, "x2": {"field": "high"}},
    }
    return _chart(results, data.reset_index(names="candidate"), encoding, [interval])


def loss_spread(results: Results, metric: MetricDescription) -> Chart | None:
    """Each triplet's change from FP32. Of many, evenly spaced ranks are kept, and both ends."""
    changes = changes_from_fp32(results, metric)
    parts = []
    for id in changes:
        ordered = changes[id].dropna().sort_values()
        count = min(len(ordered), MAX_POINTS // changes.shape[1])
        kept = ordered.iloc[np.linspace(0, len(ordered) - 1, count).astype(int)]
        parts.append(
            pd.DataFrame({"candidate": id, "score": kept}).join(
                results.triplets[["sequence", "frame"]]
            )
        )
    change = _axis("score", f"Change in {metric.heading} from FP32", f"+.{metric.decimals}f")
    encoding = {"x": change, "y": _NAMES_AXIS}
    return _chart(results, pd.concat(parts), encoding, [], 40, ["candidate", "sequence", "frame"])


def quality_by_motion(results: Results, metric: MetricDescription, baseline: int) -> Chart | None:
    """Against the baseline: scores fall so far with motion that their own lines would coincide."""
    names = {f"{metric.column}_delta": "score", metric.column: "mean"}
    data = by_motion(results, baseline).rename(columns=names).dropna(subset="score")
    data = data[["motion", "candidate", "score", "mean", "triplets"]].astype({"motion": str})
    motion = {"field": "motion", "type": "ordinal", "title": "Motion between the inputs (px)"}
    motion_axis = motion | {"sort": MOTION_BINS, "axis": {"labelAngle": 0}}
    encoding = {"x": motion_axis, "y": _score_axis(metric, is_change=True)}
    return _chart(results, data, encoding, [_LINES], 45, ["candidate", "motion"])


def legend(results: Results) -> list[tuple[str, str, str]]:
    """One for all the charts of a page: a glyph, its colour and its meaning."""
    candidates = results.candidates.values()
    methods = [
        ("■", method_colour(name), name) for name in dict.fromkeys(c.method for c in candidates)
    ]
    kinds = {family(c.precision): " (emulated)" * (c.arithmetic == "emulated") for c in candidates}
    return methods + [
        (_GLYPHS[name], "", name + kinds[name]) for name in PRECISIONS if name in kinds
    ]


def frame_curves(results: Results, metric: MetricDescription, baseline: int | None) -> Chart | None:
    """One sequence. A long one keeps each stretch's worst frame, so that no failure is hidden."""
    counted = results.counted
    scores = counted.values[metric.column]
    if baseline is not None:
        scores = scores.sub(scores[baseline], axis=0)
    data = scores.rename_axis(index="triplet", columns="candidate").stack().dropna()
    table = (
        pd.DataFrame({"score": data}).reset_index().join(counted.triplets["frame"], on="triplet")
    )
    if len(table) > MAX_POINTS:
        stretch = pd.cut(table["frame"], max(MAX_POINTS // len(results.candidates), 1))
        gains = (table["score"] * metric.sign).groupby([table["candidate"], stretch], observed=True)
        table = table.loc[gains.idxmin()]
    frame_axis = _axis("frame", "Frame", "d") | {"axis": {"tickMinStep": 1, "format": "d"}}
    frame_axis["scale"]["nice"] = False
    size = 45 if len(scores) < 60 else 10
    encoding = {"x": frame_axis, "y": _score_axis(metric, is_change=baseline is not None)}
    return _chart(results, table, encoding, [_LINES], size, ["candidate", "frame"])


_NAMES_AXIS = {
    "field": "label",
    "type": "nominal",
    "title": None,
    "sort": None,
    "axis": {"labelOverlap": False, "labelFlush": False, "labelLimit": 220},
}
_LINES = {
    "mark": {"type": "line", "strokeWidth": 1.5},
    "encoding": {
        "detail": {"field": "candidate"},
        "strokeDash": {
            "field": "precision",
            "type": "nominal",
            "scale": {"domain": list(PRECISIONS), "range": [[1, 0], [6, 3], [2, 2]]},
            "legend": None,
        },
    },
}
_GLYPHS = dict(zip(PRECISIONS, "●◆▲", strict=True))
_SHAPES = dict(zip(PRECISIONS, ("circle", "diamond", "triangle-up"), strict=True))


def _chart(
    results: Results,
    data: pd.DataFrame,
    encoding: Spec,
    under: list[Spec],
    size: int = 110,
    picked: list[str] | None = None,
) -> Chart | None:
    if data.empty:
        return None
    ids = data["candidate"]
    data = data.assign(
        method=ids.map({id: c.method for id, c in results.candidates.items()}),
        precision=ids.map(
            {id: family(c.precision) or "fp32" for id, c in results.candidates.items()}
        ),
        label=ids.map(results.labels),
        about=ids.map({id: results.full_label(id) for id in results.candidates}),
    )
    methods = list(dict.fromkeys(data["method"]))
    precisions = [name for name in PRECISIONS if name in set(data["precision"])]
    colour = {"domain": methods, "range": [method_colour(method) for method in methods]}
    shapes = {"domain": precisions, "range": [_SHAPES[name] for name in precisions]}
    tooltip = [{"field": "about", "title": "Candidate"}]
    tooltip += [
        {name: axis[name] for name in ("field", "title", "format") if name in axis}
        for axis in encoding.values()
        if axis["title"]
    ]
    if "mean" in data:
        tooltip.append({"field": "mean", "title": "Mean score", "format": ".4~f"})
        tooltip.append({"field": "triplets", "title": "Triplets"})
    points = {
        "mark": {
            "type": "point",
            "filled": True,
            "size": size,
            "opacity": 0.9,
            "cursor": "pointer",
        },
        "params": [
            {"name": "pick", "select": {"type": "point", "fields": picked or ["candidate"]}}
        ],
        "encoding": {
            "shape": {
                "field": "precision",
                "type": "nominal",
                "scale": shapes,
                "legend": None,
            },
            "tooltip": tooltip,
        },
    }
    axes = {
        name: {k: v for k, v in axis.items() if k != "format"} for name, axis in encoding.items()
    }
    axes["color"] = {"field": "method", "type": "nominal", "scale": colour, "legend": None}
    return Chart(data, {"height": 290, "encoding": axes, "layer": [*under, points]})


def _axis(field: str, title: str, number_format: str) -> Spec:
    axis = {"field": field, "type": "quantitative", "title": title, "format": number_format}
    # Left to itself, an axis with a single value prints every digit of it.
    return axis | {"scale": {"zero": False, "padding": 12}, "axis": {"format": ",.4~r"}}


def _score_axis(metric: MetricDescription, is_change: bool = False) -> Spec:
    return _axis("score", "Change in " * is_change + metric.heading, f".{metric.decimals}f")
