"""Vimeo90K's layouts: triplets, septuplets and the test-only archive, unpacked or not."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

from anvil.errors import AnvilError, one_line
from anvil.messages import Notice
from evaluation.layout import catalogue
from evaluation.records.address import Address
from evaluation.sources.lists import Form, read_list
from evaluation.sources.sequence import Found, Sequence, describe
from evaluation.wording import first_few

BENCHMARK = "vimeo90k"
_FRAMES_BY_LIST = {"tri_testlist.txt": 3, "sep_testlist.txt": 7}
_ENTRY = Form(r"(?:\./)?(?:sequences/|target/)?[\w-]+/[\w-]+/?", 1, "like 00001/0001")
_NAMED_IN_A_NOTICE = 5


def find_list(files: list[str]) -> str | None:
    """Find the test list that is nearest to the top."""
    lists = [name for name in files if name.lower().endswith(tuple(_FRAMES_BY_LIST))]
    return min(lists, key=lambda name: (name.count("/"), "tri_" not in name.lower()), default=None)


def is_inside_a_copy(folder: Path) -> bool:
    return any(os.path.isfile(up / name) for up in folder.parents[:2] for name in _FRAMES_BY_LIST)


def read_tree(root: Path, files: list[str], list_name: str) -> Found:
    frame_count = _FRAMES_BY_LIST[list_name.lower()[-len("tri_testlist.txt") :]]
    dataset = BENCHMARK if frame_count == 3 else f"{BENCHMARK}-septuplet"
    top, by_lower_name = PurePosixPath(list_name).parent, {name.lower(): name for name in files}
    has_sequences = any(name.startswith(f"{top / 'sequences'}/".lower()) for name in by_lower_name)
    tree = top / ("sequences" if has_sequences else "target")

    entries = list_entries(root, list_name)
    # Another list over the same layout is a dataset, but not the one with published figures.
    official = catalogue(BENCHMARK)
    is_official = frame_count == 3 and len(entries) == official["test_triplets"]
    benchmark = BENCHMARK if is_official else f"{dataset}-list"

    departure = ""
    if frame_count == 3 and not is_official:
        departure = f"its list has {len(entries):,} sequences, not {official['test_triplets']:,}"

    found, absent = Found(), []
    for entry in entries:
        wanted = [f"{tree}/{entry}/im{number}.png".lower() for number in range(1, frame_count + 1)]
        if not all(name in by_lower_name for name in wanted):
            absent.append(entry)
            continue
        address = Address("stills", str(root), names=tuple(by_lower_name[n] for n in wanted))
        try:
            sequence = describe(dataset, entry, address, benchmark)
            found.sequences.append(replace(sequence, departure=departure))
        except AnvilError as error:
            found.problems.append(one_line(error))
    if not found.sequences:
        raise AnvilError(
            f"{root / list_name}: none of its {len(entries):,} entries is readable under {tree}/."
        )
    found.missing[dataset] = (len(entries) - len(found.sequences)) * (frame_count // 2)
    if absent:
        missing = f"{len(absent):,} of the {len(entries):,} listed sequences are missing"
        named = first_few(absent, _NAMED_IN_A_NOTICE)
        found.notices.append(Notice(f"{root}: {missing}, so this run is partial: {named}."))
    return found


def refuse_two_copies(sequences: list[Sequence]) -> None:
    """They would share one mean, in which every triplet counts."""
    roots: dict[str, str] = {}
    for sequence in (s for s in sequences if s.benchmark.startswith(BENCHMARK)):
        own = sequence.address.path
        if (root := roots.setdefault(sequence.dataset, own)) != own:
            raise AnvilError(f"{sequence.dataset} is there twice, in {root} and {own}. Name one.")


def list_entries(root: Path, list_name: str) -> list[str]:
    rows = read_list(root, list_name, _ENTRY)
    return list(dict.fromkeys("/".join(PurePosixPath(text).parts[-2:]) for (text,) in rows))
