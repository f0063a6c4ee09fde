"""The 379 triplets of UCF101, each in a numbered folder."""

import os

from evaluation.sources.benchmarks.base import Benchmark, Sample, Tree

_STEMS = "frame_00", "frame_01_gt", "frame_02"
_COUNT = 379


def _find(tree: Tree, is_named: bool) -> list[Sample]:
    triplets = tree.holding(*_STEMS)
    if not (triplets and (is_named or _is_sure(tree, list(triplets)))):
        return []
    folders = {folder for stem in _STEMS for folder in tree.holding(stem)}
    return [Sample("ucf101", os.path.basename(f), triplets.get(f, [])) for f in folders]


def _is_sure(tree: Tree, folders: list[str]) -> bool:
    """People give their own triplets these names too, to feed them to a paper's script."""
    names = list(map(os.path.basename, folders))
    if tree.is_one_sequence or not all(name.isdecimal() for name in names):
        return False
    is_called_so = "ucf" in os.path.relpath(folders[0], tree.root.parent).lower()
    # The published folders are every tenth video: 1, 11, 21 and so on.
    return is_called_so or len(names) == _COUNT or all(name.endswith("1") for name in names)


UCF101 = Benchmark(
    "ucf101",
    "UCF101",
    "numbered folders, each with frame_00.png, frame_01_gt.png and frame_02.png",
    _find,
    lambda tree: bool(tree.holding(*_STEMS)),
    count=_COUNT,
    size=(256, 256),
)
