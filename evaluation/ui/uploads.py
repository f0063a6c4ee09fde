"""Uploads in the app: offering them to a form, and the dialog that removes them."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from anvil.errors import AnvilError, one_line
from evaluation.report.uploads import CONSEQUENCES, removed_text, upload_line
from evaluation.ui import blocks, services
from evaluation.uploads import Batch, list_uploads, on_trial, remove_upload

_OFFERED, _OUTCOME = "offered_uploads", "upload_removal"


def offer(field: str, files: list[UploadedFile]) -> list[str]:
    """The paths that the files of this field will have. They are there only within `stored`."""
    offered, ids = _offered(), [file.file_id for file in files]
    if not files:
        offered.pop(field, None)
        return []
    if field not in offered or offered[field][0] != ids:
        offered[field] = ids, Batch(services.workspace(), files)
    return offered[field][1].sources


def stored(paths: Iterable[str | Path | None]) -> AbstractContextManager[None]:
    """Put the uploads among these paths on the disk. They stay if a job is started on them."""
    wanted = set(map(str, paths))
    batches = [batch for _, batch in _offered().values() if wanted.intersection(batch.sources)]
    return on_trial(services.workspace(), batches)


def _offered() -> dict[str, tuple[list[str], Batch]]:
    return st.session_state.setdefault(_OFFERED, {})


@st.dialog("Uploads", width="medium")
def dialog() -> None:
    if outcome := st.session_state.pop(_OUTCOME, None):
        blocks.say("upload_outcome", [outcome[0]], outcome[1])
    uploads = list_uploads(services.workspace())
    for upload in uploads:
        text, button = st.columns([6, 1], vertical_alignment="center")
        with text:
            blocks.say(f"upload_{upload.id}", [upload_line(upload)])
        button.button("Remove", f"remove_{upload.id}", on_click=_remove, args=[upload.id])
    none = "There are none. An upload is kept here once a run or a video has been made of it."
    st.caption(CONSEQUENCES if uploads else none)


def _remove(id: str) -> None:
    try:
        outcome = removed_text(remove_upload(services.workspace(), id)), "plain"
    except (AnvilError, OSError) as error:
        outcome = one_line(error), "error"
    st.session_state[_OUTCOME] = outcome
