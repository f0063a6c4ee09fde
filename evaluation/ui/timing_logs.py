"""Importing and reading timing logs on the Devices page."""

from functools import lru_cache
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from anvil.errors import AnvilError
from evaluation.profiling.measured import use_of_log
from evaluation.profiling.timing.analysis import Analysis, analyse
from evaluation.profiling.timing.library import (
    candidate_at,
    content_of,
    import_log,
    open_log,
    remove_log,
    stored_logs,
)
from evaluation.profiling.timing.reading import Log
from evaluation.profiling.timing.sheets import MAX_BYTES, MAX_ROWS
from evaluation.profiling.timing.subject import Subject
from evaluation.report.charts.timing import battery_chart, course_chart, course_legend
from evaluation.report.timing import timing_grids
from evaluation.sources import absolute
from evaluation.ui import address, blocks, profiling, services, uploads
from evaluation.ui.footage import paths_in

_FORMAT = (
    "A CSV file, plain or as .gz, with a row for each interpolated frame: `timestamp`, "
    f"`total_ms`, and any stages ending in `_ms`. Up to {MAX_ROWS:,} rows. Telemetry has "
    "`timestamp`, and `temperature_c` or `battery_percent`."
)
_PHONE = {None: "Not known", True: "Yes", False: "No"}
_IMPORTS = "logs_imported"
"""Counted in the keys of the form's fields, so that each import leaves an empty form."""


def show_logs(controls: DeltaGenerator) -> None:
    logs = stored_logs(services.workspace().folder)
    # A link to this part that names no log, as a recommendation's does, is for importing one.
    with st.expander("Import a log", expanded=not logs or "log" not in st.query_params):
        _import_form()
    names = [*logs, *st.query_params.get_all("log")]
    if not names:
        return
    with controls:
        name = address.select("Log", "log", {name: name for name in names})
        budget = profiling.choose_budget()
    if name not in logs:
        raise AnvilError(f"This workspace has no log called {name}.")
    # Before the log is read, so that a damaged one can be removed too.
    if controls.button("Remove this log"):
        _confirm_removal(name)
    log = _open(logs[name], content_of(logs[name]))
    with controls:
        if log.is_repeat.any():
            address.switch("Count repeated rows", "repeats")
        analysis = analyse(log, budget, "repeats" in st.query_params)
        blocks.download_csv(f"{Path(name).stem}-analysis", analysis.frame)
    _show(analysis, *use_of_log(services.workspace(), name))


@lru_cache(maxsize=2)
def _open(path: Path, _content: str) -> Log:
    return open_log(path)


@st.dialog("Remove this log?")
def _confirm_removal(name: str) -> None:
    kept = "The files that it was imported from stay, and so do the figures of a latency test."
    blocks.say("log_removal", [f"{name} is removed from the workspace. {kept}"])
    with st.container(horizontal=True):
        pressed = st.button("Remove for good", type="primary")
        if st.button("Keep it"):
            st.rerun()
    if pressed:
        with blocks.refusing("log_removal_error"):
            remove_log(services.workspace(), name)
            st.query_params.pop("log", None)
            st.query_params["part"] = "logs"
            st.rerun()


def _key(field: str) -> str:
    return f"log_{field}_{st.session_state.get(_IMPORTS, 0)}"


def _import_form() -> None:
    st.caption(_FORMAT)
    left, right = st.columns(2)
    with left:
        log = _choose_file("Log")
    with right:
        telemetry = _choose_file("Telemetry")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        candidate = st.text_input(
            "Candidate", placeholder="such as: anvil-s int8", width=180, key=_key("candidate")
        )
        size = st.text_input(
            "Frame size", placeholder="such as: 1080p", width=140, key=_key("size")
        )
        device = st.text_input("Made on", placeholder="as the log says", key=_key("device"))
        is_phone = st.selectbox(
            "Is that a phone?", _PHONE, format_func=_PHONE.__getitem__, width=140, key=_key("phone")
        )
        leaves_out = st.text_input(
            "Its times leave out", placeholder="such as: decoding and display", key=_key("stages")
        )
        pressed = st.button("Import", type="primary")
    if not pressed:
        return
    with blocks.refusing("import_error"):
        if log is None:
            raise AnvilError("Upload a log, or give its path.")
        told = Subject(device.strip(), candidate_at(candidate, size), is_phone, leaves_out.strip())
        with uploads.stored([log, telemetry]):
            name = import_log(services.workspace().folder, log, telemetry, told)
        st.session_state[_IMPORTS] = st.session_state.get(_IMPORTS, 0) + 1
        st.query_params["log"] = name
        st.rerun()


def _choose_file(role: str) -> Path | None:
    upload = st.file_uploader(
        f"{role} file",
        ["csv", "gz", "tsv", "txt"],
        max_upload_size=MAX_BYTES // 10**6,
        key=_key(f"{role}_file"),
    )
    label = f"Or the {role.lower()}'s path on this machine"
    typed = st.text_input(label, disabled=bool(upload), key=_key(f"{role}_path"))
    paths = uploads.offer(role, [upload] if upload else []) or paths_in(typed)
    return next(map(absolute, paths), None)


def _show(analysis: Analysis, used: list[str], unused: list[str]) -> None:
    blocks.say("log_verdict", analysis.verdict, "verdict")
    blocks.say("log_warnings", [*unused, *analysis.warnings], "warning")
    course, battery = course_chart(analysis), battery_chart(analysis)
    places = st.columns([3, 1], gap="medium") if battery else [st.container()]
    with places[0]:
        st.vega_lite_chart(course.data, course.spec, width="stretch")
        blocks.show("log_legend", "legend", course_legend(analysis))
    if battery:
        places[1].vega_lite_chart(battery.data, battery.spec, width="stretch")
    whole, *parts = timing_grids(analysis).items()
    places = [st.container(), *st.columns([len(grid.columns) for _, grid in parts], gap="medium")]
    for number, (place, (title, grid)) in enumerate(zip(places, [whole, *parts], strict=True)):
        with place:
            blocks.show(f"log_title_{number}", "heading", title)
            blocks.show(f"log_table_{number}", "table", grid)
    blocks.show("log_notes", "notes", [*used, *analysis.notes])
