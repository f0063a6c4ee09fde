"""What surrounds every page: the navigation, and a last guard against tracebacks."""

import gc
import os
from threading import Timer
from uuid import uuid4

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from anvil.errors import AnvilError, one_line
from evaluation.ui import blocks, forms
from evaluation.ui.address import HOME, link
from evaluation.ui.server import ASSETS

_COLLECT_AFTER_SECONDS = 0.2
PAGES = {
    HOME: "Results",
    "sequences": "Sequences",
    "frames": "Frames",
    "blind": "Blind test",
    "evaluate": "Evaluate",
    "quantisation": "Quantisation",
    "devices": "Devices",
    "studies": "Studies",
    "watch": "Watch",
}


def show(page: StreamlitPage) -> None:
    st.set_page_config(f"{page.title} · anvil-eval", ASSETS / "icon.svg", layout="wide")
    st.html(ASSETS / "page.css")
    name = st.session_state["page"] = page.url_path or HOME
    forms.forget_dialog()
    with st.container():
        run = st.query_params.get_all("run")  # with none named, the tabs follow the newest
        tabs = [(title, link(other, run=run), other == name) for other, title in PAGES.items()]
        blocks.show("navigation", "navigation", tabs)
        if target := st.session_state.pop("go_to", None):
            blocks.mount("markup", "go_to_link", {"goTo": target, "once": uuid4().hex})
    try:
        page.run()
    except Exception as error:
        if os.environ.get("ANVIL_EVAL_DEBUG") and not isinstance(error, AnvilError):
            raise
        blocks.say("page_error", [one_line(error)], "error")
    # A page holds its tables in cycles. Later, so that the browser is not kept waiting for it.
    collector = Timer(_COLLECT_AFTER_SECONDS, gc.collect)
    collector.daemon = True
    collector.start()
