"""Users' text in Markdown and LaTeX, where it must stay text."""

import re
from collections.abc import Callable

import pandas as pd

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {"`": r"\textasciigrave{}", "≈": r"\ensuremath{\approx}"}
_LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|!&~$#:@]|\b_|_\b)", r"\\\1", _on_one_line(text))


def markdown_prose(text: str) -> str:
    """As `markdown_text`, but a sign is left bare where the space after it makes it harmless."""
    return re.sub(r"\\([:!&@])(?= )", r"\1", markdown_text(text))


def latex_text(text: str) -> str:
    escaped = _on_one_line(text).translate(str.maketrans(_LATEX))
    return re.sub("-(?=-)", "-{}", escaped)  # or an option's two hyphens would become a dash


def latex_document(lines: list[str]) -> str:
    """Join the lines, after a stand-in for each character at which pdfLaTeX might stop.

    Each takes effect only if the document has not set that character up.
    """
    body = "\n".join([*lines, ""])
    stand_ins = (
        rf"\expandafter\providecommand\csname u8:\detokenize{{{sign}}}\endcsname"
        rf"{{(U+{ord(sign):04X})}}\relax" + "\n"
        for sign in sorted(set(body))
        if not sign.isascii()
    )
    return "".join(stand_ins) + body


def table_cells(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    def text(value: object) -> str:
        if isinstance(value, float):
            return "" if pd.isna(value) else f"{value:z.4f}".removesuffix(".0000")
        return escape(str(value))

    return [list(map(text, row)) for row in [tuple(table), *table.itertuples(index=False)]]


def _on_one_line(text: str) -> str:
    # TeX stops at a control character, and a page would hide it.
    spaced = " ".join(text.split())
    return re.sub(r"[\x00-\x1f\x7f]", lambda sign: ascii(sign[0])[1:-1], spaced)
