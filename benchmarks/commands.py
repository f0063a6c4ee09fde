"""The everyday commands on one clip, from empty caches, each timed with its start-up."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

from anvil.system.machine import processor
from tests import third_party_weights
from tests.helpers import COMMAND

NETWORKS = "run CLIP --methods anvil-s,rife --weights starter --device cpu --limit 4"
PLAIN = "run CLIP --methods blend,mv-blend:refined"
STEPS = {
    "ANVIL-S and RIFE, 4 triplets, FP32, with their export": NETWORKS,
    "the same in emulated FP16": f"{NETWORKS} --precision fp16",
    "the same in INT8, with calibration": f"{NETWORKS} --precision int8",
    "the same in emulated W8A16, already calibrated": f"{NETWORKS} --precision w8a16",
    "its HTML report": "export -o report.html",
    "its pack": "pack -o run.zip",
    "two baselines, 4 triplets, from H.264 inputs": f"{PLAIN} --limit 4 --compress h264:30",
    "two baselines, 2 spans at factor 8": f"{PLAIN} --limit 2 --factor 8",
    "interpolate": "interpolate CLIP doubled.mp4",
    "score, 4 triplets": "score --truth CLIP --candidate other=other.mp4 --limit 4",
}
OTHER_TOOL = "select=not(mod(n\\,2)),setpts=N/15/TB,framerate=30"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    clip = parser.parse_args().clip.resolve()
    print(f"{processor()}: {clip.name}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {
            "ANVIL_EVAL_HOME": f"{scratch}/workspace",
            "ANVIL_EVAL_CACHE": f"{scratch}/cache",
            "ANVIL_EVAL_OFFLINE": "1",
            "TORCH_HOME": str(third_party_weights.TORCH_HOME),
        }
        other = ["ffmpeg", "-v", "error", "-i", clip, "-vf", OTHER_TOOL, "-crf", "10", "other.mp4"]
        subprocess.run(other, cwd=scratch, check=True)
        for label, step in STEPS.items():
            words, start = (
                [clip if word == "CLIP" else word for word in step.split()],
                perf_counter(),
            )
            done = subprocess.run([COMMAND, *words], cwd=scratch, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(f"{label}: {done.stderr}")
            print(f"{perf_counter() - start:6.1f} s  {label}")


if __name__ == "__main__":
    main()
