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
from evaluation.records.request import Request, Size, unquoted
from evaluation.report.grid import Card
from evaluation.report.markup import data_uri
from evaluation.sources import as_requested, find_sources, vimeo
from evaluation.sources.benchmarks import BENCHMARKS, NONE
from evaluation.sources.catalogued import (
    catalogue_names,
    catalogue_of,
    is_catalogued,
    is_on_a_server,
    transfers,
    vimeo_path,
)
from evaluation.sources.clips import sample_path
from evaluation.sources.locations import location, set_location
from evaluation.sources.sequence import Found, Sequence
from evaluation.ui import blocks, forms, uploads
from evaluation.ui.forms import kept
from evaluation.wording import count_of

_PREVIEWS = 6
_BY_LAYOUT = "known by its layout"
_MOMENT_SECONDS, _POLL_SECONDS = 1, 0.5
_Look = tuple[Found, list[Card]]
_DATASET, _SAMPLE, _PATH, _UPLOAD = "Dataset", "Sample", "Path on this machine", "Upload"


def choose_sources() -> list[str]:
    kinds = [_DATASET, _PATH, _UPLOAD]
    kind = st.segmented_control(
        "Footage", kinds, default=_DATASET, required=True, **kept("footage_kind")
    )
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
        label, offered, ["sample"], select_all=False, wrap=True, **kept("datasets")
    )
    for name in dict.fromkeys(map(catalogue_of, names)):
        _describe_dataset(name)
    if vimeo.BENCHMARK in names and not vimeo_path().exists():
        raise AnvilError(
            "Vimeo90K is not on this machine yet. To start, download it, give the path of your "
            f"own copy, or take {vimeo.BENCHMARK} off the list."
        )
    return names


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


def preview(request: Request) -> Found | None:
    """Show what the sources hold. Nothing large is downloaded for that.

    None while a dataset's server has not answered. The page goes on, and is drawn again then.
    """
    remote = tuple(filter(is_on_a_server, request.sources))
    local = tuple(source for source in request.sources if source not in remote)
    looks = [_look_on_this_machine(local, request.yuv_size, request.benchmark)] if local else []
    if remote:
        asked = remote, tuple(location(catalogue_of(source)) for source in remote)
        if not wait([future := _look_at_server(*asked)], _MOMENT_SECONDS).done:
            _await(future)
            return None
        if future.exception():
            _look_at_server.clear(*asked)  # so that the next change to the page tries again
        looks.append(future.result())
    found = Found()
    for part, _ in looks:
        found.include(part)
    cards = [card for _, some in looks for card in some][:_PREVIEWS]
    blocks.show("previews", "gallery", cards, 3)
    unseen, found = len(found.sequences) - len(cards), as_requested(found, request)
    more = [f"And {unseen:,} more."] if unseen else []
    notes = dict.fromkeys(note for sequence in found.sequences for note in sequence.notes)
    blocks.show("preview_notes", "notes", [*more, *notes])
    blocks.say("preview_notices", found.notices, "warning")
    blocks.say("preview_problems", found.problems, "error")
    return found


def _look_on_this_machine(
    sources: tuple[str, ...], yuv_size: Size | None, benchmark: str | None
) -> _Look:
    """A user's files are read each time: no name, size or date proves that they are unchanged."""
    is_bundled = all(is_catalogued(s) and "url" not in catalogue(catalogue_of(s)) for s in sources)
    with st.spinner("Reading the footage"):
        look = _look_once if is_bundled or uploads.are_uploads(sources) else _look
        return look(sources, yuv_size, benchmark)


@st.cache_resource(ttl=600, max_entries=4, show_spinner=False)
def _look_once(sources: tuple[str, ...], yuv_size: Size | None, benchmark: str | None) -> _Look:
    """For what comes with the app, and for uploads, whose paths hold a hash of their content."""
    with uploads.stored(sources):
        return _look(sources, yuv_size, benchmark)


@st.cache_resource(ttl=600, max_entries=4, show_spinner=False)
def _look_at_server(sources: tuple[str, ...], places: tuple[str, ...]) -> Future[_Look]:
    """`places` are here for the cache, as the same names mean other files once they change."""
    return in_background(partial(_look, sources, None, None))


@st.fragment(run_every=_POLL_SECONDS)
def _await(future: Future[_Look]) -> None:
    if future.done():
        forms.redraw()
    st.caption("Reading the dataset. Start will be ready when that is done.")


def _look(sources: tuple[str, ...], yuv_size: Size | None, benchmark: str | None) -> _Look:
    found = find_sources(sources, yuv_size, benchmark)
    return found, [_card(sequence) for sequence in found.sequences[:_PREVIEWS]]


def _card(sequence: Sequence) -> Card:
    clip, image = sequence.open(), ""
    if not clip.bytes_to_fetch([sequence.first_frame]):
        with suppress(AnvilError):  # the run will report it
            image = data_uri(thumbnail(next(clip.read([sequence.first_frame]))))
    count = count_of(sequence.available, "triplet" if sequence.factor == 2 else "span")
    return Card(image, sequence.name, f"{sequence.width}×{sequence.height} · {count}")
