"""The workspace's runs, with what can be done about them and about the room that they take."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import streamlit as st
from rich.filesize import decimal

from anvil.errors import AnvilError
from anvil.system.drafts import process_folder
from evaluation.packs.manifest import SUFFIX
from evaluation.packs.opening import open_pack, open_pack_file
from evaluation.packs.writing import write_pack
from evaluation.report.runs import (
    candidates_text,
    deletion_lines,
    draw_everything,
    frames_text,
    freed_text,
    space_grid,
    started,
)
from evaluation.report.votes import unpacked_text
from evaluation.sources import absolute
from evaluation.ui import blocks, forms, loading, services, uploads
from evaluation.ui.address import CARRIED, HOME, link
from evaluation.ui.footage import paths_in
from evaluation.ui.job_rows import show_job
from evaluation.workspace.deleting import delete, plan_deletion
from evaluation.workspace.jobs import LONGEST_NAME
from evaluation.workspace.records import RunRecord
from evaluation.workspace.sizes import RunSize, run_sizes
from evaluation.workspace.space import APP_PACKS, clear_cache, parts

LISTED_RUNS = 12
_LARGEST_DOWNLOAD = 1_000_000_000
"""Streamlit holds a download in memory."""
_DONE, _LISTED = "run_list_done", "run_list_length"


def show() -> None:
    workspace = services.workspace()
    runs = workspace.runs()
    with st.container(horizontal=True, vertical_alignment="center"):
        blocks.show("runs_title", "heading", "Runs", f"in {workspace.folder}")
        has_steps = any(run.setup.study for run in runs)
        if not (has_steps and st.toggle("Steps of studies", **forms.kept("steps_of_studies"))):
            runs = [run for run in runs if not run.setup.study]
        if st.button("Open a pack", icon=":material/unarchive:"):
            forms.open_dialog(_unpack)
        if st.button("Uploads", icon=":material/upload_file:"):
            forms.open_dialog(uploads.dialog)
        if st.button("Disk space", icon=":material/storage:"):
            forms.open_dialog(_space)
    blocks.say(_DONE + "_shown", st.session_state.pop(_DONE, []))
    listed = runs[: st.session_state.get(_LISTED, LISTED_RUNS)]
    # A running run's revision rises at every frame, and its size is not shown.
    ended = tuple((run.id, run.revision) for run in listed if not run.is_active)
    sizes = _sizes(str(workspace.folder), ended)
    for run in listed:
        _row(run, sizes.get(run.id))
    if not runs:
        st.caption("There are none yet.")
    elif len(runs) > len(listed):
        more = partial(st.session_state.update, {_LISTED: len(listed) + LISTED_RUNS})
        st.button(f"Show older runs ({len(runs) - len(listed):,})", on_click=more)


@st.cache_resource(ttl=60, max_entries=4, show_spinner=False)
def _sizes(folder: str, versions: tuple[tuple[int, int], ...]) -> dict[int, RunSize]:
    """`folder` and the revisions are here for the cache."""
    return run_sizes(services.workspace(), [run_id for run_id, _ in versions])


def _row(run: RunRecord, size: RunSize | None) -> None:
    detail = f"{started(run)} · frames: {frames_text(size)}" if size else ""
    results = link(HOME, **dict.fromkeys(CARRIED) | {"run": run.id})
    about = ""
    with suppress(AnvilError):  # a damaged run must still have its Delete button
        about = candidates_text(services.workspace().candidates(run.id))
    resume = "Resume to score the rest" if run.setup.has_settled else "Resume"
    show_job(run, link=results, detail=detail, about=about, resume_label=resume, buttons=_buttons)


def _buttons(run: RunRecord) -> None:
    is_read_only = services.workspace().database.is_read_only
    hint = "Put its settings into the form. Nothing runs until you press Start."
    load = partial(loading.load, run)
    st.button("Load", f"Load_{run.id}", hint, load, type="tertiary", disabled=is_read_only)
    for label, dialog, is_off in (
        ("Name", _name, is_read_only),
        ("Pack", _pack, run.is_active),
        ("Delete", _delete, run.is_active or is_read_only),
    ):
        if st.button(label, f"{label}_{run.id}", type="tertiary", disabled=is_off):
            forms.open_dialog(dialog, run)


def _attempt(action: Callable[[], str]) -> None:
    """Close the dialog and say what was done, or stay and say why it was not."""
    with blocks.refusing("dialog_error"):
        st.session_state[_DONE] = [action()]
        _sizes.clear()
        st.rerun()


def _progress() -> Callable[[int, int], None]:
    bar = st.empty()

    def report(done: int, total: int) -> None:
        if 100 * done // total != 100 * (done - 1) // total:
            bar.progress(done / total)

    return report


@st.dialog("Name this run", on_dismiss="rerun")
def _name(run: RunRecord) -> None:
    def rename() -> str:
        services.workspace().jobs.rename(run, name)
        return f"Run {run.id} is now: {run.title}"

    with st.form("name_form", border=False):
        name = st.text_input(f"The name of run {run.id}", run.name, max_chars=LONGEST_NAME)
        pressed = st.form_submit_button("Save", type="primary")
    if pressed:
        _attempt(rename)


@st.dialog("Delete this run?", on_dismiss="rerun")
def _delete(run: RunRecord) -> None:
    workspace = services.workspace()
    with blocks.refusing("delete_refusal"):
        deletion = plan_deletion(workspace, [run.id])
        blocks.say("deletion", deletion_lines(deletion))
        with st.container(horizontal=True):
            pressed = st.button("Delete for good", type="primary")
            if st.button("Keep it"):
                st.rerun()
        if pressed:
            _attempt(lambda: f"Deleted, with {decimal(delete(workspace, deletion))} of frames.")


@st.dialog("Pack this run", on_dismiss="rerun")
def _pack(run: RunRecord) -> None:
    workspace = services.workspace()
    st.caption(
        f"One file with every score and vote of run {run.id}, and its frames. A colleague needs "
        "neither the footage nor the weights to open it. Frames that have left the cache are made "
        "again."
    )
    limit = st.number_input("Spans with frames, per sequence", 0, value=None, placeholder="all")
    hint = "With these, a colleague can vote even if the pack holds no other frames."
    loops = st.number_input("Scenes with loops for a blind test", 0, 1000, 0, help=hint)
    if not st.button("Make the pack", type="primary"):
        return
    folder = process_folder() if workspace.database.is_read_only else workspace.folder
    path = folder / APP_PACKS / f"run-{run.id}{SUFFIX}"
    with blocks.refusing("pack_error"):
        path.parent.mkdir(parents=True, exist_ok=True)
        packed = write_pack(
            workspace, run.id, path, limit, overwrite=True, on_triplet=_progress(), loops=loops
        )
        blocks.say("pack_problems", packed.problems, "warning")
        size = decimal(packed.byte_count)
        blocks.say("packed", [f"Packed {packed.contents}, {size}, in {path}"])
        if packed.byte_count <= _LARGEST_DOWNLOAD:
            blocks.download("Download", path.read_bytes, path.name)


@st.dialog("Open a pack", on_dismiss="rerun")
def _unpack() -> None:
    def unpack() -> str:
        workspace = services.workspace()
        known = workspace.votes.ids()
        if upload:
            run_id = open_pack(workspace, upload, upload.name, draw_everything, _progress())
        elif paths := paths_in(text):
            run_id = open_pack_file(workspace, absolute(paths[0]), draw_everything, _progress())
        else:
            raise AnvilError("Upload a pack, or give its path.")
        return unpacked_text(workspace, run_id, known)

    with st.form("unpack_form", border=False):
        upload = st.file_uploader(f"A colleague's {SUFFIX} file")
        text = st.text_input("Or its path on this machine", placeholder=f"~/run-3{SUFFIX}")
        pressed = st.form_submit_button("Open", type="primary")
    if pressed:
        _attempt(unpack)


@st.dialog("Disk space", width="medium", on_dismiss="rerun")
def _space() -> None:
    workspace = services.workspace()
    blocks.show("space", "table", space_grid(parts(workspace)), "prose")
    st.caption(
        "Clearing leaves scores, kept frames and uploads. A cached frame is made again when it is "
        "wanted, as long as its footage and weights are where they were."
    )
    downloads = st.checkbox("Also remove downloaded weights and footage")
    if st.button("Clear the cache", type="primary"):
        _attempt(lambda: freed_text(clear_cache(workspace, downloads)))
