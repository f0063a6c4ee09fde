"""LPIPS. Each frame is embedded on its own, so the truth's features serve every candidate."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from anvil.devices import CPU
from anvil.devices.base import Device
from anvil.errors import AnvilError
from anvil.graphs.program import Program
from anvil.images import Floats, Image
from anvil.system.cache import (
    cache_folder,
    cache_path,
    digest_of,
    file_sha256,
    is_writable,
    writable_folder,
)
from anvil.system.downloads import OnProgress, download
from evaluation.metrics.base import CODE, Fetcher, Measure, Metric, of_one_frame
from evaluation.metrics.features import VGG_STRIDES, Comparison, Embedder, Layer, open_embedder

if TYPE_CHECKING:
    import torch

ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
ALEXNET_SHA256 = "7be5be79"  # torchvision publishes only this much of it
VGG_FILE = "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "model.safetensors"
# The convolutions come first in that file. The other 495 MB are a classifier that LPIPS never uses.
VGG_BYTES = 58_861_562
VGG_SHA256 = "d7d175e1efcf3c245e9f8f2dd2643071784a0867e18e7ace320ddc2836fae3ff"
_USUAL_LAYERS = 5
Network = Callable[["dict[str, torch.Tensor]"], "torch.nn.Module"]
"""Takes a backbone's weights, and returns what turns an image into layers of features."""


@dataclass(frozen=True)
class Backbone:
    name: str
    fetch: Fetcher
    read: Callable[[Path], "dict[str, torch.Tensor]"]
    bytes_per_pixel: int = 250
    strides: tuple[int, ...] = ()
    """Of its layers, if large frames have to be cut up. See Note [Tiles]."""


def alexnet_path() -> Path:
    """Where torchvision keeps it, worked out as torch.hub does but without importing torch."""
    default = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    home = Path(os.environ.get("TORCH_HOME", default)).expanduser()
    return home / "hub" / "checkpoints" / ALEXNET_URL.rpartition("/")[2]


def _fetch_alexnet(report: OnProgress | None = None) -> Path:
    path = alexnet_path()
    if not (path.exists() or is_writable(path.parent)):
        path = cache_path("weights", f"alexnet-{digest_of(ALEXNET_SHA256)}.pt")
    return download(ALEXNET_URL, path, sha256=ALEXNET_SHA256, report=report)


def _read_alexnet(path: Path) -> "dict[str, torch.Tensor]":
    from anvil.weights.loading import read_state

    return read_state(path)


def _fetch_vgg(report: OnProgress | None = None) -> Path:
    name = f"vgg16-features-{VGG_SHA256[:32]}.bin"
    for folder in (cache_folder, writable_folder):
        path = folder("weights") / name
        if (is_there := path.exists()) and file_sha256(path) == VGG_SHA256:
            return path
    if is_there:  # and not if it has just come, for another metric
        path.unlink(missing_ok=True)
    from anvil.system.hub import HubFile

    return HubFile(*VGG_FILE).download_start(path, VGG_BYTES, VGG_SHA256, report)


def read_vgg(path: Path) -> "dict[str, torch.Tensor]":
    """The safetensors library refuses the start of a file, so follow its header here."""
    import torch

    data = path.read_bytes()
    body = 8 + int.from_bytes(data[:8], "little")
    state = {}
    for key, entry in json.loads(data[8:body]).items():
        if key.startswith("features."):
            start, end = (body + offset for offset in entry["data_offsets"])
            state[key] = torch.tensor(np.frombuffer(data[start:end], "<f4")).view(entry["shape"])
    return state


def open_backbone(
    backbone: Backbone, path: Path, device: Device, name: str, network: Network
) -> Embedder:
    """Open the `network` of the metric called `name`, with the backbone's weights from `path`."""

    def build() -> "torch.nn.Module":
        try:
            return network(backbone.read(path))
        except (KeyError, RuntimeError) as error:
            raise AnvilError(f"{path}: not the {backbone.name} backbone. Delete it.") from error

    key = f"{name} {backbone.name} {file_sha256(path)} {CODE}"
    layers = tuple(f"layer{number}" for number in range(len(backbone.strides) or _USUAL_LAYERS))
    program = Program(key, build, ("image",), layers, False, backbone.bytes_per_pixel)
    return open_embedder(program, device, backbone.strides)


def _embedder(backbone: Backbone, device: Device, path: Path | None) -> Embedder:
    def network(state: "dict[str, torch.Tensor]") -> "torch.nn.Module":
        from evaluation.metrics.lpips_embedding import Embedding

        return Embedding(backbone.name, state)

    return open_backbone(backbone, path or backbone.fetch(), device, "lpips", network)


def _open(backbone: Backbone, device: Device, path: Path | None) -> Measure:
    return _embedder(backbone, device, path).measure(
        _squared_distance, lambda layers: float(sum(total / pixels for total, pixels in layers))
    )


def _squared_distance(truth: Layer, made: Layer) -> Floats:
    """Its sum over the pixels, and their number."""
    if isinstance(truth, np.ndarray):
        total = cv2.norm(truth.reshape(len(truth), -1), made.reshape(len(made), -1), cv2.NORM_L2SQR)
    else:
        total = float((truth - made).square_().sum())
    return np.array([total, truth.shape[1] * truth.shape[2]])


def _distance_map(backbone: Backbone, truth: Image, made: Image) -> Floats:
    comparison = Comparison(_embedder(backbone, CPU, None), truth, made)
    return comparison.picture(lambda _, a, b: np.square(a - b).sum(0))


def lpips_metric(backbone: Backbone, label: str, description: str, min_side: int) -> Metric:
    return Metric(
        f"lpips_{backbone.name}",
        label,
        "",
        higher_is_better=False,
        decimals=4,
        description=description,
        open=partial(_open, backbone),
        fetch=backbone.fetch,
        error_map=of_one_frame(partial(_distance_map, backbone), f"{label} around each pixel."),
        min_side=min_side,
        family="lpips",
        is_default=True,
    )


VGG = Backbone("vgg", _fetch_vgg, read_vgg, bytes_per_pixel=1500, strides=VGG_STRIDES)
LPIPS_ALEX = lpips_metric(
    Backbone("alex", _fetch_alexnet, _read_alexnet),
    "LPIPS",
    "Perceptual distance on AlexNet features, as in ANVIL's paper.",
    min_side=31,
)
LPIPS_VGG = lpips_metric(
    VGG,
    "LPIPS-VGG",
    "Perceptual distance on VGG16 features: slower than AlexNet's, and not the paper's measure.",
    min_side=16,
)
