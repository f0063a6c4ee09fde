"""Reading and writing records as JSON. pydantic checks each against its dataclass."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


# The text itself is the standard library's. pydantic's JSON has no place for NaN, or for a file's
# name that is not UTF-8.
def to_json(record: Any, kind: Any = None, exclude: set[str] | None = None) -> str:
    return json.dumps(_adapter(kind or type(record)).dump_python(record, exclude=exclude))


def from_json(kind: type[T], text: str | bytes) -> T:
    """Raises `ValueError` if the text is not such a record."""
    return _adapter(kind).validate_python(json.loads(text))
