"""A paper's table in LaTeX and Markdown, with its marks and footnotes."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from evaluation.analysis.paper import Paper, Row
from evaluation.outputs.kinds import LATEX_COMMENT, MARKDOWN_COMMENT, sealed
from evaluation.records.metric import MetricDescription
from evaluation.report.escaping import latex_document, latex_text, markdown_prose
from evaluation.report.grid import amount, number

_NO_VALUE = "\N{EN DASH}"


@dataclass(frozen=True)
class _Markup:
    """Each string is a template, in which `%s` stands for the text."""

    escape: Callable[[str], str]
    places: dict[int, str]
    raised: str
    arrows: tuple[str, str]
    """Lower is better, and higher is."""
    missing: str


_LATEX = _Markup(
    latex_text,
    {1: r"\textbf{%s}", 2: r"\underline{%s}"},
    r"\textsuperscript{%s}",
    (r"$\downarrow$", r"$\uparrow$"),
    "--",
)
_MARKDOWN = _Markup(
    markdown_prose, {1: "**%s**", 2: "<ins>%s</ins>"}, "<sup>%s</sup>", ("↓", "↑"), _NO_VALUE
)


class _Table:
    """The cells as marked-up text. A footnote stands on the widest thing that it holds for."""

    def __init__(self, paper: Paper, markup: _Markup) -> None:
        self._paper, self._markup = paper, markup
        self._letters: dict[str, str] = {}
        self._has_parameters = any(row.parameters > 0 for row in paper.rows)
        self.lead = [("", "Method")]
        """The two lines of each heading before the datasets."""
        self.lead += [("Params", "(M)")] if self._has_parameters else []
        self.lead += [("GFLOP", paper.gflop_size)] if paper.gflop_size else []
        self._common = {name: self._of_dataset(name) for name in paper.columns}
        self.groups = [
            (
                markup.escape(paper.heading(name)) + self._marks(self._common[name]),
                [*map(self._heading, metrics)],
            )
            for name, metrics in paper.columns.items()
        ]
        by_input = groupby(paper.rows, lambda row: row.candidate.input)
        self.blocks = [[*map(self._cells, rows)] for _, rows in by_input]

    @property
    def footnotes(self) -> list[str]:
        paper, markup, general = self._paper, self._markup, []
        entries = (entry for row in paper.rows for entry in row.entries.values())
        if places := {place for entry in entries for place in entry.places.values()}:
            among = " among methods with the same inputs" if len(self.blocks) > 1 else ""
            second = ", and the second is underlined" if 2 in places else ""
            general.append(f"The best{among} is in bold{second}.")
        if paper.gflop_size:
            factor = f" at factor {paper.gflop_factor}" if paper.gflop_factor > 2 else ""
            general.append(
                f"GFLOP are for the network alone, per made frame of {paper.gflop_size}{factor}; "
                "a multiply-add counts as two."
            )
        if any(row.candidate.code and row.gflop > 0 for row in paper.rows):
            general.append(
                "Of torch code, only convolutions, matrix products and attention are counted. Of "
                "built-in networks and ONNX graphs all operators are, which gives more."
            )
        lettered = [
            f"{markup.raised % letter} {markup.escape(note)}"
            for note, letter in self._letters.items()
        ]
        return [*filter(None, [markup.escape(" ".join(general))]), *lettered]

    def _of_dataset(self, name: str) -> list[str]:
        """What holds for all the methods on it."""
        rows = [row for row in self._paper.rows if name in row.entries]
        shared = _shared([row.entries[name].extent for row in rows])
        return self._paper.notes[name] + shared

    def _heading(self, metric: MetricDescription) -> str:
        return f"{self._markup.escape(metric.label)} {self._markup.arrows[metric.higher_is_better]}"

    def _cells(self, row: Row) -> list[str]:
        markup = self._markup
        notes = {
            name: [note for note in entry.notes + entry.extent if note not in self._common[name]]
            for name, entry in row.entries.items()
        }
        own = _shared(list(notes.values()))
        cells = [markup.escape(row.title) + self._marks(own)]
        cells += [self._amount(row.parameters / 1e6, 2)] if self._has_parameters else []
        cells += [self._amount(row.gflop, 1)] if self._paper.gflop_size else []
        for name, metrics in self._paper.columns.items():
            if not (entry := row.entries.get(name)):
                cells += [markup.missing] * len(metrics)
                continue
            marks = self._marks([note for note in notes[name] if note not in own])
            for metric in metrics:
                text = number(entry.means[metric.column], metric.decimals)
                shown = markup.escape(f"≈{text}" if text and entry.is_early else text)
                place = markup.places.get(entry.places.get(metric.column, 0), "%s")
                cells.append(place % (shown or markup.missing) + marks)
        return cells

    def _amount(self, value: float, decimals: int) -> str:
        return self._markup.escape(amount(value, decimals)) or self._markup.missing

    def _marks(self, notes: list[str]) -> str:
        for note in notes:
            laps, at = divmod(len(self._letters), 26)
            self._letters.setdefault(note, chr(ord("a") + at) * (laps + 1))
        letters = sorted({self._letters[note] for note in notes}, key=lambda x: (len(x), x))
        return self._markup.raised % ",".join(letters) if letters else ""


def _shared(lists: list[list[str]]) -> list[str]:
    return [note for note in lists[0] if all(note in other for other in lists)]


def paper_latex(paper: Paper) -> bytes:
    """A `tabular` and its footnotes, for `\\input` inside the user's own `table`."""
    table = _Table(paper, _LATEX)
    upper, lower = (list(line) for line in zip(*table.lead, strict=True))
    rules = []
    for title, headings in table.groups:
        upper.append(rf"\multicolumn{{{len(headings)}}}{{c}}{{{title}}}")
        rules.append(rf"\cmidrule(lr){{{len(lower) + 1}-{len(lower) + len(headings)}}}")
        lower += headings
    alignment = "l" + "r" * (len(table.lead) - 1) + "c" * (len(lower) - len(table.lead))

    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [
        r"\begingroup\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", line(upper), " ".join(rules), line(lower)),
    ]
    for block in table.blocks:
        lines += [r"\midrule", *map(line, block)]
    lines += [r"\bottomrule", r"\end{tabular}}\par\smallskip\footnotesize\raggedright"]
    lines += [*(rf"{note}\par" for note in table.footnotes), r"\endgroup"]
    needs = "% It needs \\usepackage{booktabs,graphicx}.\n"
    return sealed(LATEX_COMMENT, needs + latex_document(lines))


def paper_markdown(paper: Paper) -> bytes:
    """Markdown has no column groups, so the dataset is named over each metric."""
    table = _Table(paper, _MARKDOWN)
    header = ["<br>".join(filter(None, heading)) for heading in table.lead]
    for title, headings in table.groups:
        header += [f"{title}<br>{heading}" for heading in headings]
    rule = ["---", *["---:"] * (len(header) - 1)]
    rows = [header, rule, *(row for block in table.blocks for row in block)]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return sealed(
        MARKDOWN_COMMENT, f"\n{lines}" + "".join(f"\n{note}\n" for note in table.footnotes)
    )
