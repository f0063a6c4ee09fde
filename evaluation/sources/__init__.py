"""Finding the sequences in what a user names: a catalogue entry, a file or a folder."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from anvil.errors import AnvilError, one_line
from anvil.messages import Notice, option
from anvil.video.stills import SUFFIXES
from evaluation.records.address import Address
from evaluation.records.request import Request
from evaluation.sources import benchmarks, vimeo
from evaluation.sources.benchmarks.base import Tree
from evaluation.sources.benchmarks.listed import is_snu_film_list
from evaluation.sources.catalogued import CATALOGUES, find_catalogued, is_catalogued, lacking_frames
from evaluation.sources.factor import at_factor
from evaluation.sources.folders import frame_runs, is_video_name, list_files, scan, stills_address
from evaluation.sources.framing import framed
from evaluation.sources.lists import lists_images
from evaluation.sources.sequence import Found, Sequence, describe
from evaluation.sources.tags import with_tags
from evaluation.wording import first_few

OWN_FILES = "footage"
"""The dataset of videos that are named one by one."""


def find_footage(request: Request) -> Found:
    """The sequences of a run: found, at its factor, resized and cropped."""
    found = find_sources(request.sources, request.yuv_size, request.benchmark)
    return as_requested(found, request)


def as_requested(found: Found, request: Request) -> Found:
    for dataset, factor in found.factors.items():
        if request.factor not in (None, factor):
            raise AnvilError(
                f"{dataset} is scored at factor {factor}, which its protocol fixes. Leave out "
                f"{option('factor', request.factor)}, or read a folder as ordinary footage with "
                f"{option('benchmark', benchmarks.NONE)}."
            )
    found = at_factor(found, request.factor)
    return replace(found, sequences=framed(found.sequences, request))


def find_sources(
    sources: Iterable[str], yuv_size: tuple[int, int] | None = None, benchmark: str | None = None
) -> Found:
    found, reader = Found(), benchmarks.Reader(benchmark)
    for source in dict.fromkeys(map(source_word, sources)):
        if is_catalogued(source):
            found.include(find_catalogued(source))
        else:
            found.include(_find_path(absolute(source), yuv_size, reader))
    # Two lists may share a triplet, and it then counts in both.
    once = {
        (s.address, s.dataset if s.dataset in found.factors else ""): s for s in found.sequences
    }
    found.sequences = list(once.values())
    reader.finish(found)
    vimeo.refuse_two_copies(found.sequences)
    found.missing |= lacking_frames(found.sequences)
    found.sequences = _with_distinct_names(found.sequences)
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


def _find_path(path: Path, yuv_size: tuple[int, int] | None, reader: benchmarks.Reader) -> Found:
    if not path.exists():
        raise AnvilError(f"{path}: no such file or folder (datasets: {', '.join(CATALOGUES)}).")
    name = path.name if path.is_dir() else path.stem
    # A folder that happens to be called `xiph` must not pass for the published set.
    dataset = f"./{name}" if name.lower() in CATALOGUES else name
    if path.is_dir() or path.suffix.lower() == ".zip":
        tree = Tree(path, list_files(path))
        found = _published(tree, reader) or _ordinary(tree, dataset, yuv_size, reader)
        return with_tags(found, path)
    if path.suffix.lower() in SUFFIXES:
        raise AnvilError(f"{path}: one image is no sequence. Name the folder of frames.")
    if vimeo.find_list([path.name]):
        return vimeo.read_tree(path.parent, list_files(path.parent), path.name)
    if path.is_file() and (is_snu_film_list(path.name) or lists_images(path.parent, path.name)):
        return reader.read_list(path, dataset)
    return Found([describe(OWN_FILES, path.stem, single_address(path, yuv_size))])


def _published(tree: Tree, reader: benchmarks.Reader) -> Found | None:
    """The benchmarks in a tree. Whatever lies beside them, such as a training set, is left out."""
    found, list_name = Found(), vimeo.find_list(tree.files)
    if list_name and not (reader.is_off and list_name.count("/") > 1):
        found = vimeo.read_tree(tree.root, tree.files, list_name)
        own = list_name[: list_name.rfind("/") + 1]
        tree = Tree(tree.root, [name for name in tree.files if not name.startswith(own)])
    others = reader.read_tree(tree, is_taken=bool(found.sequences))
    if reader.has_names and others.factors:  # they choose among the sets in a parent folder
        found = Found()
    found.include(others)
    if not (found.sequences or others.factors):  # another source may have given their sequences
        return None
    read = reader.folders_read()
    folders = [f for f, names in tree.images.items() if f not in read and len(names) > 1]
    unread = [os.path.relpath(folder, tree.root) for folder in folders if folder != str(tree.root)]
    if unread := sorted([*unread, *filter(is_video_name, tree.files)]):
        left = f"other footage is left out, unless it is named by itself: {first_few(unread)}"
        found.notices.append(Notice(f"{tree.root}: {left}."))
    return found


def _ordinary(
    tree: Tree, dataset: str, yuv_size: tuple[int, int] | None, reader: benchmarks.Reader
) -> Found:
    doubts = " ".join(reader.doubts(tree))
    try:
        found = scan(tree.root, tree.files, dataset, yuv_size)
    except AnvilError as error:
        if doubts:
            raise AnvilError(f"{one_line(error)} {doubts}") from error
        raise
    if doubts:
        found.notices.append(Notice(f"{tree.root}: read as ordinary footage. {doubts}"))
    return found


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
