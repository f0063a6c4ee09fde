"""Choosing footage in the app: by name, by path or by upload."""

import streamlit as st
from rich.filesize import decimal

from anvil.errors import AnvilError
from evaluation.layout import catalogue
from evaluation.records.request import unquoted
from evaluation.sources import vimeo
from evaluation.sources.benchmarks import BENCHMARKS, NONE
from evaluation.sources.catalogued import (
    catalogue_names,
    catalogue_of,
    transfers,
    vimeo_path,
)
from evaluation.sources.clips import sample_path
from evaluation.sources.locations import location, set_location
from evaluation.ui import uploads
from evaluation.ui.forms import kept

_BY_LAYOUT = "known by its layout"
_DATASET, _SAMPLE, _PATH, _UPLOAD = "Dataset", "Sample", "Path on this machine", "Upload"


def choose_sources() -> list[str]:
    kinds = [_DATASET, _PATH, _UPLOAD]
    kind = st.segmented_control("Footage", kinds, required=True, **kept("footage_kind", _DATASET))
    if kind == _PATH:
        hint = "A video, a folder, a zip archive, a benchmark or a list of triplets. One per line."
        typed = st.text_area(
            "Paths", help=hint, placeholder="~/Videos/clip.mp4", height=68, **kept("footage_paths")
        )
        _offer_benchmarks()
        return paths_in(typed)
    if kind == _UPLOAD:
        sent = uploads.choose("footage", "Videos, a zip archive, or the frames of one sequence")
        _offer_benchmarks()
        return sent
    label, offered = "Datasets or single clips", catalogue_names()
    names = st.multiselect(
        label, offered, select_all=False, wrap=True, **kept("datasets", ["sample"])
    )
    for name in dict.fromkeys(map(catalogue_of, names)):
        _describe_dataset(name)
    if vimeo.BENCHMARK in names and not vimeo_path().exists():
        raise AnvilError(
            "Vimeo90K is not on this machine yet. To start, download it, give the path of your "
            f"own copy, or take {vimeo.BENCHMARK} off the list."
        )
    return names


def fields_for(sources: list[str], benchmark: str | None) -> dict[str, object]:
    """The values with which `choose_sources` gives these. A dataset's name may be typed too."""
    if sources and not benchmark and set(sources) <= set(catalogue_names()):
        return {"footage_kind": _DATASET, "datasets": sources}
    typed = "\n".join(sources)
    return {"footage_kind": _PATH, "footage_paths": typed, "benchmark": benchmark or _BY_LAYOUT}


def _offer_benchmarks() -> None:
    hint = f"Read the folder by this published protocol. {NONE} reads it as ordinary footage."
    names = [_BY_LAYOUT, *BENCHMARKS, NONE]
    st.selectbox("Benchmark", names, help=hint, width=260, **kept("benchmark"))


def chosen_benchmark() -> str | None:
    """The field keeps its value while datasets are chosen by name, but does not act then."""
    is_shown = st.session_state.get("footage_kind") in (_PATH, _UPLOAD)
    name = st.session_state.get("benchmark")
    return name if is_shown and name != _BY_LAYOUT else None


def choose_video() -> str | None:
    kinds = [_SAMPLE, _PATH, _UPLOAD]
    kind = st.segmented_control(
        "Video", kinds, default=_SAMPLE, required=True, **kept("video_kind")
    )
    if kind == _PATH:
        typed = st.text_input("Path", placeholder="~/Videos/clip.mp4", **kept("video_path"))
        paths = paths_in(typed)
    elif kind == _UPLOAD:
        paths = uploads.choose("video", "A video file", several=False)
    else:
        files = dict.fromkeys(clip["file"] for clip in catalogue("sample")["clips"].values())
        paths = [str(sample_path(st.selectbox("Clip", list(files), **kept("video_clip"))))]
    return next(iter(paths), None)


def paths_in(text: str) -> list[str]:
    return list(filter(None, map(unquoted, text.splitlines())))


def _describe_dataset(name: str) -> None:
    entry = catalogue(name)
    st.caption(f"{entry['about']} {entry.get('terms', '')}")
    if "url" not in entry:
        return
    _choose_place(name, entry["title"])
    if name == vimeo.BENCHMARK and not vimeo_path().exists():
        accepted = st.checkbox("I accept these terms", **kept("vimeo_terms"))
        if st.button("Download about 1.7 GB", disabled=not accepted):
            _download(name)


def _choose_place(name: str, title: str) -> None:
    """Only an edit is stored, or the field would undo what another tab or a command has set."""
    key, edited = f"place_{name}", st.session_state.setdefault("edited_places", set())
    try:
        if name in edited:  # one that is refused stays in the field, and is tried again
            set_location(name, unquoted(st.session_state[key]) or "default")
            edited.discard(name)
        if st.session_state.get(key) != location(name):
            st.session_state[key] = location(name)
    finally:
        hint = "A mirror's URL, or the path of your own copy. Empty means the dataset's home."
        label = f"Take {title} from"
        st.text_input(label, help=hint, on_change=edited.add, args=[name], **kept(key))


def _download(name: str) -> None:
    bar, shown = st.progress(0.0), -1

    def report(done: int, total: int) -> None:
        nonlocal shown
        if done >> 22 != shown:  # every 4 MB
            shown = done >> 22
            bar.progress(min(done / max(total, 1), 1.0), f"{decimal(done)} of {decimal(total)}")

    for transfer in transfers(name):
        transfer.run(report)
    bar.empty()
