"""Runs that are under way or stopped short, with what can be done about them."""

from time import monotonic

import streamlit as st

from anvil.errors import AnvilError
from evaluation.report.runs import progress_text, title
from evaluation.ui import blocks, services
from evaluation.workspace.records import RunRecord

_POLL_SECONDS = 1
_REFRESH_SECONDS = 4
"""Drawing a page takes CPU from the run that it is watching."""


def show_status(runs: list[RunRecord], refresh: bool) -> None:
    """For those that are not done. With `refresh`, the page is redrawn as scores arrive."""
    with st.container():
        for run in runs:
            if run.state != "done":
                show_run(run, refresh)


def show_run(run: RunRecord, refresh: bool, link: str = "", detail: str = "") -> None:
    """`detail` stands where a running run shows its activity."""
    drawn = monotonic()

    @st.fragment(run_every=_POLL_SECONDS if run.state == "running" else None)
    def watch() -> None:
        try:
            now = services.workspace().run(run.id)
        except AnvilError:  # it has been deleted
            st.rerun()
        is_due = not run.progress.done or monotonic() - drawn > _REFRESH_SECONDS
        if now.state != run.state or (
            refresh and is_due and now.progress.done != run.progress.done
        ):
            st.rerun()
        _run_row(now, link, detail)

    with st.container(key=f"watch_{run.id}"):
        watch()


def _run_row(run: RunRecord, link: str, detail: str) -> None:
    progress, problems = run.progress, run.problems
    with st.container(horizontal=True, vertical_alignment="center"):
        share = progress.done / max(progress.total, 1)
        activity = progress.activity if run.state == "running" else detail
        name = f"Run {run.id}: {title(run)}"
        blocks.show(
            f"run_{run.id}", "run", name, run.state, progress_text(run), activity, share, link
        )
        if run.state == "running":
            st.button(
                "Cancel", f"cancel_{run.id}", on_click=services.workspace().cancel, args=[run.id]
            )
        elif (
            run.state != "done" and not run.is_unpacked and st.button("Resume", f"resume_{run.id}")
        ):
            try:
                services.resume(run.id)
            except AnvilError as error:
                problems = [str(error)]
            else:
                st.rerun()
    blocks.say(f"problems_{run.id}", problems, "error")
