"""Checking that another tool's result lines up with the truth, before it gets any score."""

from itertools import groupby

import cv2
import numpy as np

from anvil.errors import AnvilError, one_line
from anvil.images import Floats
from anvil.messages import option
from anvil.video.clip import Clip
from evaluation.protocol.span import spread
from evaluation.records.candidate import Imported
from evaluation.records.request import Request, size_text
from evaluation.sources import absolute, single_address
from evaluation.sources.clips import open_clip
from evaluation.sources.sequence import Sequence

_PROBES = 48
_SHIFTS = -1, 1, -2, 2
_CLEARLY_BETTER = 0.6
"""A shift or a colour correction is believed when it leaves less than this share of the error."""
_FAR_BETTER = 0.3
"""The same, where a single frame or a copy of the inputs is to be the proof."""
_UNRELATED = 0.85
"""Footage that leaves this share of the truth's own variation unexplained is other footage."""
_NOISE_LEVELS = 0.05
_COLOUR_LEVELS = 2.0
"""Above the one-level bias of an ordinary trip through YUV."""
_RANGE_GAIN = 0.08
"""Limited range spans 86% of full range; a wrong matrix leaves the overall gain near 1."""


def plan_import(path_text: str, truth: Sequence, request: Request) -> tuple[Imported, list[int]]:
    """Check a tool's result, and return how to read it and which hidden frames it has."""
    path = absolute(path_text)
    address = single_address(path, request.yuv_size)
    clip, source = open_clip(address), truth.open()
    info, count = clip.info, source.info.frame_count
    made_only = (count - 1) // 2
    doubled = abs(info.frame_count - count) < abs(info.frame_count - made_only)
    imported = Imported(address, doubled, request.offset)
    hidden = [frame for frame in truth.frames() if 0 <= imported.index(frame) < info.frame_count]
    try:
        if (info.width, info.height) != truth.size(None):
            raise AnvilError(
                f"its frames are {info.width}x{info.height}, but the truth's are "
                f"{size_text(truth.size(None))}. Scaling would change the scores, so none are made."
            )
        if abs(info.frame_count - (count if doubled else made_only)) > max(5, count // 50):
            raise AnvilError(
                f"has {info.frame_count} frames. Given the truth's even frames, a tool returns "
                f"about {count} at the doubled rate, or {made_only} interpolated frames alone."
            )
        _refuse_gaps(address.numbers or ())
        _Comparison(source, clip, imported, hidden).check()
    except AnvilError as error:
        raise AnvilError(f"{path}: {one_line(error)}") from error
    return imported, hidden


def _refuse_gaps(numbers: tuple[int, ...]) -> None:
    steps = np.diff(numbers)
    if len(steps) and steps.max() > steps.min():
        raise AnvilError(f"a frame is missing after number {numbers[steps.argmax()]}.")


class _Comparison:
    """Thumbnails of some frames of the truth, from first to last, and of the result around them."""

    def __init__(self, source: Clip, clip: Clip, imported: Imported, hidden: list[int]) -> None:
        self._source, self._imported = source, imported
        held = range(clip.info.frame_count)
        # The inputs that a doubled video passes through show its alignment, whatever its method.
        inputs = sorted({frame + step for frame in hidden for step in (-1, 1)})
        frames = inputs if imported.doubled else hidden
        frames = [frame for frame in frames if imported.index(frame) in held]
        if not frames:
            offset = option("offset", imported.offset)
            raise AnvilError(f"with {offset}, none of its frames meets the truth's.")
        self._frames = sorted({*spread(frames, _PROBES), *frames[-3:]})
        self._truths = _thumbnails(source, self._frames)
        around = {imported.index(f) + shift for f in self._frames for shift in (0, *_SHIFTS)}
        self._theirs = _thumbnails(clip, sorted(filter(held.__contains__, around)))

    def check(self) -> None:
        if not self._imported.doubled:
            self._refuse_the_inputs()
        self._refuse_slips()
        self._refuse_other_pictures()

    def _paired(self, frames: list[int], shift: int = 0) -> tuple[Floats, Floats]:
        made = [self._theirs[self._imported.index(frame) + shift] for frame in frames]
        return np.concatenate(made), np.concatenate([self._truths[frame] for frame in frames])

    def _better_shift(self, frames: list[int], share: float) -> int:
        """The shift that leaves under `share` of the error, else 0. Colour is fitted away first."""
        ratios = {0: share}
        for shift in _SHIFTS:
            if both := [f for f in frames if self._imported.index(f) + shift in self._theirs]:
                shifted, as_is = (_colour_fit(*self._paired(both, s))[1] for s in (shift, 0))
                ratios[shift] = (shifted + _NOISE_LEVELS) / (as_is + _NOISE_LEVELS)
        return min(ratios, key=ratios.__getitem__)

    def _refuse_the_inputs(self) -> None:
        inputs = _thumbnails(self._source, [frame - 1 for frame in self._frames])
        made, truth = self._paired(self._frames)
        if _rms(made - np.concatenate(list(inputs.values()))) < _FAR_BETTER * _rms(made - truth):
            raise AnvilError("these are the truth's even frames: a tool's input, not its result.")

    def _refuse_slips(self) -> None:
        # An interpolated frame may resemble a neighbour by chance; a passed-through one cannot.
        share, shortest = (_FAR_BETTER, 1) if self._imported.doubled else (_CLEARLY_BETTER, 2)
        everywhere = self._better_shift(self._frames, _CLEARLY_BETTER)
        start = self._frames[: max(len(self._frames) // 4, 2)]
        if everywhere and everywhere == self._better_shift(start, _CLEARLY_BETTER):
            raise AnvilError(
                f"its frames are out of step with the truth's by {abs(everywhere)}: they come "
                f"{'late' if everywhere > 0 else 'early'}. "
                f"Use {option('offset', self._imported.offset + everywhere)}."
            )
        for shift, group in groupby(self._frames, lambda frame: self._better_shift([frame], share)):
            if shift and len(frames := list(group)) >= shortest:
                raise AnvilError(
                    f"by the truth's frame {frames[0]} it has slipped out of step: "
                    f"a frame was {'repeated' if shift > 0 else 'dropped'} before that."
                )

    def _refuse_other_pictures(self) -> None:
        made, truth = self._paired(self._frames)
        fit, left = _colour_fit(made, truth)
        if left > _UNRELATED * _rms(truth - truth.mean(0)) + _NOISE_LEVELS:
            raise AnvilError("this is not the truth's footage.")
        before = _rms(made - truth)
        colour_error = np.sqrt(max(before**2 - left**2, 0))
        if colour_error > _COLOUR_LEVELS and left < _CLEARLY_BETTER * before:
            gain = float(fit[:3].sum() / 3)
            cause = "a colour matrix that differs (BT.601 against BT.709), or a change of colour"
            if abs(gain - 1) > _RANGE_GAIN:
                way = "lower" if gain > 1 else "higher"
                cause = f"a colour-range mismatch (limited against full): its contrast is {way}"
            raise AnvilError(
                f"its colours are off by {before:.1f} levels, which points to {cause}. "
                "Correct its colour tags, or export it as PNG frames."
            )


def _thumbnails(clip: Clip, indices: list[int]) -> dict[int, Floats]:
    """Read frames as rows of RGB, shrunk so that compression and blur matter little."""
    factor = min(0.5, 128 / clip.info.width)
    size = max(round(clip.info.width * factor), 1), max(round(clip.info.height * factor), 1)
    images = (image.astype(np.float32) for image in clip.read(indices))
    small = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images)
    return {index: image.reshape(-1, 3) for index, image in zip(indices, small, strict=True)}


def _colour_fit(made: Floats, truth: Floats) -> tuple[Floats, float]:
    """The affine colour map that best turns `made` into `truth`, and the RMS error left."""
    inputs = np.column_stack([made, np.ones(len(made))])
    fit = np.linalg.lstsq(inputs, truth, rcond=None)[0]
    return fit, _rms(inputs @ fit - truth)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.square(values).mean()))
