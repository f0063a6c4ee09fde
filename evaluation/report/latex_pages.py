"""Any table as LaTeX `tabular`s that each fit a page, without the help of a package."""

from collections.abc import Iterator
from math import ceil

import pandas as pd

from evaluation.outputs.kinds import LATEX_OPENING
from evaluation.report.escaping import latex_document, latex_text, table_cells

# The class `article` has the narrowest line in common use. The rest is for `\footnotesize`.
_LINE_PT, _LETTER_PT, _GAP_PT, _LINES_ON_A_PAGE = 345, 4.4, 6, 44
_MOST_LETTERS = 28
"""A longer cell is wrapped."""
_SECTIONS = "dataset", "grouping"
_PLACES = "run", "sequence", "frame", "t", "group", "viewer"
_WHO = "method", "weights", "precision", "device", "input"


def latex_pages(tables: list[pd.DataFrame], notes: list[str]) -> str:
    lines = [LATEX_OPENING]
    for section in (section for table in tables for section in _sections(table)):
        varying, common = _without_common(section)
        for at, columns in enumerate(_column_sets(varying)):
            shown = {k: v for k, v in common.items() if at == 0 or k in _SECTIONS}
            title = "; ".join(f"{name}: {value}" for name, value in shown.items())
            lines += _tabulars(varying[columns], title)
    return latex_document([*lines, *(rf"{latex_text(note)}\par" for note in notes), r"\endgroup"])


def _sections(table: pd.DataFrame) -> list[pd.DataFrame]:
    if table.empty:
        return [table]
    if "candidate" in table:  # its label holds both
        table = table.drop(columns=["method", "precision"], errors="ignore")
    by = [name for name in _SECTIONS if name in table]
    return [part for _, part in table.groupby(by, sort=False, dropna=False)] if by else [table]


def _without_common(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Take out the columns that say the same in every row, except measurements and names."""
    facts = table.select_dtypes(exclude="float").drop(
        columns=["candidate", "method"], errors="ignore"
    )
    same = [name for name in facts if facts[name].nunique(dropna=False) == 1]
    if len(same) == table.shape[1]:
        return table, {}
    values = {str(name): table[name].iloc[0] for name in same}
    return table.drop(columns=same), {
        k: str(v) for k, v in values.items() if pd.notna(v) and v != ""
    }


def _keys(table: pd.DataFrame) -> list[str]:
    """The columns that tell the rows apart, and so are repeated in each part."""
    names = list(table.columns)
    first = next((at for at, name in enumerate(names) if name in _WHO), 0)
    keys = [name for name in names if name in _PLACES or name in names[:first]]
    keys += ["candidate"] if "candidate" in names else [name for name in names if name in _WHO]
    return list(dict.fromkeys(keys)) or names[:1]


def _letters(table: pd.DataFrame) -> dict[str, int]:
    """The length of each column's longest cell."""
    columns = zip(*table_cells(table, str), strict=True)
    return {cells[0]: max(map(len, cells)) for cells in columns}


def _column_sets(table: pd.DataFrame) -> list[list[str]]:
    widths = {n: min(c, _MOST_LETTERS) * _LETTER_PT + _GAP_PT for n, c in _letters(table).items()}
    keys = _keys(table)
    sets = [list(keys)]
    for name in table.columns.drop(keys):
        if sets[-1] != keys and sum(widths[n] for n in (*sets[-1], name)) > _LINE_PT:
            sets.append(list(keys))
        sets[-1].append(name)
    return sets


def _tabulars(table: pd.DataFrame, title: str) -> Iterator[str]:
    letters, wrapped = _letters(table), rf"p{{{_MOST_LETTERS * _LETTER_PT:.0f}pt}}"
    alignment = "".join(
        wrapped
        if letters[name] > _MOST_LETTERS
        else "r"
        if table[name].dtype.kind in "iuf"
        else "l"
        for name in table.columns
    )
    header, *rows = (" & ".join(row) + r" \\" for row in table_cells(table, latex_text))
    step = max(_LINES_ON_A_PAGE // ceil(max(letters.values()) / _MOST_LETTERS), 1)
    for start in range(0, len(rows) or 1, step):
        if title:
            yield rf"{latex_text(title)}\par\nobreak\smallskip"
        yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline")
        yield from (*rows[start : start + step], r"\hline", r"\end{tabular}\par\bigskip")
