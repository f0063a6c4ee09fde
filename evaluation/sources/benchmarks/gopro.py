"""GoPro at 8x. Every eighth frame of the eleven test videos is an input, on the 512x512 centre."""

import os
import re

from evaluation.sources.benchmarks.base import (
    Benchmark,
    Sample,
    Tree,
    in_test_folder,
    is_unbroken,
    name_above,
)

_FACTOR = 8
_NUMBERS = (
    "0384_11_00 0384_11_05 0385_11_01 0396_11_00 0410_11_00 0854_11_00 0862_11_00 0868_11_00 "
    "0869_11_00 0871_11_00 0881_11_01"
)
_TEST_VIDEOS = {f"GOPR{number}" for number in _NUMBERS.split()}
_VIDEO = re.compile(r"GOPR\d{4}_\d\d_\d\d")
_IN_SNU_FILM = "gopro_test"
"""SNU-FILM has parts of the same videos under the same names."""


def _find(tree: Tree, is_named: bool) -> list[Sample]:
    if is_named:
        videos = list(tree.images)
    elif tree.is_one_sequence:
        return []
    else:
        videos = [folder for folder in tree.images if _is_test_video(folder)]
    return [_sample(tree, video) for video in in_test_folder(videos, 1)]


def _is_test_video(folder: str) -> bool:
    name, above = os.path.basename(folder), name_above(folder)
    if name in _TEST_VIDEOS:
        return above != _IN_SNU_FILM
    return above == "test" and bool(_VIDEO.fullmatch(name))


def _sample(tree: Tree, video: str) -> Sample:
    frames, name = tree.numbered(video), os.path.basename(video)
    # A missing frame would shift every later span, and put its truths at the wrong times.
    is_there = is_unbroken(frames) and len(frames) > _FACTOR
    departure = (
        "" if name in _TEST_VIDEOS else "it has other videos than the eleven of the test set"
    )
    return Sample("gopro", name, list(frames.values()) if is_there else [], departure)


def _resembles(tree: Tree) -> bool:
    videos = [folder for folder, names in tree.images.items() if len(names) > _FACTOR]
    return any(name_above(f) == "test" or os.path.basename(f) in _TEST_VIDEOS for f in videos)


GOPRO = Benchmark(
    "gopro",
    "GoPro",
    "test/VIDEO/ with at least nine numbered images in each video, and no gap in their numbers",
    _find,
    _resembles,
    count=len(_TEST_VIDEOS),
    factor=_FACTOR,
    size=(1280, 720),
    centre=(512, 512),
)
