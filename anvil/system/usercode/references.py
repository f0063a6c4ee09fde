"""How users name their code. Nothing here runs it, or imports NumPy or torch."""

import os
import re
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from anvil.errors import AnvilError

METHOD_PLUGINS, METRIC_PLUGINS = "anvil_eval.methods", "anvil_eval.metrics"
OUR_PACKAGES = "anvil", "evaluation"
_NAME = r"\w[\w.+-]{0,59}"
_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_OBJECT = re.compile(r"<object \w+>")
_objects: dict[str, object] = {}


@dataclass(frozen=True)
class Reference:
    name: str
    """What it is called in the results."""
    place: str
    """A file's absolute path, an installed module's name, or the token of an object."""
    attribute: str

    def __str__(self) -> str:
        target = f"{self.place}:{self.attribute}"
        return target if self.name == self.attribute.split(".")[-1] else f"{self.name}={target}"

    @property
    def is_file(self) -> bool:
        return self.place.lower().endswith(".py")

    @property
    def is_object(self) -> bool:
        return bool(_OBJECT.fullmatch(self.place))

    @property
    def title(self) -> str:
        """For messages and records. It has no folders, since it goes into packs."""
        place = os.path.basename(self.place)
        return self.name if self.is_object else f"{place}:{self.attribute}"

    def lent_object(self) -> object:
        if self.place not in _objects:
            raise AnvilError(
                f"{self.name} was a Python object, which only its call of evaluate() could run. "
                "Call that again, or name the code as FILE.py:NAME."
            )
        return _objects[self.place]

    def renaming_advice(self) -> str:
        if self.is_object:
            return f'Give it another name, as in {{"mine": {self.name}}}.'
        return f"Give it another name, as in mine={self.title}."


def parse_reference(text: str, plugins: str) -> Reference | None:
    """Read `[NAME=]FILE.py:NAME`, `[NAME=]package.module:NAME` or an entry point's name.

    Return None for any other text. `plugins` is the group of the entry points.
    """
    text = text.strip()
    if target := installed_plugins(plugins).get(text):
        place, _, attribute = target.partition(":")
        return Reference(text, place, attribute)
    place, _, attribute = (part.strip() for part in text.rpartition(":"))
    if text.lower().endswith(".py") and not place.lower().endswith(".py"):
        raise AnvilError(f"{text}: say which class or function is meant, as in {text}:NAME.")
    name = attribute.split(".")[-1]
    # A folder's name may hold an equals sign too.
    if (alias := re.fullmatch(rf"({_NAME})\s*=\s*(.+)", place)) and not os.path.isfile(place):
        name, place = alias.groups()
    found = Reference(name, place.strip("\"'"), attribute)
    if found.is_file:
        if not re.fullmatch(_DOTTED, attribute):
            raise AnvilError(f"{text}: what follows the colon must be a name in that file.")
        return replace(found, place=os.path.abspath(os.path.expanduser(found.place)))
    if found.is_object:
        return found
    if not (re.fullmatch(_DOTTED, found.place) and re.fullmatch(_DOTTED, attribute)):
        return None
    if file := module_file(found.place, Path.cwd()):  # as `python -m` would find it
        return replace(found, place=str(file))
    return found if "." in found.place or installed_at(found.place) else None


@cache
def installed_plugins(group: str) -> dict[str, str]:
    """Each entry point's `module:attribute`, by its name."""
    found = entry_points(group=group)
    return {item.name: f"{item.module}:{item.attr}" for item in found if item.attr}


def module_file(dotted: str, root: Path) -> Path | None:
    """The source of that module under `root`, unless it is a library's or ours."""
    path = root.joinpath(*dotted.split("."))
    files = (file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file())
    return next((file for file in files if not is_library(file)), None)


def installed_at(top: str) -> list[Path]:
    """The file or the folders that an ordinary `import top` would take."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(top):
            return list(map(Path, spec.submodule_search_locations or [spec.origin or top]))
    return []


@cache
def is_library(path: Path) -> bool:
    """Whether it is part of Python, of an installed package or of ours, and so is not edited."""
    ours = Path(__file__).resolve().parents[3]
    standard = Path(os.__file__).resolve().parent
    folders = [standard, *(ours / name for name in OUR_PACKAGES)]
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or any(map(path.resolve().is_relative_to, folders))


def is_library_module(name: str | None) -> bool:
    if (top := (name or "").partition(".")[0]) in sys.stdlib_module_names:
        return True
    modules = sys.modules.get(top), sys.modules.get(name or "")
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return top != "__main__" and any(isinstance(x, str) and is_library(Path(x)) for x in files)


@contextmanager
def lending(choices: object, plugins: str, is_allowed: bool = True) -> Iterator[Any]:
    """Yield the choices with a word in place of each object. The words work until the block ends.

    `choices` are one, a list, or a dictionary that names each.
    """
    tokens: list[str] = []

    def word(name: object, item: object) -> object:
        if name is not None and not (isinstance(name, str) and re.fullmatch(_NAME, name)):
            raise AnvilError(f"{name!r} cannot be a name. Use letters, digits and . _ + -")
        if isinstance(item, str | os.PathLike):
            if name is None or name == item:
                return item
            if found := parse_reference(os.fsdecode(item), plugins):
                return str(replace(found, name=name))
            raise AnvilError(f"{item} cannot be renamed. Only your own Python code can be.")
        if not callable(item):
            raise AnvilError(f"{item!r:.60} is neither a name nor something that can be called.")
        own = re.sub(r"\W", "", getattr(item, "__name__", type(item).__name__))
        if not is_allowed:
            raise AnvilError(
                f"{name or own} is a Python object, which cannot be sent to a cluster. Name its "
                "code as FILE.py:NAME, or as package.module:NAME."
            )
        tokens.append(f"<object {secrets.token_hex(4)}>")
        _objects[tokens[-1]] = item
        return str(Reference(name or own, tokens[-1], own))

    try:
        if isinstance(choices, Mapping):
            yield [word(name, item) for name, item in choices.items()]
        elif callable(choices):
            yield [word(None, choices)]
        elif isinstance(choices, list | tuple):
            yield [word(None, item) for item in choices]
        else:
            yield choices
    finally:
        for token in tokens:
            del _objects[token]
