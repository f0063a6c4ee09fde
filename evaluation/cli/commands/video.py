"""Doubling a video's frame rate."""

from typer import Typer

commands = Typer()
