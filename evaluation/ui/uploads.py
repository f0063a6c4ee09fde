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
from evaluation.wording import first_few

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


def choose(field: str, label: str, several: bool = True) -> list[str]:
    """An uploader whose files stay chosen while other pages are shown, though it forgets them."""
    key, left = field_key(field), st.session_state.setdefault("left_uploads", set())
    if key not in st.session_state and field in _offered():
        left.add(field)
    if several:
        files = st.file_uploader(label, accept_multiple_files=True, key=key)
    else:
        files = [file] if (file := st.file_uploader(label, key=key)) else []
    if files or field not in left:
        left.discard(field)
        return offer(field, files)
    batch = _offered()[field][1]
    with st.container(horizontal=True, vertical_alignment="center"):
        names = first_few([path.name for path in batch.files], 2)
        blocks.say(f"left_{field}", [f"Still chosen: {names}"])
        st.button("Clear", f"clear_{field}", on_click=empty, args=[field])
    return batch.sources


def field_key(field: str) -> str:
    return f"upload_field_{field}_{st.session_state.get(f'emptied_{field}', 0)}"


def empty(field: str) -> None:
    """Code cannot set an uploader, so a new one takes its place."""
    st.session_state[f"emptied_{field}"] = st.session_state.get(f"emptied_{field}", 0) + 1
    _offered().pop(field, None)
    st.session_state.setdefault("left_uploads", set()).discard(field)


def are_uploads(paths: Iterable[str]) -> bool:
    return set(paths) <= {path for _, batch in _offered().values() for path in batch.sources}


def stored(paths: Iterable[str | Path | None]) -> AbstractContextManager[None]:
    """Put the uploads among these paths on the disk. They stay if a job is started on them."""
    wanted = set(map(str, paths))
    batches = [batch for _, batch in _offered().values() if wanted.intersection(batch.sources)]
    return on_trial(services.workspace(), batches)


def _offered() -> dict[str, tuple[list[str], Batch]]:
    return st.session_state.setdefault(_OFFERED, {})


@st.dialog("Uploads", width="medium", on_dismiss="rerun")
def dialog() -> None:
    """Rows are ticked first, so that a second click cannot land on another row's button."""
    uploads = list_uploads(services.workspace())
    chosen = []
    for number, upload in enumerate(uploads, 1):
        tick, text = st.columns([1, 20], vertical_alignment="center")
        if tick.checkbox(f"Upload {number}", key=f"tick_{upload.id}", label_visibility="collapsed"):
            chosen.append(upload.id)
        with text:
            blocks.say(f"upload_{upload.id}", [upload_line(upload)])
    if uploads:
        st.caption(CONSEQUENCES)
        st.button("Remove the ticked uploads", disabled=not chosen, on_click=_remove, args=[chosen])
    else:
        st.caption("There are none. An upload is kept once a run or a video has been made of it.")
    for kind, lines in st.session_state.pop(_OUTCOME, {}).items():
        blocks.say(f"upload_outcome_{kind}", lines, kind)


def _remove(ids: list[str]) -> None:
    workspace = services.workspace()
    outcome: dict[str, list[str]] = {"plain": [], "error": []}
    for upload in list_uploads(workspace):  # another tab may have removed some
        if upload.id in ids:
            try:
                outcome["plain"].append(removed_text(remove_upload(workspace, upload.id)))
            except (AnvilError, OSError) as error:
                outcome["error"].append(one_line(error))
            st.session_state[f"tick_{upload.id}"] = False
    st.session_state[_OUTCOME] = outcome
