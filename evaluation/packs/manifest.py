"""What a pack holds. It is a zip archive without compression, as PNG files gain nothing from it.

The members are `anvil-eval-pack.json` (the format's number), `run.json` (a `Manifest`) and frames.
"""

from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from pydantic import ConfigDict, TypeAdapter, with_config

from evaluation.records.request import Request
from evaluation.runs.plan import WEIGHT_POLICIES
from evaluation.sources.catalogued import CATALOGUES
from evaluation.sources.sequence import Sequence
from evaluation.workspace.records import Candidate, Plan, Progress, Score, State

PACK_FORMAT = 1
SUFFIX = ".anvilpack"
MARKER, MANIFEST = "anvil-eval-pack.json", "run.json"
MAX_MANIFEST_BYTES = 256 << 20


@dataclass(frozen=True)
class PackedTriplet:
    sequence: int
    """A position in the plan."""
    frame: int
    pixels: str
    flags: list[str]
    motion: float
    scores: dict[int, Score]
    """By the candidate's position in the plan."""


@with_config(ConfigDict(strict=True, extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Manifest:
    name: str
    created: float
    state: State
    plan: Plan
    progress: Progress
    provenance: dict[str, str]
    triplets: list[PackedTriplet]


MANIFEST_JSON = TypeAdapter(Manifest)


def member(triplet: int, subject: int | str) -> str:
    """From a triplet's position, and a candidate's or one of `SOURCE_FRAMES`."""
    return f"frames/{triplet}/{subject}.png"


def detached(plan: Plan) -> Plan:
    """With nothing left that says where a file, an address or a device is.

    Applied on packing, since those are the sender's own, and again on opening, since a pack may
    have been written by anything.
    """
    return Plan(
        _request(plan.request),
        replace(plan.setup, calibration=None, study=""),
        [_sequence(sequence) for sequence in plan.sequences],
        [_candidate(candidate) for candidate in plan.candidates],
    )


def _request(request: Request) -> Request:
    def named(items: list[str]) -> list[str]:
        return ["=".join(map(_file_name, item.split("=", 1))) for item in items]

    return replace(
        request,
        sources=[_file_name(source) for source in request.sources],
        methods=[_file_name(method) for method in request.methods],
        weights=named(request.weights),
        imports=named(request.imports),
        calibrate=request.calibrate and _file_name(request.calibrate),
    )


def _file_name(text: str) -> str:
    """A dataset's clip keeps its whole name. A Windows path splits at either kind of slash."""
    dataset, _, clip = text.partition("/")
    name = PureWindowsPath(text).name[:200]
    return text if dataset in CATALOGUES and clip == name else name


def _sequence(sequence: Sequence) -> Sequence:
    return replace(sequence, address={})


def _candidate(candidate: Candidate) -> Candidate:
    """Its origin keeps only its kind, by which tables tell a network from a baseline."""
    origin: dict[str, object] = {}
    if "weights" in candidate.origin:
        asked = candidate.origin["weights"]
        origin["weights"] = asked if asked in WEIGHT_POLICIES else ""
    if "import" in candidate.origin:
        origin["import"] = {}
    details = {name: text for name, text in candidate.details.items() if name != "imported from"}
    return replace(candidate, origin=origin, details=details, is_unpacked=True, id=0, run=0)
