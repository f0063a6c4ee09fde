"""The expected time of some runs beside what they then take, after one run on the sample.

python -m benchmarks.expectation [METHODS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from anvil.methods import DEFAULT_METHODS
from evaluation.records.request import Request, split_list
from evaluation.runs.expectation import expect
from evaluation.runs.plan import make_plan
from evaluation.runs.runner import execute, store
from evaluation.sources.clips import sample_path
from evaluation.workspace import Workspace

METRICS = ["psnr", "ssim"]
RUNS = {
    "The sample": ("sample", None),
    "176x144, 40 triplets": (str(sample_path("carphone_pristine.mp4")), 40),
    "640x272, 12 triplets": (str(sample_path("bikes.mp4")), 12),
    "1280x720, 3 triplets": (str(sample_path("bigbuckbunny.mp4")), 3),
    "The sample again": ("sample", None),
}


def main(methods: list[str]) -> None:
    with TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        for name, (source, limit) in RUNS.items():
            asked = Request([source], methods, metrics=METRICS, weights=["starter"], limit=limit)
            plan = make_plan(asked)
            expected = expect(workspace, plan.request, plan.sequences, plan.candidates)
            run, start = store(workspace, plan), perf_counter()
            execute(workspace, run.id)
            said = f"{expected.seconds:.1f} s" if expected else "nothing"
            print(f"{name}: expected {said}, took {perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main(split_list(",".join(sys.argv[1:])) or list(DEFAULT_METHODS))
