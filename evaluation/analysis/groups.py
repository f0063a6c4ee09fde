"""Groups of frames: by their sequences' subfolder or tags, or by what was measured in the truth."""

from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np
import pandas as pd

from evaluation.analysis.highlights import MOTION_EDGES
from evaluation.analysis.results import Results

NO_TAG, NO_FOLDER = "(no tag)", "(top folder)"

Groups = dict[str, "pd.Series[bool]"]
"""By name, which of the results' triplets each group holds. Tags may overlap."""


@dataclass(frozen=True)
class Measure:
    """A column of the triplets, cut into ranges."""

    edges: list[float]
    """Where each range begins, in `unit`. The last has no end."""
    unit: str
    description: str
    scale: float = 1

    @property
    def names(self) -> list[str]:
        closed = [f"{low:g}-{high:g}" for low, high in pairwise(self.edges)]
        return [*closed, f"{self.edges[-1]:g}+"]


MEASURES = {
    "motion": Measure(MOTION_EDGES[:-1], "px", "Mean movement between the two inputs."),
    "texture": Measure([0, 2, 4, 8, 16], "levels", "Mean difference between neighbouring pixels."),
    "occlusion": Measure(
        [0, 0.5, 1, 2, 4], "%", "The share of the frame that only one input shows, at least.", 100
    ),
}


def groupings(results: Results) -> list[str]:
    """The ways in which one dataset can be grouped. Older runs measured only motion."""
    named = {"folder": _folders(results), "tag": _tags(results)}
    measured = [name for name in MEASURES if results.triplets[name].notna().any()]
    return [name for name, found in named.items() if found] + measured


def groups_of(results: Results, grouping: str) -> Groups:
    """The groups that hold any triplet, in their natural order."""
    if measure := MEASURES.get(grouping):
        values = results.triplets[grouping] * measure.scale
        ranges = pd.cut(values, [*measure.edges, np.inf], right=False, labels=measure.names)
        groups = {name: ranges == name for name in measure.names}
    else:
        members = _folders(results) if grouping == "folder" else _tags(results)
        groups = {name: results.triplets["sequence"].isin(ids) for name, ids in members.items()}
    return {name: keep for name, keep in groups.items() if keep.any()}


def _folders(results: Results) -> dict[str, list[int]]:
    """By the first folder in which the names differ. Nothing, if all are in one."""
    paths = {id: sequence.name.split("/")[:-1] for id, sequence in results.sequences.items()}
    levels = map(set, zip(*paths.values(), strict=False))
    depth = len(list(takewhile(lambda names: len(names) == 1, levels)))
    folders: dict[str, list[int]] = {}
    for id, path in paths.items():
        folders.setdefault("/".join(path[: depth + 1]) or NO_FOLDER, []).append(id)
    return folders if len(folders) > 1 else {}


def _tags(results: Results) -> dict[str, list[int]]:
    tags: dict[str, list[int]] = {}
    for id, sequence in results.sequences.items():
        for tag in sequence.tags or [NO_TAG]:
            tags.setdefault(tag, []).append(id)
    ordered = sorted(tags, key=lambda tag: (tag == NO_TAG, tag.casefold()))
    return {} if ordered == [NO_TAG] else {tag: tags[tag] for tag in ordered}


def by_group(results: Results, baseline: int) -> pd.DataFrame:
    """Return each candidate's means in each group of one dataset, for every grouping."""
    counted, ids = results.counted, list(results.candidates)
    scores = counted.scores_and_changes(baseline)
    is_scored, sequences = counted.is_scored, counted.triplets["sequence"]
    columns = ["grouping", "group", "candidate", *scores, "triplets", "sequences", "stopped_early"]
    tables = []
    for grouping in groupings(counted):
        for name, keep in groups_of(counted, grouping).items():
            means = {column: matrix[keep].mean() for column, matrix in scores.items()}
            part = counted.with_triplets(keep) if results.is_sampled else None
            early = part.stopped_early() if part else []
            if part and early:
                means |= {metric.column: part.means(metric.column) for metric in results.metrics}
            counts = is_scored[keep].groupby(sequences[keep]).sum()
            cells = grouping, name, ids, *means.values(), counts.sum(), (counts > 0).sum()
            table = dict(zip(columns, [*cells, np.isin(ids, early)], strict=True))
            tables.append(pd.DataFrame(table))
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
    return whole[whole["triplets"] > 0]
