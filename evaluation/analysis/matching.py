"""Finding the footage that several runs have in common, by its pixels and never by its name.

Note [Same footage]: two runs read the same sequence if they have a triplet with the same number and
pixels, and no number under which their pixels differ. Datasets that share a sequence are shown as
one. Within a run nothing is merged, so a run's means are the same whatever stands beside it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import pandas as pd

from evaluation.protocol.flags import COPY, REPEAT
from evaluation.sources.sequence import Sequence
from evaluation.workspace.records import RunRecord


@dataclass
class _Footage:
    """One sequence, with all that any run has read of it."""

    id: int
    sequence: Sequence
    runs: list[int]
    pixels: dict[int, str] = field(default_factory=dict)
    """By the hidden frame's number."""
    repeats: set[int] = field(default_factory=set)

    def is_same(self, other: "_Footage") -> bool:
        shared = self.pixels.keys() & other.pixels.keys()
        if other.runs[0] in self.runs or any(self.pixels[n] != other.pixels[n] for n in shared):
            return False
        # Many clips begin with the same black frames, so those prove little.
        return bool(shared - other.repeats) or self.pixels == other.pixels


class _Dataset:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        """What each run calls it."""
        self.footage: dict[int, _Footage] = {}
        self._by_pixels: dict[str, set[int]] = defaultdict(set)

    def find(self, wanted: _Footage) -> _Footage | None:
        """Find it among the sequences of other runs. Of several copies, the first is taken."""
        ids = {id for digest in wanted.pixels.values() for id in self._by_pixels.get(digest, ())}
        same = (self.footage[id] for id in sorted(ids) if self.footage[id].is_same(wanted))
        return next(same, None)

    def add(self, new: _Footage) -> int:
        """Return the id under which it is shown."""
        footage = self.find(new) or self.footage.setdefault(new.id, new)
        if footage is not new:
            footage.runs += new.runs
            footage.pixels |= new.pixels
        for digest in new.pixels.values():
            self._by_pixels[digest].add(footage.id)
        return footage.id


@dataclass
class Matched:
    sequences: dict[int, Sequence] = field(default_factory=dict)
    """Each distinct sequence at its cropped size, under the id that the first run gave it."""
    ids: dict[int, int] = field(default_factory=dict)
    """For every run's sequence, its id in `sequences`."""
    available: dict[int, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    """For each run, its `Setup.available` under the names by which the datasets are shown."""


def match_footage(
    runs: dict[int, RunRecord], originals: dict[int, dict[int, Sequence]], triplets: pd.DataFrame
) -> Matched:
    """`originals` are each run's sequences, and `triplets` the stored rows of all the runs."""
    matched, read = Matched(), _as_read(runs, originals, triplets)
    has_several_crops = len({run.request.framing for run in runs.values()}) > 1
    counts: dict[_Dataset, dict[int, int]] = defaultdict(dict)
    factors = defaultdict(set)
    for (_, name), own in read.items():
        factors[name].add(own[0].sequence.factor)
    for (run_id, name), own in read.items():
        run = runs[run_id]
        # Other crops, sizes or factors are other pixels, so they share no table by their names.
        crop = run.request.framing.removeprefix("cropped to ") if has_several_crops else ""
        factor = f"factor {own[0].sequence.factor}" if len(factors[name]) > 1 else ""
        unlike = ", ".join(filter(None, [crop, factor]))
        title = f"{name} ({unlike})" if unlike else name
        free = [dataset for dataset in counts if run_id not in dataset.names]
        sharing = (dataset for dataset in free if any(map(dataset.find, own)))
        namesakes = (dataset for dataset in free if title in dataset.names.values())
        dataset = next(sharing, None) or next(namesakes, None) or _Dataset()
        dataset.names[run_id], counts[dataset][run_id] = title, run.setup.available.get(name, 0)
        matched.ids |= {footage.id: dataset.add(footage) for footage in own}

    titles = [(" + ".join(dict.fromkeys(d.names.values())), next(iter(d.names))) for d in counts]
    for dataset, title in zip(counts, _distinct(titles), strict=True):
        for run_id, count in counts[dataset].items():
            matched.available[run_id][title] = count
        names = _distinct([(one.sequence.name, one.runs[0]) for one in dataset.footage.values()])
        for footage, name in zip(dataset.footage.values(), names, strict=True):
            matched.sequences[footage.id] = replace(footage.sequence, dataset=title, name=name)
    matched.sequences = dict(sorted(matched.sequences.items()))
    return matched


def flag_copies(originals: dict[int, dict[int, Sequence]], triplets: pd.DataFrame) -> None:
    """Flag each sequence that only repeats an earlier one of its run and dataset."""
    tables = {
        id: f"{run_id} {sequence.dataset}"
        for run_id, own in originals.items()
        for id, sequence in own.items()
        if not sequence.benchmark
    }
    rows = triplets.assign(table=triplets["sequence"].map(tables)).dropna(subset="table")
    is_seen = rows.sort_values("sequence", kind="stable").duplicated(["table", "frame", "pixels"])
    copies = is_seen.index[is_seen.groupby(rows["sequence"]).transform("all")]
    triplets.loc[copies, "flags"] = (triplets.loc[copies, "flags"] + f" {COPY}").str.strip()


def _as_read(
    runs: dict[int, RunRecord], originals: dict[int, dict[int, Sequence]], triplets: pd.DataFrame
) -> dict[tuple[int, str], list[_Footage]]:
    """Group the sequences by run and dataset."""
    groups, by_id = defaultdict(list), {}
    for run_id, run in runs.items():
        for id, sequence in originals[run_id].items():
            width, height = sequence.size(run.request.crop)
            by_id[id] = _Footage(id, replace(sequence, width=width, height=height), [run_id])
            groups[run_id, sequence.dataset].append(by_id[id])
    if len(runs) > 1:
        rows = triplets[["sequence", "frame", "pixels", "flags"]].to_numpy().tolist()
        for id, frame, digest, flags in rows:
            by_id[id].pixels[frame] = digest
            if REPEAT in flags:
                by_id[id].repeats.add(frame)
    return groups


def _distinct(names: list[tuple[str, int]]) -> list[str]:
    """Each name comes with its first run, which is added if the name stands for several things."""
    counts = Counter(name for name, _ in names)
    return [f"{name} (run {run})" if counts[name] > 1 else name for name, run in names]
