"""Printing. Tables go to standard output and all else to standard error."""

import os
from contextlib import suppress
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from anvil.messages import as_flags
from evaluation.report.grid import Grid

out, err = Console(), Console(stderr=True)
_STYLES = {"best": "bold", "good": "green", "bad": "red", "warn": "yellow"}


def is_standard_output(path: Path) -> bool:
    """A message printed there would end up inside that file."""
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(1))
    return False


def plain(text: str, style: str = "") -> Text:
    """Neither markup nor a control character in a file's name may act on the terminal."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in as_flags(text)), style)


def say(console: Console, text: str, style: str = "") -> None:
    console.print(plain(text, style), soft_wrap=True)


def print_grid(grid: Grid) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in grid.columns:
        title = plain(f"{column.title} {column.detail}".strip())
        table.add_column(title, justify="right" if column.numeric else "left", no_wrap=True)
    for row in grid.rows:
        texts = (f"{'*' * (c.style == 'best')}{c.text} {c.detail}".strip() for c in row)
        table.add_row(
            *(plain(t, _STYLES.get(c.style, "")) for t, c in zip(texts, row, strict=True))
        )
    # Wider than a narrow terminal if need be: a digit cut off would be a wrong number.
    Console(width=10_000).print(table)
