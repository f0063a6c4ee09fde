"""Flicker: pulsing of local brightness and sharpness between real and made frames.

Note [Flicker]: this measure is our own, and has not been checked against viewers.

The look of a frame is two smooth maps in 8-bit levels: its local mean of luma, and its local RMS of
fine detail. Around a hidden frame a look swings by how far it lies off the line between the two
inputs, plus half of the step from one input to the other. Flicker is the mean of how much more the
method's looks swing than the truth's. Looks are compared only after they have been moved onto the
true hidden frame along optical flow, so that a thing in the wrong place does not count as pulsing.
"""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from anvil.images import Floats, Image
from anvil.motion.cuts import small_grey
from anvil.motion.fields import sample
from evaluation.metrics.base import ErrorMap, Judge, Metric
from evaluation.metrics.sharing import Shared
from evaluation.protocol.span import Span

_DETAIL_SIGMA = 1.5
"""Detail is what a blur of so many pixels removes."""
_WINDOW_SHARE = 1 / 32
"""The sigma of the local window, as a share of the frame's shorter side."""
_Cells = Sequence[Floats]
"""A shrunken frame: its grey for the flow, and each cell's mean luma and energy of detail."""


def _cells(image: Image) -> _Cells:
    grey = small_grey(image)
    luma = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)
    energy = np.square(luma - cv2.GaussianBlur(luma, (0, 0), _DETAIL_SIGMA))
    size = grey.shape[::-1]
    return grey, cv2.merge(
        [cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (luma, energy)]
    )


def _look(means: Floats) -> Floats:
    look = cv2.GaussianBlur(means, (0, 0), _WINDOW_SHARE * min(means.shape[:2]))
    look[..., 1] = np.sqrt(np.maximum(look[..., 1], 0))
    return look


def _flow(source: _Cells, target: _Cells) -> Floats:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)  # the frames have been shrunk already
    return estimator.calc(source[0], target[0], None)  # type: ignore[call-overload]


def _moved(means: Floats, flow: Floats, otherwise: Floats) -> Floats:
    """Read the means where the flow points, and take `otherwise` where that is out of the frame."""
    height, width = flow.shape[:2]
    x, y = flow[..., 0] + np.arange(width), flow[..., 1] + np.arange(height)[:, None]
    has_left = (x < -0.5) | (y < -0.5) | (x > width - 0.5) | (y > height - 0.5)
    return np.where(has_left[..., None], otherwise, sample(means, flow[..., 0], flow[..., 1]))


def _aligned(made: Image, truth: _Cells) -> Floats:
    """The means of a method's frame, at the places where the truth has those things."""
    cells = _cells(made)
    if np.array_equal(cells[1], truth[1]):
        return truth[1]
    return _moved(cells[1], _flow(truth, cells), truth[1])


def _swing(means: Floats, ends: list[Floats], flows: Sequence[Floats], t: float) -> Floats:
    first, last = (_look(_moved(end, flow, means)) for end, flow in zip(ends, flows, strict=True))
    return np.abs(_look(means) - (1 - t) * first - t * last) + np.abs(last - first) / 2


def _of_truth(truth: Image, ends: list[_Cells], t: float) -> Sequence[Floats]:
    """A hidden frame's swing, its cells, and its flow to each input."""
    cells = _cells(truth)
    flows = [_flow(cells, end) for end in ends]
    return _swing(cells[1], [end[1] for end in ends], flows, t), *cells, *flows


def _excess(of_truth: Sequence[Floats], made: Image, ends: list[Floats], t: float) -> Floats:
    """The flicker of each cell. `ends` are the passed-through frames, aligned."""
    true_swing, grey, means, *flows = of_truth
    swing = _swing(_aligned(made, (grey, means)), ends, flows, t)
    return np.maximum(swing - true_swing, 0).sum(2)


def _measure(span: Span) -> Judge:
    true_ends = [_cells(span.pair.first), _cells(span.pair.last)]
    truths = [
        Shared(span, partial(_of_truth, truth, true_ends, t))
        for truth, t in zip(span.truths, span.times, strict=True)
    ]

    def judge(made: list[Image]) -> list[float]:
        ends = list(map(_aligned, (made[0], made[-1]), true_ends))
        hidden = zip(truths, made[1:-1], span.times, strict=True)
        return [float(_excess(truth(), frame, ends, t).mean()) for truth, frame, t in hidden]

    return judge


def _map(truths: Sequence[Image], made: Sequence[Image], at: int) -> Floats:
    true_ends, t = [_cells(truths[0]), _cells(truths[-1])], at / (len(made) - 1)
    ends = list(map(_aligned, (made[0], made[-1]), true_ends))
    excess = _excess(_of_truth(truths[at], true_ends, t), made[at], ends, t)
    return cv2.resize(excess, made[at].shape[1::-1])


FLICKER = Metric(
    "flicker",
    "Flicker",
    "levels",
    higher_is_better=False,
    decimals=3,
    description=(
        "Pulsing of local brightness and sharpness between real and made frames, beyond the "
        "truth's. It is our own measure, and has not been checked against viewers."
    ),
    open=lambda _device, _file: _measure,
    error_map=ErrorMap(
        _map, "Pulsing of brightness and sharpness beyond the truth's.", 64, "levels", 4
    ),
)
