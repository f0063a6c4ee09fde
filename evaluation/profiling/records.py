"""A latency test as a workspace stores it: what was asked, and the times that were measured."""

import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from evaluation.profiling.timing.budget import UNFINISHED, Figures, figures_of
from evaluation.profiling.timing.subject import STAND_IN_ROLE, Subject
from evaluation.records.candidate import Candidate
from evaluation.records.job import Job
from evaluation.records.request import Request, Size, size_text
from evaluation.wording import duration

Kind = Literal["latency", "sustained", "profile"]
PREALIGNMENT_STAGE = "motion vectors and prealignment"
"""As `Timed.leaves_out` stores it."""


@dataclass(frozen=True)
class LatencyRequest:
    kind: Kind
    methods: list[str]
    precisions: list[str]
    devices: list[str]
    size: Size
    budget_ms: float
    weights: list[str] = field(default_factory=list)
    runs: int | None = None
    warm_up: int | None = None
    """For either, None chooses a number to suit the network's speed."""
    seconds: float = 0
    """How long a sustained test of each candidate lasts."""

    @property
    def input_paths(self) -> list[str]:
        return Request([], self.methods, weights=self.weights).input_paths


@dataclass
class Timed(Candidate):
    """A candidate with its times."""

    is_local: bool = True
    is_phone: bool = False
    """False for a stand-in or an emulator."""
    leaves_out: str = ""
    """What a player does for each frame that these times do not include."""
    hardware: str = ""
    warm_up_ms: list[float] = field(default_factory=list)
    times_ms: list[float] = field(default_factory=list)
    """Empty for a sustained test, whose times are in its log."""
    summary: dict[str, int | float] = field(default_factory=dict)
    """The fields of `Figures`, less those that are unknown."""
    log: str = ""
    profile_ms: dict[str, float] = field(default_factory=dict)
    is_finished: bool | None = None
    """Whether it got all its runs or minutes. None if not begun, or stored by an older release."""
    prepare_ms: float | None = None
    """The median for motion vectors and prealignment, timed apart. Never for a phone."""

    @property
    def label(self) -> str:
        return f"{self.title} {self.precision} on {self.device}"

    @property
    def is_stand_in(self) -> bool:
        return not (self.is_local or self.is_phone)

    @property
    def figures(self) -> Figures | None:
        known: dict[str, Any] = {
            f.name: self.summary.get(f.name, math.nan) for f in fields(Figures)
        }
        return Figures(**known) if self.summary else None

    def summarise(self, times_ms: list[float], budget_ms: float) -> None:
        found = asdict(figures_of(times_ms, budget_ms)) if times_ms else {}
        self.summary = {name: value for name, value in found.items() if not math.isnan(value)}

    def subject(self, size: Size) -> Subject:
        weights = f" ({self.weights} weights)" if self.weights else ""
        candidate = f"{self.method} {self.precision}{weights} at {size_text(size)}"
        role = STAND_IN_ROLE if self.is_stand_in else ""
        return Subject(
            f"{self.device} ({self.hardware}){role}", candidate, self.is_phone, self.leaves_out
        )


@dataclass
class LatencyTest(Job):
    """It is repeated and never resumed, because times are compared only if measured together."""

    kind, noun = "latency", "latency test"

    request: LatencyRequest
    candidates: list[Timed]

    @property
    def subject(self) -> str:
        request = self.request
        methods = ", ".join(dict.fromkeys(timed.method for timed in self.candidates))
        devices = ", ".join(dict.fromkeys(timed.device for timed in self.candidates))
        lasting = f" for {duration(request.seconds)}" if request.kind == "sustained" else ""
        return f"{methods} at {size_text(request.size)} on {devices}{lasting}"

    @property
    def input_paths(self) -> list[str]:
        return self.request.input_paths

    def is_judged(self, timed: Timed) -> bool:
        """Only a candidate that was timed to the end gets a verdict."""
        if timed.error or not timed.summary:
            return False
        if timed.is_finished is None:
            return self.state in ("done", "incomplete")
        return timed.is_finished

    def outcome(self, timed: Timed) -> str:
        if (figures := timed.figures) is None:
            return ""
        return figures.outcome if self.is_judged(timed) else UNFINISHED

    @property
    def problems(self) -> list[str]:
        failures = [f"{timed.label}: {timed.error}" for timed in self.candidates if timed.error]
        return failures + self.progress.problems
