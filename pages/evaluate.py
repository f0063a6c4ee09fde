"""Run these methods on this footage; progress, cancel, resume and past runs."""

from dataclasses import replace
from functools import partial

import streamlit as st

from evaluation.candidates.foresight import foresee
from evaluation.records.request import Request
from evaluation.runs.plan import normalised
from evaluation.ui import (
    blocks,
    extent,
    footage,
    forms,
    loading,
    previews,
    run_list,
    services,
    uploads,
)
from evaluation.ui.choices import choose_request
from evaluation.workspace.records import RunRecord


def _start(request: Request) -> RunRecord:
    with uploads.stored(request.input_paths):
        return services.start_run(request)


is_read_only = services.workspace().database.is_read_only
news = st.container()
with news, blocks.refusing("read_only"):
    services.workspace().database.check_writable()
footage_column, method_column = st.columns(2, gap="large")
sources_place, preview_place, under_footage = (footage_column.container() for _ in range(3))
choices_place, extent_place, remarks = (method_column.container() for _ in range(3))

sources, request, found, foreseen, outlook = [], None, None, None, []
with sources_place, blocks.refusing("source_error"):
    sources = footage.choose_sources()
with choices_place, blocks.refusing("choice_error"):
    request = choose_request(sources, under_footage)
    foreseen = foresee(normalised(request)) if sources else None
if sources and request:
    with preview_place, blocks.refusing("preview_error"):
        found = previews.show(request)
with extent_place:
    how_much = extent.choose(foreseen, found.sequences if found else [])
request = replace(request, **how_much) if request else None
if foreseen and found:
    foreseen.request = replace(foreseen.request, **how_much)
    with remarks, blocks.refusing("extent_error"):
        extent.offer_a_crop(foreseen, found.sequences)
        outlook = extent.describe(foreseen, found.sequences)

with method_column:
    button_place, outlook_place = st.columns([1, 4], vertical_alignment="center")
    is_off = is_read_only or not outlook
    pressed = button_place.button("Start", type="primary", disabled=is_off, width="stretch")
    with outlook_place:
        blocks.say("outlook", outlook, "aside")
    if pressed and request:
        with blocks.refusing("start_error"), st.spinner("Checking the choices"):
            forms.start_once(request, partial(_start, request))
with news:
    loading.show_outcome(request)

st.space("small")
run_list.show()
