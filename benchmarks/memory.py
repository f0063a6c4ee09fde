"""The peak memory of a run on large frames at a high factor.

Scoring all of it with VGG would take hours. The peak comes early, once the run has read ahead and
the truth's features have filled their allowance, so the run is stopped after some tiles or frames.
"""

import argparse
import os
import resource
import tempfile
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import torch

from anvil.system.heap import keep_freed_memory
from evaluation import evaluate
from evaluation.metrics import METRICS, features, lpips
from evaluation.metrics.dists import dists_metric
from evaluation.records.request import parse_size
from tests import third_party_weights
from tests.helpers import pan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="3840x2160", type=parse_size)
    parser.add_argument("--factor", default=32, type=int)
    parser.add_argument("--methods", default="blend")
    parser.add_argument("--metrics", default="dists")
    parser.add_argument("--embeddings", default=16, type=int, help="stop after so many")
    options = parser.parse_args()
    os.environ |= {"TORCH_HOME": str(third_party_weights.TORCH_HOME), "ANVIL_EVAL_OFFLINE": "1"}
    vgg = replace(lpips.VGG, fetch=lambda report=None: third_party_weights.VGG, read=torch.load)
    METRICS.update(dists=dists_metric(vgg), lpips_vgg=lpips.lpips_metric(vgg, "LPIPS-VGG", "", 16))
    keep_freed_memory()
    embed, done = features.Embedder.features, count()

    def limited(*arguments: object) -> object:
        if next(done) >= options.embeddings:
            raise KeyboardInterrupt
        return embed(*arguments)

    with tempfile.TemporaryDirectory() as scratch:
        (footage := Path(scratch, "footage")).mkdir()
        picture = pan(1, options.size)[0]
        for number in range(4 * options.factor + 1):  # a span more than a run ever holds
            cv2.imwrite(str(footage / f"{number}.jpg"), np.roll(picture, number, 1))
        with mock.patch.object(features.Embedder, "features", limited), suppress(KeyboardInterrupt):
            evaluate(
                footage,
                methods=options.methods,
                metrics=options.metrics,
                factor=options.factor,
                weights="starter",
                device="cpu",
                workspace=Path(scratch, "workspace"),
            )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{options.metrics} of {options.methods} at {options.size}, factor {options.factor}:")
    print(f"  {peak:.1f} GB at most, with {min(next(done), options.embeddings)} embeddings")


if __name__ == "__main__":
    main()
