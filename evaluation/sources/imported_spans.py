"""Checking results for sequences of a few spans, such as a benchmark's triplets.

So few frames cannot prove a shift or a wrong colour. Each result is therefore read by its length,
and its pictures are judged together with those of the other sequences.
"""

import numpy as np

from anvil.errors import AnvilError
from anvil.images import Floats
from anvil.video.clip import Clip
from evaluation.protocol.span import spread
from evaluation.records.address import Address
from evaluation.records.candidate import Imported
from evaluation.sources.alignment import fit_colours, rms, signature
from evaluation.sources.clips import open_clip
from evaluation.sources.imported import compression_allowance, is_unrelated, mark, refuse_colours
from evaluation.sources.sequence import Sequence

FEW_SPANS = 3
_PROBES = 48
_STEADILY_BETTER = 0.85
"""The share of the error that all inputs together may leave at another shift."""
_FAR_BETTER, _NOISE = 0.3, 0.1
"""A neighbour is taken for the input if it leaves this share of the error, less so many levels."""


def is_full_rate(count: int, spans: int, factor: int) -> bool:
    """Whether so many frames hold the inputs too. Tools may pad the last input to a whole span."""
    made, whole = spans * (factor - 1), spans * factor + 1
    if count != made and not whole <= count < whole + factor:
        raise AnvilError(
            f"it has {count:,} frames. At factor {factor} it must have {whole:,} with the inputs, "
            f"or {made:,} without them."
        )
    return count != made


def check_spans(address: Address, clip: Clip, source: Clip, offset: int, factor: int) -> Imported:
    count, spans = clip.info.frame_count, (source.info.frame_count - 1) // factor
    has_inputs = is_full_rate(count - offset, spans, factor)
    marks, made = [], []
    for image in clip.read(range(count)):
        marks.append(mark(image))
        made += [signature(image)] if has_inputs else []
    if has_inputs:
        inputs = list(map(signature, source.read(range(0, spans * factor + 1, factor))))
        refuse_moved_inputs(inputs, made, factor, offset)
    return Imported(address, has_inputs, offset, "".join(marks), factor)


def refuse_moved_inputs(
    inputs: list[Floats], result: list[Floats], factor: int, offset: int = 0
) -> None:
    """Refuse a full-rate result that lacks an input in its place. Both are lists of signatures."""
    _refuse_shift(inputs, result, factor, offset)
    for number, given in enumerate(inputs):
        if (place := number * factor + offset) >= 0:
            error = _distance(result[place], given)
            nearest = min(_distance(x, given) for x in result[max(place - 1, 0) : place + 2])
            movement = rms(given - inputs[abs(number - 1)]) / factor
            if error > compression_allowance(movement) or nearest + _NOISE < _FAR_BETTER * error:
                raise AnvilError(
                    f"its frame {place}, counted from 0, should be input {number} passed through, "
                    f"but is off by {error:.1f} levels. Frames must be numbered in playing order, "
                    "with none dropped, repeated or filtered."
                )


def _refuse_shift(inputs: list[Floats], result: list[Floats], factor: int, offset: int) -> None:
    """At a high factor, neighbouring frames differ so little that no single input shows a shift.

    Spare frames may be at either end, so there the pictures need only favour another reading.
    """
    places = [number * factor + offset for number in range(len(inputs))]
    spare, shares = len(result) - 1 - places[-1], {}
    for shift in {-1, 1, *range(1, spare + 1)}:
        pairs = zip(inputs, places, strict=True)
        met = [(x, at) for x, at in pairs if at >= 0 and 0 <= at + shift < len(result)]
        own, moved = (sum(_distance(result[at + n], x) for x, at in met) for n in (0, shift))
        if len(met) > 1 and moved + _NOISE < own * (1 if 0 < shift <= spare else _STEADILY_BETTER):
            shares[shift] = moved / own
    if shares:
        late = min(shares, key=shares.__getitem__)
        raise AnvilError(
            f"the input frames that it should pass through are out of step by {abs(late)}: they "
            f"come {'late' if late > 0 else 'early'}. It must begin with the first input, and is "
            "safest if it ends with the last."
        )


def _distance(one: Floats, other: Floats) -> float:
    """Without a change of brightness, which is for `flicker` to measure."""
    return float(np.std(one - other))


def check_together(results: list[tuple[Sequence, Imported]]) -> None:
    """Refuse other footage, wrong colours and mere inputs, from one made frame of each result."""
    made, truths, blends, copies = [], [], [], []
    for truth, imported in results:
        (span,) = truth.spans([truth.first_frame])
        middle = len(span.truths) // 2
        (image,) = open_clip(imported.address).read([imported.index(span.hidden[middle])])
        first, hidden, last = map(signature, span.triplet(span.hidden[middle]))
        made.append(signature(image))
        truths.append(hidden)
        blends.append(first + np.float32(span.times[middle]) * (last - first))
        if len(ends := {mark(span.pair.first), mark(span.pair.last)}) > 1:
            copies.append(mark(image) in ends and not imported.doubled)
    rows = np.concatenate(made)
    nearest = min(truths, blends, key=lambda frames: rms(rows - np.concatenate(frames)))
    fit, before, left = fit_colours(rows, [np.concatenate(nearest)])
    # Mere differences of colour between the sequences must not pass for a likeness.
    if is_unrelated(left, np.concatenate([frame - frame.mean(0) for frame in nearest])):
        raise AnvilError("this is not the truth's footage, or its names are mixed up.")
    refuse_colours(fit, before, left)
    if copies and all(copies):
        raise AnvilError(
            "it holds copies of the input frames, and no made ones. To score frame repetition, use "
            "the method repeat."
        )


def probes(sequences: list[Sequence]) -> list[Sequence]:
    """Those that `check_together` should be given."""
    return spread(sequences, _PROBES)
