"""Whether a network fits the frame budget."""

from typer import Typer

commands = Typer()
