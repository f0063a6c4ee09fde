"""Putting the report's blocks and charts on a page.

Streamlit renders Markdown in most of its elements, and would fetch an image named in a file's name.
Whatever may hold a user's text therefore goes through `show`, whose templates escape it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import pandas as pd
import streamlit as st
from markupsafe import escape

from anvil.errors import AnvilError, one_line
from anvil.messages import Notice, as_fields
from evaluation.layout import workspace_folder
from evaluation.outputs.tables import csv_bytes
from evaluation.report.markup import TEMPLATES, block
from evaluation.ui.server import ASSETS
from evaluation.uploads import by_name

if TYPE_CHECKING:  # a page without charts need not wait for Altair
    from evaluation.report.charts.parts import Chart

FIELDS = {
    "tool": "Tools",
    "calibrate": "Calibrate on",
    "candidate": "Results",
    "fps": "Frames per second",
    "limit": "Triplets per sequence",
    "precision": "Precisions",
    "slow": "Times as long",
    "soc": "SoC",
    "until": "Stop once the ranking is settled",
    "weights/own": "Your weights",
    "yuv-size": "Size of raw .yuv",
}
"""The labels of options, where they are more than the name. See Note [Options in messages]."""
_FIELDS_BY_PAGE = {"watch": {"weights/own": "Weights"}}


@cache
def component(name: str, _runtime: object) -> Callable[..., Any]:
    """A component whose code is assets/NAME.js. Each Streamlit runtime has its own registry."""
    sheets = TEMPLATES / "blocks.css", ASSETS / f"{name}.css"
    css = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    script = (ASSETS / f"{name}.js").read_text(encoding="utf-8")
    return st.components.v2.component(name, html='<div class="blocks"></div>', css=css, js=script)


def mount(name: str, key: str, data: object) -> None:
    component(name, st.runtime.get_instance())(key=key, data=data)


def show(key: str, macro: str, *values: object, **options: object) -> None:
    folder = str(escape(workspace_folder().absolute()))
    html = by_name(str(block(macro, *values, **options)), folder)
    labels = FIELDS | _FIELDS_BY_PAGE.get(st.session_state.get("page", ""), {})
    mount("markup", key, {"html": as_fields(html, labels)})


def say(key: str, lines: Sequence[str | Notice], kind: str = "plain") -> None:
    if lines:
        show(key, "messages", lines, kind)


@contextmanager
def refusing(key: str) -> Iterator[None]:
    """If the block is refused, say why in its place, and go on with the page."""
    try:
        yield
    except AnvilError as error:
        say(key, [one_line(error)], "error")


def download(title: str, make: Callable[[], bytes], name: str, **looks: Any) -> None:
    """A button whose file is made only when it is pressed."""
    st.download_button(title, make, name, on_click="ignore", **looks)


def download_csv(stem: str, table: Callable[[], pd.DataFrame]) -> None:
    download("Download CSV", lambda: csv_bytes(table()), f"{stem}.csv", mime="text/csv")


def chart(key: str, drawn: "Chart | None", if_empty: str, leads_to: Callable[..., str]) -> None:
    """`leads_to` takes the fields of a clicked mark, and returns a link."""
    if drawn is None:
        st.caption(if_empty)
        return

    def follow() -> None:
        if picked := st.session_state[key].selection.get("pick"):
            st.session_state["go_to"] = leads_to(**picked[0])

    st.vega_lite_chart(drawn.data, drawn.spec, key=key, on_select=follow, width="stretch")
