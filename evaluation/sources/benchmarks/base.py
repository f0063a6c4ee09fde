"""What describes a benchmark, and the tree of files in which it is looked for."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from anvil.video.stills import SUFFIXES
from evaluation.records.address import Address
from evaluation.records.request import Size

_LAST_NUMBER = re.compile(r"(.*?)(\d{1,15})(\D*)")


@dataclass(frozen=True)
class Tree:
    """A folder or a zip archive. Paths are absolute, and go through an archive as if a folder."""

    root: Path
    files: list[str]
    """Relative to the root."""

    @cached_property
    def is_folder(self) -> bool:
        return self.root.is_dir()

    @cached_property
    def images(self) -> dict[str, list[str]]:
        """The names of the images, by their folder."""
        by_folder, endings = defaultdict(list), tuple(SUFFIXES)
        for file in self.files:
            if file.lower().endswith(endings):
                folder, _, name = file.rpartition("/")
                by_folder[folder].append(name)
        return {str(self.root / folder): names for folder, names in by_folder.items()}

    @property
    def is_one_sequence(self) -> bool:
        return list(self.images) == [str(self.root)]

    def has(self, path: str) -> bool:
        """A folder also sees the files around it."""
        return os.path.isfile(path) if self.is_folder else path in self._paths

    def holding(self, *stems: str) -> dict[str, list[str]]:
        """By folder, the paths of the images with these names, where it has all of them."""
        found = {}
        for folder, names in self.images.items():
            by_stem = {name.rpartition(".")[0].lower(): name for name in sorted(names)}
            if all(stem in by_stem for stem in stems):
                found[folder] = [os.path.join(folder, by_stem[stem]) for stem in stems]
        return found

    def numbered(self, folder: str) -> dict[int, str]:
        """The paths of the folder's longest series of images, by their numbers, in order."""
        series: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        for name in self.images[folder]:
            if match := _LAST_NUMBER.fullmatch(name.lower()):
                series[match[1], match[3]][int(match[2])] = os.path.join(folder, name)
        return dict(sorted(max(series.values(), key=len, default={}).items()))

    def address(self, paths: list[str]) -> Address:
        root = os.path.join(self.root, "")
        if not all(path.startswith(root) for path in paths):
            root = os.path.join(os.path.commonpath([root, *paths]), "")
        names = tuple(path.removeprefix(root).replace(os.sep, "/") for path in paths)
        return Address("stills", os.path.normpath(root), names=names)

    @cached_property
    def _paths(self) -> set[str]:
        return {str(self.root / file) for file in self.files}


@dataclass(frozen=True)
class Sample:
    """One sequence of a benchmark."""

    dataset: str
    name: str
    paths: list[str]
    """Its frames that are read, in order. Empty if this copy lacks any of them."""
    departure: str = ""
    """How it differs from the published one, if that is known."""


@dataclass(frozen=True)
class Benchmark:
    name: str
    """As `--benchmark` takes it."""
    title: str
    layout: str
    """What its folder holds, for a user whose folder does not."""
    find: Callable[[Tree, bool], list[Sample]]
    """Its samples in a tree. Unless the user has named it, only a layout that is surely its own."""
    resembles: Callable[[Tree], bool]
    """Whether a tree in which `find` is not sure could still be this benchmark, or a part of it."""
    count: int = 0
    """The sequences in each of its published datasets."""
    factor: int = 2
    size: Size | None = None
    """Of the published frames, if all have one size."""
    centre: Size | None = None
    """The only part that is scored."""


def last_parts(path: str, count: int) -> str:
    return "/".join(path.split(os.sep)[-count:])


def name_above(path: str, levels: int = 1) -> str:
    """The name of a folder that holds this path, in lower case."""
    return last_parts(path, levels + 1).partition("/")[0].lower()


def in_test_folder(folders: Iterable[str], levels: int) -> list[str]:
    """Those that lie so many levels down in a folder called `test`, or all if none does."""
    folders = list(folders)
    return [folder for folder in folders if name_above(folder, levels) == "test"] or folders


def is_unbroken(frames: dict[int, str]) -> bool:
    return bool(frames) and max(frames) - min(frames) + 1 == len(frames)
