"""A stored candidate, brought back to something that makes frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from anvil.devices import CPU, find_device
from anvil.devices.base import Device
from anvil.errors import AnvilError
from anvil.images import Image, centre_crop, pixel_digest
from anvil.methods import Method, parse_method
from anvil.methods.interpolator import Interpolator, Made
from anvil.methods.onnx_file import graph_method
from anvil.models.networks import Network
from anvil.motion.pair import Pair
from anvil.motion.stream import Stream, StreamVectors
from anvil.quantisation.building import graph_bytes
from anvil.system.cache import digest_of
from anvil.weights import STARTER, Weights, official_weights, starter_weights
from evaluation.candidates.calibration import open_calibration
from evaluation.metrics import PREALIGNMENTS_SINCE, PROTOCOL_VERSION
from evaluation.records.request import Size
from evaluation.sources.clips import open_clip
from evaluation.sources.imported import Imported
from evaluation.sources.sequence import Sequence, Triplet
from evaluation.workspace import Workspace
from evaluation.workspace.records import Candidate, RunRecord

T = TypeVar("T")


class OpenCandidate(ABC):
    can_remake = True
    """False if its frames have to be kept, and never evicted."""
    interpolator: Interpolator | None = None
    device: Device | None = None
    """Where its network runs, if it has one."""

    def expect(self, sequence: Sequence, frames: list[int]) -> None:  # noqa: B027 (optional)
        """These hidden frames of the sequence, or some of them, come next and in order."""

    @abstractmethod
    def key(self, triplet: Triplet) -> str:
        """Everything that the frame and its scores depend on."""

    def pair(self, triplet: Triplet) -> Pair:
        """What its interpolator is given."""
        return triplet.pair

    def given(self, triplet: Triplet) -> Image | None:
        """The frame, if another tool has made it."""
        return None

    def make(self, triplet: Triplet) -> Made:
        if (frame := self.given(triplet)) is not None:
            return Made(frame)
        assert self.interpolator
        return self.interpolator.make(self.pair(triplet))

    def details(self, size: Size) -> dict[str, Any]:
        """What is worth recording about how frames of this size are made."""
        return {}


def method_of(candidate: Candidate) -> Method:
    if candidate.origin.get("graph"):
        return graph_method(Path(candidate.origin["weights"]))
    return parse_method(candidate.method)


def open_candidate(candidate: Candidate, run: RunRecord, workers: int = 1) -> OpenCandidate:
    """The candidate's weights must be settled. Official ones are fetched again if they are gone."""
    if "import" in candidate.origin:
        return _ImportedMaker(Imported(**candidate.origin["import"]), run.request.crop)
    interpolator = open_interpolator(candidate, run, workers)
    if stream := interpolator.method.stream:
        return _StreamMaker(interpolator, stream, run.request.crop)
    return _MethodMaker(interpolator)


def open_interpolator(candidate: Candidate, run: RunRecord, workers: int = 1) -> Interpolator:
    if run.is_unpacked:
        raise AnvilError(f"Run {run.id} came from a pack, which holds no weights.")
    method = method_of(candidate)
    since = PREALIGNMENTS_SINCE.get(method.prealignment or "", 0)
    if int(run.provenance.get("protocol", since)) < since:
        raise AnvilError(
            f"{method.name} has changed since run {run.id}, so its frames would not be those that "
            "were scored. Start a new run."
        )
    weights = _settled_weights(candidate, method.network) if method.network else None
    calibration = open_calibration(run.setup.calibration, run.request.crop)
    device = find_device(candidate.device, candidate.soc or None).shared_by(workers)
    return Interpolator(method, weights, candidate.precision, device, calibration)


def export_graph(workspace: Workspace, candidate_id: int) -> bytes:
    """The ONNX file that a candidate runs on the CPU, calibrated for its run's first sequence."""
    candidate = workspace.candidate(candidate_id)
    if not candidate.weights:
        raise AnvilError(f"{candidate.method} has no network to export.")
    run = workspace.run(candidate.run)
    interpolator = open_interpolator(replace(candidate, device=CPU.name), run)
    size = next(iter(workspace.sequences(run.id).values())).size(run.request.crop)
    return graph_bytes(interpolator.program(), candidate.precision, interpolator.samples(size))


def _settled_weights(candidate: Candidate, network: Network) -> Weights:
    if (path := Path(candidate.origin["weights"])).is_absolute():
        return Weights(candidate.weights, path, candidate.weights_sha256)
    weights = (starter_weights if candidate.weights == STARTER else official_weights)(network)
    if weights.sha256 != candidate.weights_sha256:
        raise AnvilError(f"The {weights.label} weights are no longer those that this run used.")
    return weights


class _MethodMaker(OpenCandidate):
    interpolator: Interpolator

    def __init__(self, interpolator: Interpolator) -> None:
        self.interpolator = interpolator
        self.device = interpolator.device if interpolator.method.network else None
        self.can_remake = not interpolator.device.is_phone

    def key(self, triplet: Triplet) -> str:
        return digest_of(PROTOCOL_VERSION, triplet.pixels, self.interpolator.key(triplet.pair.size))

    def details(self, size: Size) -> dict[str, Any]:
        interpolator = self.interpolator
        details = dict(interpolator.details)
        if network := interpolator.method.network:
            details["runtime"] = interpolator.runtime
            details["padding"] = network.padding_rule
        if calibration := interpolator.calibration(size):
            details["calibration"] = [calibration.description]
        return details


class _StreamMaker(_MethodMaker):
    def __init__(self, interpolator: Interpolator, stream: Stream, crop: Size | None) -> None:
        super().__init__(interpolator)
        self._stream, self._crop = stream, crop
        self._cursor: _Cursor[StreamVectors] = _Cursor(())

    def expect(self, sequence: Sequence, frames: list[int]) -> None:
        self._cursor = _Cursor(sequence.stream_vectors(self._stream, self._crop))

    def key(self, triplet: Triplet) -> str:
        # The vectors depend on the rest of the clip too, which the triplet's pixels do not show.
        vectors = self._cursor.at(triplet.frame).vectors
        return digest_of(super().key(triplet), pixel_digest(vectors))

    def pair(self, triplet: Triplet) -> Pair:
        return Pair(triplet.pair.first, triplet.pair.last, self._cursor.at(triplet.frame).vectors)


class _Cursor(Generic[T]):
    """Numbered items that can only be read forwards. The present one may be asked for again."""

    def __init__(self, items: Iterable[tuple[int, T]]) -> None:
        self._items = iter(items)
        self._held: tuple[int, T] | None = None

    def at(self, number: int) -> T:
        while self._held is None or self._held[0] != number:
            self._held = next(self._items)
        return self._held[1]


class _ImportedMaker(OpenCandidate):
    can_remake = False

    def __init__(self, imported: Imported, crop: Size | None) -> None:
        self._imported, self._crop = imported, crop
        self._clip = open_clip(imported.address)
        self._cursor: _Cursor[Image] = _Cursor(())

    def expect(self, sequence: Sequence, frames: list[int]) -> None:
        indices = [self._imported.index(frame) for frame in frames]
        if max(indices) >= self._clip.info.frame_count:
            raise AnvilError(
                f"{self._imported.address['path']}: it has lost frames since this run began."
            )
        self._cursor = _Cursor(zip(indices, self._clip.read(indices), strict=True))

    def key(self, triplet: Triplet) -> str:
        return digest_of(PROTOCOL_VERSION, triplet.pixels, pixel_digest(self.given(triplet)))

    def given(self, triplet: Triplet) -> Image:
        return centre_crop(self._cursor.at(self._imported.index(triplet.frame)), self._crop)

    def details(self, size: Size) -> dict[str, Any]:
        holds = "the doubled-rate video" if self._imported.doubled else "the made frames only"
        return {"imported from": self._imported.address["path"], "read as": holds}
