"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from anvil import methods
from anvil.devices import DEVICE_KINDS
from anvil.devices.qualcomm.socs import DEFAULT_SOC, SOCS

METHODS = ",".join(methods.DEFAULT_METHODS)
_DEVICES = [
    f"{name}[:SERIAL]" if role == "phone" else name for name, (role, _) in DEVICE_KINDS.items()
]
Methods = Annotated[
    str,
    Option(
        metavar="A,B",
        help=f"Any of {', '.join(methods.METHODS)}; "
        "a variant such as anvil-s:centre; or your own FILE.onnx.",
    ),
]
Precisions = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="Any of fp32, fp16, int8 and int8:SCHEME.",
        show_default="fp32; int8 on an NPU",
    ),
]
Devices = Annotated[str, Option(metavar="A,B", help=f"Any of auto, {', '.join(_DEVICES)}.")]
Soc = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"The Snapdragon that htp-sim simulates: one of {', '.join(SOCS)}.",
        show_default=DEFAULT_SOC,
    ),
]
Metrics = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="Such as psnr, ssim, lpips, psnr_y or vmaf. A name that is unknown lists them all.",
        show_default="psnr,ssim,lpips",
    ),
]
Weights = Annotated[
    list[str] | None,
    Option(
        metavar="CHOICE",
        help="auto, official or starter, or METHOD=PATH. May be repeated.",
        show_default="auto",
    ),
]
Calibrate = Annotated[
    str | None, Option(metavar="SOURCE", help="Calibrate INT8 on this, not on generated scenes.")
]
Limit = Annotated[
    int | None, Option(metavar="N", help="Score N triplets of each sequence, evenly spread.")
]
Crop = Annotated[str | None, Option(metavar="WxH", help="Score only the centre of each frame.")]
YuvSize = Annotated[str | None, Option(metavar="WxH", help="The frame size of raw .yuv files.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Spread the work over this Ray cluster: HOST:PORT.")
]
Csv = Annotated[
    Path | None, Option(metavar="FILE", help="Also write a row per candidate and triplet.")
]
