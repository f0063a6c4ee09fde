"""A run and its scores, as a workspace stores them."""

from dataclasses import dataclass, field

from anvil.messages import Notice
from evaluation.records.candidate import Candidate
from evaluation.records.cost import Cost
from evaluation.records.job import Job
from evaluation.records.metric import UserMetric
from evaluation.records.request import Request, Size
from evaluation.sources.sequence import Sequence

SCORES = "scores"
"""The unit of a run's progress: one candidate on one hidden frame."""


@dataclass(frozen=True)
class CalibrationPlan:
    """The footage on which INT8 is calibrated, as sequences of one triplet each."""

    description: str
    key: str
    triplets: list[Sequence]


@dataclass
class Setup:
    """What planning settled, beyond the sequences and the candidates."""

    available: dict[str, int]
    """Triplets by dataset, counting those that a limit or a partial copy leaves out."""
    metrics: dict[str, str | None]
    """The column that serves each choice; None while that is unknown, or if nothing can."""
    calibration: CalibrationPlan | None = None
    notices: list[Notice] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    study: str = ""
    """The study that this run is a step of."""
    margin: float | None = None
    """Set for as long as the run is to stop once its ranking is settled to within this."""
    has_settled: bool = False
    """The run stopped because its ranking was known. A resume scores the rest."""
    user_metrics: list[UserMetric] = field(default_factory=list)


@dataclass
class Plan:
    request: Request
    setup: Setup
    sequences: list[Sequence]
    candidates: list[Candidate]


@dataclass
class RunRecord(Job):
    kind = noun = "run"
    is_resumable = True

    request: Request
    setup: Setup
    provenance: dict[str, str]
    is_unpacked: bool = False
    """It came from a pack, so it has neither footage nor weights: only its scores and frames."""
    costs: list[Cost] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        return super().is_finished and not self.setup.has_settled

    @property
    def progress_text(self) -> str:
        done, total = self.progress.done, self.progress.total
        if self.setup.has_settled and not self.is_active:
            return f"settled after {done:,} of {total:,} scores"
        if not self._is_settling:
            return super().progress_text
        aim = "so far, until the ranking is settled" if self.is_active else "and not yet settled"
        return self.progress.text(self.is_active, f"{done:,} scores {aim} (at most {total:,})")

    @property
    def share_done(self) -> float | None:
        return None if self._is_settling else super().share_done

    @property
    def _is_settling(self) -> bool:
        """A pack of an older format does not say whether its run had settled."""
        has_ended = self.setup.has_settled or self.is_unpacked or self.state == "done"
        return self.setup.margin is not None and not has_ended

    @property
    def subject(self) -> str:
        factor = self.request.factor or 2
        footage = self.request.footage + (f" at factor {factor}" if factor > 2 else "")
        if self.is_unpacked:
            return f"{footage} (from a pack)"
        return footage + (f" ({self.setup.study} study)" if self.setup.study else "")

    @property
    def input_paths(self) -> list[str]:
        return self.request.input_paths

    @property
    def notices(self) -> list[Notice]:
        return self.setup.notices + self.progress.notices

    @property
    def problems(self) -> list[str]:
        return self.setup.problems + self.progress.problems

    def uncropped_size(self, sequence: Sequence) -> Size:
        """Of a sequence as this run stores it, which a crop of the centre has not yet touched."""
        steps = sequence.address.steps
        is_cropped = self.request.crop_at and steps and steps[-1].corner
        return steps[-1].before if is_cropped else sequence.size(None)

    def why_not_again(self) -> str | None:
        return "came from a pack, which holds no footage" if self.is_unpacked else None


@dataclass
class Score:
    """What was measured of one candidate on one hidden frame."""

    key: str
    values: dict[str, float] = field(default_factory=dict)
    """By metric column."""
    time_ms: float | None = None
    prepare_ms: float | None = None
    clipped: float | None = None
    error: str | None = None
    """Why no frame could be made."""
