"""Run these methods on this footage; progress, cancel, resume and past runs."""

import streamlit as st
from rich.filesize import decimal

from anvil.errors import AnvilError, one_line
from evaluation.runs.plan import bytes_to_fetch
from evaluation.ui import blocks, footage, run_list, services, uploads
from evaluation.ui.choices import choose_request, offer_a_crop

try:
    services.workspace().database.check_writable()
except AnvilError as error:
    blocks.say("read_only", [one_line(error)], "warning")

footage_column, method_column = st.columns(2, gap="large")
sources, request, found = [], None, None
try:
    with footage_column:
        sources = footage.choose_sources()
except AnvilError as error:
    with footage_column:
        blocks.refuse("source_error", error)
try:
    with method_column:
        request = choose_request(sources)
    if sources:
        with footage_column:
            found = footage.preview(sources, request.yuv_size)
except AnvilError as error:
    with footage_column if request else method_column:
        blocks.refuse("choice_error", error)

with method_column:
    if found and request:
        offer_a_crop(request, found.sequences)
    with st.container(horizontal=True, vertical_alignment="center"):
        pressed = st.button("Start", type="primary", disabled=not (found and request), width=120)
        if found and request:
            count = sum(len(sequence.frames(request.limit)) for sequence in found.sequences)
            size = bytes_to_fetch(found.sequences, request.limit)
            triplets = "1 triplet." if count == 1 else f"{count:,} triplets."
            st.caption(f"{triplets} This downloads {decimal(size)}." if size else triplets)
    if pressed and request:
        try:
            with st.spinner("Checking the choices"), uploads.stored(request.input_paths):
                services.start(request)
        except AnvilError as error:
            blocks.refuse("start_error", error)

run_list.show()
