"""Uploads in words."""

from rich.filesize import decimal

from evaluation.report.grid import Cell, Column, Grid
from evaluation.uploads import Upload

CONSEQUENCES = (
    "A run whose upload is removed keeps its scores and its stored frames. It cannot be resumed, "
    "and frames that have left the cache cannot be made again, so pack it first if you need them."
)
_NAMED = 2


def upload_line(upload: Upload) -> str:
    return f"{_title(upload)} · {decimal(upload.byte_count)} · used by {_used_by(upload)}"


def removed_text(upload: Upload) -> str:
    return f"Removed {_title(upload)}, which frees {decimal(upload.byte_count)}."


def uploads_grid(uploads: list[Upload]) -> Grid:
    columns = [Column("Upload"), Column("Files"), Column("Size", numeric=True), Column("Used by")]
    rows = [[x.id, _title(x), decimal(x.byte_count), _used_by(x)] for x in uploads]
    return Grid(columns, [[Cell(text) for text in row] for row in rows])


def _title(upload: Upload) -> str:
    more = len(upload.names) - _NAMED
    names = ", ".join(upload.names[:_NAMED])
    return f"{names} and {more:,} more" if more > 0 else names


def _used_by(upload: Upload) -> str:
    return ", ".join(upload.users) or "nothing"
