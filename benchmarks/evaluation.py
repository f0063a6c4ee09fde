"""A whole evaluation beside the reference recipe, on the same frames, at the same scores."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np

from anvil.system.machine import processor
from evaluation import evaluate
from evaluation.records.address import Address
from evaluation.records.request import parse_size
from evaluation.sources import find_sources
from evaluation.sources.clips import open_clip
from tests import third_party_weights
from tests.helpers import COMMAND, write_frames

METRICS = ["psnr", "ssim", "lpips_alex"]
CHOICES = {"weights": "starter", "device": "cpu"}
TOLERANCES = [0.01, 1e-4, 1e-3]


def write_footage(folder: Path, source: str | None, size: tuple[int, int], count: int) -> None:
    whole_bunny = Address("sample", name="bigbuckbunny.mp4")
    clip = find_sources([source]).sequences[0].open() if source else open_clip(whole_bunny)
    frames = clip.read(range(8, 8 + 2 * count + 1))
    write_frames(
        folder, [cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in frames]
    )


def prepare(folder: Path, methods: str) -> list[str]:
    """Export the networks and write a small triplet, untimed. Return the command's options."""
    os.environ |= {"TORCH_HOME": str(third_party_weights.TORCH_HOME), "ANVIL_EVAL_OFFLINE": "1"}
    write_footage(folder / "warm", None, (256, 128), 1)
    evaluate(folder / "warm", methods=methods, **CHOICES, workspace=folder / "warm-workspace")
    return ["--methods", methods, *(f"--{name}={value}" for name, value in CHOICES.items())]


def run_recipe(
    methods: str, folder: Path, footage: list[Path], has_our_heap: bool = True
) -> tuple[list[list[float]], float]:
    """Its scores and seconds. It runs apart, to find nothing of our heap, threads or caches."""
    heap = "ours" if has_our_heap else "usual"
    command = [sys.executable, "-m", "benchmarks.recipe", methods, heap, folder / "warm", *footage]
    scores, seconds = json.loads(subprocess.check_output(command))
    return scores, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default="anvil-s,anvil-m,rife,ifrnet")
    parser.add_argument("--size", default="1920x1080", type=parse_size)
    parser.add_argument("--triplets", default=6, type=int)
    parser.add_argument("--source", help="a video; by default Big Buck Bunny, scaled to the size")
    parser.add_argument("--usual-heap", action="store_true", help="deny the recipe our allocator")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_footage(folder / "frames", options.source, options.size, options.triplets)
        words = prepare(folder, options.methods)
        theirs, taken = run_recipe(
            options.methods, folder, [folder / "frames"], not options.usual_heap
        )
        seconds = {"recipe": taken}
        start = perf_counter()
        run = evaluate(
            folder / "frames", methods=options.methods, **CHOICES, workspace=folder / "ours"
        )
        ours = run.frames
        seconds["evaluate()"] = perf_counter() - start
        os.environ["ANVIL_EVAL_HOME"] = str(folder / "command-workspace")
        start = perf_counter()
        subprocess.run([COMMAND, "run", folder / "frames", *words], check=True, capture_output=True)
        seconds["anvil-eval run"] = perf_counter() - start

    gaps = np.abs(ours[METRICS].to_numpy() - theirs).max(0)
    print(f"{processor()}: {options.methods} at {options.size}, {options.triplets} triplets")
    for name, taken in seconds.items():
        print(
            f"{name:15} {taken / options.triplets:7.2f} s per triplet",
            f"{seconds['recipe'] / taken:6.2f}x",
        )
    print("largest differences:", *(f"{m} {gap:.1e}" for m, gap in zip(METRICS, gaps, strict=True)))
    if (gaps > TOLERANCES).any():
        raise SystemExit("The scores differ, so the times cannot be compared.")


if __name__ == "__main__":
    main()
