"""Which precision should go to the phone, what does each cost, and which layer is to blame?"""

import streamlit as st

from evaluation.analysis import caveats
from evaluation.analysis.levels import summarise
from evaluation.analysis.losses import changes_from_fp32
from evaluation.report import charts
from evaluation.report.precisions import every_loss_grid
from evaluation.studies import QUANTISATION
from evaluation.ui import address, blocks, galleries
from evaluation.ui.downloads import download_controls
from evaluation.ui.precisions import show_advice
from evaluation.ui.selection import select_results
from evaluation.ui.studies import show_study, study_titles

THIS_RUN = "run"

parts = {THIS_RUN: "This run"} | study_titles(QUANTISATION)
part = address.segments("Study", "study", parts, label_visibility="collapsed")
if part != THIS_RUN:
    show_study(part)
    st.stop()

selection = select_results(with_baseline=False)
results, metric = selection.results, selection.metric
blocks.say("starter", caveats.starter_caveats(results), "warning")
show_advice(selection)
if changes_from_fp32(results).dropna(how="all").empty:
    advice = "Start a run with FP32 and INT8 under Evaluate, or choose the Loss study above."
    blocks.say("no_twins", [f"No network of this run has FP32 and a lower precision. {advice}"])
    st.stop()

download_controls(selection, "summary")
blocks.show("losses_title", "heading", "Every loss in this run")
summary = summarise(results, selection.baseline)
losses = every_loss_grid(results, summary, metric, selection.link)
blocks.show("losses", "table", losses, "summary")


def to_frames(candidate: int, sequence: int, frame: int) -> str:
    view = galleries.with_twin(selection, candidate)
    return address.link("frames", sequence=sequence, frame=frame, **view)


spread_column, worst_column = st.columns(2, gap="medium")
with spread_column:
    blocks.show("spread_title", "heading", "Frame by frame", "each mark is a triplet")
    blocks.chart("spread", charts.loss_spread(results, metric), "There are no scores.", to_frames)
with worst_column:
    blocks.show("worst_title", "heading", "Largest losses")
    blocks.show("worst", "gallery", galleries.loss_cards(selection), 3)
blocks.show("notes", "notes", caveats.method_caveats(results) + caveats.footage_caveats(results))
