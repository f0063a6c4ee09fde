"""Showing what the chosen footage holds, as a run would read it.

No name, size or date proves that a user's files are unchanged, so they are read at every redraw.
A large folder would make each edit of the form slow: it is read once, and the page says so.
A run always reads its footage afresh.
"""

from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

import streamlit as st

from anvil.errors import AnvilError
from anvil.images import centre_crop, thumbnail
from anvil.system.cancellation import in_background
from evaluation.layout import catalogue
from evaluation.records.request import Request, Size
from evaluation.report.grid import Card
from evaluation.report.markup import data_uri
from evaluation.sources import as_requested, find_sources
from evaluation.sources.catalogued import catalogue_of, is_catalogued, is_on_a_server
from evaluation.sources.locations import location
from evaluation.sources.sequence import Found, Sequence
from evaluation.ui import blocks, forms, uploads
from evaluation.wording import count_of

_PREVIEWS = 6
_MOMENT_SECONDS, _POLL_SECONDS = 1, 0.5
_MANY_SEQUENCES, _MANY_STILLS = 12, 500
_KEPT = "large_footage"


@dataclass(frozen=True)
class _Look:
    found: Found
    id: str = field(default_factory=lambda: uuid4().hex)

    @property
    def is_large(self) -> bool:
        stills = sum(len(sequence.address.names) for sequence in self.found.sequences)
        return len(self.found.sequences) > _MANY_SEQUENCES or stills > _MANY_STILLS


def show(request: Request) -> Found | None:
    """Nothing large is downloaded for this.

    None while a dataset's server has not answered. The page goes on, and is drawn again then.
    """
    remote = tuple(filter(is_on_a_server, request.sources))
    local = tuple(source for source in request.sources if source not in remote)
    looks = [_look_on_this_machine(local, request.yuv_size, request.benchmark)] if local else []
    if remote:
        asked = remote, _places(remote)
        if not wait([future := _look_at_server(*asked)], _MOMENT_SECONDS).done:
            _await(future)
            return None
        if future.exception():
            _look_at_server.clear(*asked)  # so that the next change to the page tries again
        looks.append(future.result())
    ids = tuple(look.id for look in looks)
    found, cards = _framed((ids, request.factor, request.framing), looks, request)
    blocks.show("previews", "gallery", cards, 3)
    unseen = len(found.sequences) - len(cards)
    more = [f"And {unseen:,} more."] if unseen else []
    notes = dict.fromkeys(note for sequence in found.sequences for note in sequence.notes)
    if more or notes:
        blocks.show("preview_notes", "notes", [*more, *notes])
    if any(look.id in ids for look in st.session_state.get(_KEPT, {}).values()):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("So many files are read only once for the preview, and again at Start.")
            st.button("Read again", on_click=st.session_state[_KEPT].clear, type="tertiary")
    blocks.say("preview_notices", found.notices, "warning")
    blocks.say("preview_problems", found.problems, "error")
    return found


def _places(sources: tuple[str, ...]) -> tuple[str, ...]:
    """A dataset's name means other files once its place changes."""
    names = (catalogue_of(source) for source in sources if is_catalogued(source))
    return tuple(location(name) for name in names if "url" in catalogue(name))


def _look_on_this_machine(
    sources: tuple[str, ...], yuv_size: Size | None, benchmark: str | None
) -> _Look:
    asked, places = (sources, yuv_size, benchmark), _places(sources)
    if look := st.session_state.get(_KEPT, {}).get((asked, places)):
        return look
    st.session_state[_KEPT] = {}
    with st.spinner("Reading the footage"):
        if (all(map(is_catalogued, sources)) and not places) or uploads.are_uploads(sources):
            return _look_once(*asked)
        if (look := _look(*asked)).is_large:
            st.session_state[_KEPT] = {(asked, places): look}
    return look


@st.cache_resource(ttl=600, max_entries=4, show_spinner=False)
def _look_once(sources: tuple[str, ...], yuv_size: Size | None, benchmark: str | None) -> _Look:
    """For what comes with the app, and for uploads, whose paths hold a hash of their content."""
    with uploads.stored(sources):
        return _look(sources, yuv_size, benchmark)


@st.cache_resource(ttl=600, max_entries=4, show_spinner=False)
def _look_at_server(sources: tuple[str, ...], places: tuple[str, ...]) -> Future[_Look]:
    """`places` are here for the cache."""
    return in_background(partial(_look, sources, None, None))


@st.fragment(run_every=_POLL_SECONDS)
def _await(future: Future[_Look]) -> None:
    if future.done():
        forms.redraw()
    st.caption("Reading the dataset. Start will be ready when that is done.")


def _look(sources: tuple[str, ...], yuv_size: Size | None, benchmark: str | None) -> _Look:
    return _Look(find_sources(sources, yuv_size, benchmark))


@st.cache_resource(ttl=600, max_entries=8, show_spinner=False)
def _framed(key: object, _looks: list[_Look], _request: Request) -> tuple[Found, list[Card]]:
    """`key` stands for the other two in the cache."""
    found = Found()
    for look in _looks:
        found.include(look.found)
    with uploads.stored(_request.sources):
        found = as_requested(found, _request)
        return found, [_card(sequence, _request.crop) for sequence in found.sequences[:_PREVIEWS]]


def _card(sequence: Sequence, crop: Size | None) -> Card:
    image, frames = "", [sequence.first_frame]
    with suppress(AnvilError):  # the run will report it
        if not (clip := sequence.open()).bytes_to_fetch(frames):
            image = data_uri(thumbnail(centre_crop(next(clip.read(frames)), crop)))
    count = count_of(sequence.available, "triplet" if sequence.factor == 2 else "span")
    width, height = sequence.size(crop)
    return Card(image, sequence.name, f"{width}×{height} · {count}")
