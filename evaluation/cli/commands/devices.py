"""Devices, and the files that they run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

commands = Typer()


@commands.command()
def graph(
    run: int,
    candidate: Annotated[str, Argument(help="Such as 'rife int8'.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE")],
) -> None:
    """Write the ONNX graph that a run's candidate used."""
    from evaluation.cli.studying import write_graph

    write_graph(run, candidate, output)
