"""Checking that another tool's result lines up with the truth, before it gets any score."""

from collections.abc import Iterable, Iterator

import numpy as np

from anvil.errors import AnvilError
from anvil.images import Floats, Image, pixel_digest
from anvil.messages import option
from anvil.video.clip import Clip
from evaluation.records.candidate import MARK_LENGTH, Imported
from evaluation.sources.alignment import Comparison, Pattern, Reading, made_only, rms, signature
from evaluation.sources.sequence import Sequence

_UNRELATED = 0.85
"""Footage that leaves this share of the truth's own variation unexplained is other footage."""
_COLOUR_LEVELS = 2.0
"""Above the one-level bias of an ordinary trip through YUV."""
_COLOUR_SHARE = 0.6
"""A colour correction is believed when it leaves less than this share of the error."""
_RANGE_GAIN = 0.08
"""Limited range spans 86% of full range; a wrong matrix leaves the overall gain near 1."""
_COMPRESSION_LEVELS, _COMPRESSION_SHARE = 5.0, 0.25
"""What heavy compression does to a thumbnail: some levels, and a share of the movement."""
_ONE_OFFSET = "Results that need different offsets go in separate runs, to be read side by side."


def refuse_the_truth(imported: Imported, truth: Sequence) -> None:
    """No tool rebuilds every hidden frame of moving footage to the bit."""
    hidden, clip = truth.frames(), truth.open()
    for frame, image in zip(hidden, clip.read(hidden), strict=True):
        if mark(image) != imported.mark_at(imported.index(frame)):
            return
    for span in truth.spans(hidden, clip=clip):
        first, middle, last = map(mark, span.triplet(span.hidden[0]))
        if middle not in (first, last):
            raise AnvilError(
                "it holds the truth's own hidden frames, so it is no tool's result. "
                + _advice(truth.factor)
            )


def _advice(factor: int) -> str:
    frames = f"(0, {factor}, {2 * factor}, ...)"
    if factor == 2:
        return f"Give the tool the truth's even frames {frames}, and have it double their rate."
    return (
        f"Give the tool the truth's frames {frames}, and have it multiply their rate by {factor}."
    )


def mark(image: Image) -> str:
    return pixel_digest(image)[:MARK_LENGTH]


def check_clips(source: Clip, clip: Clip, offset: int, factor: int = 2) -> tuple[bool, int, str]:
    """Refuse a result that is not in step. Otherwise return the rest of its `Imported`."""
    marks = []

    def marked() -> Iterator[Image]:
        for image in clip.read(range(clip.info.frame_count)):
            marks.append(mark(image))
            yield image

    count = source.info.frame_count
    if factor > 2:  # what follows the last input would blur the lengths
        count -= (count - 1) % factor
    truths = _signatures(source.read(range(count)), count)
    comparison = Comparison(truths, _signatures(marked(), clip.info.frame_count), factor)
    speed = clip.info.fps / source.info.fps if clip.info.fps and source.info.fps else None
    comparison.remove_pulsing(offset)
    reading = comparison.likeliest(offset, speed)
    fit, before, left = comparison.colour_fit(reading)
    if is_unrelated(left, truths[:: max(len(truths) // 48, 1)]):
        raise AnvilError("this is not the truth's footage.")
    refuse_colours(fit, before, left)
    if left < 0.9 * before:  # even a slight bias hides the movement of slow footage
        comparison.recolour(fit)
        reading = comparison.likeliest(offset, speed)
    if fixed_error := comparison.remove_fixed_error(reading):
        reading = comparison.likeliest(offset, speed)
    if _has_other_inputs(reading.pattern, factor):  # they may only be the least bad match
        _refuse_changed_inputs(comparison, reading, fixed_error)
    _refuse_other_patterns(comparison, reading)
    _refuse_slips(comparison, reading)
    _refuse_changed_inputs(comparison, reading, fixed_error)
    if late := reading.offset - offset:
        given = f"with {option('offset', offset)}, " if offset else ""
        raise AnvilError(
            f"{given}its frames are out of step with the truth's by {abs(late)}: they come "
            f"{'late' if late > 0 else 'early'}. Use {option('offset', reading.offset)}."
            + (f" {_ONE_OFFSET}" if offset else "")
        )
    _refuse_misplaced_frames(comparison, reading)
    _refuse_unexplained_length(comparison, reading)
    return reading.pattern == comparison.full_rate, offset, "".join(marks)


def _signatures(images: Iterable[Image], count: int) -> Floats:
    rows = map(signature, images)
    first = next(rows)
    signatures = np.broadcast_to(first, (count, *first.shape)).copy()
    for index, row in enumerate(rows, 1):
        signatures[index] = row
    return signatures


def is_unrelated(error: float, truths: Floats) -> bool:
    """Whether a result with this error, after a colour correction, shows something else."""
    rows = truths.reshape(-1, 3)
    return error > _UNRELATED * rms(rows - rows.mean(0)) + _COLOUR_LEVELS


def compression_allowance(movement: Floats | float) -> Floats:
    """By how many levels a passed-through frame's signature may differ from the truth's."""
    return np.asarray(_COMPRESSION_LEVELS + _COMPRESSION_SHARE * movement)


def refuse_gaps(numbers: tuple[int, ...], factor: int) -> None:
    """Made frames may keep their numbers, and so leave out those of the inputs."""
    steps = np.diff(numbers)
    if len(steps) and steps.max() > steps.min():
        is_at_an_input = np.arange(1, len(numbers)) % (factor - 1) == 0
        if factor > 2 and steps[is_at_an_input].min(initial=steps.max()) > steps.min():
            steps = steps - steps.min() * is_at_an_input
        if steps.max() > steps.min():
            raise AnvilError(f"a frame is missing after number {numbers[steps.argmax()]}.")


def refuse_colours(fit: Floats, before: float, left: float) -> None:
    colour_error = np.sqrt(max(before**2 - left**2, 0))
    if colour_error > _COLOUR_LEVELS and left < _COLOUR_SHARE * before:
        gain = float(fit[:3].sum() / 3)
        cause = "a colour matrix that differs (BT.601 against BT.709), or a change of colour"
        remedy = "Correct its colour tags, or export it as PNG frames."
        if min(fit[0, 2], fit[2, 0]) > 0.5:
            cause, remedy = "swapped red and blue (BGR against RGB)", "Swap them when saving."
        elif abs(gain - 1) > _RANGE_GAIN:
            way = "lower" if gain > 1 else "higher"
            cause = f"a colour-range mismatch (limited against full): its contrast is {way}"
        raise AnvilError(
            f"its colours are off by {before:.1f} levels, which points to {cause}. {remedy}"
        )


def _refuse_other_patterns(comparison: Comparison, reading: Reading) -> None:
    pattern, factor, whole = reading.pattern, comparison.factor, comparison.full_rate
    if pattern == whole and (lower := comparison.lower_factor(reading)):
        raise AnvilError(
            f"it passes hidden frames through, since it was made from one in {lower} of the "
            f"truth's frames. Use {option('factor', lower)}."
        )
    if pattern in (whole, comparison.made_only):
        return
    # A few frames on either side of a slip may fit another rate, but not all of them.
    is_broken = pattern.stride == pattern.step and comparison.slip(reading)
    if is_broken and (usual := comparison.search(whole)):
        _refuse_slips(comparison, usual)
    # Likewise, another rate may merely step over a few damaged frames.
    rest = comparison.reading(whole, reading.offset) if pattern.stride == pattern.step else None
    if rest and np.quantile(rest.errors, 0.9) < 1.5 * reading.error + 0.01:
        _refuse_changed_inputs(comparison, rest, 0)
    if factor > 2:
        cause = _cause_at(factor, pattern)
    elif pattern == made_only(2, first_input=1):
        cause = "it was made from the truth's odd frames"
        if rms(comparison.plain_errors(reading)) < 1.1 * reading.error + 0.01:
            cause = f"these are the truth's even frames: a tool's input, not its result, or {cause}"
    elif _has_other_inputs(pattern, factor):
        cause = (
            "it was made from the truth's odd frames (1, 3, 5, ...), which are the hidden ones, "
            "so no offset can mend it"
        )
    else:
        cause = f"{_rate(pattern)}. This run scores a doubled rate"
    hint = ""
    if pattern.stride == pattern.step != factor and pattern.phase == 0:
        hint = f" Or use {option('factor', pattern.stride)}."
    raise AnvilError(f"{cause}. {_advice(factor)}{hint}")


def _has_other_inputs(pattern: Pattern, factor: int) -> bool:
    return pattern.stride == pattern.step == factor and pattern.phase > 0


def _cause_at(factor: int, pattern: Pattern) -> str:
    stride, step = pattern.stride, pattern.step
    if pattern.is_made_only or stride == step == factor:
        first = (pattern.phase - pattern.is_made_only) % factor
        frames = f"{first}, {first + factor}, {first + 2 * factor}, ..."
        return f"it was made from the truth's hidden frames ({frames}), so no offset can mend it"
    if step == 1:
        return "these are the input frames: a tool's input, not its result"
    return f"it is a {step}x result of one in {stride} of the truth's frames"


def _rate(pattern: Pattern) -> str:
    stride, step = pattern.stride, pattern.step
    if stride == 1:
        return f"it is a {step}x result of the whole truth, the hidden frames included"
    if stride == step:
        also = " (or 2.5x, as from 24 to 60 fps)" if step == 5 else ""
        return f"it is a {step}x result{also}: only one in {step} of the truth's frames is in it"
    rate = 2 * pattern.speed
    also = {2.5: ", as from 24 to 60 fps", 4: ", or 2x of the whole truth"}.get(rate, "")
    if rate == 5:
        also = ", or 2.5x of the whole truth, as from 24 to 60 fps"
    return f"it is a {rate:g}x result of every second frame{also}"


def _refuse_slips(comparison: Comparison, reading: Reading) -> None:
    if slip := comparison.slip(reading):
        raise AnvilError(
            f"by the truth's frame {slip.frame} it has slipped out of step: "
            f"a frame was {'repeated' if slip.is_late else 'dropped'} before that."
        )


def _refuse_changed_inputs(comparison: Comparison, reading: Reading, fixed_error: float) -> None:
    if reading.pattern.is_made_only:
        return
    errors = np.hypot(reading.errors, fixed_error)
    allowed = compression_allowance(comparison.movement(reading.frames))
    # Compression varies from frame to frame, but not from none to heavy.
    alone = np.minimum(2.5 * allowed, _COMPRESSION_LEVELS + 10 * np.quantile(errors, 0.75))
    if rms(errors) > rms(allowed) or (errors > alone).any():
        worst = (errors / alone).argmax()
        raise AnvilError(
            "the input frames that it should pass through do not match the truth's: frame "
            f"{reading.frames[worst]} is off by {errors[worst]:.1f} levels. "
            f"{_advice(comparison.factor)} Save its result with no filter and little compression."
        )


def _refuse_misplaced_frames(comparison: Comparison, reading: Reading) -> None:
    """A script that interleaves inputs and made frames can misplace the made ones alone."""
    if reading.pattern != comparison.full_rate:
        return
    if comparison.is_reversed(reading):
        raise AnvilError("its frames between two inputs are in reverse order, as if t were 1 - t.")
    if late := comparison.lag_between(reading):
        raise AnvilError(
            f"its input frames are in step, but its interpolated frames are out of step by "
            f"{abs(late)}: they come {'late' if late > 0 else 'early'}. No offset can mend that."
        )


def _refuse_unexplained_length(comparison: Comparison, reading: Reading) -> None:
    """A result of another length may be in step, but the pictures have to prove it."""
    excess, count = comparison.excess(reading), len(comparison.truth)
    # Beside the width of a span, a slip of one frame may be too small for the pictures to show.
    if reading.pattern.is_made_only and excess % reading.pattern.step:
        raise AnvilError(
            "it ends within a span, so it may have slipped out of step where a frame was dropped "
            "or repeated. Export it again, or cut it to whole spans. If the fault is at its start, "
            f"use {option('offset', reading.offset + excess)}."
        )
    if abs(excess) < 2 * comparison.factor:  # tools drop or add a span or so at the end
        return
    other = comparison.reading(reading.pattern, reading.offset + excess)
    is_slight = abs(excess) <= count // 50
    if other and not is_slight and not comparison.beats(reading, other):
        raise AnvilError(
            f"it has {abs(excess)} frames too {'many' if excess > 0 else 'few'}, and the footage "
            "moves too little to show at which end. If that is at its start, it is out of step. "
            f"Use {option('offset', other.offset)}. Otherwise cut both to the same length."
        )
