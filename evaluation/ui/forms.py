"""What the forms share: fields that keep their values, and buttons that start one job."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock
from time import monotonic
from typing import Any, cast

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from anvil.errors import AnvilError
from evaluation.jobs import J
from evaluation.records.job import Job
from evaluation.ui import services

OWN_NETWORKS = "~/models/mine.py:Net\n~/models/mine.onnx"
_DOUBLE_CLICK_SECONDS = 2
_DIALOG = "dialog_is_open"
_making_memory = Lock()


def kept(key: str, usual: object = None) -> dict[str, Any]:
    """The arguments for a field that keeps its value while other pages are shown.

    Not in the address, since a link must not make the app read a file or load a network.
    Give `usual` in place of the field's own default if code sets the field, or Streamlit warns.
    """
    if usual is not None:
        st.session_state.setdefault(key, usual)
    return {"key": key, "persist_state": "session"}


def extras(title: str, *keys: str) -> DeltaGenerator:
    """An expander that comes back open once these fields are used, so that none acts unseen."""
    used = st.session_state.setdefault("used_extras", set())
    if any(st.session_state.get(key) for key in keys):
        used.add(title)
    return st.expander(title, expanded=title in used)


@dataclass
class _LastStart:
    lock: Lock = field(default_factory=Lock)
    asked: object = None
    job: Job | None = None
    time: float = 0


def start_once(asked: object, start: Callable[[], J]) -> J:
    """The job that `start` begins, or the one that an earlier click began for the same `asked`.

    A second click runs the page on a second thread, and stops the first at its next use of
    Streamlit. So `start` must not use Streamlit once it has stored its job.
    """
    clicked = monotonic()
    with _making_memory:
        last: _LastStart = st.session_state.setdefault("last_start", _LastStart())
    with last.lock:
        if last.job and last.asked == asked:
            if clicked < last.time + _DOUBLE_CLICK_SECONDS:
                return cast(J, last.job)
            # On a busy machine, the second click may take much longer to get here.
            if _is_running(last.job):
                st.toast(f"{last.job.label} has these settings, and is still running.")
                return cast(J, last.job)
        job = start()
        last.asked, last.job, last.time = asked, job, monotonic()
        return job


def _is_running(job: Job) -> bool:
    with suppress(AnvilError):  # it has been deleted
        return services.workspace().jobs.get(type(job), job.id).state == "running"
    return False


def open_dialog(dialog: Callable[..., None], *values: object) -> None:
    """The dialog needs `on_dismiss="rerun"`, so that the page catches up when it is closed."""
    st.session_state[_DIALOG] = True
    dialog(*values)


def forget_dialog() -> None:
    """Drawing the whole page closes any dialog."""
    st.session_state[_DIALOG] = False


def redraw() -> None:
    """Draw the page again for news that no click has caused, unless that would close a dialog."""
    if not st.session_state.get(_DIALOG):
        st.rerun()
