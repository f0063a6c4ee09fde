"""Netflix's VMAF, through the libvmaf in PyAV's wheel."""

import json
from pathlib import Path

import av

from anvil.images import Image
from anvil.system.drafts import scratch_folder
from anvil.video.filters import run_filters
from evaluation.metrics.base import Metric, on_any_device


def vmaf(truth: Image, made: Image) -> float:
    inputs = (
        [av.VideoFrame.from_ndarray(image, format="rgb24").reformat(format="yuv444p")]
        for image in (made, truth)
    )
    with scratch_folder() as folder:
        log = Path(folder, "vmaf.json")
        run_filters([("libvmaf", {"log_path": str(log), "log_fmt": "json"})], *inputs)
        return float(json.loads(log.read_text())["frames"][0]["metrics"]["vmaf"])


VMAF = Metric(
    "vmaf",
    "VMAF",
    "",
    higher_is_better=True,
    decimals=2,
    description=(
        "VMAF 0.6.1 of the single frame. Its motion feature is therefore 0, "
        "and identical frames score about 97.4."
    ),
    open=on_any_device(vmaf),
    min_side=33,
)
