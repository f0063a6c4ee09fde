"""Middlebury's twelve scenes with public truths. The inputs and the truths are two downloads."""

import os
from collections import defaultdict
from glob import escape, glob

from anvil.errors import AnvilError
from evaluation.sources.benchmarks.base import Benchmark, Sample, Tree
from evaluation.wording import first_few

_INPUTS, _TRUTH = ("frame10", "frame11"), ("frame10i11",)
_USUAL_FOLDERS = {"other-data", "other-gt-interp", "input", "gt"}
_NAMES = (
    "Beanbags Dimetrodon DogDance Grove2 Grove3 Hydrangea MiniCooper RubberWhale Urban2 Urban3 "
    "Venus Walking"
)
_SCENES = set(_NAMES.lower().split())
_Scenes = dict[str, list[str]]
"""The paths of frames, by their folder or by its name."""


def _find(tree: Tree, is_named: bool) -> list[Sample]:
    inputs, truths = tree.holding(*_INPUTS), tree.holding(*_TRUTH)
    if together := {folder: truths[folder] for folder in inputs if folder in truths}:
        if not (is_named or _names(together) == _SCENES):
            return []
        inputs, truths = {folder: inputs[folder] for folder in together}, together
    elif tree.is_one_sequence and not is_named:
        return []
    inputs = inputs or _beside(tree, truths, _INPUTS)
    truths = truths or _beside(tree, inputs, _TRUTH)
    if not _names(inputs) & _names(truths):
        return []
    inputs, truths = _chosen(inputs, truths, "inputs"), _chosen(truths, inputs, "truths")
    return [_sample(name, inputs.get(name), truths.get(name)) for name in inputs | truths]


def _sample(name: str, inputs: list[str] | None, truth: list[str] | None) -> Sample:
    paths = [inputs[0], *truth, inputs[1]] if inputs and truth else []
    departure = "" if name.lower() in _SCENES else "it has other scenes than the published twelve"
    return Sample("middlebury", name, paths, departure)


def _names(scenes: _Scenes) -> set[str]:
    return {os.path.basename(folder).lower() for folder in scenes}


def _beside(tree: Tree, scenes: _Scenes, stems: tuple[str, ...]) -> _Scenes:
    """Where only one of the two folders was named, look for the scenes in its neighbours."""
    found = {}
    for scene in scenes:
        half, name = os.path.split(scene)
        if tree.is_folder and str(tree.root) in (scene, half):
            for folder in glob(os.path.join(escape(os.path.dirname(half)), "*", escape(name))):
                paths = [os.path.join(folder, f"{stem}.png") for stem in stems]
                if all(map(tree.has, paths)):
                    found[folder] = paths
    return found


def _chosen(scenes: _Scenes, others: _Scenes, what: str) -> _Scenes:
    """The scenes of one folder, by name. A method's results have the same names as the truths."""
    halves: dict[str, _Scenes] = defaultdict(dict)
    for folder, paths in scenes.items():
        halves[os.path.dirname(folder)][os.path.basename(folder)] = paths
    fitting = sorted(half for half, own in halves.items() if _names(own) & _names(others))
    usual = [half for half in fitting if os.path.basename(half).lower() in _USUAL_FOLDERS]
    if len(chosen := usual or fitting) > 1:
        raise AnvilError(
            f"Middlebury's {what} could be in any of {first_few(chosen)}. Keep one other-data "
            "for the inputs and one other-gt-interp for the truths."
        )
    return halves[chosen[0]]


def _resembles(tree: Tree) -> bool:
    return bool(tree.holding(*_TRUTH) or _names(tree.holding(*_INPUTS)) & _SCENES)


MIDDLEBURY = Benchmark(
    "middlebury",
    "Middlebury",
    "other-data/SCENE/ with frame10.png and frame11.png, and beside it other-gt-interp/SCENE/ "
    "with frame10i11.png, or all three in one folder",
    _find,
    _resembles,
    count=len(_SCENES),
)
