"""Fingerprints of source code, so that a key changes whenever the code behind it does.

Note [Edited while running]: a key must describe the code that runs, which is not always the code on
disk. A file that is edited between its import and its first hash gets a hash that no other
process shares. A file that is edited after its hash may yet be imported, so `check_unchanged`
follows every lazy import whose result is stored.
"""

import hashlib
import re
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from anvil import IMPORTED_AT
from anvil.errors import AnvilError

T = TypeVar("T")
_hashed: dict[Path, str] = {}


@cache
def fingerprint(*module_names: str) -> str:
    """Hash the source of these modules and packages, without importing them.

    The result depends neither on where they are installed nor on their line endings.
    """
    files = {name: path for module in module_names for name, path in _sources(module).items()}
    hashes = [(name, _first_hash(name, path)) for name, path in sorted(files.items())]
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:32]


@cache
def with_imports(module_name: str) -> tuple[str, ...]:
    """Return this module and all that it imports from its own package, directly or not."""
    package, found = module_name.rpartition(".")[0] or module_name, [module_name]
    statement = re.compile(rf"(?m)^ *(?:from|import) (?:({re.escape(package)}\b[\w.]*)|\.)")
    for name in found:
        for path in _sources(name).values():
            imported = {item or package for item in statement.findall(path.read_text("utf-8"))}
            found += sorted(imported.difference(found))
    return tuple(found)


def check_unchanged() -> None:
    """Raise `AnvilError` if any file has changed since its fingerprint was taken."""
    for path, known in list(_hashed.items()):
        if not path.exists() or _hash(path) != known:
            raise AnvilError(f"{path} was edited while this program was running. Start it again.")


def checked(make: Callable[[], T]) -> Callable[[], T]:
    """Wrap a function whose result will be cached, so that it ends with `check_unchanged`."""

    def make_and_check() -> T:
        result = make()
        check_unchanged()
        return result

    return make_and_check


def _sources(module_name: str) -> dict[str, Path]:
    top, *parts = module_name.split(".")
    spec = find_spec(top)  # given a dotted name, it would import the parents
    for root in (spec.submodule_search_locations or [spec.origin or top]) if spec else ():
        path = Path(root, *parts)
        if (file := path.with_suffix(".py")).is_file():
            return {module_name: file}
        if files := [file.relative_to(path) for file in path.rglob("[!.]*.py")]:
            names = (".".join([module_name, *file.with_suffix("").parts]) for file in files)
            return {name: path / file for name, file in zip(names, files, strict=True)}
    raise AnvilError(f"The source code of {module_name} cannot be found.")


@cache
def _first_hash(name: str, path: Path) -> str:
    known = _hashed.setdefault(path, _hash(path))
    is_loaded = name.removesuffix(".__init__") in sys.modules
    is_doubtful = is_loaded and IMPORTED_AT < path.stat().st_mtime <= time.time()
    return f"{known} {IMPORTED_AT}" if is_doubtful else known


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
