"""A CSV file as people save it: any usual separator, titles above the header, decimal commas."""

import csv
import gzip
import io
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from anvil.errors import AnvilError, one_line

MAX_ROWS, MAX_COLUMNS, MAX_BYTES = 1_000_000, 100, 500_000_000
"""A million rows are nine hours of playback at 30 frames a second. Bytes are counted unpacked."""
_HEADER_BYTES = 1 << 16
_SEPARATORS = ",;\t|"
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


@dataclass
class Sheet:
    path: Path
    cells: pd.DataFrame
    """Text, by line number. Columns are named in the manner of `total_ms`."""
    separator: str
    warnings: list[str] = field(default_factory=list)

    def first_of(self, names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in self.cells), None)

    def numbers(self, name: str, unit: str = "") -> "pd.Series[float]":
        """Parse a column, with NaN where it has no finite number. The pattern `unit` may follow."""
        text = self.cells[name].str.replace(rf"(?i)\s*(?:{unit})$", "", regex=True)
        text = self._with_points(name, text.where(text.str.fullmatch(r"[-+.,0-9eE]+"), ""))
        # Arrow rounds correctly, as pandas' own parser need not: 33.3 must equal the budget.
        values = text.where(text.str.fullmatch(_NUMBER)).astype("float64[pyarrow]").astype(float)
        return values.where(values.abs() < float("inf"))

    def leave_out(self, is_bad: "pd.Series[bool]", name: str, expected: str) -> None:
        """Drop those rows, with a warning. If they are most of the file, it is being misread."""
        if not is_bad.any():
            return
        cause = f"{self.quote(name, is_bad)}, which is not {expected}"
        if is_bad.mean() > 0.5:
            raise AnvilError(f"{self.path}: {cause}.")
        count = int(is_bad.sum())
        rows = "1 row is" if count == 1 else f"{count:,} rows are"
        self.warnings.append(f"{rows} left out of {self.path.name}: {cause}.")
        self.cells = self.cells[~is_bad]

    def quote(self, name: str, where: "pd.Series[bool]") -> str:
        """Describe the first cell of the column that `where` marks, for a message."""
        cells = self.cells[name][where]
        return f"line {cells.index[0]} has {cells.iloc[0][:40]!r} for {name}"

    def _with_points(self, name: str, text: "pd.Series[str]") -> "pd.Series[str]":
        commas, points = (text.str.contains(mark, regex=False) for mark in ",.")
        if not commas.any():
            return text
        could_be_thousands = text[commas].str.fullmatch(r"[1-9]\d{0,2},\d{3}").all()
        if not points.any() and (self.separator == ";" or not could_be_thousands):
            return text.str.replace(",", ".")
        for group, decimal in (",.", ".,"):
            grouped = text[text.str.contains(group, regex=False)]
            form = rf"\d{{1,3}}(?:[{group}]\d{{3}})+(?:[{decimal}]\d+)?"
            if (commas & points).any() and grouped.str.fullmatch(form).all():
                return text.str.replace(group, "").str.replace(decimal, ".")
        raise AnvilError(
            f"{self.path}: {self.quote(name, commas)}, where the comma may mark decimals or "
            "thousands. Save the numbers with a decimal point and no grouping."
        )


def read_sheet(path: Path, anchors: tuple[str, ...]) -> Sheet:
    """Read the table whose header is the first row that names one of `anchors`."""
    data = _contents(path)
    offset, line, separator, names = _header(path, data, anchors)
    if len(names) > MAX_COLUMNS:
        raise AnvilError(f"{path}: more than {MAX_COLUMNS} columns, the limit for a log.")
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise AnvilError(f"{path}: two columns are called {twice[0]}. Rename one.")
    stream = io.BytesIO(data)
    stream.seek(offset)
    too_long = "more cells than the header. Decimal commas need another separator, such as ;"
    try:
        cells = pd.read_csv(
            stream,
            sep=separator,
            names=range(len(names) + 1),  # one to spare, for a separator that ends each row
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            encoding_errors="replace",
        )
    except pd.errors.ParserError as error:
        # pandas gives the line's number only in its message.
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise AnvilError(f"{path}: line {int(found[1]) + line - 1} has {too_long}.") from error
        raise AnvilError(f"{path}: a quote is left open.") from error
    cells.index += line
    cells = cells.iloc[1:].apply(lambda column: column.str.strip())
    if (spills := cells.pop(len(names)) != "").any():
        raise AnvilError(f"{path}: line {spills.idxmax()} has {too_long}.")

    cells = cells[(cells != "").any(axis=1)].set_axis(names, axis=1)
    sheet = Sheet(path, cells.drop(columns="", errors="ignore"), separator)
    unended = data[max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 :]
    lacks_cells = unended.count(separator.encode()) < sheet.cells.shape[1] - 1
    if unended.strip(b" " + separator.encode()) and lacks_cells and len(sheet.cells):
        sheet.warnings.append(f"The last line of {path.name} is cut short, and is left out.")
        sheet.cells = sheet.cells.iloc[:-1]
    if sheet.cells.empty:
        raise AnvilError(f"{path}: it has a header, but no rows.")
    return sheet


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _contents(path: Path) -> bytes:
    if not path.is_file():
        raise AnvilError(f"{path}: {'this is not a file' if path.exists() else 'no such file'}.")
    too_large = AnvilError(
        f"{path}: a log may have {MAX_ROWS:,} rows and {MAX_BYTES // 10**6} MB at most. Split it."
    )
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    try:
        with gzip.open(path) if is_packed(path) else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise AnvilError(f"{path}: cannot be read ({one_line(error)}).") from error
    if len(data) > MAX_BYTES or max(data.count(b"\n"), data.count(b"\r")) > MAX_ROWS + 1:
        raise too_large
    if not data.strip():
        raise AnvilError(f"{path}: the file is empty.")
    return data


def _header(path: Path, data: bytes, anchors: tuple[str, ...]) -> tuple[int, int, str, list[str]]:
    """Find the header, and return its byte offset, line number, separator and column names."""
    offset = 0
    for number, line in enumerate(data[:_HEADER_BYTES].splitlines(keepends=True), 1):
        text = line.decode("utf-8-sig", "replace")
        separator = max(_SEPARATORS, key=text.count)
        (titles,) = csv.reader([text], delimiter=separator, skipinitialspace=True)
        names = [re.sub(r"[\W_]+", "_", title.lower()).strip("_") for title in titles]
        if not set(anchors).isdisjoint(names):
            return offset, number, separator, names
        offset += len(line)
    raise AnvilError(
        f"{path}: no header names a column {' or '.join(anchors)}. "
        "A log is a CSV file in UTF-8, plain or as .gz."
    )
