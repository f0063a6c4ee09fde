"""Studies in the database: what was asked, the runs it took, and what was found."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from evaluation.records.request import Request, stored_request
from evaluation.workspace.database import Database


@dataclass
class Plot:
    """Which of a table's columns to draw. With `across`, as lines; otherwise as a dot per row."""

    value: str
    title: str
    label: str = "method"
    across: str = ""
    most: int | None = None
    """Draw only this many of each method's first rows."""


@dataclass
class Table:
    title: str
    rows: list[dict[str, Any]]
    """`run` and `candidate` lead to a row's frames; `low` and `high` bound its plotted value."""
    plot: Plot | None = None


@dataclass
class Findings:
    conclusion: list[str]
    tables: list[Table]
    notes: list[str] = field(default_factory=list)
    graphs: list[int] = field(default_factory=list)
    """Candidates whose graphs are the study's product."""


@dataclass
class StudyRecord:
    name: str
    request: Request
    budget_db: float
    runs: list[int] = field(default_factory=list)
    findings: Findings | None = None
    error: str = ""
    touched: float = 0
    id: int = 0


class StudyStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, study: StudyRecord) -> None:
        sql = "INSERT OR REPLACE INTO studies VALUES (?, ?, ?) RETURNING id"
        study.id = self._database.query(
            sql, study.id or None, study.name, json.dumps(asdict(study))
        )[0][0]

    def get(self, study_id: int) -> StudyRecord:
        return self._select("id = ?", study_id)[0]

    def named(self, name: str) -> list[StudyRecord]:
        """Newest first."""
        return self._select("name = ? ORDER BY id DESC", name)

    def using(self, run_ids: set[int]) -> list[StudyRecord]:
        # Not SQLite's JSON functions: findings may hold NaN, which older ones refuse.
        return [study for study in self._select("?", True) if run_ids.intersection(study.runs)]

    def _select(self, condition: str, value: object) -> list[StudyRecord]:
        studies = []
        for id, text in self._database.query(
            f"SELECT id, study FROM studies WHERE {condition}", value
        ):
            fields = json.loads(text)
            if found := fields["findings"]:
                tables = [
                    Table(**t | {"plot": t["plot"] and Plot(**t["plot"])}) for t in found["tables"]
                ]
                fields["findings"] = Findings(**found | {"tables": tables})
            studies.append(
                StudyRecord(**fields | {"id": id, "request": stored_request(fields["request"])})
            )
        return studies
