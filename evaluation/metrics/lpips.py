"""LPIPS. Each frame is embedded on its own, so the truth's features serve every candidate."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from anvil.devices import CPU
from anvil.devices.base import Device, Engine
from anvil.devices.cuda import TorchDevice
from anvil.errors import AnvilError
from anvil.graphs.program import Program
from anvil.images import Floats, Image, to_tensor
from anvil.system.cache import (
    cache_folder,
    cache_path,
    digest_of,
    file_sha256,
    is_writable,
    writable_folder,
)
from anvil.system.downloads import OnProgress, download
from evaluation.metrics.base import CODE, Fetcher, Measure, Metric, frame_by_frame

if TYPE_CHECKING:
    import torch

ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
ALEXNET_SHA256 = "7be5be79"  # torchvision publishes only this much of it
VGG_FILE = "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "model.safetensors"
# The convolutions come first in that file. The other 495 MB are a classifier that LPIPS never uses.
VGG_BYTES = 58_861_562
VGG_SHA256 = "d7d175e1efcf3c245e9f8f2dd2643071784a0867e18e7ace320ddc2836fae3ff"
_LAYERS = tuple(f"layer{number}" for number in range(5))


@dataclass(frozen=True)
class Backbone:
    name: str
    fetch: Fetcher
    read: Callable[[Path], "dict[str, torch.Tensor]"]
    bytes_per_pixel: int = 250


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
        if path.exists() and file_sha256(path) == VGG_SHA256:
            return path
    from anvil.system.hub import HubFile

    path.unlink(missing_ok=True)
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


def _embedding(backbone: Backbone, path: Path) -> "torch.nn.Module":
    from evaluation.metrics.lpips_embedding import Embedding

    try:
        return Embedding(backbone.name, backbone.read(path))
    except (KeyError, RuntimeError) as error:
        raise AnvilError(f"{path}: not the {backbone.name} backbone. Delete it.") from error


@cache
def _engine(backbone: Backbone, path: Path, device: Device) -> Engine:
    key = f"lpips {backbone.name} {file_sha256(path)} {CODE}"
    build = partial(_embedding, backbone, path)
    return device.open(
        Program(key, build, ("image",), _LAYERS, False, backbone.bytes_per_pixel), "fp32"
    )


def _embed(engine: Engine, image: Image) -> list[Floats]:
    return [layer[0] for layer in engine.run({"image": to_tensor(image)})[0].values()]


def _open(backbone: Backbone, device: Device, path: Path | None) -> Measure:
    path = path or backbone.fetch()
    if isinstance(device, TorchDevice):
        from evaluation.metrics.lpips_torch import lpips_scorer

        return lpips_scorer(_embedding(backbone, path), device.torch_name)
    embed = partial(_embed, _engine(backbone, path, device))

    def against(truth: Image) -> Callable[[Image], float]:
        reference = embed(truth)
        return lambda made: sum(map(_mean_distance, reference, embed(made)))

    return frame_by_frame(against)


def _mean_distance(truth: Floats, made: Floats) -> float:
    rows = truth.reshape(len(truth), -1), made.reshape(len(made), -1)
    return float(cv2.norm(*rows, cv2.NORM_L2SQR) / rows[0].shape[1])


def _distance_map(backbone: Backbone, truth: Image, made: Image) -> Floats:
    engine = _engine(backbone, backbone.fetch(), CPU)
    layers = zip(_embed(engine, truth), _embed(engine, made), strict=True)
    maps = [cv2.resize(np.square(a - b).sum(0), truth.shape[1::-1]) for a, b in layers]
    return np.asarray(sum(maps))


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
        error_map=partial(_distance_map, backbone),
        min_side=min_side,
        family="lpips",
        is_default=True,
    )


LPIPS_ALEX = lpips_metric(
    Backbone("alex", _fetch_alexnet, _read_alexnet),
    "LPIPS",
    "Perceptual distance on AlexNet features, as in ANVIL's paper.",
    min_side=31,
)
LPIPS_VGG = lpips_metric(
    Backbone("vgg", _fetch_vgg, read_vgg, bytes_per_pixel=1500),
    "LPIPS-VGG",
    "Perceptual distance on VGG16 features: slower than AlexNet's, and not the paper's measure.",
    min_side=16,
)
