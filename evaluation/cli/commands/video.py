"""Doubling a video's frame rate."""

from typing import Annotated

from typer import Argument, Option, Typer

from evaluation.cli.options import Calibrate, Soc, Weights
from evaluation.conversion.records import DEFAULT_CRF, DEFAULT_METHOD, Choices

commands = Typer()


@commands.command()
def interpolate(
    source: Annotated[str, Argument(metavar="IN", help="A video file.")],
    output: Annotated[str, Argument(metavar="OUT", help="An .mp4, .mov or .mkv file.")],
    method: Annotated[
        str, Option(metavar="NAME", help="Any method or variant of `run`, or your FILE.onnx.")
    ] = DEFAULT_METHOD,
    precision: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="fp32, fp16, int8 or int8:SCHEME.",
            show_default="fp32; int8 on an NPU",
        ),
    ] = None,
    device: Annotated[str, Option(metavar="NAME", help="One that `devices` lists.")] = "auto",
    soc: Soc = None,
    weights: Weights = None,
    calibrate: Calibrate = None,
    crf: Annotated[
        float, Option(metavar="N", help="H.264 quality, 0 to 51. Lower is better and larger.")
    ] = DEFAULT_CRF,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace OUT if it exists.")] = False,
) -> None:
    """Double a video's frame rate, with its sound, timing and colours."""
    from evaluation.cli.converting import start

    choices = Choices(method, precision, device, weights or [], calibrate, crf, soc)
    start(source, output, choices, overwrite)
