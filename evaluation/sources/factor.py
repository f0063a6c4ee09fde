"""Reading footage at another factor than 2. See Note [Frame numbering]."""

from dataclasses import replace

from anvil.errors import AnvilError
from anvil.messages import Notice, option
from evaluation.sources.sequence import Found, Sequence
from evaluation.wording import first_few

FACTORS = range(2, 33)


def check_factor(factor: int | None) -> None:
    if factor is not None and factor not in FACTORS:
        raise AnvilError(
            f"{option('factor')} is {factor}; it must be from {FACTORS[0]} to {FACTORS[-1]}."
        )


def at_factor(found: Found, factor: int | None) -> Found:
    """Leave out, and name, the sequences that are shorter than one span."""
    if factor is None:
        return found
    sequences = [_at_factor(sequence, factor) for sequence in found.sequences]
    notices = list(found.notices)
    if short := [sequence.name for sequence in sequences if not sequence.available]:
        reason = f"{option('factor', factor)} needs {factor + 1} frames in a row"
        if len(short) == len(sequences):
            raise AnvilError(f"{first_few(short)}: too short, since {reason}.")
        notices.append(Notice(f"Left out, since {reason}: {first_few(short)}."))
    return replace(found, sequences=[s for s in sequences if s.available], notices=notices)


def _at_factor(sequence: Sequence, factor: int) -> Sequence:
    if factor == sequence.factor:
        return sequence
    steps = sequence.open().info.frame_count - sequence.first_frame
    if steps // sequence.factor > sequence.available:  # it is one part of a longer clip
        steps = sequence.available * sequence.factor
    return replace(sequence, factor=factor, available=steps // factor)
