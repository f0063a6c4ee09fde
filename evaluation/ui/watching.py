"""The Watch page: choosing a method, following the work, and playing the result."""

from pathlib import Path

import streamlit as st

from anvil.devices import CPU
from anvil.methods import all_methods
from anvil.quantisation.schemes import PRECISIONS
from anvil.transcode.reading import check_input
from evaluation.conversion.convert import plan
from evaluation.conversion.jobs import AFTER, BEFORE, Job, VideoJobs
from evaluation.conversion.records import DEFAULT_CRF, DEFAULT_METHOD, Choices
from evaluation.conversion.wording import progress_text, summary
from evaluation.runs.plan import WEIGHT_POLICIES
from evaluation.sources import absolute
from evaluation.ui import blocks, inventory, services
from evaluation.ui.address import link
from evaluation.ui.footage import paths_in
from evaluation.ui.server import video_address
from evaluation.worker import detach

_POLL_SECONDS = 1


def choose_method() -> Choices:
    names = [method.name for method in all_methods() if not method.stream]
    with st.container(horizontal=True):
        method = st.selectbox(
            "Method",
            names,
            names.index(DEFAULT_METHOD),
            accept_new_options=True,
            help="Or type the path of your own ONNX file.",
        )
        ready = {x.name: x.device for x in inventory.listings() if x.device and not x.refusal}
        device = st.selectbox("Device", ["auto", *ready], width=130)
        possible = [p for p in PRECISIONS if not ready.get(device, CPU).precision_refusal(p)]
        precision = st.selectbox("Precision", possible, width=100)
        crf = st.number_input(
            "CRF", 0, 51, round(DEFAULT_CRF), help="Lower is better and larger.", width=80
        )
    weights = st.selectbox(
        "Weights",
        WEIGHT_POLICIES,
        accept_new_options=True,
        help="Or type METHOD=PATH for a checkpoint of your own.",
    )
    return Choices(next(iter(paths_in(method)), ""), precision, device, paths_in(weights), crf=crf)


def start(jobs: VideoJobs, source: str, choices: Choices) -> int:
    """What can be refused in a moment is refused here, and makes no job."""
    check_input(absolute(source))
    plan(choices)
    id = jobs.add(absolute(source), choices)
    detach(services.workspace(), "video", id)
    return id


def show_job(jobs: VideoJobs, job: Job) -> None:
    show_row(jobs, job)
    doubled = job.doubled
    if job.state == "done":
        name = f"{Path(job.source).stem}-{job.choices.method}".replace(":", "-")
        sides = {side: video_address(job.id, side) for side in (BEFORE, AFTER)}
        blocks.mount("watch", "player", sides | {"fps": doubled.fps, "name": f"{name}.mp4"})
        blocks.say("summary", [" ".join(summary(doubled))])
        if doubled.log:
            address = link("devices", log=Path(doubled.log).name)
            blocks.show("log", "links", [("Time per stage, on the Devices page", address)])
    blocks.show("video_notices", "notes", doubled.notices)


def show_row(jobs: VideoJobs, job: Job, address: str = "") -> None:
    @st.fragment(run_every=_POLL_SECONDS if job.state == "running" else None)
    def follow() -> None:
        now = jobs.get(job.id)
        if now is None or now.state != job.state:
            st.rerun()
        doubled, is_running = now.doubled, now.state == "running"
        title = f"Video {job.id}: {Path(job.source).name}"
        text = (progress_text(doubled) or "Starting") if is_running else ""
        share = doubled.done / max(doubled.gaps, 1)
        candidate = doubled.candidate or job.choices.method
        with st.container(horizontal=True, vertical_alignment="center"):
            blocks.show(f"video_{job.id}", "run", title, now.state, text, candidate, share, address)
            if is_running:
                st.button("Cancel", f"cancel_{job.id}", on_click=jobs.cancel, args=[job.id])
            else:
                with st.popover("Delete", key=f"delete_menu_{job.id}"):
                    if st.button("Delete this result", f"delete_{job.id}"):
                        jobs.delete(job.id)
                        st.rerun()
        blocks.say(f"problems_{job.id}", doubled.problems, "error")

    with st.container(key=f"follow_{job.id}"):
        follow()
