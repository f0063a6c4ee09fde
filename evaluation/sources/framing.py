"""Shrinking and cropping, as steps in a sequence's address, so that every reader of it agrees.

Note [Order of framing]: a dataset's own step comes first, such as GoPro's 512x512 centre. Then
comes `resize`, and then `crop`. A crop of the centre is no step: readers apply it themselves.
"""

from dataclasses import replace
from math import isclose

from anvil.errors import AnvilError
from anvil.messages import option
from evaluation.records.address import Address, Step
from evaluation.records.request import Request, Size, size_text
from evaluation.sources.sequence import Sequence

_SAME_SHAPE = 0.02
"""Sizes are rounded, so 854x480 has the shape of 1920x1080."""


def framed(sequences: list[Sequence], request: Request) -> list[Sequence]:
    """Apply the request's resize and placed crop, or refuse one that the footage cannot take."""
    if request.resize and not any(_target(s, request.resize) for s in sequences):
        first = sequences[0]
        raise AnvilError(
            f"{option('resize', size_text(request.resize))} would enlarge {first.name}, which is "
            f"{size_text(first.size(None))}. Footage can only be shrunk."
        )
    for sequence in (_resized(sequence, request) for sequence in sequences):
        if request.crop_at and not _holds_crop(sequence, request):
            raise AnvilError(
                f"{option('crop', request.crop_text)} reaches outside {sequence.name}, which is "
                f"{size_text(sequence.size(None))}{' once resized' if request.resize else ''}."
            )
    return [framed_if_possible(sequence, request) for sequence in sequences]


def framed_if_possible(sequence: Sequence, request: Request) -> Sequence:
    sequence = _resized(sequence, request)
    if request.crop and request.crop_at and _holds_crop(sequence, request):
        return _with_step(sequence, request.crop, request.crop_at)
    return sequence


def framed_like(truth: Sequence, result: Address, size: Size) -> tuple[Address, Size]:
    """Return the address and the size of a tool's result, read through the truth's steps.

    The tool may have been given the frames at any stage, so the result joins where its size fits.
    """
    steps = truth.address.steps
    joins = [at for at, step in enumerate(steps) if step.before == size]
    if result.steps or not joins:
        return result, size
    return replace(result, steps=steps[joins[0] :]), steps[-1].size


def shrunk(sequence: Sequence, size: Size) -> Sequence:
    """A sequence that is smaller on either side stays as it is."""
    return _with_step(sequence, size, None) if _fits(size, sequence) else sequence


def centred(sequence: Sequence, size: Size) -> Sequence:
    """A side that is already smaller is kept."""
    width, height = sequence.size(size)
    corner = (sequence.width - width) // 2, (sequence.height - height) // 2
    return _with_step(sequence, (width, height), corner)


def unframed(sequence: Sequence) -> Sequence:
    """The sequence as its files hold it."""
    if not sequence.address.steps:
        return sequence
    width, height = sequence.address.steps[0].before
    return replace(
        sequence, address=replace(sequence.address, steps=()), width=width, height=height
    )


def _resized(sequence: Sequence, request: Request) -> Sequence:
    if not request.resize:
        return sequence
    before, size = sequence.size(None), _target(sequence, request.resize)
    if size is None:
        note = f"Not resized, because {size_text(request.resize)} would enlarge it."
    elif size == before:
        return sequence
    else:
        shape = "" if _is_same_shape(size, before) else ", which changes its shape"
        note = f"Shrunk from {size_text(before)} to {size_text(size)}{shape}."
        sequence = shrunk(sequence, size)
    return replace(sequence, notes=[*sequence.notes, note])


def _target(sequence: Sequence, size: Size) -> Size | None:
    """720p means 720x1280 for an upright clip. None if the size would enlarge the sequence."""
    own, turned = sequence.size(None), (size[1], size[0])
    if _is_same_shape(turned, own) and not _is_same_shape(size, own):
        size = turned
    return size if _fits(size, sequence) else None


def _is_same_shape(one: Size, other: Size) -> bool:
    return isclose(one[0] * other[1], one[1] * other[0], rel_tol=_SAME_SHAPE)


def _fits(size: Size, sequence: Sequence) -> bool:
    return sequence.size(size) == size


def _holds_crop(sequence: Sequence, request: Request) -> bool:
    (width, height), (left, top) = request.crop or (0, 0), request.crop_at or (0, 0)
    return _fits((left + width, top + height), sequence)


def _with_step(sequence: Sequence, size: Size, corner: tuple[int, int] | None) -> Sequence:
    if size == sequence.size(None):
        return sequence
    steps = *sequence.address.steps, Step(sequence.size(None), size, corner)
    address = replace(sequence.address, steps=steps)
    return replace(sequence, address=address, width=size[0], height=size[1])
