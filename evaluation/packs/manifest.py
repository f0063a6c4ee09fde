"""What a pack holds. It is a zip archive without compression, as PNG files gain nothing from it.

The members are `anvil-eval-pack.json` (the format's number), `run.json` (a `Manifest`), frames,
and perhaps the loops of a blind test.
"""

from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any

from pydantic import ConfigDict, TypeAdapter, with_config

from evaluation.candidates.weights import WEIGHT_POLICIES
from evaluation.records.address import Address
from evaluation.records.candidate import Candidate, Origin
from evaluation.records.job import Progress, State
from evaluation.records.metric import MetricDescription
from evaluation.records.request import Request
from evaluation.records.vote import Loop, Vote
from evaluation.sources.catalogued import CATALOGUES
from evaluation.workspace.migrations import format_2
from evaluation.workspace.records import Plan, Score

PACK_FORMAT = 3
SUFFIX = ".anvilpack"
MARKER, MANIFEST = "anvil-eval-pack.json", "run.json"
MAX_MANIFEST_BYTES = 256 << 20
_LOCAL_DETAILS = "imported from", "command", "run in"


@dataclass(frozen=True)
class PackedTriplet:
    sequence: int
    """A position in the plan."""
    frame: int
    t: float
    pixels: str
    flags: list[str]
    motion: float
    scores: dict[int, Score]
    """By the candidate's position in the plan."""
    texture: float | None = None
    occlusion: float | None = None


@with_config(ConfigDict(strict=True, extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Manifest:
    name: str
    created: float
    state: State
    plan: Plan
    progress: Progress
    provenance: dict[str, str]
    metrics: list[MetricDescription]
    triplets: list[PackedTriplet]
    votes: list[Vote] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)


MANIFEST_JSON = TypeAdapter(Manifest)


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Convert the JSON of a manifest from format 1 to format 2."""
    plan = old["plan"] | {
        "setup": format_2.setup(old["plan"]["setup"]),
        "sequences": list(map(format_2.sequence, old["plan"]["sequences"])),
        "candidates": list(map(format_2.candidate, old["plan"]["candidates"])),
    }
    scores = (score for triplet in old["triplets"] for score in triplet["scores"].values())
    columns = dict.fromkeys(column for score in scores for column in score["values"])
    return old | {
        "plan": plan,
        "progress": format_2.progress(old["progress"]),
        "metrics": list(map(format_2.metric, columns)),
        "triplets": [{"t": 0.5} | triplet for triplet in old["triplets"]],
    }


def member(triplet: int, subject: int | str) -> str:
    """Name a frame by its triplet's position, and its candidate's or one of `SOURCE_FRAMES`."""
    return f"frames/{triplet}/{subject}.png"


def end_member(made: str, end: str) -> str:
    """Name an input as a candidate had it, after its first frame of that span."""
    return made.replace(".png", f"-{end}.png")


def detached(plan: Plan) -> Plan:
    """Return the plan without anything that says where a file, a server or a device is.

    Applied on packing, since those are the sender's own, and again on opening, since a pack may
    have been written by anything.
    """
    setup = replace(plan.setup, calibration=None, study="", user_metrics=[])
    sequences = [replace(sequence, address=Address(), imports={}) for sequence in plan.sequences]
    return Plan(_request(plan.request), setup, sequences, list(map(_candidate, plan.candidates)))


def _request(request: Request) -> Request:
    def named(items: list[str]) -> list[str]:
        return ["=".join(map(_file_name, item.split("=", 1))) for item in items]

    return replace(
        request,
        sources=[_file_name(source) for source in request.sources],
        methods=[_file_name(method) for method in request.methods],
        metrics=[_file_name(metric) for metric in request.metrics],
        weights=named(request.weights),
        imports=named(request.imports),
        tools=[f"{item.partition('=')[0]}=COMMAND" for item in request.tools],
        tools_folder=None,
        calibrate=request.calibrate and _file_name(request.calibrate),
    )


def _file_name(text: str) -> str:
    """Drop the folders of a Unix or Windows path. A dataset's clip keeps its whole name."""
    dataset, _, clip = text.partition("/")
    name = PureWindowsPath(text).name[:200]
    return text if dataset in CATALOGUES and clip == name else name


def _candidate(candidate: Candidate) -> Candidate:
    """Keep of its origin only whether it has a network, which tells it from a baseline."""
    asked = candidate.origin.weights
    origin = Origin(asked if asked in (*WEIGHT_POLICIES, None) else "")
    details = {name: text for name, text in candidate.details.items() if name not in _LOCAL_DETAILS}
    return replace(candidate, origin=origin, details=details, is_unpacked=True, id=0, run=0)
