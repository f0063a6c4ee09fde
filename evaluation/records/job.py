"""What all long work has in common: a number, a state and its progress."""

import time
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from anvil.messages import Notice
from evaluation.wording import duration

State = Literal["running", "cancelling", "done", "incomplete", "cancelled", "interrupted"]
"""`incomplete` has ended with problems, and `interrupted` has lost its process."""


@dataclass
class Progress:
    """How far a job has got. A resume keeps the counts, and clears all else."""

    done: int = 0
    total: int = 0
    unit: str = ""
    """What those two count, in the plural. Without a unit they are shown as a percentage."""
    per_second: float | None = None
    seconds_left: float | None = None
    activity: str = ""
    notices: list[Notice] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def share(self) -> float:
        return self.done / max(self.total, 1)

    def text(self, is_active: bool = True, amount: str = "") -> str:
        """Such as `12 of 48 scores · 3.1 per second · about 12 s left`.

        An `amount` takes the place of the first of those parts.
        """
        parts = []
        if amount:
            parts.append(amount)
        elif self.total and self.unit:
            parts.append(f"{self.done:,} of {self.total:,} {self.unit}")
        elif self.total and is_active:
            parts.append(f"{self.share:.0%}")
        if is_active and (rate := self.per_second):
            parts.append(f"{rate:.1f} per second" if rate >= 1 else f"{1 / rate:.1f} s each")
        if is_active and self.seconds_left:
            parts.append(f"about {duration(self.seconds_left)} left")
        return " · ".join(parts)


@dataclass(kw_only=True)
class Job:
    """Each kind of job is a subclass, whose fields are its settings and its results."""

    kind: ClassVar[str]
    """The word for it in the database and on the command line."""
    noun: ClassVar[str]
    is_resumable: ClassVar[bool] = False

    id: int = 0
    """Counted for each kind, and never used twice. It is 0 until the job is stored."""
    created: float = field(default_factory=time.time)
    state: State = "running"
    revision: int = 0
    """Rises with every write, so that readers can cache what they derive."""
    name: str = ""
    """The user's own name for it, if it has been given one."""
    progress: Progress = field(default_factory=Progress)

    @property
    def label(self) -> str:
        return f"{self.noun.capitalize()} {self.id}"

    @property
    def subject(self) -> str:
        """What it works on, in a few words."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        return f"{self.name} · {self.subject}" if self.name else self.subject

    @property
    def input_paths(self) -> list[str]:
        """Every setting that may name a file which the job reads."""
        return []

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "cancelling")

    @property
    def is_finished(self) -> bool:
        """Whether nothing is left to go on with."""
        return self.state == "done"

    @property
    def progress_text(self) -> str:
        return self.progress.text(self.is_active)

    @property
    def share_done(self) -> float | None:
        """None if it may end before its total."""
        return self.progress.share

    @property
    def notices(self) -> list[Notice]:
        return self.progress.notices

    @property
    def problems(self) -> list[str]:
        """What was asked for and not done."""
        return self.progress.problems

    def why_not_again(self) -> str | None:
        """Why it can be neither repeated nor resumed, if that is so."""
        return None
