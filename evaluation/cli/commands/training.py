"""Fine-tuning a network."""

from typer import Typer

commands = Typer()
