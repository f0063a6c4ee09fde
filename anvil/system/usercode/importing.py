"""Importing a user's file, and whatever it imports from its repository.

Note [Private imports]: nearly every repository has a `model` or a `utils`, and many have an
`evaluation`. So a user's modules are imported under a private prefix, with an `__import__` of their
own that adds it. No name is ever swapped in `sys.modules`, where other threads would meet it, and
an import inside `forward` works at any time. Each load has a new prefix and reads the source
itself, never a `.pyc`, so it runs the very bytes that it hashes.
"""

import ast
import builtins
import hashlib
import importlib
import itertools
import os
import pkgutil
import sys
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar

from anvil.errors import AnvilError
from anvil.system.cache import digest_of
from anvil.system.usercode.references import (
    OUR_PACKAGES,
    Reference,
    installed_at,
    is_library,
    module_file,
)
from anvil.system.usercode.running import running

_PARENTS = 3
"""A file such as `networks/AMT-S.py` imports from its repository's root, at most so far above."""
_MOST_KEPT = 4
K = TypeVar("K")
V = TypeVar("V")
_numbers = itertools.count()


class Imported:
    """What a reference names. Its modules stay in `sys.modules` for as long as this object."""

    def __init__(self, repository: "_Repository", value: object) -> None:
        self.value, self._repository = value, repository

    def sources(self) -> str:
        """A hash of the user's files that have been imported, or that those may yet import."""
        return self._repository.digest()


@contextmanager
def importing(reference: Reference) -> Iterator[Imported]:
    """Import it anew. The block is for setting it up, and runs as the import itself does."""
    repository = _Repository()
    imported = Imported(repository, None)
    weakref.finalize(imported, repository.forget)
    with running(reference.title), repository.loading():
        if reference.is_object:
            imported.value = reference.lent_object()
        else:
            imported.value = _attribute(repository.enter(reference), reference)
        yield imported


def _attribute(holder: object, reference: Reference) -> object:
    for name in reference.attribute.split("."):
        if not hasattr(holder, name):
            nearest = get_close_matches(name, dir(holder), n=1, cutoff=0.5)
            hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
            raise AnvilError(f"{reference.place} has no '{reference.attribute}'.{hint}")
        holder = getattr(holder, name)
    return holder


class _Repository:
    """One load of a user's modules. It is also their finder in `sys.meta_path`."""

    def __init__(self) -> None:
        self._prefix = f"_anvil_user_{next(_numbers)}_"
        self._near: list[Path] = []
        """Folders whose modules come before installed ones, as a script's own folder does."""
        self._far: list[Path] = []
        self._packages: dict[Path, str] = {}
        self._homes: dict[str, str] = {}
        self._usual_path: list[str] | None = None
        self.sources: dict[Path, bytes] = {}
        self.builtins = vars(builtins) | {"__import__": self._import}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            import_module=self._import_module, __getattr__=lambda name: getattr(importlib, name)
        )

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Undo what the code does to `sys.path` and to the working folder."""
        importlib.invalidate_caches()
        folder, known = os.getcwd(), set(sys.modules)
        usual = self._usual_path = list(sys.path)
        try:
            yield
        finally:
            self._adopt_added_paths()
            self._sweep(set(sys.modules) - known)
            sys.path[:], self._usual_path = usual, None
            os.chdir(folder)

    def enter(self, reference: Reference) -> ModuleType:
        file = Path(reference.place) if reference.is_file else _editable(reference.place)
        if file is None:
            return _installed(reference.place)
        if not file.is_file():
            raise AnvilError(f"{file}: no such file.")
        root = next(path for path in file.parents if not (path / "__init__.py").is_file())
        self._near = [] if is_library(root) else [root]
        self._far = [file.parent, *file.parents[1 : _PARENTS + 1]]
        self._far = [path for path in self._far if not is_library(path)]
        # For libraries that import a module by its name, as unpickling and Hydra do.
        sys.path += map(str, self._near)
        sys.meta_path = [self, *sys.meta_path]  # a new list: another thread may be going through it
        *folders, stem = file.relative_to(root).with_suffix("").parts
        package = importlib.import_module(".".join([self._package(root), *folders]))
        name = f"{package.__name__}.{stem.replace('.', '_')}"
        if stem == "__init__" or name in sys.modules:
            return sys.modules.get(name, package)
        spec = spec_from_file_location(name, file, loader=(loader := _Loader(name, file, self)))
        assert spec
        module = sys.modules[name] = module_from_spec(spec)
        loader.exec_module(module)
        return module

    def forget(self) -> None:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        for name in [name for name in list(sys.modules) if name.startswith(self._prefix)]:
            sys.modules.pop(name, None)

    def digest(self) -> str:
        self._adopt_added_paths()
        sources = dict(self.sources)
        waiting = list(sources)
        for path in waiting:
            for file in self._may_import(path, sources[path]):
                if file not in sources:
                    sources[file] = file.read_bytes()
                    waiting.append(file)
        plain = (data.replace(b"\r\n", b"\n") for data in sources.values())
        return digest_of(sorted(hashlib.sha256(data).hexdigest() for data in plain))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(self._prefix) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, Path(spec.loader.path), self)
        return spec

    def _import(
        self, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        # Compiled code passes an empty list, and then looks up the plain name in `sys.modules`.
        home = None if level or fromlist == [] else self._home(top)
        if home is None:
            module = builtins.__import__(name, scope, local, fromlist, level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{home}.{name}", scope, local, fromlist)
        return module if fromlist else sys.modules[f"{home}.{top}"]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        def private(dotted: str) -> str:
            home = self._home(dotted.partition(".")[0])
            return f"{home}.{dotted}" if home else dotted

        return importlib.import_module(private(name), package and private(package))

    def _home(self, top: str) -> str | None:
        """The private package that holds this top-level module, if it is the user's own."""
        if top not in self._homes and top and top not in sys.builtin_module_names:
            self._adopt_added_paths()
            if root := next((r for r in self._near + self._far if self._holds(r, top)), None):
                self._homes[top] = self._package(root)
        return self._homes.get(top)

    def _holds(self, root: Path, top: str) -> bool:
        finder = pkgutil.get_importer(str(root))
        if not (spec := finder and finder.find_spec(top)) or is_library(root / top):
            return False
        if spec.origin and root in self._near:
            return True
        if top in OUR_PACKAGES:
            return bool(spec.origin) or any((root / top).glob("*.py"))
        # As in Python, a folder without `__init__.py` gives way to any real module of that name.
        others = [path for path in installed_at(top) if path.parent != root]
        is_real = (is_library(p) or p.is_file() or (p / "__init__.py").is_file() for p in others)
        return top not in sys.stdlib_module_names and not any(is_real)

    def _adopt_added_paths(self) -> None:
        """A wrapper may put a repository on `sys.path`, before the usual entries or after them."""
        is_ahead = True
        for entry in sys.path if (usual := self._usual_path) else ():
            if usual and entry in usual:
                is_ahead = is_ahead and sys.path.count(entry) > usual.count(entry)
            elif (path := Path(os.path.abspath(entry))) not in self._near and not is_library(path):
                if is_ahead:
                    self._near.insert(0, path)
                elif path not in self._far:
                    self._far.insert(0, path)

    def _sweep(self, names: set[str]) -> None:
        """Take out the user's modules that a library has imported under their plain names."""
        roots = {path for path in self._near + self._far if str(path) in sys.path}
        tops = {name for name in names if "." not in name and not name.startswith(self._prefix)}
        strays = {
            top
            for top in tops
            if any(path.parent in roots and not is_library(path) for path in installed_at(top))
        }
        for name in (name for name in names if name.partition(".")[0] in strays):
            if file := getattr(sys.modules.pop(name), "__file__", None):
                self.sources[Path(file)] = Path(file).read_bytes()

    def _package(self, root: Path) -> str:
        if root not in self._packages:
            spec = ModuleSpec(f"{self._prefix}{len(self._packages)}", None, is_package=True)
            spec.submodule_search_locations = [str(root)]
            sys.modules[spec.name], self._packages[root] = module_from_spec(spec), spec.name
        return self._packages[root]

    def _may_import(self, path: Path, source: bytes) -> Iterator[Path]:
        """The user's files that its statements name, including those that have not run yet."""
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(source)):
                if not isinstance(node, ast.Import | ast.ImportFrom):
                    continue
                base, level = getattr(node, "module", None), getattr(node, "level", 0)
                for alias in node.names:
                    parts = [*(base.split(".") if base else []), *alias.name.split(".")]
                    roots = [r for r in self._near + self._far if self._holds(r, parts[0])][:1]
                    for root in path.parents[level - 1 : level] if level else roots:
                        names = (".".join(parts[: end + 1]) for end in range(len(parts)))
                        yield from filter(None, (module_file(name, root) for name in names))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: Path, repository: _Repository) -> None:
        super().__init__(name, str(path))
        self._repository = repository

    def get_code(self, fullname: str) -> CodeType:
        source = self._repository.sources[Path(self.path)] = self.get_data(self.path)
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._repository.builtins
        super().exec_module(module)


def _editable(dotted: str) -> Path | None:
    """The file of a module that is importable but not installed for good, and so may be edited."""
    places = installed_at(dotted.partition(".")[0])
    return next(filter(None, (module_file(dotted, path.parent) for path in places)), None)


def _installed(dotted: str) -> ModuleType:
    try:
        return importlib.import_module(dotted)
    except ModuleNotFoundError as error:
        if not f"{dotted}.".startswith(f"{error.name}."):
            raise
        raise AnvilError(f"No module {dotted} is installed, or in the working folder.") from error


class Recent(OrderedDict[K, V]):
    """The latest few loads, so that a run does not import again what its plan has just tried."""

    def keep(self, key: K, value: V) -> None:
        self.pop(key, None)
        self[key] = value
        while len(self) > _MOST_KEPT:
            self.popitem(last=False)
