"""What a made frame costs in a whole evaluation at factor 8, beside one at factor 2."""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from anvil.system.machine import processor
from benchmarks.evaluation import write_footage
from evaluation import evaluate
from evaluation.records.request import parse_size
from tests import third_party_weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default="mv-blend:refined,anvil-s,rife")
    parser.add_argument("--size", default="640x360", type=parse_size)
    parser.add_argument("--spans", default=2, type=int, help="at factor 8")
    parser.add_argument("--rounds", default=3, type=int)
    options = parser.parse_args()
    os.environ |= {"TORCH_HOME": str(third_party_weights.TORCH_HOME), "ANVIL_EVAL_OFFLINE": "1"}
    count = 7 * options.spans
    print(f"{processor()}: {count} made frames at {options.size}, in seconds for each")

    with tempfile.TemporaryDirectory() as scratch:
        footage = Path(scratch, "frames")
        write_footage(footage, None, options.size, count)

        def seconds(method: str, factor: int) -> float:
            start, workspace = perf_counter(), tempfile.mkdtemp(dir=scratch)
            limit = count // (factor - 1)
            evaluate(
                footage,
                methods=method,
                weights="starter",
                factor=factor,
                limit=limit,
                workspace=workspace,
            )
            return (perf_counter() - start) / count

        for method in options.methods.split(","):
            seconds(method, 2)  # exports its graph
            rounds = [(seconds(method, 2), seconds(method, 8)) for _ in range(options.rounds)]
            two, eight = map(median, zip(*rounds, strict=True))
            print(f"{method:18} factor 2: {two:.3f}  factor 8: {eight:.3f}  {eight / two:.2f}x")


if __name__ == "__main__":
    main()
