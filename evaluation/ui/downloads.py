"""The download buttons. They export what the page shows."""

import re
from functools import partial

import streamlit as st

from anvil.devices import describe_device
from evaluation.analysis.levels import LEVELS, PAPER
from evaluation.candidates.export import deploy
from evaluation.report.export import FORMATS, export
from evaluation.ui import blocks, services
from evaluation.ui.selection import Selection
from evaluation.ui.target import carried_target

_TITLES = {
    "csv": "CSV",
    "json": "JSON",
    "parquet": "Parquet",
    "markdown": "Markdown",
    "latex": "LaTeX",
}


def download_controls(selection: Selection, level: str, is_searched: bool = False) -> None:
    search = ", the search" if is_searched else ""
    with selection.controls:
        st.space("stretch")
        _button("Download CSV", selection, level, "csv", type="primary")
        with st.popover("Export", key="export_menu"):
            st.caption(
                f"Exports follow the dataset, the filter{search} and the baseline chosen here. "
                "The level paper has all the datasets."
            )
            chosen = st.segmented_control("Level", list(LEVELS), default="summary", required=True)
            with st.container(horizontal=True):
                for name, title in _TITLES.items():
                    _button(title, selection, chosen, name)
            title = "Report on the chosen metric, in one HTML file"
            _button(title, selection, chosen, "html")
            _deployable(selection)


def _deployable(selection: Selection) -> None:
    workspace, results = services.workspace(), selection.results
    networks = [id for id, c in results.candidates.items() if c.weights and not c.is_unpacked]
    if not networks:
        return
    chosen = st.selectbox(
        "The file that a device runs, with its layout and scales",
        networks,
        format_func=results.full_label,
        help="ONNX for this machine, a QNN context binary for an HTP, TFLite for an APU.",
    )
    candidate = results.candidates[chosen]
    stem = re.sub(r"[^\w.]+", "-", f"{results.labels[chosen]} {candidate.soc}").strip("-")
    title = f"Download the {describe_device(candidate.device).file_format}"
    blocks.download(title, lambda: deploy(workspace, candidate).zipped(stem), f"{stem}.zip")


def _button(title: str, selection: Selection, level: str, name: str, **looks: str) -> None:
    workspace, results, file_format = services.workspace(), selection.results, FORMATS[name]
    if level == PAPER and file_format.write:
        results = selection.all_datasets
    stem = "-".join(["run", *map(str, results.runs), level if file_format.write else "report"])
    about = selection.baseline, selection.metric, selection.target or carried_target(results)
    make = partial(export, workspace, results, level, name, *about)
    file_name, is_empty = stem + file_format.suffix, not results.sequences
    blocks.download(title, make, file_name, mime=file_format.mime, disabled=is_empty, **looks)
