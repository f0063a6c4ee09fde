"""A training as a workspace stores it. Its weights so far are in a checkpoint beside that."""

from dataclasses import dataclass, field
from pathlib import Path

from evaluation.candidates.lineage.record import Settings
from evaluation.records.job import Job
from evaluation.records.request import Request, Size


@dataclass
class Training(Job):
    kind = noun = "training"
    is_resumable = True

    settings: Settings
    sources: list[str]
    validate: list[str]
    yuv_size: Size | None
    weights: str
    """The weights to start from: `auto`, `official`, `starter` or `METHOD=PATH`."""
    device: str
    output: str
    overwrite: bool = False
    restart: bool = False
    """Whether to discard an unfinished training of the same output. Cleared once that is done."""
    validations: list[str] = field(default_factory=list)
    """A line for each score on the held-out footage so far."""

    @property
    def subject(self) -> str:
        footage = Request(self.sources).footage
        return f"{self.settings.method} on {footage}, for {Path(self.output).name}"

    @property
    def input_paths(self) -> list[str]:
        return Request([*self.sources, *self.validate], [], weights=[self.weights]).input_paths
