"""Choosing, starting and reading a study."""

from functools import partial

import streamlit as st

from anvil.errors import AnvilError
from anvil.quantisation.schemes import ACTIVATION_BITS
from evaluation.candidates.export import deploy
from evaluation.candidates.weights import WEIGHT_POLICIES
from evaluation.records.request import split_list, unquoted
from evaluation.report.charts.studies import table_chart
from evaluation.report.findings import findings_frame, row_link, table_grid
from evaluation.report.grid import Grid
from evaluation.studies import STUDIES, Study
from evaluation.studies.lab import plan_study
from evaluation.ui import address, blocks, forms, services
from evaluation.ui.footage import paths_in
from evaluation.ui.forms import kept
from evaluation.ui.job_rows import show_job
from evaluation.workspace.studies import Findings, StudyRecord

_SIDE_BY_SIDE_CHARACTERS = 105
"""What fits beside a chart in a window of 1280 pixels."""
_PADDING_CHARACTERS = 3


def study_titles(page: str) -> dict[str, str]:
    return {name: name.capitalize() for name, study in STUDIES.items() if study.page == page}


def show_study(name: str) -> None:
    study = STUDIES[name]
    records = {r.id: r for r in services.workspace().jobs.all(StudyRecord) if r.study == name}
    blocks.show("question", "heading", study.question)
    invitation = "Run it again, or on other footage" if records else "Run it"
    with st.expander(invitation, expanded=not records):
        _form(study)
    shown = None
    with blocks.refusing("no_result"):
        shown = address.chosen_job("result", records, f"the {name} study's result")
    if not records:
        return
    titles = {id: f"{id}: {record.subject}" for id, record in records.items()}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        address.select_job("Result", "result", titles, shown)
        if shown is None:
            return
        record = records[shown]
        if record.findings:
            _downloads(record, record.findings)
    show_job(record, shown_by="result")
    if record.findings:
        _findings(record.findings)


def _form(study: Study) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        hint = "A dataset's name or a path. Left empty, the quick default takes under 3 minutes."
        source = st.text_input(
            "Footage", placeholder=study.source, help=hint, **kept("study_source")
        )
        methods = st.text_input("Methods", study.methods, **kept(f"study_methods_{study.name}"))
        weights = st.selectbox("Weights", WEIGHT_POLICIES, width=110, **kept("study_weights"))
        limit = st.number_input(
            "Triplets per sequence",
            1,
            value=None,
            placeholder="default",
            width=170,
            **kept("study_limit"),
        )
        resize = st.text_input("Resize", placeholder="960x540", width=110, **kept("study_resize"))
        crop = st.text_input("Crop", placeholder="640x360", width=110, **kept("study_crop"))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        own = st.text_input(
            "Your weights", placeholder="rife=~/models/flownet.pkl", **kept("study_own_weights")
        )
        calibrate = st.text_input(
            "Calibrate on", placeholder="generated scenes", **kept("study_calibrate")
        )
        budget, compress, precision = None, None, None
        if study.takes_precision:
            precision = st.selectbox(
                "Precision", ACTIVATION_BITS, width=110, **kept("study_precision")
            )
        if study.compress:
            key = f"study_compress_{study.name}"
            compress = st.text_input("Compress", study.compress, **kept(key))
        if study.budget_db:
            key = f"study_budget_{study.name}"
            budget = st.number_input(
                "Budget (dB)", 0.01, value=study.budget_db, step=0.05, width=150, **kept(key)
            )
        pressed = st.button("Start the study", type="primary")
    if pressed:
        with blocks.refusing("form_error"):
            if not (names := list(map(unquoted, split_list(methods)))):
                raise AnvilError(f"Name at least one method, such as {study.methods}.")
            networks = names, [weights, *paths_in(own)], unquoted(calibrate)
            rest = crop.strip(), budget, compress, resize.strip(), None, precision
            asked = study, paths_in(source), *networks, limit, *rest
            started = forms.start_once(asked, lambda: services.start_job(plan_study(*asked)))
            st.query_params["result"] = str(started.id)
            st.rerun()


def _downloads(record: StudyRecord, findings: Findings) -> None:
    stem = f"study-{record.id}-{record.study}"
    blocks.download_csv(stem, partial(findings_frame, findings))
    for number, candidate in enumerate(findings.graphs, 1):
        title = "Download the ONNX graph" + (f" ({number})" if len(findings.graphs) > 1 else "")
        blocks.download(title, partial(_graph, candidate), f"{stem}-{number}.onnx")


def _graph(candidate_id: int) -> bytes:
    return deploy(services.workspace(), services.workspace().candidate(candidate_id)).data


def _characters(grid: Grid) -> int:
    """About how wide the table is. Its headings wrap, and its cells do not."""
    total = 0
    for number, column in enumerate(grid.columns):
        cells = [row[number] for row in grid.rows]
        texts = [*column.title.split(), *(f"{cell.text} {cell.detail}".strip() for cell in cells)]
        total += max(map(len, texts), default=0) + _PADDING_CHARACTERS
    return total


def _findings(findings: Findings) -> None:
    blocks.say("conclusion", findings.conclusion, "verdict")
    starter = [notice for notice in findings.caveats if notice.topic == "starter weights"]
    blocks.say("study_starter", starter, "warning")
    leads_to = partial(row_link, address.link)
    for number, table in enumerate(findings.tables):
        blocks.show(f"study_title_{number}", "heading", table.title)
        grid = table_grid(table, address.link)
        is_narrow = _characters(grid) <= _SIDE_BY_SIDE_CHARACTERS
        places = st.columns([3, 5]) if is_narrow else (st.container(), st.container())
        with places[0]:
            blocks.chart(f"study_chart_{number}", table_chart(table), "", leads_to)
        with places[1]:
            blocks.show(f"study_table_{number}", "table", grid, "findings")
    others = [notice for notice in findings.caveats if notice not in starter]
    blocks.show("study_notes", "notes", [*findings.notes, *others])
