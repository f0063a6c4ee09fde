"""Finding the sequences in what a user names: a catalogue entry, a file or a folder."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from anvil.errors import AnvilError
from anvil.video.stills import SUFFIXES
from evaluation.records.address import Address
from evaluation.sources import vimeo
from evaluation.sources.catalogued import CATALOGUES, find_catalogued, is_catalogued
from evaluation.sources.folders import frame_runs, list_files, scan, stills_address
from evaluation.sources.sequence import Found, Sequence, describe

OWN_FILES = "footage"
"""The dataset of videos that are named one by one."""


def find_sources(sources: Iterable[str], yuv_size: tuple[int, int] | None = None) -> Found:
    found = Found()
    for source in sources:
        if is_catalogued(source):
            found.include(find_catalogued(source))
        else:
            found.include(_find_path(absolute(source), yuv_size))
    once = {sequence.address: sequence for sequence in found.sequences}
    found.sequences = _with_distinct_names(list(once.values()))
    return found


def source_word(text: str) -> str:
    """Return a dataset's name or an absolute path, which means the same from any folder."""
    return text.lower().rstrip("/") if is_catalogued(text) else str(absolute(text))


def absolute(path: str) -> Path:
    """Make a path absolute without following links, so that the user's own name is shown."""
    if not path.strip():
        raise AnvilError("A path is empty.")
    if os.fsencode(path).decode(errors="replace") != path:
        raise AnvilError(f"{path!a}: this name is not valid UTF-8. Rename the file.")
    return Path(os.path.abspath(os.path.expanduser(path)))


def single_address(path: Path, yuv_size: tuple[int, int] | None) -> Address:
    """Return the address of a video, or of a folder's only run of frames, however short."""
    if not path.is_dir():
        return Address("video", str(path), yuv_size)
    names = [n for n in list_files(path) if "/" not in n and Path(n).suffix.lower() in SUFFIXES]
    runs = list(frame_runs(path, names, shortest=1).values())
    if len(runs) != 1:
        raise AnvilError(f"{path}: holds {len(runs)} runs of frames, where one is needed.")
    return stills_address(path, runs[0])


def _find_path(path: Path, yuv_size: tuple[int, int] | None) -> Found:
    if not path.exists():
        raise AnvilError(f"{path}: no such file or folder (datasets: {', '.join(CATALOGUES)}).")
    if not (path.is_dir() or path.suffix.lower() == ".zip"):
        if path.suffix.lower() in SUFFIXES:
            raise AnvilError(f"{path}: one image is no sequence. Name the folder of frames.")
        return Found([describe(OWN_FILES, path.stem, single_address(path, yuv_size))])
    files = list_files(path)
    if list_name := vimeo.find_list(files):
        return vimeo.read_tree(path, files, list_name)
    name = path.name if path.is_dir() else path.stem
    # A folder that happens to be called `xiph` must not pass for the published set.
    return scan(path, files, f"./{name}" if name.lower() in CATALOGUES else name, yuv_size)


def _with_distinct_names(sequences: list[Sequence]) -> list[Sequence]:
    """Rename sequences that share a name after the part of their paths in which they differ."""
    paths = defaultdict(list)
    for sequence in sequences:
        paths[sequence.dataset, sequence.name].append(_first_file(sequence.address))
    return [
        replace(s, name=os.path.relpath(_first_file(s.address), os.path.commonpath(namesakes)))
        if len(namesakes := paths[s.dataset, s.name]) > 1
        else s
        for s in sequences
    ]


def _first_file(address: Address) -> str:
    return os.path.join(address.path or os.sep, next(iter(address.names), ""))
