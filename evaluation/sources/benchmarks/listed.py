"""Triplets from a list of three paths a line: SNU-FILM's four lists, or any other."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from heapq import nsmallest
from pathlib import Path, PurePosixPath

from anvil.errors import AnvilError
from anvil.messages import Notice
from evaluation.sources.benchmarks.base import Benchmark, Sample, Tree, name_above
from evaluation.sources.lists import TRIPLETS, lists_images, read_list
from evaluation.wording import first_few

_LISTS = {f"test-{level}.txt": level for level in ("easy", "medium", "hard", "extreme")}
_HALVES = "gopro_test", "youtube_test"
_LEVELS_UP, _FILES_LOOKED_AT = 3, 20
_Locate = Callable[[str], str]
"""Turns a path as the list has it into an absolute one."""


def own_list(tree: Tree, dataset: str) -> tuple[Benchmark, list[Sample]]:
    """Read the tree's only file, which the user has named."""
    (name,) = tree.files
    if samples := _snu_film(tree, is_named=False):
        return SNU_FILM, samples
    rows = read_list(tree.root, name, TRIPLETS)
    for row, number in rows.items():
        _check_order(row, f"{tree.root / name}, line {number}")
    folders = [tree.root, *tree.root.parents][: _LEVELS_UP + 1]
    ways: list[_Locate] = [partial(_joined, folder) for folder in folders]
    if _is_snu_film(rows):  # a selection of its lines, under another name
        ways += _snu_film_ways(tree.root)
    return OWN_LIST, _samples(tree, tree.root / name, rows, ways, dataset)


def lists_in(tree: Tree) -> list[str]:
    """The lists of images among the few text files that are nearest to the top."""
    texts = [name for name in tree.files if name.lower().endswith((".txt", ".csv", ".tsv"))]
    found = []
    for name in nsmallest(_FILES_LOOKED_AT, texts, key=lambda name: (name.count("/"), name)):
        with suppress(AnvilError):
            if tree.has(str(tree.root / name)) and lists_images(tree.root, name):
                found.append(name)
    return found


def is_snu_film_list(name: str) -> bool:
    return name.rpartition("/")[2].lower() in _LISTS


def _snu_film(tree: Tree, is_named: bool) -> list[Sample]:
    lists = [(tree.root, name) for name in tree.files if is_snu_film_list(name)]
    is_sure = is_named or len(lists) >= len(_LISTS)
    is_part = not lists and _resembles(tree) and (is_named or not tree.is_one_sequence)
    samples = []
    for root, name in sorted(_lists_above(tree) if is_part else lists, key=_by_difficulty):
        is_likely = is_sure or _resembles(tree) or lists_images(root, name)
        rows = read_list(root, name, TRIPLETS) if is_likely else {}
        if rows and (is_sure or _is_snu_film(rows)):
            path = root / name
            dataset = f"snu-film-{_LISTS[path.name.lower()]}"
            samples += _samples(tree, path, rows, _snu_film_ways(path.parent), dataset)
    if is_part:
        inside = os.path.join(tree.root, "")
        return [s if all(p.startswith(inside) for p in s.paths) else _absent(s) for s in samples]
    return samples


def _absent(sample: Sample) -> Sample:
    return replace(sample, paths=[])


def _by_difficulty(place: tuple[Path, str]) -> int:
    return list(_LISTS).index(place[1].rpartition("/")[2].lower())


def _lists_above(tree: Tree) -> list[tuple[Path, str]]:
    for folder in tree.root.parents[:_LEVELS_UP] if tree.is_folder else ():
        if lists := [(folder, name) for name in _LISTS if tree.has(str(folder / name))]:
            return lists
    return []


def _is_snu_film(rows: dict[tuple[str, ...], int]) -> bool:
    first = next(iter(rows))[0].lower()
    return any(word in first for word in (*_HALVES, "snu-film"))


def _snu_film_ways(folder: Path) -> list[_Locate]:
    """Its lists begin each path with a folder of its authors', so only the end of one counts."""

    def locate(home: Path, path: str) -> str:
        return _joined(home, "/".join(path.split("/")[-3:]))

    homes = folder, folder / "test", folder.parent, folder.parent / "test"
    return [partial(locate, home) for home in homes]


def _joined(folder: Path, path: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(path)))


def _samples(
    tree: Tree, origin: Path, rows: dict[tuple[str, ...], int], ways: list[_Locate], dataset: str
) -> list[Sample]:
    """One way serves the whole list, so that no line is filled in from some other copy."""

    def found(locate: _Locate) -> Iterator[list[str]]:
        located = (list(map(locate, row)) for row in rows)
        return (paths if all(map(tree.has, paths)) else [] for paths in located)

    locate = next((way for way in ways if any(found(way))), None)
    if locate is None:
        lacking = next(path for path in map(ways[0], next(iter(rows))) if not tree.has(path))
        raise AnvilError(
            f"{origin}: none of its {len(rows):,} triplets is there. The first needs {lacking}."
        )
    names = ["/".join(locate(row[1]).split(os.sep)[-3:]).rpartition(".")[0] for row in rows]
    uses = Counter(names)
    return [
        Sample(dataset, name if uses[name] == 1 else f"{name} (line {number})", paths)
        for name, number, paths in zip(names, rows.values(), found(locate), strict=True)
    ]


def _frame_numbers(paths: Iterable[str]) -> list[int]:
    """Empty unless the paths differ only in their last number."""
    pieces = [re.split(r"(\d{1,15})(?=\D*$)", str(PurePosixPath(path))) for path in paths]
    is_series = len({(*piece[::2],) for piece in pieces}) == 1 and len(pieces[0]) == 3
    return [int(piece[1]) for piece in pieces] if is_series else []


def _check_order(row: tuple[str, ...], where: str) -> None:
    """Some scripts' lists have the truth last, and that would give believable scores."""
    if numbers := _frame_numbers(row):
        first, truth, last = numbers
        if not min(first, last) <= truth <= max(first, last):
            raise AnvilError(
                f"{where}: frame {truth} does not lie between {first} and {last}. The order must "
                "be the first input, the truth, the last input."
            )


def spacing_notices(path: Path, samples: list[Sample]) -> list[Notice]:
    """Not a refusal, since a file's number need not be its time."""
    numbered = filter(None, (_frame_numbers(sample.paths) for sample in samples))
    uneven = [f"{a}-{b}-{c}" for a, b, c in numbered if b - a != c - b]
    text = (
        f"{path}: the frame numbers are unevenly spaced in {len(uneven):,} of its triplets "
        f"({first_few(uneven)}). Each truth is still scored as if it lay halfway."
    )
    return [Notice(text)] if uneven else []


def _resembles(tree: Tree) -> bool:
    return any(name_above(folder) in _HALVES for folder in tree.images)


SNU_FILM = Benchmark(
    "snu-film",
    "SNU-FILM",
    "test-easy.txt and its three other lists, beside GOPRO_test/ and YouTube_test/ or beside a "
    "test/ that holds them",
    _snu_film,
    _resembles,
    count=310,
)
OWN_LIST = Benchmark("list", "a list of triplets", TRIPLETS.example, lambda *_: [], lambda _: False)
