"""One row for a job of any kind: its state and progress, with Cancel, Resume and Repeat."""

from collections.abc import Callable
from functools import partial
from time import monotonic, time

import streamlit as st

from anvil.errors import AnvilError, one_line
from evaluation.jobs import J, spawn
from evaluation.records.job import Job
from evaluation.ui import blocks, forms, services
from evaluation.worker import repeat, resume

_POLL_SECONDS = 1
_LEAST_REDRAW_SECONDS, _MOST_REDRAW_SECONDS = 4, 15
"""Drawing a page takes CPU from the job that it watches, so an older job is drawn less often."""


def show_job(
    job: J,
    *,
    shown_by: str = "",
    link: str = "",
    detail: str = "",
    about: str = "",
    resume_label: str = "Resume",
    results: Callable[[J], object] = lambda _: None,
    buttons: Callable[[J], None] = lambda _: None,
) -> None:
    """The row follows an active job by itself, and redraws the page when its `results` change.

    `shown_by` is the part of the address that chooses the job which the page shows. `detail` stands
    where an active job shows its activity, and `about` on a line below. `buttons` adds those of
    one kind of job.
    """
    workspace, key, drawn = services.workspace(), f"{job.kind}_{job.id}", monotonic()
    is_drawn = False

    @st.fragment(run_every=_POLL_SECONDS if job.is_active else None)
    def follow() -> None:
        try:  # Not while the page is drawn: starting that anew would lose the click behind it.
            now = workspace.jobs.get(type(job), job.id) if is_drawn else job
        except AnvilError:  # it has been deleted
            forms.redraw()
            return
        pause = min(max((time() - job.created) / 3, _LEAST_REDRAW_SECONDS), _MOST_REDRAW_SECONDS)
        is_due = not results(job) or monotonic() - drawn > pause
        has_news = now.problems != job.problems or (is_due and results(now) != results(job))
        if now.is_active != job.is_active or has_news:
            forms.redraw()
        activity = (now.progress.activity or "Starting") if now.is_active else detail
        facts = f"{now.label}: {now.title}", now.state, now.progress_text, activity
        with st.container(horizontal=True, vertical_alignment="center"):
            blocks.show(key, "job", *facts, now.share_done, link, about)
            if now.is_active:
                is_off = now.state == "cancelling" or workspace.database.is_read_only
                cancel = partial(workspace.jobs.cancel, now)
                st.button("Cancel", f"cancel_{key}", on_click=cancel, disabled=is_off)

    with st.container(key=f"job_{key}"):
        with st.container(horizontal=True, vertical_alignment="center", key=f"row_{key}"):
            with st.container():
                follow()
                is_drawn = True
            refusal = [] if job.is_active else _offer_again(job, key, shown_by, resume_label)
            buttons(job)
        blocks.say(f"problems_{key}", refusal or job.problems, "error")


def _offer_again(job: Job, key: str, shown_by: str, resume_label: str) -> list[str]:
    """Returns why the button that was pressed did nothing, if that is so."""
    workspace = services.workspace()
    if job.why_not_again() or workspace.database.is_read_only:
        return []
    can_go_on = job.is_resumable and not job.is_finished
    is_resumed = can_go_on and st.button(resume_label, f"resume_{key}")
    if not (st.button("Repeat", f"repeat_{key}", type="tertiary") or is_resumed):
        return []

    def start() -> Job:
        if is_resumed:
            resume(workspace, job)
        started = job if is_resumed else repeat(workspace, job)
        spawn(workspace, started)
        return started

    try:
        forms.start_once((key, job.revision, is_resumed), start)
        if not is_resumed:
            st.query_params.pop(shown_by, None)  # the page then shows the newest
        st.rerun()
    except AnvilError as error:
        return [one_line(error)]
