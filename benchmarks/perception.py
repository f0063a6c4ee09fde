"""tOF, PSNR-DIV, flicker and DISTS of one span, beside plain code that scores each candidate alone.

Both sides get the same pixels, cores and heap settings, and have loaded their networks beforehand.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from unittest import mock

import cv2
import numpy as np
import torch

from anvil.devices import CPU
from anvil.system.heap import keep_freed_memory
from anvil.system.machine import processor
from anvil.video.files import open_file
from evaluation.metrics import METRICS, features, lpips, tof
from evaluation.metrics.dists import dists_metric
from evaluation.records.request import parse_size
from evaluation.sources.clips import sample_path
from tests import third_party_weights
from tests.plain_metrics import authors_dists, plain_psnr_div, plain_tof, span_of


def timed(work: Callable) -> tuple[object, float]:
    start = perf_counter()
    return work(), perf_counter() - start


def motion(truths: list, candidates: list) -> None:
    def ours() -> list:
        columns, span = ("tof", "psnr_div", "flicker"), span_of(truths)
        judges = [METRICS[column].measure(CPU)(span) for column in columns]
        return [[judge(made)[0] for judge in judges] for made in candidates]

    def plain() -> list:
        return [[plain_tof(truths, x, 1), plain_psnr_div(truths, x, 1)] for x in candidates]

    plain_psnr_div(truths, candidates[0], 1)  # the heap grows to what either side needs
    with mock.patch.object(tof, "farneback", wraps=tof.farneback) as flow:
        found, our_seconds = timed(ours)
    expected, plain_seconds = timed(plain)
    gap = np.abs(np.array(found)[:, :2] - expected).max()
    print(f"plain tof and psnr_div        {plain_seconds:6.2f} s")
    print(f"our tof, psnr_div and flicker {our_seconds:6.2f} s {plain_seconds / our_seconds:5.2f}x")
    print(f"  true flows: {flow.call_count - len(candidates)}; largest difference {gap:.1e}")
    if not gap < 0.01:
        raise SystemExit("The scores differ, so the times cannot be compared.")


def dists(truths: list, candidates: list) -> None:
    """The authors' code shares nothing between candidates, so one call of it stands for each."""
    path, span = third_party_weights.VGG, span_of(truths)
    measure = dists_metric(replace(lpips.VGG, read=torch.load)).measure(CPU, path)
    authors = authors_dists(path)
    measure(span)(candidates[0])  # translates the graph for this size, and grows the heap
    authors(truths[1][:256], candidates[0][1][:256])
    embed = features.Embedder.features
    with mock.patch.object(features.Embedder, "features", autospec=True, side_effect=embed) as spy:
        judge = measure(span)
        ours = [timed(lambda made=made: judge(made)[0]) for made in candidates]
        true_passes = sum(call.args[1] is span.truths[0] for call in spy.call_args_list)
        share = true_passes * len(candidates) / (spy.call_count - true_passes)
    expected, each = timed(lambda: authors(truths[1], candidates[0][1]))
    alone, together, gap = ours[0][1], sum(x for _, x in ours), abs(ours[0][0] - expected)
    print(f"authors' DISTS, one candidate {each:6.2f} s")
    print(f"ours, one, with its truth     {alone:6.2f} s {each / alone:5.2f}x")
    ratio = len(candidates) * each / together
    print(f"ours, four, sharing the truth {together:6.2f} s {ratio:5.2f}x (against 4 such calls)")
    print(f"  times that the truth was embedded: {share:g}; difference {gap:.1e}")
    if not gap < 1e-3:
        raise SystemExit("The scores differ, so the times cannot be compared.")


def main() -> None:
    parts = {"motion": motion, "dists": dists}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="1920x1080", type=parse_size)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    keep_freed_memory()
    frames = open_file(sample_path("bigbuckbunny.mp4"), None).read([8, 9, 10])
    first, _, last = truths = [
        cv2.resize(frame, options.size, interpolation=cv2.INTER_CUBIC) for frame in frames
    ]
    blends = (cv2.addWeighted(first, 1 - t, last, t, 0) for t in (0.5, 0, 0.25, 0.75))
    candidates = [[first, blend, last] for blend in blends]
    print(f"{processor()}: four candidates at {options.size}")
    for name, part in parts.items():
        if options.only in (None, name):
            part(truths, candidates)


if __name__ == "__main__":
    main()
