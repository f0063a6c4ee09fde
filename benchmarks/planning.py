"""How long a run takes to plan on benchmark trees of the published sizes, and ten times those."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import numpy as np

from anvil.images import encode_png
from anvil.system.machine import processor
from evaluation.records.request import parse_request
from evaluation.runs.plan import make_plan

_LINKS_TO_A_FILE = 30_000
"""File systems limit the hard links to one file."""


def snu_film(root: Path, scale: int) -> Iterator[str]:
    videos = [f"YouTube_test/{number:04}" for number in range(31 * scale)]
    for level, step in {"easy": 1, "medium": 2, "hard": 4, "extreme": 8}.items():
        rows = (
            [f"data/SNU-FILM/test/{video}/{middle + k * step:05}.png" for k in (-1, 0, 1)]
            for video in videos
            for middle in range(10, 200, 20)
        )
        (root / f"test-{level}.txt").write_text("\n".join(map(" ".join, rows)))
    return (f"test/{video}/{frame:05}.png" for video in videos for frame in range(200))


def x4k(root: Path, scale: int) -> Iterator[str]:
    return (f"Type1/{scene}/{frame:04}.png" for scene in range(15 * scale) for frame in range(33))


def gopro(root: Path, scale: int) -> Iterator[str]:
    videos = range(11 * scale)
    return (
        f"test/GOPR{video:04}_11_00/{frame:06}.png" for video in videos for frame in range(1111)
    )


def ucf101(root: Path, scale: int) -> Iterator[str]:
    ends = "00", "01_gt", "02"
    return (f"{10 * n + 1}/frame_{end}.png" for n in range(379 * scale) for end in ends)


def middlebury(root: Path, scale: int) -> Iterator[str]:
    names = ["other-data/{}/frame10.png", "other-data/{}/frame11.png"]
    names.append("other-gt-interp/{}/frame10i11.png")
    return (name.format(scene) for scene in range(12 * scale) for name in names)


LAYOUTS = snu_film, x4k, gopro, ucf101, middlebury


def write_tree(root: Path, scale: int) -> int:
    """Write every layout under `root`, and return the number of images. Planning decodes none."""
    count, png = 0, encode_png(np.zeros((16, 16, 3), np.uint8))
    for layout in LAYOUTS:
        (home := root / layout.__name__).mkdir(parents=True)
        for path in map(home.joinpath, layout(home, scale)):
            path.parent.mkdir(parents=True, exist_ok=True)
            if count % _LINKS_TO_A_FILE == 0:
                (original := path).write_bytes(png)
            else:
                os.link(original, path)
            count += 1
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    print(processor())
    for scale in parser.parse_args().scales:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{scale} times the published sizes: {write_tree(Path(scratch), scale):,} images")
            for source in [*sorted(Path(scratch).iterdir()), Path(scratch)]:
                start = perf_counter()
                plan = make_plan(parse_request(source, "blend"))
                name = "all at once" if source == Path(scratch) else source.name
                print(
                    f"{name:>12} {len(plan.sequences):7,} sequences {perf_counter() - start:6.2f} s"
                )


if __name__ == "__main__":
    main()
