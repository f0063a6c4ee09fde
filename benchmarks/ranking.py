"""The time to a ranking: `run --until settled` beside the reference recipe's whole run."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from anvil.system.machine import processor
from benchmarks.evaluation import prepare, run_recipe
from evaluation import Run
from evaluation.sources import find_sources
from tests.helpers import COMMAND, write_frames


def write_triplets(folder: Path, source: str, every: int) -> tuple[list[Path], int]:
    """A folder of PNG files for every so-manyth triplet, and how many triplets there are in all."""
    sequences, folders = find_sources([source]).sequences, []
    for sequence in sequences:
        for span in sequence.spans(sequence.frames(None)[::every], None):
            folders.append(folder / str(len(folders)))
            write_frames(folders[-1], span.triplet(span.hidden[0]))
    return folders, sum(sequence.available for sequence in sequences)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--methods", default="blend,mv-blend,ifrnet")
    parser.add_argument("--every", default=1, type=int, help="time the recipe on a part, and scale")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        words = prepare(folder, options.methods)
        triplets, count = write_triplets(folder / "frames", options.source, options.every)
        theirs, recipe_s = run_recipe(options.methods, folder, triplets)
        os.environ["ANVIL_EVAL_HOME"] = str(folder / "workspace")
        start = perf_counter()
        command = [COMMAND, "run", options.source, *words, "--until", "settled"]
        subprocess.run(command, check=True, capture_output=True)
        ours_s, ours = perf_counter() - start, Run().summary

    whole_s = recipe_s * count / len(triplets)
    print(f"{processor()}: {options.methods}, {count} triplets")
    print(f"recipe: {recipe_s:.0f} s for {len(triplets)} triplets, so {whole_s:.0f} s for all")
    print(f"anvil-eval run --until settled: {ours_s:.1f} s, {whole_s / ours_s:.1f}x sooner")
    means = np.reshape(theirs, (len(triplets), len(ours), -1))[..., 0].mean(0)
    print(ours[["method", "triplets", "psnr"]].assign(recipe_psnr=means).round(2).to_string())


if __name__ == "__main__":
    main()
