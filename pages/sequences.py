"""Where does each candidate win and lose, and on which frames?"""

from dataclasses import replace

import streamlit as st

from evaluation.analysis import caveats
from evaluation.analysis.highlights import contenders, overlapping
from evaluation.report import charts
from evaluation.ui import address, blocks, galleries
from evaluation.ui.downloads import download_controls
from evaluation.ui.selection import select_results
from evaluation.ui.sequence_list import show_sequence_list
from evaluation.ui.viewer import showing

selection = select_results()
results, metric = selection.results, selection.metric
blocks.say("starter", caveats.starter_caveats(results), "warning")

focus = show_sequence_list(selection)
is_searched = len(focus.found.sequences) < len(results.sequences)
if focus.is_grouped:
    download_controls(selection, "groups")
else:
    download_controls(replace(selection, results=focus.found), "sequences", is_searched)
if not (focus.found.sequences or focus.is_chosen):
    st.stop()
one = results.of_sequence(focus.sequence)
sequence = one.sequences[focus.sequence]

among = one if focus.is_chosen else focus.found
if focus.is_chosen and focus.group and focus.sequence in focus.found.sequences:
    among = focus.found.of_sequence(focus.sequence)
where = f"in all {len(among.sequences):,} {'matching ' if is_searched else ''}sequences"
if len(among.sequences) == 1:
    where = f"in {sequence.name}"
if focus.group:
    where += f", {focus.group}"
who = results.full_label(focus.candidate)
if focus.baseline is not None:
    who += f", against {results.baseline_label(focus.baseline)}"

worst_column, apart_column = st.columns(2, gap="medium")
with worst_column:
    blocks.show("worst_title", "heading", "Worst frames", f"{who}, {where}")
    rival = focus.baseline and results.baseline_of(focus.candidate, focus.baseline)
    if focus.baseline and not rival:
        blocks.say("no_change", ["The baseline was not run on this candidate's kind of input."])
    elif focus.candidate == rival:
        blocks.say("no_change", ["This is the baseline itself. Put another candidate in focus."])
    else:
        cards = galleries.worst_cards(among, metric, focus.candidate, rival)
        blocks.show("worst", "gallery", cards, galleries.CARDS)
    if focus.is_chosen and len(results.sequences) > 1:
        everywhere = address.link("sequences", sequence=None)
        blocks.show("everywhere", "links", [("Look in all sequences", everywhere)])
with apart_column:
    aside = len(contenders(among, metric)) < len(among.candidates)
    whose = f"baselines aside, {where}" if aside else where
    blocks.show("apart_title", "heading", "Largest disagreements", whose)
    blocks.show("apart", "gallery", galleries.disagreement_cards(among, metric), galleries.CARDS)


def to_frames(candidate: int, frame: int) -> str:
    counted = one.counted
    scores = counted.scores(metric.column, focus.baseline)
    at_frame = counted.triplets.index[counted.triplets["frame"] == frame]
    hit = overlapping(scores, scores[candidate][at_frame].idxmax(), candidate, focus.candidate)
    view = showing(hit, focus.baseline and results.baseline_of(hit[0], focus.baseline))
    return address.link("frames", sequence=focus.sequence, frame=frame, **view)


about_column, curve_column = st.columns([1, 3], gap="medium")
with about_column:
    lines = [line for line in (sequence.scene, *sequence.notes) if line]
    card = galleries.sequence_card(one, focus.candidate, rival)
    blocks.show("profile", "profile", card, lines)
with curve_column:
    curves = charts.frame_curves(one, metric, focus.baseline, focus.candidate)
    blocks.chart("curves", curves, "No frame of this sequence has a score that counts.", to_frames)
    bold = "━", "", f"bold: {results.labels[focus.candidate]}"
    blocks.show("legend", "legend", [*charts.legend(results), bold])
blocks.show("notes", "notes", caveats.footage_caveats(results) + caveats.method_caveats(results))
