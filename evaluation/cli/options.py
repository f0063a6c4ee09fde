"""What several commands share: options, and the workspace."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from anvil.devices.qualcomm.socs import DEFAULT_SOC, SOCS

if TYPE_CHECKING:
    from evaluation.workspace import Workspace


def open_workspace() -> "Workspace":
    from evaluation.workspace import Workspace

    return Workspace()


def takes(metavar: str, description: str | None = None, default: str | None = None) -> Any:
    """Declare an option that takes a value. `default` describes its default in words."""
    return Option(metavar=metavar, description=description, show_default=default or True)


def flag(names: str, description: str) -> Any:
    """Declare an option that takes no value. Its names are separated by spaces."""
    return Option(*names.split(), description=description)


def output_file(default: str | None = None) -> Any:
    return Option("--output", "-o", metavar="FILE", show_default=default or True)


DEFAULT_PRECISIONS = "fp32; int8 on an NPU"
WEIGHTS_HELP = "auto, official or starter, or METHOD=PATH. May be repeated."
_TOOL_HELP = (
    "A program as a method. COMMAND holds {first}, {last}, {output} and perhaps {t}; or the "
    "folders {inputs} and {outputs}. May be repeated."
)
_SOC_HELP = f"The Snapdragon that htp-sim simulates: one of {', '.join(SOCS)}."

Soc = Annotated[str | None, takes("NAME", _SOC_HELP, DEFAULT_SOC)]
Weights = Annotated[list[str] | None, takes("CHOICE", WEIGHTS_HELP, "auto")]
Calibrate = Annotated[
    str | None, takes("SOURCE", "Calibrate INT8 and W8A16 on this, not on generated scenes.")
]
Limit = Annotated[
    int | None, takes("N", "Score N triplets or spans of each sequence, evenly spread.")
]
Until = Annotated[
    str | None, takes("settled", "Stop once the ranking in the first metric is known.")
]
Margin = Annotated[
    float | None, takes("X", "Candidates closer than this count as level.", "0.1 dB")
]
Factor = Annotated[
    int | None, takes("N", "Take every Nth frame as an input, and score all between: 2 to 32.", "2")
]
Compress = Annotated[
    str | None, takes("A,B", "Compress the inputs: none, or h264, hevc or av1 with :CRF.", "none")
]
Overlays = Annotated[str | None, takes("A,B", "Burn in any of logo, subtitles and ticker.")]
Benchmark = Annotated[
    str | None,
    takes("NAME", "Read the folder as snu-film, x4k, gopro, ucf101, middlebury or none."),
]
Resize = Annotated[str | None, takes("WxH", "Shrink each frame by area, before anything else.")]
Crop = Annotated[str | None, takes("WxH[+X+Y]", "Score only this part, or else the centre.")]
Tools = Annotated[list[str] | None, takes("NAME=COMMAND", _TOOL_HELP)]
YuvSize = Annotated[str | None, takes("WxH", "The frame size of raw .yuv files.")]
Cluster = Annotated[
    str | None, takes("ADDRESS", "Spread the work over this Ray cluster: HOST:PORT.")
]
Csv = Annotated[Path | None, takes("FILE", "Also write its rows, such as one for each score.")]
Overwrite = Annotated[bool, flag("--overwrite", "Replace the output file.")]
