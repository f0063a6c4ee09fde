"""Run these methods on this footage; progress, cancel, resume and past runs."""

from functools import partial

import streamlit as st
from rich.filesize import decimal

from evaluation.records.request import Request
from evaluation.runs.plan import bytes_to_fetch
from evaluation.ui import blocks, footage, forms, run_list, services, uploads
from evaluation.ui.choices import choose_request, offer_a_crop
from evaluation.wording import count_of
from evaluation.workspace.records import RunRecord


def _start(request: Request) -> RunRecord:
    with uploads.stored(request.input_paths):
        return services.start_run(request)


is_read_only = services.workspace().database.is_read_only
with blocks.refusing("read_only"):
    services.workspace().database.check_writable()
footage_column, method_column = st.columns(2, gap="large")
sources, request, found = [], None, None
with footage_column, blocks.refusing("source_error"):
    sources = footage.choose_sources()
with method_column, blocks.refusing("choice_error"):
    request = choose_request(sources)
if sources and request:
    with footage_column, blocks.refusing("preview_error"):
        found = footage.preview(request)

with method_column:
    if found and request:
        offer_a_crop(request, found.sequences)
    with st.container(horizontal=True, vertical_alignment="center"):
        pressed = st.button("Start", type="primary", disabled=is_read_only or not found, width=120)
        if found and request:
            count = sum(len(sequence.frames(request.limit)) for sequence in found.sequences)
            size = bytes_to_fetch(found.sequences, request.limit, bool(request.compress))
            noun = "frame" if any(s.factor > 2 for s in found.sequences) else "triplet"
            download = f" This downloads {decimal(size)}." if size else ""
            st.caption(f"{count_of(count, noun)}.{download}")
    if pressed and request:
        with blocks.refusing("start_error"), st.spinner("Checking the choices"):
            forms.start_once(request, partial(_start, request))

run_list.show()
