"""The tags that a user gives the sequences of a folder, in `tags.csv`."""

import csv
import io
import json
import re
from dataclasses import replace
from fnmatch import translate
from pathlib import Path

from anvil.errors import AnvilError, one_line
from anvil.messages import Notice
from anvil.video.contents import reading
from evaluation.sources.folders import is_video_name
from evaluation.sources.sequence import Found
from evaluation.wording import first_few

TAGS_FILE = "tags.csv"
_MAX_BYTES = 1 << 20
_HEADINGS = "sequence", "name", "clip", "file"


def with_tags(found: Found, folder: Path) -> Found:
    """Each line names a sequence, a subfolder or a pattern, and then its tags."""
    if not (path := folder / TAGS_FILE).is_file():
        return found
    tags: dict[str, dict[str, None]] = {sequence.name: {} for sequence in found.sequences}
    within: dict[str, list[str]] = {}
    for name in tags:
        parts = name.casefold().split("/")
        for depth in range(len(parts)):
            within.setdefault("/".join(parts[: depth + 1]), []).append(name)
    spellings: dict[str, str] = {}
    unmatched = []
    for number, (first, *cells) in enumerate(_rows(path)):
        names = _named(first, within)
        if not names and (number or first.casefold() not in _HEADINGS):
            unmatched.append(first)
        words = [word.strip() for cell in cells for word in re.split("[,;]", cell) if word.strip()]
        for name in names:
            tags[name] |= dict.fromkeys(spellings.setdefault(w.casefold(), w) for w in words)
    sequences = [replace(s, tags=tuple(tags[s.name])) for s in found.sequences]
    stray = [Notice(f"{path}: no sequence is called {first_few(unmatched)}.")] if unmatched else []
    return replace(found, sequences=sequences, notices=found.notices + stray)


def _named(text: str, within: dict[str, list[str]]) -> list[str]:
    key = text.casefold().replace("\\", "/").removeprefix("./").rstrip("/")
    key = key.rpartition(".")[0] if key not in within and is_video_name(key) else key
    if key in within or not re.search(r"[*?]", key):
        return within.get(key, [])
    return [
        name for path in filter(re.compile(translate(key)).match, within) for name in within[path]
    ]


def _rows(path: Path) -> list[list[str]]:
    """The rows that say something, as any spreadsheet saves them."""
    with reading(path), path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise AnvilError(f"{path}: is over 1 MB, the limit for tags.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    unquoted = re.sub('"[^"]*"', "", "".join(lines[:1]))
    separator = next(iter(re.findall("[,;\t]", unquoted)), ",")
    try:
        rows = list(csv.reader(io.StringIO("\n".join(lines)), delimiter=separator))
    except csv.Error as error:
        raise AnvilError(f"{path}: {one_line(error)}.") from error
    return [[cell.strip() for cell in row] for row in rows if row and row[0].strip()]
