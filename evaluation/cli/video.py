"""Changing a video's frame rate or speed: `interpolate`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Typer

from evaluation.cli import options
from evaluation.cli.options import DEFAULT_PRECISIONS, flag, open_workspace, takes
from evaluation.cli.progress import display
from evaluation.cli.terminal import say, tell
from evaluation.conversion.records import (
    DEFAULT_CRF,
    DEFAULT_METHOD,
    DEFAULT_NETWORK,
    Choices,
    Conversion,
)

if TYPE_CHECKING:
    from evaluation.workspace import Workspace

commands = Typer()

_METHOD_HELP = "Any method or variant of `run`, your FILE.py:NAME, or your FILE.onnx."
_METHOD_DEFAULT = f"{DEFAULT_METHOD}; {DEFAULT_NETWORK} if an option needs a network"
_PRECISION_HELP = "fp32, fp16, int8, w8a16, or a scheme such as int8:minmax."
_FACTOR_HELP = "Multiply the frame rate: 2 to 32."
_FPS_HELP = "Convert to this frame rate, such as 60, 59.94 or 60000/1001."
_SLOW_HELP = "Slow motion: make the video N times as long, up to 32."
_CRF_HELP = "H.264 quality, 0 to 51. Lower is better and larger."


@commands.command()
def interpolate(
    source: Annotated[str, Argument(metavar="IN", description="A video file.")],
    output: Annotated[str, Argument(metavar="OUT", description="An .mp4, .mov or .mkv file.")],
    factor: Annotated[str | None, takes("N", _FACTOR_HELP, "2")] = None,
    fps: Annotated[str | None, takes("R", _FPS_HELP)] = None,
    slow: Annotated[str | None, takes("N", _SLOW_HELP)] = None,
    method: Annotated[str | None, takes("NAME", _METHOD_HELP, _METHOD_DEFAULT)] = None,
    precision: Annotated[str | None, takes("NAME", _PRECISION_HELP, DEFAULT_PRECISIONS)] = None,
    device: Annotated[str, takes("NAME", "One that `devices` lists.")] = "auto",
    soc: options.Soc = None,
    weights: options.Weights = None,
    calibrate: options.Calibrate = None,
    crf: Annotated[float, takes("N", _CRF_HELP)] = DEFAULT_CRF,
    overwrite: Annotated[bool, flag("--overwrite", "Replace OUT if it exists.")] = False,
) -> None:
    """Raise a video's frame rate or slow it down, with its sound, timing and colours."""
    from evaluation.conversion.convert import store_conversion
    from evaluation.sources import absolute

    choices = Choices(
        method or "", precision, device, weights or [], calibrate, crf, soc, factor, fps, slow
    )
    if method is None:
        choices = choices.with_default_method()
    workspace = open_workspace()
    asked = Conversion(source, choices, str(absolute(output)), overwrite)
    carry_out_conversion(workspace, store_conversion(workspace, asked))


def carry_out_conversion(workspace: "Workspace", conversion: Conversion) -> None:
    from evaluation.conversion.convert import convert
    from evaluation.conversion.resuming import has_frames
    from evaluation.conversion.videos import AFTER, video_path
    from evaluation.conversion.wording import summary

    output = conversion.output or video_path(workspace, conversion.id, AFTER)
    try:
        with display(f"{output} was not written.") as shown:
            shown.job(convert(workspace, conversion, shown.job))
    except Exception:  # Ctrl-C has become an `Exit` by now
        if has_frames(workspace, conversion):
            tell(f"Its frames so far are kept, for: anvil-eval resume video {conversion.id}")
        raise
    say(f"Wrote {output}", *summary(conversion))
    if conversion.log:
        say(f"Timing log: {conversion.log}")
    if conversion.problems:
        raise Exit(1)
