"""Choosing footage in the app: by name, by path or by upload."""

from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial

import streamlit as st
from rich.filesize import decimal

from anvil.errors import AnvilError
from anvil.images import thumbnail
from anvil.system.cancellation import in_background
from evaluation.layout import catalogue
from evaluation.records.request import Size
from evaluation.report.grid import Card
from evaluation.report.markup import data_uri
from evaluation.sources import find_sources, vimeo
from evaluation.sources.catalogued import (
    catalogue_names,
    catalogue_of,
    is_catalogued,
    transfers,
    vimeo_path,
)
from evaluation.sources.clips import sample_path
from evaluation.sources.locations import location, set_location
from evaluation.sources.sequence import Found, Sequence
from evaluation.ui import blocks, uploads

_PREVIEWS = 6
_MOMENT_SECONDS, _POLL_SECONDS = 1, 0.5
_Look = tuple[Found, list[Card]]
_DATASET, _SAMPLE, _PATH, _UPLOAD = "Dataset", "Sample", "Path on this machine", "Upload"


def choose_sources() -> list[str]:
    kind = st.segmented_control(
        "Footage", [_DATASET, _PATH, _UPLOAD], default=_DATASET, required=True
    )
    if kind == _PATH:
        hint = "A video, a folder of frames or of videos, or a Vimeo90K tree or zip. One per line."
        typed = st.text_area("Paths", help=hint, placeholder="~/Videos/clip.mp4", height=68)
        return paths_in(typed)
    if kind == _UPLOAD:
        label = "Videos, a zip archive, or the frames of one sequence"
        return uploads.offer("footage", st.file_uploader(label, accept_multiple_files=True))
    names = st.multiselect(
        "Datasets or single clips", catalogue_names(), ["sample"], select_all=False
    )
    for name in dict.fromkeys(map(catalogue_of, names)):
        _describe_dataset(name)
    return [name for name in names if name != vimeo.BENCHMARK or vimeo_path().exists()]


def choose_video() -> str | None:
    kind = st.segmented_control("Video", [_SAMPLE, _PATH, _UPLOAD], default=_SAMPLE, required=True)
    if kind == _PATH:
        paths = paths_in(st.text_input("Path", placeholder="~/Videos/clip.mp4"))
    elif kind == _UPLOAD:
        upload = st.file_uploader("A video file")
        paths = uploads.offer("video", [upload] if upload else [])
    else:
        files = dict.fromkeys(clip["file"] for clip in catalogue("sample")["clips"].values())
        paths = [str(sample_path(st.selectbox("Clip", list(files))))]
    return next(iter(paths), None)


def paths_in(text: str) -> list[str]:
    """File managers copy a path with quotes around it."""
    return [line.strip().strip("\"'") for line in text.splitlines() if line.strip()]


def _describe_dataset(name: str) -> None:
    entry = catalogue(name)
    st.caption(f"{entry['about']} {entry.get('terms', '')}")
    if "url" not in entry:
        return
    hint = "A mirror's URL, or the path of your own copy. Empty means the dataset's home."
    place = st.text_input(f"Take {entry['title']} from", location(name), help=hint).strip()
    if (place or entry["url"]) != location(name):
        set_location(name, place or "default")
    if name == vimeo.BENCHMARK and not vimeo_path().exists():
        accepted = st.checkbox("I accept these terms")
        if st.button("Download about 1.7 GB", disabled=not accepted):
            _download(name)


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


def preview(sources: list[str], yuv_size: Size | None) -> Found | None:
    """Show what the sources hold. Nothing large is downloaded for that.

    None while a dataset's server has not answered. The page goes on, and is drawn again then.
    """
    asked = tuple(sources), yuv_size, (location("xiph"), location(vimeo.BENCHMARK))
    if not all(map(is_catalogued, sources)):
        found, cards = _look_at_files(*asked)
    elif wait([future := _look_at_datasets(*asked)], _MOMENT_SECONDS).done:
        if future.exception():
            _look_at_datasets.clear(*asked)  # so that the next change to the page tries again
        found, cards = future.result()
    else:
        _await(future)
        return None
    blocks.show("previews", "gallery", cards, 3)
    unseen = len(found.sequences) - len(cards)
    more = [f"And {unseen:,} more."] if unseen else []
    notes = dict.fromkeys(note for sequence in found.sequences for note in sequence.notes)
    blocks.show("preview_notes", "notes", [*more, *notes])
    blocks.say("preview_notices", found.notices, "warning")
    blocks.say("preview_problems", found.problems, "error")
    return found


# `places` is there for these caches, as the same names mean other files once it changes.
@st.cache_resource(ttl=120, max_entries=4, show_spinner="Reading the footage")
def _look_at_files(sources: tuple[str, ...], yuv_size: Size | None, places: object) -> _Look:
    with uploads.stored(sources):
        return _look(sources, yuv_size)


@st.cache_resource(ttl=600, max_entries=4, show_spinner=False)
def _look_at_datasets(
    sources: tuple[str, ...], yuv_size: Size | None, places: object
) -> Future[_Look]:
    return in_background(partial(_look, sources, yuv_size))


@st.fragment(run_every=_POLL_SECONDS)
def _await(future: Future[_Look]) -> None:
    if future.done():
        st.rerun()
    st.caption("Reading the dataset. Start will be ready when that is done.")


def _look(sources: tuple[str, ...], yuv_size: Size | None) -> _Look:
    found = find_sources(sources, yuv_size)
    return found, [_card(sequence) for sequence in found.sequences[:_PREVIEWS]]


def _card(sequence: Sequence) -> Card:
    clip, image = sequence.open(), ""
    if not clip.bytes_to_fetch([sequence.first_frame]):
        with suppress(AnvilError):  # the run will report it
            image = data_uri(thumbnail(next(clip.read([sequence.first_frame]))))
    count = "1 triplet" if sequence.available == 1 else f"{sequence.available:,} triplets"
    return Card(image, sequence.name, f"{sequence.width}×{sequence.height} · {count}")
