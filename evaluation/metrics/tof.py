"""tOF as in XVFI: how far the motion into a made frame is from the motion into the true one."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from anvil.images import Floats, Image
from evaluation.metrics.base import ErrorMap, Judge, Metric
from evaluation.metrics.farneback import farneback
from evaluation.metrics.sharing import Shared
from evaluation.protocol.span import Span


def _flow_into(frames: Sequence[Image], at: int) -> Sequence[Floats]:
    """The horizontal and the vertical motion from the frame before."""
    greys = (cv2.cvtColor(frames[i].astype(np.float32), cv2.COLOR_RGB2GRAY) for i in (at - 1, at))
    before, now = greys
    return cv2.split(farneback(before, now))


def _distance(first: Sequence[Floats], second: Sequence[Floats]) -> Floats:
    return cv2.magnitude(first[0] - second[0], first[1] - second[1])


def _measure(span: Span) -> Judge:
    truths, places = span.with_ends(span.truths), range(1, len(span.truths) + 1)
    true_flows = {at: Shared(span, partial(_flow_into, truths, at)) for at in places}

    def value(made: list[Image], at: int) -> float:
        return cv2.mean(_distance(_flow_into(made, at), true_flows[at]()))[0]

    return lambda made: [value(made, at) for at in places]


def _map(truths: Sequence[Image], made: Sequence[Image], at: int) -> Floats:
    return _distance(_flow_into(made, at), _flow_into(truths, at))


TOF = Metric(
    "tof",
    "tOF",
    "px",
    higher_is_better=False,
    decimals=3,
    description="How far the motion from the frame before is from the true motion, as in XVFI.",
    open=lambda _device, _file: _measure,
    error_map=ErrorMap(_map, "The error of the motion from the frame before.", 32, "px", 4),
)
