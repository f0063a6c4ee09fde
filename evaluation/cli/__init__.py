"""The command line.

Note [Imports of commands]: `--help` imports every module of this package. So at the top they import
only what is quick to load, and each function imports the rest itself. That also keeps one command
from loading what only another needs, such as torch.
"""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from typer import Option

from anvil.errors import AnvilError, one_line
from anvil.system.distribution import release
from anvil.system.heap import keep_freed_memory
from evaluation.cli import (
    datasets,
    deciding,
    devices,
    evaluating,
    exports,
    jobs,
    precisions,
    profiling,
    runs,
    studies,
    training,
    video,
    votes,
)
from evaluation.cli.terminal import tell

app = typer.Typer(
    description="Judge video frame interpolation methods on your own footage.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (
    evaluating,
    exports,
    datasets,
    studies,
    deciding,
    jobs,
    runs,
    votes,
    precisions,
    devices,
    profiling,
    video,
    training,
):
    app.add_typer(group.commands)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"anvil-eval {release()}")
        raise typer.Exit


_VERSION = Option(
    "--version", callback=_show_version, is_eager=True, description="Show the version."
)


@app.callback()
def _options(_version: Annotated[bool, _VERSION] = False) -> None:
    pass


@app.command("app")
def open_app(
    port: Annotated[
        int | None, Option(ge=1, le=65535, show_default="8501, or the next free one")
    ] = None,
    browser: Annotated[bool, Option(description="Open it in the browser.")] = True,
) -> None:
    """Open the app. It listens on 127.0.0.1 only."""
    from evaluation.ui.launch import launch

    launch(port, browser)


@contextmanager
def _signals_as_ctrl_c() -> Iterator[None]:
    """Let `kill` and a closed terminal remove unfinished files, unless nohup ignores them."""
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def main() -> None:
    keep_freed_memory()
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # its retries would print into our progress
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal has ° and ↑
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _signals_as_ctrl_c():
            app()
    except Exception as error:
        if os.environ.get("ANVIL_EVAL_DEBUG") and not isinstance(error, AnvilError):
            raise
        tell(f"Error: {one_line(error)}", style="red")
        sys.exit(1)
