"""Vimeo90K's layouts: triplets, septuplets and the test-only archive, unpacked or not."""

import re
from pathlib import Path, PurePosixPath

from anvil.errors import AnvilError, one_line
from anvil.messages import Notice
from anvil.video.stills import open_member
from evaluation.layout import catalogue
from evaluation.records.address import Address
from evaluation.sources.sequence import Found, describe
from evaluation.wording import first_few

BENCHMARK = "vimeo90k"
_FRAMES_BY_LIST = {"tri_testlist.txt": 3, "sep_testlist.txt": 7}
_ENTRY = re.compile(r"(?:\./)?(?:sequences/|target/)?([\w-]+/[\w-]+)/?")
_NAMED_IN_A_NOTICE = 5


def find_list(files: list[str]) -> str | None:
    """Find the test list, which is at the top or, as in the archives, one folder down."""
    lists = [n for n in files if n.count("/") < 2 and n.lower().endswith(tuple(_FRAMES_BY_LIST))]
    return min(lists, key=lambda name: (name.count("/"), "tri_" not in name.lower()), default=None)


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

    found, absent = Found(), []
    for entry in entries:
        wanted = [f"{tree}/{entry}/im{number}.png".lower() for number in range(1, frame_count + 1)]
        if not all(name in by_lower_name for name in wanted):
            absent.append(entry)
            continue
        address = Address("stills", str(root), names=tuple(by_lower_name[n] for n in wanted))
        try:
            found.sequences.append(describe(dataset, entry, address, benchmark))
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


def list_entries(root: Path, list_name: str) -> list[str]:
    with open_member(root, list_name) as file:
        lines = file.read().decode("utf-8-sig", errors="replace").splitlines()
    path, entries = root / list_name, []
    for number, line in enumerate(lines, 1):
        text = line.strip().strip(",;\t").strip('"').strip().replace("\\", "/")
        if match := _ENTRY.fullmatch(text):
            entries.append(match[1])
        elif "\0" in text:
            raise AnvilError(f"{path}: not UTF-8 text. Save it as UTF-8.")
        elif text and not text.startswith("#"):
            raise AnvilError(f"{path}, line {number}: {text[:40]!r} is not like 00001/0001.")
    if not entries:
        raise AnvilError(f"{path}: lists no sequences.")
    return list(dict.fromkeys(entries))
