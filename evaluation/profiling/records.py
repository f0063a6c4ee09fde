"""Measurements in the workspace: a JSON file for each, rewritten whole as it goes on."""

import json
import math
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from anvil.errors import AnvilError
from anvil.system.drafts import write_whole
from evaluation.profiling.timing.budget import Figures, figures_of
from evaluation.profiling.timing.subject import Subject
from evaluation.records.request import Size, size_text
from evaluation.workspace import STARTING_SECONDS, Workspace
from evaluation.workspace.records import State

Kind = Literal["latency", "sustained", "profile"]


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


@dataclass
class Timed:
    """One candidate."""

    network: int
    """Its place among the request's networks."""
    method: str
    precision: str
    device: str
    is_local: bool
    is_phone: bool
    """False for a stand-in or an emulator."""
    leaves_out: str
    weights: str = ""
    hardware: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    warm_up_ms: list[float] = field(default_factory=list)
    times_ms: list[float] = field(default_factory=list)
    """Empty for a sustained test, whose times are in its log."""
    summary: dict[str, Any] = field(default_factory=dict)
    """The fields of `Figures`, less those that are unknown."""
    log: str = ""
    profile_ms: dict[str, float] = field(default_factory=dict)
    error: str = ""

    @property
    def label(self) -> str:
        return f"{self.method} {self.precision} on {self.device}"

    @property
    def is_stand_in(self) -> bool:
        return not (self.is_local or self.is_phone)

    @property
    def figures(self) -> Figures | None:
        unknown: dict[str, Any] = {item.name: math.nan for item in fields(Figures)}
        return Figures(**unknown | self.summary) if self.summary else None

    def summarise(self, times_ms: list[float], budget_ms: float) -> None:
        found = asdict(figures_of(times_ms, budget_ms)) if times_ms else {}
        self.summary = {name: value for name, value in found.items() if not math.isnan(value)}

    def subject(self, size: Size) -> Subject:
        weights = f" ({self.weights} weights)" * bool(self.weights)
        candidate = f"{self.method} {self.precision}{weights} at {size_text(size)}"
        role = ", a stand-in or an emulator" * self.is_stand_in
        return Subject(
            f"{self.device} ({self.hardware}){role}", candidate, self.is_phone, self.leaves_out
        )


@dataclass
class Measurement:
    request: LatencyRequest
    candidates: list[Timed]
    created: float = field(default_factory=time.time)
    state: State = "running"
    activity: str = "Starting"
    share_done: float = 0
    warnings: list[str] = field(default_factory=list)
    id: int = 0


class Measurements:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._folder = workspace.folder / "latency"

    def add(self, measurement: Measurement) -> None:
        self.workspace.database.check_writable()
        self._folder.mkdir(exist_ok=True)
        for id in count(max(self._ids(), default=0) + 1):
            with suppress(FileExistsError):
                self._path(id).touch(exist_ok=False)
                break
        measurement.id = id
        self._path(id, "cancel").unlink(missing_ok=True)
        self.save(measurement)

    def save(self, measurement: Measurement) -> None:
        write_whole(self._path(measurement.id), json.dumps(asdict(measurement)).encode())

    def get(self, id: int) -> Measurement:
        found = self._read(id)
        if found.state == "running" and not self.workspace.is_claimed(f"latency-{id}"):
            found = self._read(id)  # it may have just ended
            is_starting = (
                found.activity == "Starting" and time.time() - found.created < STARTING_SECONDS
            )
            if found.state == "running" and not is_starting:
                found.state = "interrupted"
        return found

    def all(self) -> list[Measurement]:
        """Newest first. A file that is damaged, or is only just being made, hides no other."""
        found = []
        for id in sorted(self._ids(), reverse=True):
            with suppress(AnvilError):
                found.append(self.get(id))
        return found

    def claim(self, id: int) -> AbstractContextManager[None]:
        return self.workspace.claim(f"latency-{id}")

    def has_company(self, id: int) -> bool:
        """Whether a run, a study or another measurement is under way."""
        locks = {path.stem for path in (self.workspace.folder / "workers").glob("*.lock")}
        return any(map(self.workspace.is_claimed, locks - {f"latency-{id}"}))

    def cancel(self, id: int) -> None:
        self._path(id, "cancel").touch()

    def is_cancelled(self, id: int) -> bool:
        return self._path(id, "cancel").exists()

    def _read(self, id: int) -> Measurement:
        if not self._path(id).exists():
            raise AnvilError(f"The workspace {self.workspace.folder} has no measurement {id}.")
        try:
            stored = json.loads(self._path(id).read_bytes())
            request = LatencyRequest(**stored["request"])
            request = replace(request, size=(request.size[0], request.size[1]))
            candidates = [Timed(**item) for item in stored["candidates"]]
            return Measurement(**stored | {"id": id, "request": request, "candidates": candidates})
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise AnvilError(f"{self._path(id)}: this measurement is damaged.") from error

    def _ids(self) -> set[int]:
        return {int(path.stem) for path in self._folder.glob("*.json") if path.stem.isdecimal()}

    def _path(self, id: int, suffix: str = "json") -> Path:
        return self._folder / f"{id}.{suffix}"
