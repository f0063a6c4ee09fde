"""Published figures, and the test of whether a result here can be compared with one."""

from dataclasses import dataclass, field

from evaluation.analysis.results import Results
from evaluation.layout import catalogue
from evaluation.records.candidate import Candidate
from evaluation.records.inputs import CLEAN

_TRIPLETS_IN_THE_PAPER = {"xiph": 2662, "vimeo90k": 3782}


@dataclass(frozen=True)
class Figure:
    subject: str
    dataset: str
    conditions: str
    source: str
    values: dict[str, str] = field(default_factory=dict)
    """The values by metric column, with the digits that the source prints."""
    text: str = ""
    method: str | None = None
    weights: str | None = None
    protocol: str | None = None


def figures() -> list[Figure]:
    return [Figure(**entry) for entry in catalogue("published")["figures"]]


def comparable(figure: Figure, results: Results) -> Candidate | None:
    """Find a candidate with the figure's dataset, weights and protocol in one dataset's results."""
    benchmarks = {sequence.benchmark for sequence in results.sequences.values()}
    if figure.protocol != "anvil" or benchmarks != {figure.dataset}:
        return None
    for id, candidate in results.candidates.items():
        is_same = (candidate.method, candidate.weights) == (figure.method, figure.weights)
        is_whole = results.is_scored[id].sum() == _TRIPLETS_IN_THE_PAPER[figure.dataset]
        request = results.runs[candidate.run].request
        is_changed = request.crop or request.resize or request.factor not in (None, 2)
        is_changed = is_changed or bool(request.overlays)
        is_plain = candidate.precision == "fp32" and candidate.input == CLEAN and not is_changed
        if is_same and is_whole and is_plain:
            return candidate
    return None
