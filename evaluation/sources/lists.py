"""Text files that list samples, one on each line, however an editor or a spreadsheet saved them.

A line is searched for its items and not split, so any separator and any quotes will do, and a path
may hold spaces.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from anvil.errors import AnvilError
from anvil.video.contents import reading
from anvil.video.stills import SUFFIXES, open_member

MAX_BYTES = 64 << 20
_HEAD_BYTES, _LONGEST_LINE = 1 << 14, 1 << 13
_GAP = r"\s,;|\"'“”‘’\ufeff\u200b"  # noqa: RUF001
_ENDINGS = "|".join(map(re.escape, sorted(SUFFIXES)))
_IMAGE = rf"[^{_GAP}].*?(?:{_ENDINGS})"


@dataclass(frozen=True)
class Form:
    """What each line of a list holds."""

    item: str
    """A regular expression without groups."""
    count: int
    example: str
    titles: tuple[str, ...] = ()
    """For each column, a regular expression for the words by which a heading may call it."""

    def is_out_of_order(self, heading: str) -> bool:
        words = re.findall(rf"[^{_GAP}]+", re.sub(r"ground.truth", "truth", heading.lower()))
        return len(words) == self.count and any(
            at != place and re.search(rf"(\b|_)({title})(\b|_)", word)
            for at, word in enumerate(words)
            for place, title in enumerate(self.titles)
        )

    def items(self, line: str) -> tuple[list[str], str]:
        """The items with which the line starts, and whatever else is on it but a comment."""
        next_item = re.compile(rf"(?i)[{_GAP}]*+(?!#)({self.item})(?![^{_GAP}])")
        line, items, end = line[:_LONGEST_LINE].replace("\\", "/"), [], 0
        while match := next_item.match(line, end):
            items.append(match[1])
            end = match.end()
        return items, re.sub(rf"^[{_GAP}]*(#.*)?", "", line[end:])


TRIPLETS = Form(
    _IMAGE,
    3,
    "three paths of images, in the order first, truth, last",
    ("first|start|previous", "truth|gt|target|middle|mid", "last|end|next"),
)


def read_list(root: Path, name: str, form: Form) -> dict[tuple[str, ...], int]:
    """Return the items of each distinct line, with its number. `root` is a folder or an archive."""
    path, rows = root / name, dict[tuple[str, ...], int]()
    lines = _lines(root, name, MAX_BYTES + 1)
    for number, line in enumerate(lines, 1):
        items, rest = form.items(line)
        if "\0" in line or "\ufffd" in "".join(items):
            raise AnvilError(f"{path}: not UTF-8 text. Save it as UTF-8.")
        is_heading = not (rows or items or "/" in rest)
        if len(items) == form.count and not rest:
            rows.setdefault(tuple(items), number)
        elif (items or rest) and (not is_heading or form.is_out_of_order(rest)):
            shown = line.strip() if len(line) < 80 else f"{line[:30]} ... {line[-45:]}"
            raise AnvilError(f"{path}, line {number}: {shown!r} is not {form.example}.")
    if not rows:
        raise AnvilError(f"{path}: lists no sequences. Each line must be {form.example}.")
    return rows


def lists_images(root: Path, name: str) -> bool:
    """Whether the file is text that has several images on a line."""
    lines = _lines(root, name, _HEAD_BYTES)
    return "\0" not in "".join(lines) and any(len(TRIPLETS.items(x)[0]) > 1 for x in lines)


def _lines(root: Path, name: str, most_bytes: int) -> list[str]:
    with reading(root / name), open_member(root, name) as file:
        data = file.read(most_bytes)
    if len(data) > MAX_BYTES:
        raise AnvilError(f"{root / name}: over {MAX_BYTES >> 20} MB, the limit for a list.")
    return data.decode(json.detect_encoding(data), errors="replace").splitlines()
