"""What should I choose, what does that cost against the best, and where does it fail?"""

from dataclasses import replace

import streamlit as st

from evaluation.analysis import caveats
from evaluation.analysis.highlights import by_motion, motion_bins, overlapping, typical_of
from evaluation.analysis.levels import summarise
from evaluation.analysis.winners import disagreement
from evaluation.profiling.measured import measurements
from evaluation.report import charts
from evaluation.report.choosing import choose
from evaluation.report.leaders import leaders
from evaluation.report.methods import method_grid
from evaluation.report.recommendation import other_choices, recommend
from evaluation.report.runs import provenance_grid, repeat_command
from evaluation.report.tables import published_grid, summary_grid
from evaluation.ui import address, blocks, services
from evaluation.ui.downloads import download_controls
from evaluation.ui.selection import box_width, select_results
from evaluation.ui.server import crop_addresses
from evaluation.ui.target import choose_target
from evaluation.ui.viewer import showing

selection = select_results()
results, metric, link = selection.results, selection.metric, selection.link
summary, measured = summarise(results, selection.baseline), measurements(services.workspace())
notices = [notice for run in results.runs.values() for notice in run.notices]
warnings, notes = caveats.split_by_urgency(caveats.caveats(results))

with st.container(horizontal=True, vertical_alignment="bottom"):
    target, complaint = choose_target(results, measured)
    kinds = {kind: kind for kind in results.inputs}
    kind = results.inputs[0]
    if len(kinds) > 1:
        kind = address.select("Inputs", "inputs", kinds, width=box_width(kinds))
download_controls(replace(selection, target=target), "frames")
choices = {part.inputs[0]: choose(part, metric, measured, target) for part in results.by_input()}
choice = choices[kind]

with st.container():
    blocks.say("target_error", [complaint] if complaint else [], "error")
    is_estimate = any(run.setup.has_settled for run in results.runs.values())
    first = [notice for notice in warnings if is_estimate and notice.topic == "partial"]
    blocks.say("estimate", first, "warning estimate")
    pictures = leaders(choice, crop_addresses, link)
    blocks.show("recommendation", "recommendation", recommend(choice, link), pictures)
    blocks.say("warnings", warnings[len(first) :], "warning")

views = {"methods": "By method", "full": "Every candidate"}
if address.segments("Table", "table", views, label_visibility="collapsed") == "full":
    blocks.show("summary", "table", summary_grid(results, summary, metric, link), "summary")
else:
    grid = method_grid(choice, summary, link, st.query_params.get("sort", ""))
    blocks.show("summary", "table", grid, "summary methods")
blocks.say("disagreement", other_choices(choice, choices.values()) + disagreement(results), "aside")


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


blocks.show("time_title", "heading", "Quality against time", "the dashed line is the frontier")
drawn = charts.quality_against_time(choice.results, summary, metric, choice)
blocks.chart("time", drawn, "No candidate here has a network that was timed.", to_sequences)
by_t = charts.quality_by_time(results, metric, selection.baseline)
cost_column, motion_column, *t_column = st.columns(3 if by_t else 2, gap="medium")
with cost_column:
    blocks.show("cost_title", "heading", "What a lower precision costs", "with 95% intervals")
    drawn = charts.precision_cost(results, summary, metric)
    blocks.chart(
        "cost", drawn, "Run a network in FP32 and a lower precision to see this.", to_losses
    )
    if drawn:
        blocks.show("to_precisions", "links", [("Choose one for a phone", link("quantisation"))])
with motion_column:
    blocks.show(
        "motion_title",
        "heading",
        "Quality by motion",
        f"against {results.baseline_label(selection.baseline)}",
    )
    drawn = charts.quality_by_motion(results, metric, selection.baseline)
    blocks.chart("motion", drawn, "There are no scores to show here.", to_motion)
if by_t:
    with t_column[0]:
        blocks.show("t_title", "heading", "Quality by time in the span")
        blocks.chart("t", by_t, "", to_time)
blocks.show("legend", "legend", charts.legend(results))

if notes := [note for note in dict.fromkeys(notes + notices) if note not in warnings]:
    with st.expander(f"Notes on these scores ({len(notes)})"):
        blocks.show("notes", "notes", notes)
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
