"""Tables as CSV files that are safe to open in a spreadsheet."""

import pandas as pd

_END = "\r\ufdd0\n"
"""A stand-in for the line's end, since a cell is quoted only for the characters that this holds."""


def csv_bytes(table: pd.DataFrame, _caveats: list[str] | None = None) -> bytes:
    # A spreadsheet runs text that starts like a formula. Numbers are other columns, and stay so.
    guarded = {
        str(name): table[name].str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
        for name in table.select_dtypes(["str", "object"])
    }
    text = table.assign(**guarded).to_csv(index=False, lineterminator=_END)
    return text.replace(_END, "\n").encode()
