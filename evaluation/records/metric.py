"""What is stored about a metric, so that its values can be read when its code has gone."""

import re
from dataclasses import dataclass

from anvil.errors import AnvilError
from anvil.system.usercode.hashes import CodeHashes
from anvil.system.usercode.references import Reference

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
_OTHER_COLUMNS = (
    "run dataset sequence frame t method weights precision device soc crop arithmetic flags motion "
    "time_ms prepare_ms clipped counted partial baseline triplets scored available failed left_out "
    "exact error width height notes candidate score mean low high label input"
    " t_rule share_losing_1db share_losing_3db resize "
    "dataset_partial parameters gflop gflop_size group grouping sequences texture occlusion tags "
    "factor t_rule settled stopped_early"
)
_MOST_DECIMALS = 10


@dataclass(frozen=True)
class MetricDescription:
    column: str
    """Its name in requests and in exported tables."""
    label: str
    unit: str
    higher_is_better: bool
    decimals: int
    description: str
    code: str = ""
    """A hash of the code that computes it. Empty if the values are older than such hashes."""

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.column) or self.column in _OTHER_COLUMNS.split():
            raise AnvilError(
                f"A metric cannot be called {self.column[:40]!r}. Use letters, digits, - and _, "
                "and no name that another column of the tables has."
            )
        if not 0 <= self.decimals <= _MOST_DECIMALS:
            raise AnvilError(f"The metric {self.column} must have 0 to {_MOST_DECIMALS} decimals.")

    @property
    def sign(self) -> int:
        """Multiplying a difference by this turns it into a gain."""
        return 1 if self.higher_is_better else -1

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


@dataclass(frozen=True)
class UserMetric:
    """A user's own function, as it was when a run was planned."""

    description: MetricDescription
    reference: Reference
    hashes: CodeHashes
