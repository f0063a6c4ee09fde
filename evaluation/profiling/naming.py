"""The words that ask a latency test for the very networks and weights that a run scored."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from evaluation.candidates.weights import WEIGHT_POLICIES
from evaluation.records.candidate import Candidate


@dataclass(frozen=True)
class Named:
    built_in: list[str]
    own: list[str]
    """The user's code and ONNX files."""
    weights: list[str]
    unnamed: list[str]
    """The user's own that have no words: Python objects, and a pack's, whose paths are not ours."""


def name_networks(candidates: Iterable[Candidate]) -> Named:
    """This reads no file and runs no code."""
    built_in, own, weights, unnamed = [], [], [], []
    for candidate in (c for c in candidates if c.has_network):
        module, path = candidate.origin.module, candidate.origin.weights or ""
        is_own = module or candidate.origin.graph or path not in WEIGHT_POLICIES
        if (is_own and candidate.is_unpacked) or (module and module.reference.is_object):
            unnamed.append(candidate.title)
        elif candidate.origin.graph:
            own.append(path)
        else:
            own += [str(module.reference)] if module else []
            built_in += [] if module else [candidate.method]
            weights += [f"{candidate.method}={path}"] if os.path.isabs(path) else []
    return Named(*(list(dict.fromkeys(words)) for words in (built_in, own, weights, unnamed)))
