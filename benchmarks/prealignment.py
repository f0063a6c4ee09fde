"""The time of each prealignment, from the vectors to the two moved frames."""

import argparse
from collections import defaultdict
from itertools import pairwise
from statistics import median
from time import perf_counter

import cv2

from anvil.motion.pair import ms_since
from anvil.motion.prealign import PREALIGNMENTS
from anvil.motion.vectors import motion_vectors
from anvil.system.heap import keep_freed_memory
from anvil.video.files import open_file
from evaluation.records.request import parse_size
from evaluation.sources.clips import sample_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="1920x1080", type=parse_size)
    keep_freed_memory()  # as in a run
    size = parser.parse_args().size
    frames = open_file(sample_path("bigbuckbunny.mp4"), None).read(range(8, 50, 2))
    times = defaultdict(list)
    for pair in pairwise(cv2.resize(x, size, interpolation=cv2.INTER_CUBIC) for x in frames):
        start = perf_counter()
        vectors = motion_vectors(*pair)
        times["(x264's vectors)"].append(ms_since(start))
        for name in ("paper", "refined"):
            start = perf_counter()
            PREALIGNMENTS[name](*pair, vectors)(0.5)
            times[name].append(ms_since(start))
    for name, taken in times.items():
        print(f"{name:17} median {median(taken):6.1f} ms, slowest {max(taken):6.1f}")


if __name__ == "__main__":
    main()
