"""Which candidate is best, by how much, and is the difference real?"""

import streamlit as st

from evaluation.analysis import caveats
from evaluation.analysis.comparisons import verdict
from evaluation.analysis.highlights import by_motion, motion_bins, overlapping, typical_of
from evaluation.analysis.levels import summarise
from evaluation.analysis.winners import disagreement
from evaluation.report import charts
from evaluation.report.runs import provenance_grid, repeat_command
from evaluation.report.tables import published_grid, summary_grid
from evaluation.ui import blocks
from evaluation.ui.downloads import download_controls
from evaluation.ui.selection import select_results
from evaluation.ui.viewer import showing

selection = select_results()
results, metric, link = selection.results, selection.metric, selection.link
download_controls(selection, "frames")
summary = summarise(results, selection.baseline)

blocks.say("verdict", [verdict(results, metric)], "verdict")
blocks.say("disagreement", disagreement(results))
blocks.say("starter", caveats.starter_caveats(results), "warning")
blocks.show("summary", "table", summary_grid(results, summary, metric, link), "summary")
notices = [notice for run in results.runs.values() for notice in run.notices]
notes = caveats.footage_caveats(results) + caveats.method_caveats(results) + notices
blocks.show("notes", "notes", list(dict.fromkeys(notes)))


def to_sequences(candidate: int) -> str:
    return link("sequences", candidate=candidate)


def to_losses(candidate: int) -> str:
    return selection.link_against_fp32("sequences", candidate)


def to_motion(candidate: int, motion: str) -> str:
    baseline, change = selection.baseline, f"{metric.column}_delta"
    drawn = by_motion(results, baseline).pivot(index="motion", columns="candidate", values=change)
    view = showing(overlapping(drawn, motion, candidate), results.baseline_of(candidate, baseline))
    among = motion_bins(results) == motion
    return link("frames", **typical_of(results, metric, candidate, baseline, among), **view)


def to_time(candidate: int, t: float) -> str:
    baseline, among = selection.baseline, (results.counted.triplets["t"] - t).abs() < 1e-6
    view = showing([candidate], results.baseline_of(candidate, baseline))
    return link("frames", **typical_of(results, metric, candidate, baseline, among), **view)


time_column, cost_column, motion_column = st.columns(3, gap="medium")
with time_column:
    blocks.show("time_title", "heading", "Quality against time")
    drawn = charts.quality_against_time(results, summary, metric)
    blocks.chart("time", drawn, "No candidate here has a network that was timed.", to_sequences)
with cost_column:
    blocks.show("cost_title", "heading", "What FP16 and INT8 cost", "with 95% intervals")
    drawn = charts.precision_cost(results, summary, metric)
    blocks.chart("cost", drawn, "Run a network in FP32 and in FP16 or INT8 to see this.", to_losses)
with motion_column:
    blocks.show(
        "motion_title",
        "heading",
        "Quality by motion",
        f"against {results.baseline_label(selection.baseline)}",
    )
    drawn = charts.quality_by_motion(results, metric, selection.baseline)
    blocks.chart("motion", drawn, "There are no scores to show here.", to_motion)
if drawn := charts.quality_by_time(results, metric, selection.baseline):
    blocks.show("t_title", "heading", "Quality by time in the span", "click a point to see a frame")
    blocks.chart("t", drawn, "", to_time)
blocks.show("legend", "legend", charts.legend(results))

with st.expander("Published figures"):
    st.caption(
        "Measured by others, not here. One of ours stands beside a figure only if the whole of "
        "the same dataset was scored with the same weights and protocol."
    )
    blocks.show("published", "table", published_grid(results), "prose")
with st.expander("Where these scores came from"):
    for run in results.runs.values():
        own = [candidate for candidate in results.candidates.values() if candidate.run == run.id]
        st.code(repeat_command(run, own), "bash", wrap_lines=True)
        blocks.show(
            f"provenance_{run.id}", "table", provenance_grid(run, own, results.labels), "prose"
        )
