"""What the shortcuts of `interpolate` cost in PSNR: `:adaptive`, and a stream's own vectors."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import pandas as pd
from av.video.frame import PictureType

from anvil.devices import CPU
from anvil.methods import parse_method
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from anvil.motion.trust import VectorChecker
from anvil.motion.vectors import coded_frames, vector_rows
from anvil.weights import starter_weights
from evaluation.metrics.psnr import psnr
from evaluation.protocol.flags import screen
from evaluation.sources import find_sources
from evaluation.sources.sequence import Sequence

STREAMS = {"1 reference": {"bf": "0", "refs": "1"}, "3 references": {"bf": "0"}, "B-frames": {}}


def opened(name: str) -> Interpolator:
    method = parse_method(name)
    return Interpolator(method, method.network and starter_weights(method.network), "fp32", CPU)


def adaptive(sequences: list[Sequence], limit: int) -> Iterator[dict]:
    """Against `anvil-s:refined`, beside skipping the whole network."""
    whole, some, none = map(opened, ("anvil-s:refined", "anvil-s:adaptive", "mv-blend:refined"))
    for sequence in sequences:
        for item in sequence.spans(sequence.frames(limit), None):
            pair, (truth,), info = item.pair, item.truths, sequence.open().info
            if not screen(pair.first, truth, pair.last, info, item.hidden[0]).flags:
                base, made = psnr(truth, whole.make(pair).frame), some.make(pair)
                yield {
                    "group": sequence.name,
                    "skipped": made.skipped,
                    "dB": psnr(truth, made.frame) - base,
                    "dB with no network": psnr(truth, none.make(pair).frame) - base,
                }


def vectors(sequences: list[Sequence], limit: int) -> Iterator[dict]:
    """A clip's even frames as a stream: its vectors, against our own encode of the decoded pair."""
    methods = {name: opened(name) for name in ("mv-blend:centre", "mv-blend:refined")}
    for sequence in sequences:
        frames = list(sequence.open().read(range(2 * min(limit, sequence.available) + 1)))
        for kind, options in STREAMS.items():
            checker, first = VectorChecker(), None
            for index, frame in enumerate(coded_frames(frames[::2], 25, options)):
                last = frame.to_ndarray(format="rgb24")
                trusted = checker.trusted_vectors(frame, cv2.cvtColor(last, cv2.COLOR_RGB2GRAY))
                if frame.pict_type != PictureType.I:
                    pairs = Pair(first, last, vector_rows(frame, -1)), Pair(first, last)
                    row = {"group": f"{kind}, {'refused' if trusted is None else 'trusted'}"}
                    for name, method in methods.items():
                        own, ours = (
                            psnr(frames[2 * index - 1], method.make(p).frame) for p in pairs
                        )
                        row[f"dB {name}"] = own - ours
                    yield row
                first = last


def main() -> None:
    shortcuts = {"adaptive": adaptive, "vectors": vectors}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shortcut", choices=shortcuts)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--limit", default=10, type=int, help="triplets of each sequence")
    options = parser.parse_args()
    sequences = find_sources(map(str, options.sources)).sequences
    rows = pd.DataFrame(shortcuts[options.shortcut](sequences, options.limit))
    groups = pd.concat([rows, rows.assign(group="(all)")]).groupby("group")
    table = groups.mean().join(groups.min().filter(like="dB").add_prefix("worst "))
    print(table.assign(frames=groups.size()).round(3).to_string())


if __name__ == "__main__":
    main()
