"""X4K1000FPS's test set. Frames 0 and 32 of a scene are the inputs, and every fourth is a truth."""

import os
import re

from evaluation.sources.benchmarks.base import (
    Benchmark,
    Sample,
    Tree,
    in_test_folder,
    is_unbroken,
    last_parts,
    name_above,
)

_SPAN, _STEP = 32, 4
_TYPE = re.compile(r"type\d")
_SCENE = re.compile(r"TEST\d\d_\d{3}_f\d{4}")
_OTHER_SPLITS = "train", "val"
_LONGER = f"its scenes have over {_SPAN + 1} frames"


def _find(tree: Tree, is_named: bool) -> list[Sample]:
    scenes = list(tree.images)
    if not is_named:
        typed = [scene for scene in scenes if _TYPE.fullmatch(name_above(scene))]
        scenes = [scene for scene in typed if name_above(scene, 2) not in _OTHER_SPLITS]
        if tree.is_one_sequence or not any(_is_scene(tree, scene) for scene in scenes):
            return []
    return [_sample(tree, scene) for scene in in_test_folder(scenes, 2)]


def _is_scene(tree: Tree, folder: str) -> bool:
    return bool(_SCENE.fullmatch(os.path.basename(folder))) or len(tree.images[folder]) == _SPAN + 1


def _sample(tree: Tree, scene: str) -> Sample:
    frames = tree.numbered(scene)
    # The ffmpeg command counts from 1. A copy that counts from 0 may lack the frames not in use.
    is_whole = is_unbroken(frames) and len(frames) % _SPAN == 1
    first, last = min(frames) if is_whole else 0, max(frames, default=0)
    wanted = range(first, last + 1, _STEP)
    is_there = last > first and not (last - first) % _SPAN and all(n in frames for n in wanted)
    paths = [frames[number] for number in wanted] if is_there else []
    return Sample("x4k", last_parts(scene, 2), paths, _LONGER if last - first > _SPAN else "")


def _resembles(tree: Tree) -> bool:
    lengths = [len(names) for names in tree.images.values()]
    is_nested = not tree.is_one_sequence or _TYPE.fullmatch(name_above(str(tree.root)))
    named = any(map(_SCENE.search, [tree.root.name, *tree.files]))
    return named or bool(is_nested and lengths.count(_SPAN + 1) > len(lengths) / 2)


X4K = Benchmark(
    "x4k",
    "X4K1000FPS",
    "TYPE/SCENE/ with 33 numbered images in each scene (decode its videos first)",
    _find,
    _resembles,
    count=15,
    factor=_SPAN // _STEP,
    size=(4096, 2160),
)
