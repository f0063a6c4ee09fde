"""Tables as CSV files that are safe to open in a spreadsheet."""

import pandas as pd


def csv_bytes(table: pd.DataFrame, _caveats: list[str] | None = None) -> bytes:
    # A spreadsheet runs text that starts like a formula. Numbers are other columns, and stay so.
    guarded = {
        str(name): table[name].str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
        for name in table.select_dtypes(["str", "object"])
    }
    return table.assign(**guarded).to_csv(index=False, lineterminator="\n").encode()
