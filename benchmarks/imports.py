"""How scoring a whole dataset's imported results grows, at Vimeo90K's count and ten times that.

    python -m benchmarks.imports [COUNT...]

The frames are tiny and are links to one triplet, so this shows what a sequence costs apart from
its pixels. Only the first count is scored as well as checked.
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

import skimage.data

from anvil.images import encode_png
from evaluation.records.request import Request
from evaluation.records.stored import to_json
from evaluation.runs.plan import make_plan
from evaluation.runs.runner import execute, store
from evaluation.workspace import Workspace

_LINKS_TO_A_FILE = 1000
"""Some file systems allow few more."""


def write_trees(root: Path, count: int) -> None:
    photograph = skimage.data.astronaut()[::8, ::8]
    first, truth, last = (photograph[:24, left : left + 32] for left in range(3))
    files = {"vimeo/sequences/{}/im1.png": first, "vimeo/sequences/{}/im2.png": truth}
    files |= {"vimeo/sequences/{}/im3.png": last, "results/{}/im2.png": first // 2 + last // 2}
    entries = [f"{number // 50:05}/{number % 50:04}" for number in range(count)]
    for pattern, image in files.items():
        for number, entry in enumerate(entries):
            path = root / pattern.format(entry)
            path.parent.mkdir(parents=True, exist_ok=True)
            if number % _LINKS_TO_A_FILE == 0:
                (original := path).write_bytes(encode_png(image))
            else:
                path.hardlink_to(original)
    (root / "vimeo/tri_testlist.txt").write_text("\n".join(entries))


def measure(root: Path, count: int, is_scored: bool) -> str:
    write_trees(root, count)
    imports = [f"mine={root / 'results'}"]
    start = perf_counter()
    plan = make_plan(Request([str(root / "vimeo")], [], metrics=["psnr"], imports=imports))
    planned = perf_counter()
    size = sum(len(to_json(record)) for record in [*plan.sequences, *plan.candidates])
    line = f"{count:,} sequences: checked in {planned - start:.1f} s, {size // count} bytes each"
    if is_scored:
        workspace, start = Workspace(root / "workspace"), perf_counter()
        run = execute(workspace, store(workspace, plan).id)
        line += f"; {run.progress.done:,} scored in {perf_counter() - start:.1f} s"
    return line


if __name__ == "__main__":
    counts = list(map(int, sys.argv[1:])) or [3782, 37820]
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(Path(folder), count, count == counts[0]), flush=True)
