"""Pictures of a method's intermediates: its vectors, aligned inputs, residual, flow and mask."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from anvil.errors import AnvilError
from anvil.images import Floats, Image, to_image
from anvil.methods import Method, parse_method
from anvil.motion.fields import CELL, paint_cells
from anvil.motion.pair import Pair
from evaluation.frames.remake import Remade

RESIDUAL_GAIN = 4
FLOW_WIDTH_SHARE = 0.02
"""Flow this long, as a share of the width, is drawn fully saturated: the same for every method."""
_ARROW_SPACING = 16


@dataclass(frozen=True)
class Intermediate:
    title: str
    legend: str
    is_offered: Callable[[Method], bool]
    draw: Callable[[Remade], Image]


def _inputs(remade: Remade) -> Pair:
    if remade.made.pair is None:
        raise AnvilError("An imported result has no intermediates.")
    return remade.made.pair


def _vectors(remade: Remade) -> Image:
    pair = _inputs(remade)
    cells = paint_cells(pair.vectors, *pair.size, centred=True)
    grey = cv2.cvtColor(cv2.cvtColor(pair.last, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    picture = cv2.convertScaleAbs(grey, alpha=0.6)
    is_intra = np.isnan(cells[..., 0]).astype(np.uint8)
    picture[cv2.resize(is_intra, pair.size, interpolation=cv2.INTER_NEAREST) > 0, 0] += 100
    step = _ARROW_SPACING // CELL
    for row, column in product(*(range(step // 2, count, step) for count in cells.shape[:2])):
        if np.hypot(*cells[row, column]) >= 0.5:
            end = column * CELL, row * CELL
            start = np.subtract(end, cells[row, column]).round().astype(int).tolist()
            cv2.arrowedLine(picture, start, end, (120, 255, 160), 1, cv2.LINE_AA, tipLength=0.25)
    return picture


def _aligned(remade: Remade, which: str) -> Image:
    prealignment = parse_method(remade.candidate.method).prealignment
    return getattr(_inputs(remade).prepared(prealignment, remade.t), which)


def _flow(flow: Floats) -> Image:
    length, angle = cv2.cartToPolar(flow[2] - flow[0], flow[3] - flow[1], angleInDegrees=True)
    saturation = np.minimum(length / (FLOW_WIDTH_SHARE * flow.shape[2]), 1)
    colours = cv2.cvtColor(cv2.merge([angle, saturation, np.ones_like(angle)]), cv2.COLOR_HSV2RGB)
    return to_image(colours.transpose(2, 0, 1))


def _is_prealigned(method: Method) -> bool:
    return method.prealignment is not None


def _returns(output: str) -> Callable[[Method], bool]:
    return lambda method: method.network is not None and output in method.network.outputs


INTERMEDIATES = {
    "vectors": Intermediate(
        "Motion vectors",
        "H.264 vectors from the first input to the last. Red blocks are intra: they have none.",
        _is_prealigned,
        _vectors,
    ),
    "aligned-first": Intermediate(
        "Aligned first input",
        "The first input, moved along the smoothed vectors to the time of the frame.",
        _is_prealigned,
        lambda remade: _aligned(remade, "first"),
    ),
    "aligned-last": Intermediate(
        "Aligned last input",
        "The last input, moved back along the smoothed vectors to the time of the frame.",
        _is_prealigned,
        lambda remade: _aligned(remade, "last"),
    ),
    "residual": Intermediate(
        "Residual",
        f"What the network adds to the aligned mean, {RESIDUAL_GAIN} times enlarged. Grey is zero.",
        _returns("residual"),
        lambda remade: to_image(0.5 + remade.made.outputs["residual"] * RESIDUAL_GAIN),
    ),
    "flow": Intermediate(
        "Flow",
        "Hue is direction (red right, cyan left, green down, violet up). White is still, "
        f"and full colour is {FLOW_WIDTH_SHARE:.0%} of the width or more.",
        _returns("flow"),
        lambda remade: _flow(remade.made.outputs["flow"]),
    ),
    "mask": Intermediate(
        "Mask",
        "White takes the pixel from the first input, black from the last.",
        _returns("mask"),
        lambda remade: to_image(np.repeat(remade.made.outputs["mask"], 3, 0)),
    ),
}
