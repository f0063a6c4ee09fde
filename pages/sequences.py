"""Where does each candidate win and lose, and on which frames?"""

import streamlit as st

from evaluation.analysis import caveats
from evaluation.analysis.comparisons import ranking
from evaluation.report import charts
from evaluation.ui import address, blocks, galleries
from evaluation.ui.downloads import download_controls
from evaluation.ui.selection import select_results
from evaluation.ui.sequence_list import show_sequence_list

selection = select_results()
results, metric = selection.results, selection.metric
download_controls(selection, "sequences")
blocks.say("starter", caveats.starter_caveats(results), "warning")

leader = next(iter(ranking(results, metric)), None)
candidate = address.chosen("candidate", dict.fromkeys(results.candidates, ""), leader)
focus = show_sequence_list(selection, candidate)
one = results.of_sequence(focus.sequence)
sequence = one.sequences[focus.sequence]


def to_frames(candidate: int, frame: int) -> str:
    return address.link("frames", sequence=focus.sequence, frame=frame, candidate=candidate)


about_column, curve_column = st.columns([1, 3], gap="medium")
with about_column:
    lines = [line for line in (sequence.scene, *sequence.notes) if line]
    blocks.show("profile", "profile", galleries.sequence_card(one), lines)
with curve_column:
    curves = charts.frame_curves(one, metric, focus.baseline)
    blocks.chart("curves", curves, "No frame of this sequence has a score that counts.", to_frames)
    blocks.show("legend", "legend", charts.legend(results))

worst_column, apart_column = st.columns(2, gap="medium")
with worst_column:
    blocks.show("worst_title", "heading", "Worst frames", results.full_label(candidate))
    blocks.show("worst", "gallery", galleries.worst_cards(one, metric, candidate), galleries.CARDS)
with apart_column:
    blocks.show("apart_title", "heading", "Largest disagreements")
    blocks.show("apart", "gallery", galleries.disagreement_cards(one, metric), galleries.CARDS)
blocks.show("notes", "notes", caveats.footage_caveats(results) + caveats.method_caveats(results))
