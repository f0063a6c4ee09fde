"""What a workspace stores, as Python sees it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from evaluation.records.request import Request
from evaluation.sources.sequence import Sequence

State = Literal["running", "done", "incomplete", "cancelled", "interrupted"]
IMPORTED = "imported"
"""The device of a candidate whose frames another tool made."""


@dataclass
class Candidate:
    method: str
    precision: str
    device: str
    arithmetic: str = ""
    origin: dict[str, Any] = field(default_factory=dict)
    """What the name does not tell: the `weights` asked for, an ONNX `graph`, or an `import`."""
    weights: str = ""
    """Empty until the weights are known, and for a method that has none."""
    weights_sha256: str = ""
    soc: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    id: int = 0
    run: int = 0
    is_unpacked: bool = False
    """As its run is. It cannot be run again."""


@dataclass
class Setup:
    """What planning settled, beyond the sequences and the candidates."""

    available: dict[str, int]
    """Triplets by dataset, counting those that a limit or a partial copy leaves out."""
    metrics: dict[str, str | None]
    """The column that serves each choice; None while that is unknown, or if nothing can."""
    calibration: dict[str, Any] | None = None
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    study: str = ""
    """The study that this run is a step of."""


@dataclass
class Progress:
    """The latest attempt at a run. A resume starts it anew."""

    done: int = 0
    total: int = 0
    """In rows: one candidate on one triplet."""
    rows_per_second: float | None = None
    seconds_left: float | None = None
    activity: str = ""
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class Plan:
    request: Request
    setup: Setup
    sequences: list[Sequence]
    candidates: list[Candidate]


@dataclass
class RunRecord:
    id: int
    created: float
    state: State
    revision: int
    """Rises with every write, so that readers can cache what they derive."""
    request: Request
    setup: Setup
    progress: Progress
    provenance: dict[str, str]
    name: str = ""
    """The user's own, if it has been given one."""
    is_unpacked: bool = False
    """It came from a pack, so it has neither footage nor weights: only its scores and frames."""

    @property
    def notices(self) -> list[str]:
        return self.setup.notices + self.progress.notices

    @property
    def problems(self) -> list[str]:
        return self.setup.problems + self.progress.problems


@dataclass
class Score:
    """One candidate on one triplet."""

    key: str
    values: dict[str, float] = field(default_factory=dict)
    """By metric column."""
    time_ms: float | None = None
    prepare_ms: float | None = None
    clipped: float | None = None
    error: str | None = None
    """Why no frame could be made."""
