"""The reference recipe: how the papers' own scripts evaluate, rebuilt on our networks.

Frames are PNG files, vectors come from a two-frame x264 encode and are painted by a Python loop,
networks run in eager FP32 torch, and scikit-image and `lpips` score each candidate on its own.
"""

import json
import sys
import warnings
from pathlib import Path
from time import perf_counter

import cv2
import lpips
import numpy as np
import scipy.ndimage
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from anvil.images import Image
from anvil.methods import parse_method
from anvil.models.networks import Network
from anvil.motion.vectors import motion_vectors
from anvil.system.heap import keep_freed_memory
from anvil.weights import starter_weights
from anvil.weights.loading import load_network
from tests import third_party_weights


def prealign(first: Image, last: Image) -> tuple[Image, Image]:
    height, width = first.shape[:2]
    field = np.zeros((height, width, 2), np.float32)
    for w, h, x, y, motion_x, motion_y, scale in motion_vectors(first, last).tolist():
        field[y : y + h, x : x + w] = -motion_x / scale, -motion_y / scale
    small = cv2.resize(field, (width // 4, height // 4), interpolation=cv2.INTER_NEAREST)
    small = cv2.GaussianBlur(scipy.ndimage.median_filter(small, (5, 5, 1)), (0, 0), 2)
    half = cv2.resize(small, (width, height)) / 2
    grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    settings = {"interpolation": cv2.INTER_LINEAR, "borderMode": cv2.BORDER_REPLICATE}
    return cv2.remap(first, grid - half, None, **settings), cv2.remap(
        last, grid + half, None, **settings
    )


def tensor(image: Image) -> torch.Tensor:
    return torch.from_numpy(image).permute(2, 0, 1)[None].contiguous().float() / 255


def mean(first: Image, last: Image) -> Image:
    return ((first.astype(np.uint16) + last) // 2).astype(np.uint8)


def run(network: Network, model: torch.nn.Module, first: Image, last: Image) -> Image:
    height, width = first.shape[:2]
    inputs = [tensor(network.pad(image)) for image in (first, last)]
    output = model(*inputs)[0]
    if "residual" in network.outputs:
        output = output + sum(inputs) / 2
    made = (output[0, :, :height, :width].clamp(0, 1) * 255).round()
    return made.byte().permute(1, 2, 0).numpy()


class Recipe:
    def __init__(self, methods: list[str], alexnet: Path) -> None:
        self.methods = [parse_method(name) for name in methods]
        self.models = [
            m.network and load_network(m.network, starter_weights(m.network).path)
            for m in self.methods
        ]
        with warnings.catch_warnings(action="ignore"):
            self.lpips = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
        state = torch.load(alexnet)
        for key, value in self.lpips.net.state_dict().items():
            value.copy_(state["features." + key.partition(".")[2]])

    @torch.inference_mode()
    def score(self, paths: list[Path]) -> list[list[float]]:
        """PSNR, SSIM and LPIPS for each method, on one triplet."""
        first, truth, last = (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in paths)
        aligned = prealign(first, last) if any(m.prealignment for m in self.methods) else None
        rows = []
        for method, model in zip(self.methods, self.models, strict=True):
            pair = aligned if method.prealignment else (first, last)
            made = run(method.network, model, *pair) if model else mean(*pair)
            window = {"channel_axis": 2, "gaussian_weights": True, "sigma": 1.5, "data_range": 255}
            rows.append(
                [
                    peak_signal_noise_ratio(truth, made),
                    structural_similarity(truth, made, **window),
                    self.lpips(tensor(truth) * 2 - 1, tensor(made) * 2 - 1).item(),
                ]
            )
        return rows

    def score_folder(self, folder: str) -> list[list[float]]:
        paths = sorted(Path(folder).iterdir(), key=lambda path: int(path.stem))
        return [row for at in range(0, len(paths) - 2, 2) for row in self.score(paths[at : at + 3])]


def main(methods: str, heap: str, warm: str, *folders: str) -> None:
    """Prints the scores and the seconds, for `benchmarks.evaluation`."""
    assert "anvil.devices" not in sys.modules, "that would have changed the heap"
    if heap == "ours":
        keep_freed_memory()
    recipe = Recipe(methods.split(","), third_party_weights.ALEXNET)
    recipe.score_folder(warm)
    start = perf_counter()
    scores = [row for folder in folders for row in recipe.score_folder(folder)]
    print(json.dumps([scores, perf_counter() - start]))


if __name__ == "__main__":
    main(*sys.argv[1:])
