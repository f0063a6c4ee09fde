"""Finding each sequence's result in a folder that mirrors a dataset's tree.

Note [Mirrors]: people keep more or fewer of the truth's folders, join them into one name, and add
an ending such as `_pred`. So a result's path is read as a prefix, a name of a sequence, and a
suffix. One such `_Rule` must serve a whole dataset, and the one that finds most sequences does.
A missing result is therefore never filled by another sequence's, whose name merely ends alike.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from anvil.errors import AnvilError
from anvil.video.stills import SUFFIXES
from evaluation.sources.folders import is_video_name
from evaluation.sources.sequence import Sequence
from evaluation.wording import first_few

Parts = tuple[str, ...]
_DEEPEST = 4
_SEPARATORS = re.compile(r"[\W_]+")
_NO_RESULT = re.compile(r"(^|/)(gt|truth|target|flows?|masks?|diff|errors?|overlay\w*)(/|$)")
"""What evaluation scripts save beside their frames."""


class _Rule(NamedTuple):
    form: int
    """Which of `_names` it goes by. Lower is better: a folder, the sequence, then one frame."""
    prefix: str
    suffix: str


def find_results(root: Path, files: list[str], sequences: list[Sequence]) -> list[list[str]]:
    """For each sequence, its result's files among those under `root`. See Note [Mirrors]."""
    places: dict[Parts, list[str]] = defaultdict(list)
    for name in files:
        *folders, last = name.split("/")
        stem, dot, ending = last.rpartition(".")
        is_image = (dot + ending).lower() in SUFFIXES
        if is_image or is_video_name(last):
            places[(*folders, stem)].append(name)
        if is_image and folders:
            places[tuple(folders)].append(name)
    by_dataset: dict[str, dict[int, Sequence]] = defaultdict(dict)
    for number, sequence in enumerate(sequences):
        by_dataset[sequence.dataset][number] = sequence
    found: dict[int, list[str]] = {}
    for dataset, own in by_dataset.items():
        matches = _matches(places, own)
        if rule := _best_rule(root, matches, dataset, list(by_dataset)):
            found |= matches[rule]
    _refuse_shared_files(root, found, sequences)
    return [found.get(number, []) for number in range(len(sequences))]


def is_no_result(name: str) -> bool:
    """Whether a file's name says that it is the truth, a flow or the like."""
    return bool(_NO_RESULT.search(_words([PurePosixPath(name).stem])))


def _words(parts: Iterable[str]) -> str:
    return _SEPARATORS.sub("/", "/".join(parts).lower()).strip("/")


def _names(sequence: Sequence) -> Iterator[tuple[int, Parts, str]]:
    """Yield the form, the parts, and the folder above them, of each name that it may go by."""
    address = sequence.address
    yield 0, tuple(sequence.name.split("/")), ""
    paths = [Path(address.path).with_suffix("")] if address.kind == "video" else []
    if address.names:
        hidden = Path(address.path, address.names[sequence.first_frame])
        paths = [hidden.parent, hidden.with_suffix("")][: 1 + (sequence.hidden_count == 1)]
    for kind, parts in enumerate(path.parts for path in paths):
        for depth in range(1, min(_DEEPEST + 1, len(parts))):
            yield kind * (_DEEPEST + 1) - depth, parts[-depth:], parts[-depth - 1]


def _matches(
    places: dict[Parts, list[str]], sequences: dict[int, Sequence]
) -> dict[_Rule, dict[int, list[str]]]:
    """By rule, the files that it finds for each sequence."""
    forms: dict[int, dict[str, tuple[int, str]]] = defaultdict(dict)
    folders: dict[int, set[str]] = defaultdict(set)
    unclear = set()
    for number, sequence in sequences.items():
        for form, parts, above in _names(sequence):
            if forms[form].setdefault(_words(parts), (number, above))[0] != number:
                unclear.add(form)
            folders[form].add(above)
    usable = {form: names for form, names in forms.items() if form not in unclear}
    matches: dict[_Rule, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for place, files in places.items():
        for start, name, suffix in _readings(place):
            for form, names in usable.items():
                if name in names:
                    number, own = names[name]
                    above = place[start - 1] if start else own
                    if above == own or above not in folders[form]:  # else it is a namesake's
                        matches[_Rule(form, "/".join(place[:start]), suffix)][number] += files
    return matches


def _readings(place: Parts) -> Iterator[tuple[int, str, str]]:
    """Yield where in the path a sequence's name may start, that name, and the suffix after it."""
    *folders, last = (_words([part]) for part in place)
    words = last.split("/")
    for end in range(len(words), 0, -1):
        # Numbers vary within one rule: `walk_2X_60fps` and `run_2X_50fps`, or `walk_0001`.
        suffix = re.sub(r"\d+", "#", "/".join(words[end:]))
        for start in range(len(place)):
            yield start, "/".join(folders[start:] + words[:end]), suffix


def _best_rule(
    root: Path, matches: dict[_Rule, dict[int, list[str]]], dataset: str, datasets: list[str]
) -> _Rule | None:
    """Of several datasets, each may have a folder that is named after it, such as `easy`."""
    words = {name: set(_words([name]).split("/")) for name in datasets}
    theirs = set().union(*(words[name] for name in datasets if name != dataset))
    own, foreign = words[dataset] - theirs, theirs - words[dataset]

    def merit(rule: _Rule) -> tuple[bool, int, bool, bool, int]:
        is_named = bool(theirs) and not own.isdisjoint(_words([rule.prefix]).split("/"))
        is_other = _NO_RESULT.search(_words([rule.prefix, rule.suffix]))
        return is_named, len(matches[rule]), not is_other, not rule.suffix, -rule.form

    rules = [r for r in matches if merit(r)[0] or foreign.isdisjoint(_words([r.prefix]).split("/"))]
    # A folder of the truth's frames may be whole where the results beside it are not.
    rules = [rule for rule in rules if merit(rule)[2]] or rules
    best = max(map(merit, rules), default=None)
    tied = [rule for rule in rules if merit(rule) == best]
    if len(tied) > 1:
        examples = sorted(min(matches[rule].values())[0] for rule in tied)
        raise AnvilError(
            f"{root}: it holds several sets of results, such as {first_few(examples, 2)}. Name a "
            "folder that holds only one."
        )
    return next(iter(tied), None)


def _refuse_shared_files(
    root: Path, found: dict[int, list[str]], sequences: list[Sequence]
) -> None:
    owners: dict[str, int] = {}
    for number, files in found.items():
        for name in files:
            if (other := owners.setdefault(name, number)) != number:
                both = (f"{sequences[n].name} of {sequences[n].dataset}" for n in (other, number))
                raise AnvilError(
                    f"{root / name}: it could be the result of {' or of '.join(both)}. Keep each "
                    "dataset's results in a folder that is named after it."
                )
