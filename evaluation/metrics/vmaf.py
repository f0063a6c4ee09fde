"""Netflix's VMAF, through the libvmaf in PyAV's wheel."""

import json
from pathlib import Path

import av
import cv2

from anvil.images import Image
from anvil.system.drafts import scratch_folder
from anvil.video.filters import run_filters
from evaluation.metrics.base import Metric, on_any_device

_MISREAD = {*range(33, 37), *range(65, 73), *range(129, 145), *range(257, 273)}
"""At these widths libvmaf reads memory that it never wrote, and is wrong by up to 25 points."""


def _at_a_sound_width(image: Image) -> Image:
    """VMAF treats rows and columns alike, so transposing is preferred to mirroring an edge."""
    height, width = image.shape[:2]
    if width in _MISREAD and height not in _MISREAD:
        return cv2.transpose(image)
    added = next(count for count in range(width) if width + count not in _MISREAD)
    return cv2.copyMakeBorder(image, 0, 0, 0, added, cv2.BORDER_REFLECT_101)


def vmaf(truth: Image, made: Image) -> float:
    inputs = (
        [av.VideoFrame.from_ndarray(image, format="rgb24").reformat(format="yuv444p")]
        for image in map(_at_a_sound_width, (made, truth))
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
