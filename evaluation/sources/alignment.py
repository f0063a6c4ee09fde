"""Finding how another tool's result lines up with the truth, from thumbnails of all their frames.

Note [Readings]: a tool passes its input frames through, so they show the alignment whatever its
method. Each way in which a result might have been made is a `Pattern`, and a pattern at an offset
is a `Reading`. Readings that another clearly beats are dropped, and the length decides among the
rest. Offsets are searched with a fixed number of the truth's frames, so the work is linear.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np

from anvil.images import Floats, Image
from evaluation.protocol.span import spread

_CELLS = 768
_PROBES = 48
_CHUNK = 256
_NOISE = 0.005
"""Errors below this many levels count as equal."""
_FAR_BETTER, _CLEARLY_BETTER, _STEADILY_BETTER = 0.3, 0.6, 0.85
"""The share of the error that may be left: by one frame, on average, and at nearly every frame."""
_STEADY_FRAMES = 6
_STRETCH_PROOF = 0.9
"""Summed logarithms of the gain beyond `_STEADILY_BETTER`: at least three clearly better frames."""
_USUAL_SHIFT = 8


def signature(image: Image) -> Floats:
    """The frame as rows of RGB, shrunk so that compression and blur matter little."""
    height, width = image.shape[:2]
    factor = min(0.5, (_CELLS / (width * height)) ** 0.5)
    size = max(round(width * factor), 1), max(round(height * factor), 1)
    return cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA).reshape(-1, 3)


@dataclass(frozen=True)
class Pattern:
    """Every `stride`th frame of the truth, from `phase` on, is every `step`th of the result."""

    stride: int
    step: int
    phase: int = 0
    is_made_only: bool = False
    """If so, the result holds only the `step` frames between two inputs, from `phase` on."""

    @property
    def speed(self) -> float:
        """Its frame rate over the truth's."""
        return self.step / self.stride

    def length(self, count: int) -> float:
        """How long a whole result is, for a truth of `count` frames."""
        return (count - 1) * self.step / self.stride + (not self.is_made_only)


def full_rate(factor: int, first_input: int = 0) -> Pattern:
    """The inputs, with the made frames between them."""
    return Pattern(factor, factor, first_input)


def made_only(factor: int, first_input: int = 0) -> Pattern:
    return Pattern(factor, factor - 1, (first_input + 1) % factor, is_made_only=True)


def _other_rates(factor: int) -> list[tuple[int, int]]:
    """As strides and steps. At factor 2 the inputs alone look like made frames of odd inputs."""
    rates = [
        *((factor, step) for step in range(3 if factor == 2 else 1, 9)),  # the right inputs
        *([(4, 3), (4, 5), (10, 12), (10, 24)] if factor == 2 else []),  # 1.5, 2.5, 2.4 and 4.8x
        *((stride, stride) for stride in range(2, 9)),  # other inputs, at the truth's rate
        *((1, step) for step in range(2, 9)),  # the whole truth
    ]
    return [rate for rate in rates if rate != (factor, factor)]


@dataclass(frozen=True, eq=False)
class Reading:
    pattern: Pattern
    offset: int
    frames: Floats
    """The frames of the truth that it finds in the result."""
    errors: Floats
    """For each of them, in levels."""

    @property
    def places(self) -> Floats:
        return _places(self.pattern, self.frames) + self.offset

    @property
    def error(self) -> float:
        return rms(self.errors)


@dataclass(frozen=True)
class Slip:
    frame: int
    is_late: bool


class Comparison:
    """Holds the signatures of all frames of the truth and of the result. See Note [Readings]."""

    def __init__(self, truth: Floats, result: Floats, factor: int = 2) -> None:
        self.truth, self.result, self.factor = truth, result, factor
        self.full_rate, self.made_only = full_rate(factor), made_only(factor)
        # Where nothing moves there is only compression noise, which would drown small movements.
        change = sum(np.square(truth[t] - truth[t - 1]).sum(1) for t in range(1, len(truth)))
        weights = np.sqrt(change) + 0.1 * np.sqrt(np.mean(change)) + 1e-6
        self._weights = np.repeat(np.sqrt(weights / weights.mean()), 3).astype(np.float32)
        self._distances: dict[tuple[int, int, bool], tuple[Floats, Floats]] = {}

    def colour_fit(self, reading: Reading) -> tuple[Floats, float, float]:
        """The affine map that best turns the result into the truth; the error before and after."""
        chosen = spread(list(range(len(reading.frames))), _PROBES)
        frames, made = reading.frames[chosen], self.result[reading.places[chosen]]
        return fit_colours(made, self._expected(frames, reading.pattern))

    def recolour(self, fit: Floats) -> None:
        for frame in self.result:
            frame[:] = frame @ fit[:3] + fit[3]
        self._distances.clear()

    def remove_pulsing(self, offset: int) -> None:
        """Take out a change of colour that the inputs have and the made frames do not.

        That is no fault of the file. It is the tool's own, which `flicker` is there to measure.
        """
        whole = self.reading(self.full_rate, offset)
        if whole is None or len(whole.frames) < 2:
            return
        fit, before, left = self.colour_fit(whole)
        frames = np.array(spread(list(self._between(whole.frames[:-1])), _PROBES))
        made, options = self.result[frames + offset], self._expected(frames, self.made_only)
        errors = [min(rms(x - y) for y in options) for x in (made, made @ fit[:3] + fit[3])]
        if left + _NOISE < _CLEARLY_BETTER * before and errors[0] < errors[1]:
            for place in whole.places:
                self.result[place] = self.result[place] @ fit[:3] + fit[3]

    def remove_fixed_error(self, reading: Reading) -> float:
        """Take out an error that stays from frame to frame, if it is large. Return its levels.

        Where little moves, most of an encoder's error is of that kind, and it hides the movement.
        """
        if len(reading.frames) < _STEADY_FRAMES:
            return 0
        pairs = zip(reading.places, reading.frames, strict=True)
        fixed = sum(self.result[at] - self.truth[t] for at, t in pairs) / len(reading.frames)
        levels = float(self._levels(np.asarray(fixed)[None])[0])
        if reading.pattern.is_made_only or levels < 0.5 * reading.error:
            return 0
        if np.quantile(reading.errors, 0.25) < _FAR_BETTER * levels:  # only part has it: a slip
            return 0
        self.result -= fixed
        self._distances.clear()
        return levels

    def reading(self, pattern: Pattern, offset: int) -> Reading | None:
        """None if no frames meet."""
        frames = self._frames(pattern)
        places = _places(pattern, frames) + offset
        held = (places >= 0) & (places < len(self.result))
        if not held.any():
            return None
        errors = self._errors(frames[held], places[held], pattern)
        return Reading(pattern, offset, frames[held], errors)

    def likeliest(self, offset: int, speed: float | None) -> Reading:
        """`offset` is the user's. `speed` is the result's frame rate over the truth's, if known."""
        usual = self.full_rate, self.made_only
        asked = [r for pattern in usual if (r := self.reading(pattern, offset))]
        found = [r for pattern in self._patterns() if (r := self.search(pattern))]
        closest = sorted(asked + found, key=lambda reading: reading.error)
        rivals = closest[:3] + [r for r in found if r.pattern.stride == self.factor]
        if self.factor > 2:  # a result made at a lower factor also fits each multiple of that
            rivals += [r for r in found if r.pattern == full_rate(r.pattern.stride)]
        left = [r for r in asked + found if not any(self.beats(rival, r) for rival in rivals)]

        def doubt(reading: Reading) -> tuple[float, ...]:
            pattern = reading.pattern
            misfit = abs(len(self.result) - pattern.length(len(self.truth)))
            if reading in asked:
                misfit = min(misfit, abs(self.excess(reading)))
            fits_tag = abs(pattern.speed - (speed or 0)) < 0.01
            is_tagged = pattern.speed > 1 and misfit <= pattern.step and fits_tag
            order = not is_tagged, reading not in asked, pattern not in usual
            slack = max(_USUAL_SHIFT, self.factor)
            return max(misfit, slack), *order, misfit, pattern.stride != self.factor

        best = min(left or closest[:1], key=doubt)
        # A small shift changes the length as much as 2.4x for 2.5x does, so the pictures decide.
        near = [r for r in left if 0 < abs(r.pattern.speed / best.pattern.speed - 1) < 0.05]
        closer = [r for r in near if r.error + _NOISE < 0.95 * best.error]
        return self._or_from_odd_frames(min(closer or [best], key=lambda reading: reading.error))

    def _or_from_odd_frames(self, reading: Reading) -> Reading:
        """A tool begins with an input. If that is frame 1, the pictures must show otherwise."""
        if (reading.pattern, reading.offset) != (self.full_rate, -1):
            return reading
        odd, later = self.reading(full_rate(self.factor, 1), -1), self.reading(self.full_rate, 1)
        moves = later is not None and self.beats(reading, later)
        return odd if odd and moves and odd.error < 1.05 * reading.error else reading

    def excess(self, reading: Reading) -> int:
        """How many frames the result goes on after the truth's end."""
        return len(self.result) - reading.offset - int(reading.pattern.length(len(self.truth)))

    def beats(self, rival: Reading, other: Reading) -> bool:
        # Only where both apply, since some stretches of a clip are easier to match than others.
        shared = (other.frames >= rival.frames[0] - 1) & (other.frames <= rival.frames[-1] + 1)
        if self.factor > 2 and other.pattern.is_made_only and not rival.pattern.is_made_only:
            shared = np.isin(other.places, rival.places)  # frames beside an input are easier too
        theirs = other.errors[shared] if shared.any() else other.errors
        ratio = (rival.error + _NOISE) / (rms(theirs) + _NOISE)
        if ratio >= _STEADILY_BETTER:
            return False
        if other.pattern.stride == other.pattern.step < rival.pattern.stride == rival.pattern.step:
            return self._is_sparse(rival, other.pattern, ratio)
        if ratio < _CLEARLY_BETTER:
            return True
        wins = rival.errors < np.interp(rival.frames, other.frames, other.errors)
        is_steady = len(wins) >= _STEADY_FRAMES and wins.mean() >= 0.85
        return rival.pattern.stride == self.factor and is_steady

    def _is_sparse(self, reading: Reading, denser: Pattern, ratio: float) -> bool:
        """Whether no frame between its own was passed through, as `denser` would have it.

        Encoders and rounded timestamps also favour every few frames, but leave the passed-through
        frames between them closer to the truth than the interpolated ones.
        """
        stride, between = reading.pattern.stride, np.arange(reading.frames[0], reading.frames[-1])
        between = between[between % stride != reading.pattern.phase]
        errors = self._errors(between, between + reading.offset)
        is_input = between % denser.stride == denser.phase
        if not is_input.any():
            return ratio < _CLEARLY_BETTER
        # A few bad frames are a slip or damage, and not another rate.
        inputs, others = (float(np.quantile(errors[x], 0.9)) for x in (is_input, ~is_input))
        # The smaller its lead, the plainer it must be that those frames were interpolated.
        if ratio < _CLEARLY_BETTER:
            return inputs > (0.5 if ratio < _FAR_BETTER else 0.9) * others
        return len(reading.frames) > _STEADY_FRAMES and stride % 2 == 0 and inputs > 1.03 * others

    def slip(self, reading: Reading) -> Slip | None:
        """The first place where frames leave the step that those before them had."""
        frames, places, pattern = reading.frames, reading.places, reading.pattern
        is_made = pattern.is_made_only
        # At a cut or in fast motion many tools copy an input, which is no slip.
        beside = [self._errors(x, places) for x in _inputs(pattern, frames)] if is_made else []
        errors = np.min([reading.errors, *beside], 0)
        # An interpolated frame may resemble a neighbour by chance; a passed-through one cannot.
        share, shortest = (_CLEARLY_BETTER, 2) if is_made else (_FAR_BETTER, 1)
        best, shifts = share * errors - _NOISE, np.zeros(len(frames), int)
        for shift in sorted(range(-_USUAL_SHIFT, _USUAL_SHIFT + 1), key=abs)[1:]:
            held = np.flatnonzero((places + shift >= 0) & (places + shift < len(self.result)))
            shifted = self._errors(frames[held], places[held] + shift, pattern)
            wins = shifted < best[held]
            held, shifted = held[wins], shifted[wins]
            # In a still, a keyframe nearby is closer too, but no movement explains the error.
            back = round(shift / pattern.speed) if is_made else shift
            then = np.clip(frames[held] - back, 0, len(self.truth) - 1)
            moved = self._levels(self.truth[frames[held]] - self.truth[then])
            wins = (errors[held] < 3 * moved) | (shifted < _NOISE)
            best[held[wins]], shifts[held[wins]] = 0.9 * shifted[wins] - _NOISE, shift
        if not is_made and not shifts.any():
            self._mark_faint_slips(reading, shifts)
        start = 0
        for shift, group in groupby(shifts):
            end = start + len(list(group))
            if shift and end - start >= shortest:
                if start == 0 and end < len(frames):  # most of it comes after the slip
                    return Slip(int(frames[end]), shift < 0)
                return Slip(int(frames[start]), shift > 0)
            start = end
        return None

    def _mark_faint_slips(self, reading: Reading, shifts: Floats) -> None:
        """Under compression no single frame proves a slip, but a stretch of them does."""
        most = _STRETCH_PROOF
        for shift in -1, 1, -2, 2:
            places = np.clip(reading.places + shift, 0, len(self.result) - 1)
            ratios = (self._errors(reading.frames, places) + _NOISE) / (reading.errors + _NOISE)
            gains = np.log(_STEADILY_BETTER / np.maximum(ratios, _CLEARLY_BETTER))
            totals = np.concatenate([[0], np.cumsum(gains)])
            end = int((totals - np.minimum.accumulate(totals)).argmax())
            start = int(totals[: end + 1].argmin())
            if totals[end] - totals[start] > most:
                most = totals[end] - totals[start]
                shifts[:], shifts[start:end] = 0, shift

    def lag_between(self, whole: Reading) -> int:
        """By how much the interpolated frames are late, though the inputs are in step."""
        if len(starts := whole.frames[2:-3]) < 3:
            return 0
        frames, made = self._between(starts), self.made_only
        places = frames + whole.offset
        copies = [self._errors(inputs, places) for inputs in _inputs(made, frames)]
        error = rms(np.min([self._errors(frames, places, made), *copies], 0))
        lags = [spans * self.factor for spans in (-2, -1, 1, 2)]
        others = {n: rms(self._errors(frames - n, places, made)) for n in lags}
        lag = min(others, key=others.__getitem__)
        return lag if others[lag] + _NOISE < _CLEARLY_BETTER * error else 0

    def is_reversed(self, whole: Reading) -> bool:
        """Whether the frames between two inputs run backwards, as when `t` is taken for 1 - t."""
        frames = self._between(whole.frames[:-1])
        first, last = _inputs(self.made_only, frames)
        is_early = 2 * frames < first + last
        progress = whole_way = 0.0
        for frame, start, end in zip(
            frames[is_early], first[is_early], last[is_early], strict=True
        ):
            mirrored, motion = start + end - frame, self.truth[end] - self.truth[start]
            made = self.result[mirrored + whole.offset] - self.result[frame + whole.offset]
            progress += float((made * motion).sum())
            whole_way += (
                (float(np.square(motion).sum()) + motion.size) * (mirrored - frame) / self.factor
            )
        return progress < -_FAR_BETTER * whole_way  # a level of noise was added to all motion

    def lower_factor(self, whole: Reading) -> int | None:
        """The factor at which it was really made, if it passes hidden frames through as well."""
        frames = self._between(whole.frames[:-1])
        errors = self._errors(frames, frames + whole.offset)
        for factor in (n for n in range(2, self.factor) if self.factor % n == 0 and len(frames)):
            given, made = rms(errors[frames % factor == 0]), rms(errors[frames % factor > 0])
            # The middle of a span is its hardest frame, so no method does far better there.
            if given < 1.5 * whole.error + _NOISE and given + _NOISE < _CLEARLY_BETTER * made:
                return factor
        return None

    def _between(self, starts: Floats) -> Floats:
        return np.add.outer(starts, np.arange(1, self.factor)).ravel()

    def movement(self, frames: Floats) -> Floats:
        """How far each of these frames of the truth is from its neighbour."""
        return np.concatenate(
            [
                self._levels(self.truth[part] - self.truth[np.abs(part - 1).astype(int)])
                for part in _chunks(frames)
            ]
        )

    def plain_errors(self, reading: Reading) -> Floats:
        """Its errors if its frames are taken to be copies of the truth's."""
        return self._errors(reading.frames, reading.places)

    def _patterns(self) -> Iterator[Pattern]:
        factor = self.factor
        for first_input in range(factor):
            yield from (full_rate(factor, first_input), made_only(factor, first_input))
        by_length = round(factor * len(self.result) / len(self.truth))
        is_new = by_length > 8 and abs(by_length - factor) > 1
        for stride, step in _other_rates(factor) + ([(factor, by_length)] if is_new else []):
            if 0.5 < len(self.result) / Pattern(stride, step).length(len(self.truth)) < 2:
                yield from (Pattern(stride, step, phase) for phase in range(stride))

    def _frames(self, pattern: Pattern) -> Floats:
        if not pattern.is_made_only:
            return np.arange(pattern.phase, len(self.truth), pattern.stride)
        first_input = (pattern.phase - 1) % pattern.stride
        return self._between(np.arange(first_input, len(self.truth), pattern.stride)[:-1])

    def search(self, pattern: Pattern) -> Reading | None:
        """The pattern at its best offset, of all at which half of the shorter clip is matched."""
        count, total = len(self.result), len(self._frames(pattern))
        least = 1 if pattern.stride == self.factor else 3
        if total < least:
            return None
        probes, distances = self._probe(pattern)
        places = _places(pattern, probes)
        offsets = np.arange(-places[-1], count - places[0])
        sums, met = np.zeros(len(offsets)), np.zeros(len(offsets))
        for place, row in zip(places, distances, strict=True):
            sums[places[-1] - place :][:count] += row
            met[places[-1] - place :][:count] += 1
        enough = max(met.max() / 2, min(met.max(), 2), least)
        if not (met >= enough).any():
            return None
        errors = np.where(met >= enough, np.sqrt(sums / np.maximum(met, 1)), np.inf)
        # A still fits at many offsets. Then the one that explains the length is the likeliest.
        tied = offsets[errors <= errors.min() * 1.001 + _NOISE]
        by_length = count - int(pattern.length(len(self.truth)))
        return self.reading(pattern, min(map(int, tied), key=lambda n: abs(n - by_length)))

    def _probe(self, pattern: Pattern) -> tuple[Floats, Floats]:
        """Some frames of the truth, and the mean square from each to every frame of the result."""
        key = pattern.stride, pattern.phase, pattern.is_made_only
        if key not in self._distances:
            probes = np.array(spread(list(self._frames(pattern)), _PROBES))
            expected = np.concatenate(self._expected(probes, pattern))
            ours, parts = self._rows(expected).astype(float), []
            for part in _chunks(self.result):
                theirs = self._rows(part).astype(float)
                # Not `@`: on busy cores, the threads of BLAS spin for far longer than this takes.
                products = np.einsum("ik,jk->ij", ours, theirs)
                parts.append(_squares(ours)[:, None] + _squares(theirs) - 2 * products)
            squares = np.hstack(parts).reshape(-1, len(probes), len(self.result)).min(0)
            self._distances[key] = probes, np.maximum(squares, 0) / ours.shape[1]
        return self._distances[key]

    def _expected(self, frames: Floats, pattern: Pattern | None) -> list[Floats]:
        """A good tool's frame is like the truth, and a poor one's like the blend of its inputs."""
        if not (pattern and pattern.is_made_only):
            return [self.truth[frames]]
        first, last = _inputs(pattern, frames)
        t = ((frames - first) / pattern.stride).astype(np.float32)[:, None, None]
        return [self.truth[frames], (1 - t) * self.truth[first] + t * self.truth[last]]

    def _errors(self, frames: Floats, places: Floats, pattern: Pattern | None = None) -> Floats:
        parts = [
            np.min([self._levels(self.result[at] - x) for x in self._expected(part, pattern)], 0)
            for part, at in zip(_chunks(frames), _chunks(places), strict=True)
        ]
        return np.concatenate(parts)

    def _rows(self, frames: Floats) -> Floats:
        return frames.reshape(len(frames), len(self._weights)) * self._weights

    def _levels(self, differences: Floats) -> Floats:
        return np.sqrt(_squares(self._rows(differences)) / len(self._weights))


def fit_colours(made: Floats, options: list[Floats]) -> tuple[Floats, float, float]:
    """The best affine map from these signatures to the nearest option; errors before and after."""
    nearest = min(options, key=lambda truth: rms(made - truth))
    truth, rows = nearest.reshape(-1, 3).astype(float), made.reshape(-1, 3)
    inputs = np.column_stack([rows, np.ones(len(rows))])
    # Fitted as a change, so that what grey or flat footage leaves open stays as it is.
    square, wanted = (np.einsum("ki,kj->ij", inputs, x) for x in (inputs, truth - rows))
    change = np.linalg.lstsq(square, wanted, rcond=1e-10)[0]
    fit = np.eye(4, 3) + change
    return fit, rms(rows - truth), rms(np.einsum("ki,ij->kj", inputs, fit) - truth)


def _places(pattern: Pattern, frames: Floats) -> Floats:
    from_an_input = frames + 1 - pattern.phase if pattern.is_made_only else frames
    return from_an_input * pattern.step // pattern.stride


def _inputs(made: Pattern, frames: Floats) -> tuple[Floats, Floats]:
    """The inputs on either side of these made frames."""
    first = frames - 1 - (frames - made.phase) % made.stride
    return first, first + made.stride


def _chunks(items: Floats) -> list[Floats]:
    return [items[start : start + _CHUNK] for start in range(0, max(len(items), 1), _CHUNK)]


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def rms(values: Floats) -> float:
    return float(np.sqrt(np.square(values).mean()))
