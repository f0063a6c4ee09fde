"""Hashing a live object: its weights, its attributes, its code, and the globals that the code uses.

The hash errs towards changing, since that only costs the reuse of a score. It is the same in two
processes only if the object is built in the same way, so it cannot prove that something changed.
"""

import gc
import hashlib
import logging
import secrets
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from anvil.system.usercode.references import is_library_module

_MOST_OBJECTS = 1_000_000
_PLAIN = type(None), bool, int, float, complex, str, bytes, range, slice, PurePath, np.generic
_NOT_STATE = "__module__", "__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__doc__"


@dataclass(frozen=True)
class State:
    digest: str
    parts: list[Any]
    """Every object that was reached, nearest first."""


def state_of(root: object) -> State:
    digest, waiting = hashlib.sha256(), deque([root])
    seen: dict[int, tuple[int, object]] = {}  # it holds each object, so that no id is used twice
    while waiting:
        item = waiting.popleft()
        if isinstance(item, _PLAIN):
            digest.update(f"{item!r},".encode(errors="replace"))
        elif id(item) in seen:
            digest.update(b"again %d," % seen[id(item)][0])
        elif len(seen) == _MOST_OBJECTS:
            digest.update(secrets.token_bytes())
            break
        else:
            seen[id(item)] = len(seen), item
            own, parts = _contents(item)
            waiting += (parts := list(parts))
            digest.update(f"{type(item).__name__} {len(parts)},".encode())
            digest.update(own)
    return State(digest.hexdigest()[:32], [item for _, item in seen.values()])


def _contents(item: Any) -> tuple[Any, Iterable[object]]:
    """The bytes that it holds itself, and the objects that it leads to."""
    torch = sys.modules.get("torch")
    if torch and isinstance(item, torch.Tensor):
        with suppress(RuntimeError, NotImplementedError):  # such as a tensor without storage
            values = item.detach().cpu().to_dense()
            values = values.dequantize() if values.is_quantized else values
            data = values.contiguous().view(-1).view(torch.uint8).numpy()
            return data, [str(item.dtype), *item.shape]
        return secrets.token_bytes(), []
    if torch and isinstance(item, torch.jit.ScriptModule):
        return getattr(item, "code", "").encode(), [item.state_dict(), *item.children()]
    if isinstance(item, np.ndarray):
        return (b"", item.flat) if item.dtype.hasobject else (item.tobytes(), item.shape)
    if isinstance(item, dict | MappingProxyType):
        return b"", [*(part for pair in item.items() for part in pair), *_attributes(item)]
    if isinstance(item, set | frozenset):
        return b"", sorted(item, key=repr)
    if type(item) in (list, tuple):
        return b"", item
    if isinstance(item, CodeType):
        return item.co_code, [*item.co_consts, *item.co_names]
    if isinstance(item, FunctionType):
        return b"", _of_function(item)
    if isinstance(item, type):
        if is_library_module(item.__module__):
            return b"", [item.__qualname__, _release(item.__module__)]
        own = {name: value for name, value in vars(item).items() if name not in _NOT_STATE}
        return b"", [*item.__bases__, own]
    if isinstance(item, ModuleType):
        if is_library_module(item.__name__):
            return b"", [item.__name__, _release(item.__name__)]
        return b"", [{name: value for name, value in vars(item).items() if name[:2] != "__"}]
    if isinstance(item, logging.Logger):  # it leads to every other logger
        return b"", []
    if attributes := _attributes(item):
        # A cached function may hold a model that it loaded on its first call.
        hidden = gc.get_referents(item) if hasattr(type(item), "cache_info") else []
        return b"", [type(item), *attributes, *hidden, *_slots(item)]
    with suppress(Exception):  # whatever cannot be pickled says so in its own way
        if not isinstance(reduced := item.__reduce_ex__(4), str):
            return b"", [type(item), getattr(item, "__func__", None), *reduced[1:3]]
    return b"", [type(item), getattr(item, "__qualname__", None), *gc.get_referents(item)]


def _attributes(item: object) -> list[object]:
    with suppress(TypeError):
        if not hasattr(type(item), "__func__") and vars(item):
            return [vars(item)]
    return []


def _slots(item: object) -> list[object]:
    """What it holds outside its attributes, as a `partial` or a subclass of `list` does."""
    names = [name for kind in type(item).__mro__ for name in vars(kind).get("__slots__", ())]
    names += ["func", "args", "keywords"] if hasattr(type(item), "keywords") else []
    items = list(item) if isinstance(item, list | tuple) else []
    return [*items, *(getattr(item, name, None) for name in names if name not in _NOT_STATE)]


def _of_function(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            yield cell.cell_contents
    home = function.__globals__.get("__name__")  # a decorator's wrapper has a borrowed `__module__`
    if is_library_module(home):
        yield from (function.__qualname__, _release(home))
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    codes, names = [function.__code__], set[str]()
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        names.update(code.co_names)
    known = function.__globals__
    yield from (known[name] for name in sorted(names) if name in known and name[:2] != "__")


@cache
def _release(module: str) -> str:
    """The source that was installed, or else the version, without reading any package's records."""
    top = vars(sys.modules.get(module.partition(".")[0], sys))
    file = vars(sys.modules.get(module, sys)).get("__file__") or ""
    source = Path(file).read_bytes() if file.endswith(".py") and Path(file).is_file() else b""
    return f"{top.get('__version__')} {hashlib.sha256(source).hexdigest()}"
