"""Printing. Results go to standard output, and messages about the work to standard error."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from typer import Exit

from anvil.messages import as_flags
from evaluation.report.grid import Cell, Grid

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_STYLES = {"best": "bold", "good": "green", "bad": "red", "warn": "yellow"}


@cache
def console(stderr: bool = True) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr)


def plain(text: str, style: str = "") -> "Text":
    """Escape the text, so that no markup or control character in a name acts on the terminal."""
    from rich.text import Text

    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in as_flags(text)), style)


def say(*lines: str, style: str = "", stderr: bool = False) -> None:
    for line in lines:
        console(stderr).print(plain(line, style), soft_wrap=True)


def tell(*lines: str, style: str = "") -> None:
    """Print messages about the work, on standard error."""
    say(*lines, style=style, stderr=True)


def print_notes(notes: Iterable[object], style: str = "") -> None:
    say(*(f"- {note}" for note in notes), style=style)


def exit_if_any(problems: list[str], label: str = "Error") -> None:
    """If there are problems, print them and exit with status 1."""
    if problems:
        tell(*(f"{label}: {problem}" for problem in problems), style="red")
        raise Exit(1)


def print_grid(grid: Grid, title: str = "") -> None:
    """Print a table. One that has a title is followed by an empty line."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in grid.columns:
        heading = plain(f"{column.title} {column.detail}".strip())
        table.add_column(heading, justify="right" if column.numeric else "left", no_wrap=True)
    for row in grid.rows:
        table.add_row(*map(_cell_text, row))
    if title:
        say(title, style="bold")
    # Wider than a narrow terminal if need be: a digit cut off would be a wrong number.
    Console(width=10_000).print(table)
    if title:
        say("")


def _cell_text(cell: Cell) -> "Text":
    mark = "*" if cell.style == "best" else ""
    return plain(f"{mark}{cell.text} {cell.detail}".strip(), _STYLES.get(cell.style, ""))
