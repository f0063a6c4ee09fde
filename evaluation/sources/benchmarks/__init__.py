"""Reading a folder by a published protocol. A benchmark is one file here, and one registry line."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from anvil.errors import AnvilError, one_line, unknown_name
from anvil.messages import Notice, option
from evaluation.records.request import size_text, split_list
from evaluation.sources import vimeo
from evaluation.sources.benchmarks.base import Benchmark, Sample, Tree
from evaluation.sources.benchmarks.gopro import GOPRO
from evaluation.sources.benchmarks.listed import SNU_FILM, lists_in, own_list, spacing_notices
from evaluation.sources.benchmarks.middlebury import MIDDLEBURY
from evaluation.sources.benchmarks.ucf101 import UCF101
from evaluation.sources.benchmarks.x4k import X4K
from evaluation.sources.framing import centred
from evaluation.sources.sequence import Found, Sequence, describe
from evaluation.wording import first_few

BENCHMARKS = {known.name: known for known in (SNU_FILM, UCF101, MIDDLEBURY, X4K, GOPRO)}
"""GoPro is last, since any folders of frames will do for it once it is named."""
NONE = "none"
"""The choice that reads every folder as ordinary footage."""
_NAMED_IN_A_NOTICE = 5


class Reader:
    """Gathers the samples of all of a request's sources, as several may be parts of one dataset."""

    def __init__(self, choice: str | None) -> None:
        names = split_list(choice)
        for name in names:
            if name not in BENCHMARKS and names != [NONE]:
                raise unknown_name("benchmark", name, [*BENCHMARKS, NONE])
        self.is_off = names == [NONE]
        self._named = [known for known in BENCHMARKS.values() if known.name in names]
        self.has_names = bool(self._named)
        self._kinds: dict[str, Benchmark] = {}
        self._samples: dict[str, dict[str, Sample]] = defaultdict(dict)

    def read_tree(self, tree: Tree, is_taken: bool) -> Found:
        """The benchmarks in the tree, if any. `is_taken` if it is known to hold another set."""
        if self.is_off:
            return Found()
        sure = {known: own for known in BENCHMARKS.values() if (own := known.find(tree, False))}
        chosen = {known: sure[known] for known in self._named if known in sure} or sure
        if self._named and not (chosen or is_taken):
            chosen = self._as_named(tree)
        found = Found()
        for benchmark, samples in chosen.items():
            found.include(self._describe(tree, benchmark, samples))
            if benchmark not in self._named:
                plain = f"{option('benchmark', NONE)} reads it as ordinary footage"
                text = f"{tree.root}: read by the protocol of {benchmark.title}; {plain}."
                found.notices.append(Notice(text))
        return found

    def read_list(self, path: Path, dataset: str) -> Found:
        tree = Tree(path.parent, [path.name])
        if SNU_FILM in self._named and (samples := SNU_FILM.find(tree, True)):
            return self._describe(tree, SNU_FILM, samples)
        benchmark, samples = own_list(tree, dataset)
        if benchmark is not SNU_FILM and dataset in self._kinds:  # a namesake in another folder
            samples = [replace(sample, dataset=str(path)) for sample in samples]
        found = self._describe(tree, benchmark, samples)
        if benchmark is not SNU_FILM:
            found.notices += spacing_notices(path, samples)
        return found

    def doubts(self, tree: Tree) -> list[str]:
        """What to say of a tree that is read as ordinary footage, but may be a benchmark."""
        if self.is_off:
            return []
        doubts = [
            f"It may be {known.title}, or a part of it. {option('benchmark', known.name)} reads "
            f"it by that protocol, which needs {known.layout}."
            for known in BENCHMARKS.values()
            if known.resembles(tree)
        ]
        if lists := lists_in(tree):
            doubts.append(f"To score the triplets in {first_few(lists)}, name the list itself.")
        if vimeo.is_inside_a_copy(tree.root):
            doubts.append("It is a part of Vimeo90K, whose test list is in a folder above it.")
        return doubts

    def finish(self, found: Found) -> None:
        """Once all sources are read, enter what each dataset lacks."""
        for named in self._named:
            if named not in self._kinds.values():
                others = first_few(list(dict.fromkeys(s.dataset for s in found.sequences)))
                raise AnvilError(
                    f"{option('benchmark', named.name)} needs {named.layout}. No source is that: "
                    f"they hold {others}."
                )
        read = defaultdict(set)
        for sequence in found.sequences:
            read[sequence.dataset].add(sequence.name)
        for dataset, benchmark in self._kinds.items():
            absent = [name for name in self._samples[dataset] if name not in read[dataset]]
            whole = max(benchmark.count, len(self._samples[dataset]))
            if lacking := whole - len(read[dataset]):
                # How long an absent video is cannot be known, so it counts as one span.
                found.missing[dataset] = lacking * (benchmark.factor - 1)
                which = f": {first_few(absent, _NAMED_IN_A_NOTICE)}" if absent else ""
                share = f"{lacking:,} of its {whole:,} sequences are missing or incomplete"
                found.notices.append(Notice(f"{dataset}: {share}, so this run is partial{which}."))
        found.sequences = list(map(self._with_excess, found.sequences))

    def _with_excess(self, sequence: Sequence) -> Sequence:
        benchmark = self._kinds.get(sequence.dataset)
        if benchmark and 0 < benchmark.count < (count := len(self._samples[sequence.dataset])):
            excess = f"it has {count:,} sequences, not {benchmark.count}"
            return replace(sequence, departure=sequence.departure or excess)
        return sequence

    def _as_named(self, tree: Tree) -> dict[Benchmark, list[Sample]]:
        for named in self._named:
            samples = named.find(tree, True)
            if any(sample.paths for sample in samples):
                return {named: samples}
        raise _not_there(tree, self._named[0])

    def _describe(self, tree: Tree, benchmark: Benchmark, samples: list[Sample]) -> Found:
        if not any(sample.paths for sample in samples):
            raise _not_there(tree, benchmark)
        found = Found()
        # A list has an order of its own, and folders come in whichever the disk gives.
        is_listed = benchmark.name not in BENCHMARKS or benchmark is SNU_FILM
        for sample in samples if is_listed else natsorted(samples, key=lambda s: s.name):
            self._kinds[sample.dataset] = benchmark
            found.factors[sample.dataset] = benchmark.factor
            if self._is_new(sample) and sample.paths:
                try:
                    found.sequences.append(_sequence(tree, benchmark, sample))
                except AnvilError as error:
                    found.problems.append(one_line(error))
        if found.problems and not found.sequences:
            raise AnvilError(found.problems[0])
        return found

    def _is_new(self, sample: Sample) -> bool:
        known = self._samples[sample.dataset].get(sample.name)
        if known is None or not known.paths:
            self._samples[sample.dataset][sample.name] = sample
            return True
        if sample.paths and not all(map(_is_same_file, sample.paths, known.paths)):
            folders = " and ".join(os.path.dirname(one.paths[0]) for one in (known, sample))
            raise AnvilError(f"{sample.dataset} is there twice, in {folders}. Name one copy.")
        return False

    def folders_read(self) -> set[str]:
        samples = (sample for own in self._samples.values() for sample in own.values())
        return {os.path.dirname(path) for sample in samples for path in sample.paths[:3]}


def _is_same_file(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _not_there(tree: Tree, benchmark: Benchmark) -> AnvilError:
    return AnvilError(
        f"{tree.root}: holds no whole sequence of {benchmark.title}, which needs "
        f"{benchmark.layout}. {option('benchmark', NONE)} reads it as ordinary footage."
    )


def _sequence(tree: Tree, benchmark: Benchmark, sample: Sample) -> Sequence:
    sequence = describe(sample.dataset, sample.name, tree.address(sample.paths), benchmark.name)
    departure = sample.departure
    if benchmark.size not in (None, size := sequence.size(None)):
        departure = f"its frames are {size_text(size)}, not {size_text(benchmark.size)}"
    spans = (len(sample.paths) - 1) // benchmark.factor
    sequence = replace(sequence, factor=benchmark.factor, available=spans, departure=departure)
    return centred(sequence, benchmark.centre) if benchmark.centre else sequence
