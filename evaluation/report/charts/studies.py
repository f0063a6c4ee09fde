"""Charts of a study's tables."""

import textwrap

import altair as alt
import pandas as pd

from evaluation.report.charts import parts
from evaluation.report.findings import LINK_FIELDS, named_column
from evaluation.workspace.studies import Table

_TITLE_CHARACTERS = 32
"""As many as fit under a chart that stands beside its table."""


@parts.unvalidated()
def table_chart(table: Table) -> parts.Chart | None:
    """Draw what the table's `plot` asks for. A click on a point reports its run and candidate."""
    plot = table.plot
    if plot is None or not table.rows:
        return None
    data = pd.DataFrame(table.rows)
    data = data.groupby("method", sort=False).head(plot.most) if plot.most else data
    value, scale = f"{plot.value}:Q", alt.Scale(padding=10)
    drawn = data.filter([plot.value, "low", "high"]).melt()["value"].dropna().unique()
    if len(drawn) == 1:
        scale = alt.Scale(domain=[drawn[0] - 2, drawn[0] + 2])  # or the axis has no length
    tips = [alt.Tooltip("method:N"), alt.Tooltip("weights:N"), alt.Tooltip(value, format=".3f")]
    fields = [name for name in LINK_FIELDS if name in data]
    points = parts.pickable_points(fields, size=80, opacity=1).encode(tooltip=tips)
    if plot.across:
        column = named_column(plot.across, numeric=True)
        title = f"{column.title} ({column.detail})"
        x = alt.X(f"{plot.across}:O", title=title, sort=None, axis=alt.Axis(labelAngle=0))
        y = alt.Y(value, title=plot.title, scale=scale)
        colour = parts.by_method(data, alt.Legend(title=None, orient="top", symbolOpacity=1))
        lines = alt.Chart().mark_line().encode(alt.Detail("candidate:N"))
        layers = [lines, points]
        if plot.series:
            data, log = (
                data.dropna(subset=plot.across),
                alt.Scale(type="log", nice=False, padding=15),
            )
            x = alt.X(f"{plot.across}:Q", title=title, scale=log, axis=alt.Axis(tickCount=6))
            series = f"{plot.series}:N"
            legend = alt.Legend(title=None, orient="bottom", symbolFillColor="gray")
            lines = (
                alt.Chart().mark_line().encode(detail=[alt.Detail(series), alt.Detail("weights:N")])
            )
            bars = alt.Chart().mark_rule(strokeWidth=2, opacity=0.4)
            points = points.encode(alt.Shape(series, legend=legend))
            layers = [bars.encode(alt.Y("low:Q"), alt.Y2("high")), lines, points]
        return parts.layered(data, layers, 460 if plot.series else 320, x=x, y=y, color=colour)

    shown = data["method"] if plot.label == "method" else data["method"] + ": " + data[plot.label]
    for name in ("weights", "candidate"):  # several checkpoints must not share a line
        if shown.duplicated().any():
            shown = shown + " (" + data[name].astype(str) + ")"
    heading = textwrap.wrap(plot.title, _TITLE_CHARACTERS)
    x, y = alt.X(value, title=heading, scale=scale), parts.names_axis("shown", 320, list(shown))
    layers = [parts.interval(), points] if "low" in data else [points]
    data = data.assign(shown=shown)
    height = 60 + 20 * (len(data) + len(heading))
    return parts.layered(data, layers, height, x=x, y=y, color=parts.by_method(data))
