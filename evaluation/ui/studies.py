"""Choosing, starting and reading a study."""

from functools import partial

import streamlit as st

from anvil.errors import AnvilError
from evaluation.candidates.opening import export_graph
from evaluation.outputs.tables import csv_bytes
from evaluation.report.charts.studies import table_chart
from evaluation.report.findings import findings_frame, row_link, table_grid
from evaluation.report.runs import progress_text, subject
from evaluation.runs.plan import WEIGHT_POLICIES
from evaluation.studies import DEFAULT_BUDGET_DB, STUDIES, Study
from evaluation.studies.lab import plan_study
from evaluation.ui import address, blocks, services
from evaluation.ui.footage import paths_in
from evaluation.workspace.studies import Findings, StudyRecord

_POLL_SECONDS = 1
_SIDE_BY_SIDE_COLUMNS = 7


def study_titles(page: str) -> dict[str, str]:
    return {name: name.capitalize() for name, study in STUDIES.items() if study.page == page}


def show_study(name: str) -> None:
    study = STUDIES[name]
    records = {record.id: record for record in services.workspace().studies.named(name)}
    blocks.show("question", "heading", study.question)
    with st.expander(
        "Run it again, or on other footage" if records else "Run it", expanded=not records
    ):
        _form(study)
    if not records:
        return
    titles = {
        id: f"{id}: {subject(r.request)} with {', '.join(r.request.methods)}"
        for id, r in records.items()
    }
    record = records[address.chosen("result", titles)]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        address.select("Result", "result", titles, width=420)
        if record.findings:
            _downloads(record, record.findings)
    if record.findings:
        _findings(record.findings)
    elif services.is_studying(record):
        _watch(record.id)
    else:
        cause = record.error or "It was interrupted."
        blocks.say("study_error", [f"{cause} Running it again reuses the scores so far."], "error")


def _form(study: Study) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        hint = "A dataset's name or a path. Left empty, the quick default takes under 3 minutes."
        source = st.text_input("Footage", placeholder=study.source, help=hint)
        methods = st.text_input("Methods", study.methods)
        weights = st.selectbox("Weights", WEIGHT_POLICIES, width=110)
        limit = st.number_input(
            "Triplets per sequence", 1, value=None, placeholder="default", width=170
        )
        crop = st.text_input("Crop", placeholder="640x360", width=110)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        own = st.text_input("Your weights", placeholder="rife=~/models/flownet.pkl")
        calibrate = st.text_input("Calibration footage", placeholder="generated scenes")
        budget = DEFAULT_BUDGET_DB
        if study.takes_budget:
            budget = st.number_input("Budget (dB)", 0.01, value=budget, step=0.05, width=150)
        pressed = st.button("Start the study", type="primary")
    if pressed:
        try:
            choices = (
                methods,
                [weights, *paths_in(own)],
                "".join(paths_in(calibrate)),
                limit,
                crop.strip(),
            )
            services.start_study(plan_study(study, paths_in(source), *choices, budget))
        except AnvilError as error:
            blocks.say("form_error", [str(error)], "error")
        else:
            st.query_params.pop("result", None)
            st.rerun()


@st.fragment(run_every=_POLL_SECONDS)
def _watch(study_id: int) -> None:
    workspace = services.workspace()
    record = workspace.studies.get(study_id)
    if not services.is_studying(record):
        st.rerun()
    if not record.runs:
        blocks.show("study_progress", "run", "Starting", "running", "", "", 0)
        return
    run = workspace.run(record.runs[-1])
    share = run.progress.done / max(run.progress.total, 1)
    with st.container(horizontal=True, vertical_alignment="center"):
        title = f"Step {len(record.runs)}"
        blocks.show(
            "study_progress",
            "run",
            title,
            "running",
            progress_text(run),
            run.progress.activity,
            share,
        )
        st.button(
            "Cancel", on_click=workspace.cancel, args=[run.id], disabled=run.state != "running"
        )


def _downloads(record: StudyRecord, findings: Findings) -> None:
    stem = f"study-{record.id}-{record.name}"
    st.download_button(
        "Download CSV",
        lambda: csv_bytes(findings_frame(findings)),
        f"{stem}.csv",
        "text/csv",
        on_click="ignore",
    )
    for number, candidate in enumerate(findings.graphs, 1):
        title = "Download the ONNX graph" + f" ({number})" * (len(findings.graphs) > 1)
        graph = partial(export_graph, services.workspace(), candidate)
        st.download_button(title, graph, f"{stem}-{number}.onnx", on_click="ignore")


def _findings(findings: Findings) -> None:
    blocks.say("conclusion", findings.conclusion, "verdict")
    starter = [note for note in findings.notes if note.startswith("Starter")]
    blocks.say("study_starter", starter, "warning")
    for number, table in enumerate(findings.tables):
        blocks.show(f"study_title_{number}", "heading", table.title)
        grid = table_grid(table, address.link)
        is_narrow = len(grid.columns) <= _SIDE_BY_SIDE_COLUMNS
        chart_place, table_place = (
            st.columns([3, 5]) if is_narrow else (st.container(), st.container())
        )
        with chart_place:
            blocks.chart(
                f"study_chart_{number}", table_chart(table), "", partial(row_link, address.link)
            )
        with table_place:
            blocks.show(f"study_table_{number}", "table", grid, "findings")
    blocks.show("study_notes", "notes", [note for note in findings.notes if note not in starter])
