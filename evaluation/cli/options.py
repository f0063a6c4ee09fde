"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evaluation.records.request import DEFAULT_METHODS

METHODS = ",".join(DEFAULT_METHODS)
Methods = Annotated[
    str,
    Option(
        metavar="A,B",
        help="Of blend, mv-blend, minterpolate, anvil-s, anvil-m, rife, rife4 and ifrnet; "
        "a variant such as anvil-s:centre; or your own FILE.onnx.",
    ),
]
Precisions = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="Of fp32, fp16, int8, and int8:SCHEME.",
        show_default="fp32; int8 on an NPU",
    ),
]
Devices = Annotated[
    str,
    Option(metavar="A,B", help="Of auto, cpu, cuda, htp-sim, htp[:SERIAL], apu-sim, apu[:SERIAL]."),
]
Soc = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The Snapdragon of htp-sim: SM7475, SM8550, SM8650, SM8750 or SM8850.",
        show_default="SM8650",
    ),
]
Metrics = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="Of psnr, ssim, lpips, lpips_alex, lpips_vgg, psnr_y, ssim_3d and vmaf.",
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
