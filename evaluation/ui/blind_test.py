"""The three views of the blind test's page: the choices, the voting, and the results."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pandas as pd
import streamlit as st

from anvil.errors import AnvilError
from evaluation.analysis.inputs import usual_input
from evaluation.analysis.results import Results
from evaluation.outputs.tables import csv_bytes
from evaluation.preferences.loops import Loops, showable
from evaluation.preferences.sitting import begin_sitting
from evaluation.preferences.tables import VOTE_LEVELS, Tally, tally_of
from evaluation.records.vote import LONGEST_VIEWER
from evaluation.report.votes import outcome, unlike_inputs
from evaluation.ui import address, blocks, forms, services
from evaluation.ui.blind_routes import sitting_of
from evaluation.ui.selection import box_width
from evaluation.wording import count_of

PAGE = "blind"
_CHOSEN_AT_FIRST = 4


def show_voting(token: str) -> None:
    """Nothing here may name a candidate, nor the run, whose title could. See Note [Blindness]."""
    sitting = sitting_of(token)
    back = {"run": sitting.run, "sitting": None}
    links = {
        "stop": address.link(PAGE, **back, after=token),
        "results": address.link(PAGE, **back, after=token, results=1),
    }
    blocks.mount("blind", "voting", {"token": token, "viewer": sitting.viewer, **links})


def show_choices() -> None:
    workspace = services.workspace()
    runs = {run.id: run for run in workspace.runs()}
    if not runs:
        blocks.say("no_runs", ["There is no run yet. Start one under Evaluate."])
        return
    newest_first = sorted(runs, key=lambda id: bool(runs[id].setup.study))
    titles = {id: f"{id}: {runs[id].title}" for id in newest_first}
    run_id = None
    with blocks.refusing("no_run"):
        run_id = address.chosen_job("run", titles, "run")
    row = st.container(horizontal=True, vertical_alignment="bottom")
    with row:
        address.select_job("Run", "run", titles, run_id, width=min(box_width(titles), 320))
    if run_id is None:
        return
    st.session_state["shown_runs"] = [run_id]
    results, able = services.results_of([runs[run_id]]), showable(workspace, run_id)
    with row:
        chosen = st.multiselect(
            "Candidates",
            [id for id in results.candidates if id in able],
            _one_per_method(results, able),
            format_func=results.full_label,
            wrap=True,
            **forms.kept(f"blind_candidates_{run_id}"),
        )
        viewer = st.text_input(
            "Your name", max_chars=LONGEST_VIEWER, width=180, **forms.kept("blind_viewer")
        )
        pressed = st.button("Start voting", type="primary")
    if pressed:
        with blocks.refusing("start_error"):
            token = begin_sitting(services.frames(), run_id, viewer, chosen)
            st.query_params.from_dict({"run": str(run_id), "sitting": token})
            st.rerun()
    blocks.say("unlike_choice", unlike_inputs(results, chosen), "warning")
    if len(chosen) > 1 and not runs[run_id].is_active:
        with suppress(AnvilError):  # Start voting says why there are no loops at all
            blocks.say("short", Loops(services.frames(), run_id, chosen).shortfall(), "warning")
    st.caption(
        "Two loops play side by side, without their names. You say which looks better, and each "
        "vote is stored at once. About 60 votes rank four clearly different candidates."
    )
    if ended := st.query_params.get("after"):
        with blocks.refusing("no_sitting"):
            problems = [f"A loop was left out. {text}" for text in sitting_of(ended).problems]
            blocks.say("left_out", problems[:3], "warning")
    _show_results(results, run_id)


def _one_per_method(results: Results, able: list[int]) -> list[int]:
    """They have one kind of input, unless no two candidates share one."""
    everyone = [candidate for id, candidate in results.candidates.items() if id in able]
    for kind in [usual_input(everyone), *results.inputs] if everyone else []:
        if len(alike := [candidate for candidate in everyone if candidate.input == kind]) > 1:
            firsts = {candidate.method: candidate.id for candidate in reversed(alike)}
            chosen = sorted(firsts.values()) if len(firsts) > 1 else [c.id for c in alike]
            return chosen[:_CHOSEN_AT_FIRST]
    return able[:_CHOSEN_AT_FIRST]


def _show_results(results: Results, run_id: int) -> None:
    workspace = services.workspace()
    tally = tally_of(workspace, results, run_id)
    if not tally.votes:
        blocks.say("no_votes", [f"Run {run_id} has no votes yet."])
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        hint = "Knowing them may sway the votes that you cast afterwards."
        votes = count_of(len(tally.votes), "vote")
        address.switch(f"Show the results of {votes}", "results", help=hint)
        if "results" not in st.query_params:
            return
        st.space("stretch")
        labels = {id: tally.label(id) for id in tally.candidates}
        baseline = address.select("Baseline", "baseline", labels, width=box_width(labels))
        tally = tally_of(workspace, results, run_id, baseline)
        with st.popover("Export"):
            for level, table in VOTE_LEVELS.items():
                make, name = partial(_csv, table, tally), f"run-{run_id}-{level}.csv"
                blocks.download(f"The {level} as CSV", make, name, mime="text/csv")
    found = outcome(tally)
    blocks.say("verdict", [found.verdict], "verdict")
    blocks.say("unlike_votes", found.warnings, "warning")
    places = [st.container(), *st.columns(2, gap="large")]
    for number, (title, grid) in enumerate(found.grids.items()):
        with places[number]:
            blocks.show(f"title_{number}", "heading", title)
            blocks.show(f"table_{number}", "table", grid)
    blocks.show("notes", "notes", found.notes)


def _csv(table: Callable[[Tally], pd.DataFrame], tally: Tally) -> bytes:
    return csv_bytes(table(tally))
