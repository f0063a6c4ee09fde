"""Netflix's VMAF, through the libvmaf in PyAV's wheel."""

import json
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import av.filter

from anvil.images import Image
from evaluation.metrics.base import Metric, on_any_device


def vmaf(truth: Image, made: Image) -> float:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "vmaf.json")
        _compare(truth, made, log)
        return float(json.loads(log.read_text())["frames"][0]["metrics"]["vmaf"])


def _compare(truth: Image, made: Image, log: Path) -> None:
    graph = av.filter.Graph()
    measure = graph.add("libvmaf", log_path=str(log), log_fmt="json")
    frames = [
        av.VideoFrame.from_ndarray(image, format="rgb24").reformat(format="yuv444p")
        for image in (made, truth)
    ]
    height, width = truth.shape[:2]
    sources = [
        graph.add_buffer(width=width, height=height, format="yuv444p", time_base=Fraction(1))
        for _ in frames
    ]
    for position, source in enumerate(sources):
        source.link_to(measure, 0, position)
    measure.link_to(graph.add("buffersink"))
    graph.configure()
    for source, frame in zip(sources, frames, strict=True):
        frame.pts = 0
        source.push(frame)
        source.push(None)
    graph.vpull()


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
