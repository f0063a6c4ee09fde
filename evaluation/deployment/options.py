"""One network's lower precisions, with what has been measured of each."""

from dataclasses import dataclass
from typing import Final

from anvil.devices.android.phone import Phone
from anvil.quantisation.schemes import family, parse_scheme
from evaluation.analysis.comparisons import difference, fp32_twin
from evaluation.analysis.paired import Difference
from evaluation.analysis.results import Results
from evaluation.deployment.targets import closeness, refusal
from evaluation.metrics.psnr import PSNR
from evaluation.profiling.records import LatencyTest, Timed
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size

MIXED: Final = "mixed"
KINDS = {"int8": "INT8", "w8a16": "W8A16", MIXED: "Mixed", "fp16": "FP16"}
"""In the order in which they are tried: integers alone, the narrowest first, and then floats."""


@dataclass(frozen=True)
class Option:
    kind: str
    refusal: str | None
    """Why the phone cannot run it."""
    candidate: Candidate | None = None
    change: Difference | None = None
    """In PSNR, from FP32. Both are None if it has not been scored."""
    median_ms: float | None = None
    """From a latency test on a real phone of the chosen kind, with frames of `timed_size`."""
    timed_size: Size | None = None

    @property
    def precision(self) -> str:
        return self.candidate.precision if self.candidate else ""

    @property
    def title(self) -> str:
        if self.kind == MIXED and self.precision:
            return f"the mixed precision {self.precision}"
        return self.precision if ":" in self.precision else KINDS[self.kind]


def kind_of(precision: str) -> str | None:
    """None for what no phone runs: FP32, and the schemes that leave layers in it."""
    scheme = parse_scheme(precision)
    if scheme.is_partial:
        return MIXED if scheme.keep else None
    return family(precision) if family(precision) in KINDS else None


def networks(results: Results) -> list[int]:
    """The scored FP32 candidate of each network, set of weights and kind of input."""
    found: dict[tuple[object, ...], int] = {}
    for id, c in results.candidates.items():
        if c.has_network and c.precision == "fp32" and results.is_scored[id].any():
            found.setdefault((c.model, c.input), id)
    return list(found.values())


def options_of(
    results: Results, exact: int, target: Phone, tests: list[LatencyTest]
) -> list[Option]:
    """At least one of each kind, in the order of `KINDS`. `tests` come newest first."""
    network = results.candidates[exact]
    scored = _scored(results, network, target)
    times, size = _times(network, list(scored), target, tests)
    options = []
    for kind in KINDS:
        own = [precision for precision in scored if kind_of(precision) == kind]
        own.sort(key=lambda name: (len(parse_scheme(name).keep), ":" in name, name))
        for name in own:
            timing = times.get(name), size if name in times else None
            options.append(Option(kind, refusal(target, network, name), *scored[name], *timing))
        if not own:
            example = f"int8:{network.method}-keep-1" if kind == MIXED else kind
            options.append(Option(kind, refusal(target, network, example)))
    return options


def _scored(
    results: Results, network: Candidate, target: Phone
) -> dict[str, tuple[Candidate, Difference]]:
    """By precision, the candidate that ran on what is most like the phone, and then the newest."""
    same = network.model, network.input
    ranked = [
        (rank, id)
        for id, c in results.candidates.items()
        if (c.model, c.input) == same and kind_of(c.precision)
        if (rank := closeness(c, target)) is not None
    ]
    found = {}
    for _, id in sorted(ranked):
        if change := difference(results, PSNR, id, fp32_twin(results, id) or network.id):
            found[results.candidates[id].precision] = results.candidates[id], change
    return found


def _times(
    network: Candidate, precisions: list[str], target: Phone, tests: list[LatencyTest]
) -> tuple[dict[str, float], Size | None]:
    """All come from one test on one phone, because only such times can be compared."""

    def is_wanted(timed: Timed) -> bool:
        is_own = network.origin.graph or network.origin.module  # the name then proves nothing
        return (
            timed.is_phone
            and timed.device.partition(":")[0] == target.kind
            and target.soc in timed.hardware
            and (timed.method, timed.precision) in ((network.method, p) for p in precisions)
            and not (is_own and timed.origin != network.origin)
        )

    for test in tests:
        found = [timed for timed in test.candidates if is_wanted(timed) and test.is_judged(timed)]
        if found:
            alike = (timed for timed in found if timed.device == found[0].device)
            return {t.precision: t.summary["median_ms"] for t in alike}, test.request.size
    return {}, None
