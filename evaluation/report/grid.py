"""Tables for the app, the report and the terminal. Their text is never read as markup."""

import math
from collections.abc import Iterable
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
    """One of `best`, `good`, `bad`, `quiet` and `warn`. In HTML, `timed` may precede it."""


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


Rows = list[list[Cell | str]]


def make_grid(columns: Iterable[Column | str], rows: Iterable[Iterable[Cell | str]]) -> Grid:
    """Build a grid, in which a bare string stands for a plain column or cell."""
    cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    return Grid([Column(item) if isinstance(item, str) else item for item in columns], cells)


def numeric(*titles: str, unit: str = "") -> list[Column]:
    return [Column(title, unit, numeric=True) for title in titles]


def amount(value: float, decimals: int) -> str:
    """Format a network's size or work. A small network is never shown as having nothing."""
    least = 10.0**-decimals
    return f"<{least:.{decimals}f}" if value < least else number(value, decimals)


def number(value: float, decimals: int, signed: bool = False) -> str:
    """Format a value, or return "" for NaN. What rounds to zero has no sign."""
    sign = "+" if signed and round(float(value), decimals) else "z"
    return "" if math.isnan(value) else f"{value:{sign},.{decimals}f}"
