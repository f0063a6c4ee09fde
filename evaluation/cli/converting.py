"""`interpolate`: progress while it lasts, then how each frame was made."""

import typer

from evaluation.cli.progress import display
from evaluation.cli.terminal import out, say
from evaluation.conversion.convert import convert, store_conversion
from evaluation.conversion.records import Choices, Conversion
from evaluation.conversion.videos import AFTER, video_path
from evaluation.conversion.wording import summary
from evaluation.sources import absolute
from evaluation.workspace import Workspace


def start(source: str, output: str, choices: Choices, overwrite: bool) -> None:
    workspace, asked = Workspace(), Conversion(source, choices, str(absolute(output)), overwrite)
    show_conversion(workspace, store_conversion(workspace, asked))


def show_conversion(workspace: Workspace, conversion: Conversion) -> None:
    """Carry out a stored conversion."""
    output = conversion.output or video_path(workspace, conversion.id, AFTER)
    with display(f"{output} was not written.") as shown:
        shown.job(convert(workspace, conversion, shown.job))
    for line in [f"Wrote {output}", *summary(conversion)]:
        say(out, line)
    if conversion.log:
        say(out, f"Timing log: {conversion.log}")
    if conversion.problems:
        raise typer.Exit(1)
