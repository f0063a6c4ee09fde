"""Opening a candidate, so that it can make frames."""

from abc import ABC, abstractmethod

from anvil.devices import find_device
from anvil.devices.base import Device
from anvil.errors import AnvilError
from anvil.images import Image, pixel_digest
from anvil.methods.interpolator import Interpolator
from anvil.methods.made import Made
from anvil.motion.pair import Pair
from anvil.quantisation.calibration import Calibration
from anvil.system.cache import digest_of
from evaluation.candidates.calibration import open_calibration
from evaluation.candidates.given import GivenFrames, ImportedFrames
from evaluation.candidates.inputs import Inputs, SharedInputs
from evaluation.candidates.tools import open_tool
from evaluation.candidates.weights import method_of, weights_of
from evaluation.protocol import PREALIGNMENTS_SINCE, PROTOCOL_VERSION
from evaluation.protocol.span import Span
from evaluation.records.candidate import Candidate, Details
from evaluation.records.request import Size
from evaluation.sources.sequence import Sequence
from evaluation.workspace.records import RunRecord


def open_interpolator(
    candidate: Candidate, calibration: Calibration | None = None, workers: int = 1
) -> Interpolator:
    """The candidate on its device, which so many workers share. Its weights must be settled."""
    method = method_of(candidate)
    weights = weights_of(candidate, method.network) if method.network else None
    device = find_device(candidate.device, candidate.soc or None).shared_by(workers)
    return Interpolator(method, weights, candidate.precision, device, calibration)


def interpolator_of_run(candidate: Candidate, run: RunRecord, workers: int = 1) -> Interpolator:
    """The same for a candidate of a stored run, with that run's calibration."""
    if run.is_unpacked:
        raise AnvilError(f"Run {run.id} came from a pack, which holds no weights.")
    since = PREALIGNMENTS_SINCE.get(method_of(candidate).prealignment or "", 0)
    if int(run.provenance.get("protocol", since)) < since:
        raise AnvilError(
            f"{candidate.method} has changed since run {run.id}, so its frames would not be those "
            "that were scored. Start a new run."
        )
    calibration = open_calibration(run.setup.calibration, run.request.crop)
    return open_interpolator(candidate, calibration, workers)


class OpenCandidate(ABC):
    """Gives the frames of one of a run's candidates, be it our method or another tool's result."""

    can_remake = True
    """False if its frames have to be kept, and never evicted."""
    interpolator: Interpolator | None = None
    device: Device | None = None
    """Where its network runs, if it has one."""
    is_timed = False
    inputs = Inputs()

    def expect(self, sequence: Sequence, frames: list[int]) -> None:
        """The spans of these hidden frames, or some of them, come next and in order."""
        self.inputs.expect(sequence, frames)

    def keys(self, span: Span) -> list[str]:
        """For each hidden frame, a hash of everything that it and its scores depend on.

        That includes the rest of the span, which a temporal metric looks at.
        """
        identity = self._identity(span), self.inputs.identity(span)
        return [digest_of(PROTOCOL_VERSION, span.pixels, t, identity) for t in span.times]

    def pair(self, span: Span) -> Pair:
        """The inputs as this candidate has them. It passes them through to the viewer."""
        return self.inputs.pair(span)

    def given(self, span: Span) -> list[Image] | None:
        """The frames, if another tool has made them."""
        return None

    @abstractmethod
    def make(self, span: Span, frame: int) -> Made:
        """Its version of that hidden frame."""

    @abstractmethod
    def details(self, size: Size) -> Details:
        """What is worth recording about how frames of this size are made."""

    @abstractmethod
    def _identity(self, span: Span) -> object:
        """What its frames depend on, apart from the span's own pixels."""


def open_candidate(
    candidate: Candidate, run: RunRecord, workers: int = 1, shared: SharedInputs | None = None
) -> OpenCandidate:
    """Candidates that are given the same `shared` must be asked for the same spans, in step."""
    if candidate.is_imported:
        return _OpenGiven(ImportedFrames(candidate, run.request.crop))
    shared = shared or SharedInputs(run.request.crop)
    if tool := candidate.origin.tool:
        given = _OpenGiven(open_tool(tool))
        given.inputs = shared.of_kind(candidate.input)
        return given
    opened = _OpenMethod(interpolator_of_run(candidate, run, workers))
    stream = opened.interpolator.method.stream
    opened.inputs = shared.of_kind(candidate.input, stream)
    return opened


class _OpenMethod(OpenCandidate):
    interpolator: Interpolator

    def __init__(self, interpolator: Interpolator) -> None:
        self.interpolator = interpolator
        self.device = interpolator.device if interpolator.method.network else None
        self.is_timed = bool(self.device) and interpolator.arithmetic.is_timed
        is_users = bool(self.device and interpolator.network.user)  # no page may run their code
        self.can_remake = not (interpolator.device.is_phone or is_users)

    def make(self, span: Span, frame: int) -> Made:
        return self.interpolator.make(self.pair(span), span.times[span.hidden.index(frame)])

    def details(self, size: Size) -> Details:
        interpolator = self.interpolator
        details = dict(interpolator.details)
        if network := interpolator.method.network:
            details["runtime"] = interpolator.runtime
            details["padding"] = network.padding_rule
        if calibration := interpolator.calibration(size):
            details["calibration"] = [calibration.description]
        return details

    def _identity(self, span: Span) -> object:
        return self.interpolator.key(span.pair.size)


class _OpenGiven(OpenCandidate):
    """An imported result or a tool. The inputs that it passes through are its own."""

    can_remake = False

    def __init__(self, frames: GivenFrames) -> None:
        self._frames = frames
        self._latest: tuple[int, list[Image]] | None = None

    def expect(self, sequence: Sequence, frames: list[int]) -> None:
        super().expect(sequence, frames)
        self._frames.expect(sequence, frames, self.inputs)
        self._latest = None

    def pair(self, span: Span) -> Pair:
        first, *_, last = self._shown(span)
        return Pair(first, last)

    def given(self, span: Span) -> list[Image]:
        return self._shown(span)[1:-1]

    def make(self, span: Span, frame: int) -> Made:
        return Made(self._shown(span)[frame - span.start])

    def details(self, size: Size) -> Details:
        return self._frames.details()

    def _identity(self, span: Span) -> object:
        return pixel_digest(*self._shown(span))

    def _shown(self, span: Span) -> list[Image]:
        if self._latest is None or self._latest[0] != span.start:
            self._latest = span.start, self._frames.shown(span, self.inputs.pair(span))
        return self._latest[1]
