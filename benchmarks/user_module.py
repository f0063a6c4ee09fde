"""Our RIFE as an outside module in `evaluate`, beside a bare torch loop with the same metrics."""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
import torch

from anvil.images import decode_image, encode_png
from anvil.methods import NETWORKS
from anvil.system.heap import keep_freed_memory
from anvil.video.files import open_file
from anvil.weights import starter_weights
from anvil.weights.loading import load_network
from evaluation import evaluate
from evaluation.metrics.psnr import psnr
from evaluation.metrics.ssim import ssim
from evaluation.records.request import parse_size
from evaluation.sources.clips import sample_path

WEIGHTS = starter_weights(NETWORKS["rife"]).path


def bare_loop(folder: Path, _workspace: Path) -> float:
    model, scores = load_network(NETWORKS["rife"], WEIGHTS), []
    frames = (decode_image(path.read_bytes()) for path in sorted(folder.iterdir()))
    first = next(frames)
    height, width = first.shape[:2]
    for truth, last in zip(frames, frames, strict=True):
        pair = [
            torch.from_numpy(x).permute(2, 0, 1)[None].contiguous() / 255 for x in (first, last)
        ]
        padded = [torch.nn.functional.pad(x, (0, -width % 32, 0, -height % 32)) for x in pair]
        with torch.inference_mode():
            planes = model(*padded)[0][0, :, :height, :width]
        made = (planes.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().numpy()
        scores.append((psnr(truth, made), ssim(truth, made)))
        first = last
    return float(np.mean(scores, axis=0)[0])


def outside_module(folder: Path, workspace: Path) -> float:
    run = evaluate(
        folder,
        methods="anvil.models.rife:RifeHDv3",
        weights=f"RifeHDv3={WEIGHTS}",
        metrics="psnr,ssim",
        device="cpu",
        workspace=workspace,
    )
    return float(run.frames["psnr"].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="960x540", type=parse_size)
    parser.add_argument("--triplets", default=16, type=int)
    parser.add_argument("--rounds", default=2, type=int)
    asked = parser.parse_args()
    keep_freed_memory()  # for both sides
    bunny = open_file(sample_path("bigbuckbunny.mp4"), None)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "frames")).mkdir()
        for number, frame in enumerate(bunny.read(range(8, 9 + 2 * asked.triplets))):
            (folder / f"{number:04}.png").write_bytes(encode_png(cv2.resize(frame, asked.size)))
        seconds: dict[str, list[float]] = {}
        for turn in range(asked.rounds):
            for side in (bare_loop, outside_module):
                start = perf_counter()
                mean = side(folder, Path(scratch, f"workspace-{turn}"))
                seconds.setdefault(side.__name__, []).append(perf_counter() - start)
                print(f"{side.__name__:15} {seconds[side.__name__][-1]:6.2f} s {mean:8.4f} dB")
    ratio = min(seconds["outside_module"]) / min(seconds["bare_loop"])
    print(f"An outside module costs {ratio:.2f} times the bare loop. The aim is at most 1.1.")


if __name__ == "__main__":
    main()
