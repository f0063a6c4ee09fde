"""The table of uploads, and the sentences that describe them."""

from rich.filesize import decimal

from evaluation.report.grid import Grid, make_grid, numeric
from evaluation.uploads import Upload
from evaluation.wording import first_few

CONSEQUENCES = (
    "A run whose upload is removed keeps its scores and its stored frames. It cannot be resumed, "
    "and frames that have left the cache cannot be made again, so pack it first if you need them."
)


def upload_line(upload: Upload) -> str:
    return f"{_title(upload)} · {decimal(upload.byte_count)} · used by {_used_by(upload)}"


def removed_text(upload: Upload) -> str:
    return f"Removed {_title(upload)}, which frees {decimal(upload.byte_count)}."


def uploads_grid(uploads: list[Upload]) -> Grid:
    rows = [[x.id, _title(x), decimal(x.byte_count), _used_by(x)] for x in uploads]
    return make_grid(["Upload", "Files", *numeric("Size"), "Used by"], rows)


def _title(upload: Upload) -> str:
    return first_few(upload.names, 2)


def _used_by(upload: Upload) -> str:
    return ", ".join(upload.users) or "nothing"
