"""Change a video's rate or speed with the chosen method, and play it beside the original."""

import streamlit as st

from evaluation.conversion.records import Conversion
from evaluation.ui import address, blocks, footage, services, watching

listed = [job for job in services.workspace().jobs.all(Conversion) if not job.output]

with st.expander("Raise a video's frame rate, or slow it down", expanded=not listed):
    video_column, method_column = st.columns([2, 3], gap="large")
    with video_column:
        source = footage.choose_video()
    with method_column:
        choices = watching.choose()
        if st.button("Start", type="primary", disabled=not source, width=120) and source:
            with blocks.refusing("start_error"):
                with st.spinner("Checking the choices"):
                    started = watching.start(source, choices)
                st.query_params["video"] = str(started.id)
                st.rerun()

shown = None
with blocks.refusing("no_video"):
    shown = address.chosen_job("video", [job.id for job in listed], "video")
if shown:
    watching.show_video(next(job for job in listed if job.id == shown))
if others := [job for job in listed if job.id != shown]:
    blocks.show("others_title", "heading", "Other videos")
    for job in others:
        watching.show_row(job, address.link("watch", video=job.id))
