"""What the charts have in common.

Give `encode` channel objects, such as `alt.X("low:Q")`. A bare string or dictionary makes Altair
search its whole schema, which takes longer than building the rest of the chart.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import altair as alt
import pandas as pd
from altair.utils.schemapi import debug_mode

from evaluation.report.colours import method_colour

Legend = list[tuple[str, str, str]]
_BUILDING = threading.RLock()


@dataclass(frozen=True)
class Chart:
    """A Vega-Lite specification, with its rows beside it so that Altair never converts them."""

    data: pd.DataFrame
    spec: dict[str, Any]


@contextmanager
def unvalidated() -> Iterator[None]:
    """Stop Altair from checking each object against its schema, which the tests do instead.

    The setting belongs to the whole process, so threads take turns and it is put back afterwards.
    """
    with _BUILDING, debug_mode(False):
        yield


def layered(
    data: pd.DataFrame, layers: Sequence[alt.SchemaBase], height: int, **shared: Any
) -> Chart:
    """Draw the layers over one another, with the encoding channels in `shared`."""
    # `alt.layer` would lift a selection to the top, where Streamlit adds fields to it.
    spec = alt.LayerSpec(layers, height=height, encoding=shared or alt.Undefined)
    # The context keeps out Altair's theme and its placeholder for missing data.
    return Chart(data, spec.to_dict(validate=False, context={"top_level": False, "data": None}))


def pickable_points(fields: Sequence[str], size: int, opacity: float) -> alt.Chart:
    """Return points that report `fields` to the app when clicked, as the selection `pick`."""
    points = alt.Chart().mark_point(filled=True, size=size, opacity=opacity, cursor="pointer")
    return points.add_params(alt.selection_point("pick", fields=fields))


def by_method(data: pd.DataFrame, legend: alt.Legend | None = None) -> alt.Color:
    methods = list(data["method"].unique())
    colours = alt.Scale(domain=methods, range=list(map(method_colour, methods)))
    return alt.Color("method:N", scale=colours, legend=legend)


def names_axis(field: str, width: int, order: list[str] | None = None) -> alt.Y:
    """Return an axis with a row for each name. Without `order`, they come as in the data."""
    axis = alt.Axis(labelOverlap=False, labelFlush=False, labelLimit=width)
    return alt.Y(f"{field}:N", title=None, sort=order, axis=axis)


def interval() -> alt.Chart:
    return alt.Chart().mark_rule(strokeWidth=2).encode(alt.X("low:Q"), alt.X2("high"))
