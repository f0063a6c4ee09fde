"""A table ready to be shown, by the app, the report or the terminal. Its text is only ever text."""

import math
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Column:
    title: str
    detail: str = ""
    hint: str = ""
    numeric: bool = False
    link: str = ""
    swatch: str = ""


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    link: str = ""
    hint: str = ""
    swatch: str = ""
    background: str = ""
    style: str = ""
    """One of `best`, `good`, `bad`, `quiet` and `warn`."""


@dataclass(frozen=True)
class Grid:
    columns: list[Column]
    rows: list[list[Cell]] = field(default_factory=list)


@dataclass(frozen=True)
class Card:
    """A picture with a caption."""

    image: str
    title: str
    detail: str = ""
    link: str = ""


def number(value: float, decimals: int, signed: bool = False) -> str:
    """What was not measured is empty. A change keeps its sign even where it rounds to zero."""
    return "" if math.isnan(value) else f"{value:{'+' if signed else 'z'},.{decimals}f}"
