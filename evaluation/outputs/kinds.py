"""The kinds of file that we write, and how to recognise an existing one of each."""

import json
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from anvil.errors import AnvilError
from anvil.system.cache import file_sha256
from anvil.transcode.writing import COMMENT, FORMATS
from anvil.video.containers import open_video

NOTES_SUFFIX = ".json"
"""A graph's layout and scales are written beside it, under its name with this added."""
FIGURE_MARK = "A figure by anvil-eval"
_SEAL = "A table of methods by anvil-eval, checksum "
_MOST_SEALED_BYTES = 1 << 24
_HEAD_BYTES = 1 << 14
_TIMING_LOG = re.compile(rb"(?i)\b(total_ms|temperature_c|battery_percent)\b")
"""A timing log is a CSV file too, but it is never replaced: a phone's cannot be made again."""


@dataclass(frozen=True)
class Kind:
    title: str
    recognises: Callable[[Path], bool]
    """Whether an existing file is one of these by its content, whatever it is called."""
    suffixes: tuple[str, ...] = ()
    """Any text file with such a name counts too, such as a table that a spreadsheet has saved."""
    is_footage: bool = False
    """Whether a run would read such a file in a source folder."""

    def is_named_text(self, path: Path) -> bool:
        head = _head(path)
        is_text = b"\0" not in head and not head.startswith(b"YUV4MPEG2")
        return is_text and not _TIMING_LOG.search(head) and path.suffix.lower() in self.suffixes


def notes_of(graph: Path) -> Path:
    return graph.with_name(graph.name + NOTES_SUFFIX)


def sealed(comment: str, text: str) -> bytes:
    """Put a checksum before the text, in a comment line that has `{}` for it.

    A table that has been edited, or pasted at the top of a document, is then no longer ours.
    """
    data = text.encode()
    return f"{comment.format(f'{_SEAL}{zlib.crc32(data):08x}')}\n".encode() + data


def _is_table(start: bytes, comment: str, path: Path) -> bool:
    if _starts_as(start, path):
        return True
    with path.open("rb") as file:
        data = file.read(_MOST_SEALED_BYTES).replace(b"\r\n", b"\n")  # as git may check it out
    return data == sealed(comment, data.partition(b"\n")[2].decode(errors="replace"))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _starts_as(pattern: bytes, path: Path) -> bool:
    return bool(re.match(pattern, _head(path), re.DOTALL))


def _has_our_notes(graph: Path) -> bool:
    """Recognise our graph by its notes, since the file itself looks like a user's own network."""
    with suppress(OSError, ValueError):
        if NOTES.recognises(notes_of(graph)):
            stated = json.loads(notes_of(graph).read_bytes()).get("sha256")
            return stated in (None, file_sha256(graph))
    return False


def _is_interpolated(video: Path) -> bool:
    with suppress(AnvilError), open_video(video)[0] as container:
        return COMMENT in container.metadata.values()
    return False


def _is_figure(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _HEAD_BYTES, 0))  # a PDF file has the mark at its end
        return FIGURE_MARK.encode() in _head(path) + file.read()


def _kind(title: str, start: bytes, *suffixes: str) -> Kind:
    return Kind(title, partial(_starts_as, start), suffixes)


# Every table of ours has the column `method`, or begins with `table`.
CSV = _kind("a CSV table", rb"(table|(\w+,)+method)(,[^,\n]+)+\n", ".csv")
PARQUET = _kind("a Parquet table", rb"PAR1", ".parquet")
JSON = _kind(
    "an exported JSON table",
    rb'\[\n\]|\[\n  \{\n(    "\w+":[^\n]*\n)*?    "(method|candidate|viewer)":',
)
# A document is no table, so `-o paper.tex` and `-o README.md` are refused.
MARKDOWN_COMMENT, LATEX_COMMENT = "<!-- {} -->", "% {}"
_MARKDOWN_START = rb"\| (\w+ \| )*method \|[^\n]+\n\| ---"
LATEX_OPENING = r"\par\begingroup\footnotesize\raggedright\tabcolsep=3pt % tables by anvil-eval"
_LATEX_START = rb"(\\expandafter\\providecommand[^\n]+\n)*(%b|%b)\n" % (
    re.escape(LATEX_OPENING).encode(),
    rb"\\begin\{tabular\}\{[lr]+\}\n\\hline",  # as releases before 0.5.0 began
)
MARKDOWN = Kind("an exported Markdown table", partial(_is_table, _MARKDOWN_START, MARKDOWN_COMMENT))
LATEX = Kind("an exported LaTeX table", partial(_is_table, _LATEX_START, LATEX_COMMENT))
REPORT = _kind("an exported report", rb"\s*<!doctype html>.*<title>[^<]*anvil-eval")
FIGURE = Kind("a figure that `figure` wrote", _is_figure, is_footage=True)
PACK = _kind("a pack", rb"PK\x03\x04.{26}anvil-eval-pack\.json", ".anvilpack")
VIDEO = Kind("a video that `interpolate` wrote", _is_interpolated, tuple(FORMATS), is_footage=True)
TRAINED_WEIGHTS = _kind(
    "a file that `train` wrote", rb'.{8}\{"__metadata__":\{"anvil-eval\.training"', ".safetensors"
)
NOTES = _kind("the notes that `graph` wrote", rb'\{\n  "format": "[^\n]+",\n  "(layout|made by)"')
GRAPH = Kind("a file that `graph` wrote, with its notes beside it", _has_our_notes)
