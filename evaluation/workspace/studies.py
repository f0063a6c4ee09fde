"""A study as a workspace stores it: what was asked, the runs it took, and what was found."""

from dataclasses import dataclass, field
from typing import Any

from anvil.messages import Notice
from evaluation.records.job import Job
from evaluation.records.request import Request


@dataclass
class Plot:
    """Which of a table's columns to draw. With `across`, as lines; otherwise as a dot per row."""

    value: str
    title: str
    label: str = "method"
    across: str = ""
    most: int | None = None
    """Draw only this many of each method's first rows."""
    series: str = ""
    """If set, `across` is a number on a log scale, and each value of this column has its lines."""


@dataclass
class Table:
    title: str
    rows: list[dict[str, Any]]
    """`run` and `candidate` lead to a row's frames; `low` and `high` bound its plotted value.

    With `sequence_id` and `frame`, they lead to that very frame.
    """
    plot: Plot | None = None


@dataclass
class Findings:
    conclusion: list[str]
    tables: list[Table]
    notes: list[str] = field(default_factory=list)
    graphs: list[int] = field(default_factory=list)
    """Candidates whose graphs are the study's product."""
    caveats: list[Notice] = field(default_factory=list)
    """Those of the runs that the findings rest on."""


@dataclass
class StudyRecord(Job):
    kind = noun = "study"
    is_resumable = True

    study: str
    """Its name in the registry of studies."""
    request: Request
    budget_db: float
    runs: list[int] = field(default_factory=list)
    findings: Findings | None = None

    @property
    def subject(self) -> str:
        # INT8, the usual one, goes without saying.
        other = "".join(f" in {p}" for p in self.request.precisions if p not in ("fp32", "int8"))
        return (
            f"{self.study}{other} on {self.request.footage} with {', '.join(self.request.methods)}"
        )

    @property
    def input_paths(self) -> list[str]:
        return self.request.input_paths
