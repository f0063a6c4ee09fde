"""INT8 calibration on real footage, kept apart from the frames that are scored."""

from collections.abc import Iterator
from dataclasses import astuple, replace

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.motion.pair import Pair
from anvil.quantisation.calibration import Calibration
from anvil.system.cache import digest_of
from evaluation.protocol.span import spread
from evaluation.records.request import Request, Size
from evaluation.sources import find_sources
from evaluation.sources.benchmarks import NONE
from evaluation.sources.factor import at_factor
from evaluation.sources.framing import framed_if_possible
from evaluation.sources.sequence import Sequence
from evaluation.workspace.records import CalibrationPlan

TRIPLETS = 16
_CONSIDERED = 256


def plan_calibration(request: Request, scored: list[Sequence]) -> CalibrationPlan | None:
    """Up to 16 evenly spread triplets that share no frame with those scored, even as a copy."""
    if request.calibrate is None:
        return None
    taken = {name for s in scored for name in _identities(s, s.frames(request.limit))}
    found = at_factor(find_sources([request.calibrate], request.yuv_size, NONE), request.factor)
    footage = [framed_if_possible(sequence, request) for sequence in found.sequences]
    firsts = [(s, frame) for s in footage for frame in s.frames()[:: s.factor - 1]]
    singles = [
        replace(s, first_frame=frame, available=1) for s, frame in spread(firsts, _CONSIDERED)
    ]
    free = [single for single in singles if taken.isdisjoint(_identities(single, single.frames()))]
    if not free:
        raise AnvilError(
            f"{request.calibrate}: all of it is being scored, and calibration frames must be "
            f"other ones. Name other footage, or score fewer triplets with {option('limit')}."
        )
    chosen = spread(free, TRIPLETS)
    description = (
        f"{len(chosen)} {'triplets' if chosen[0].factor == 2 else 'spans'} of {request.calibrate}"
    )
    return CalibrationPlan(description, _key(chosen, request.crop), chosen)


def open_calibration(planned: CalibrationPlan | None, crop: Size | None) -> Calibration | None:
    if planned is None:
        return None
    singles = planned.triplets

    def pairs() -> Iterator[Pair]:
        if _key(singles, crop) != planned.key:
            raise singles[0].changed()
        for single in singles:
            yield from (span.pair for span in single.spans(single.frames(), crop))

    return Calibration(planned.key, planned.description, len(singles), pairs)


def _key(singles: list[Sequence], crop: Size | None) -> str:
    frames = [(s.size(None), _identities(s, s.frames())) for s in singles]
    steps = [astuple(step) for single in singles for step in single.address.steps]
    return digest_of(crop, frames, *steps)


def _identities(sequence: Sequence, frames: list[int]) -> list[str]:
    clip = sequence.open()
    return [clip.identity(index) for index in sequence.frames_around(frames)]
