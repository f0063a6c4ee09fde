"""Running a flow network on shrunken frames, as its users do to fit a phone's budget."""

from dataclasses import dataclass

import cv2
import numpy as np

from anvil.graphs.program import Tensors
from anvil.images import Floats, Image, to_tensor
from anvil.motion.fields import sample
from anvil.motion.pair import Pair

_SIZES = {"360p": (640, 384), "480p": (864, 512)}
"""These are the sizes of ANVIL's paper, which do not keep the aspect ratio."""


@dataclass(frozen=True)
class Reduction:
    size: tuple[int, int]
    enlarges_flow: bool
    """Whether the flow is enlarged to warp the full frames, or the small picture itself."""

    def small_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Return the reduced size. It is upright for a portrait frame, and enlarges no side."""
        width, height = self.size if size[0] >= size[1] else self.size[::-1]
        return min(width, size[0]), min(height, size[1])

    def shrink(self, pair: Pair) -> Pair:
        size = self.small_size(pair.size)
        return Pair(cv2.resize(pair.first, size), cv2.resize(pair.last, size))

    def enlarge(self, outputs: Tensors, small: Pair, full: Pair, adds_residual: bool) -> Tensors:
        flow = _resized(outputs["flow"], full.size)
        flow *= np.tile(np.divide(full.size, small.size, dtype=np.float32), 2)[:, None, None]
        mask = _resized(outputs["mask"], full.size)
        if not self.enlarges_flow:
            frame = _resized(np.clip(outputs["frame"], 0, 1), full.size, cv2.INTER_CUBIC)
        else:
            frame = _blend(full, flow, mask)
            if adds_residual:
                residual = outputs["frame"] - _blend(small, outputs["flow"], outputs["mask"])
                frame += _resized(residual, full.size)
        return {"frame": frame, "flow": flow, "mask": mask}


def _resized(planes: Floats, size: tuple[int, int], how: int = cv2.INTER_LINEAR) -> Floats:
    return np.stack([cv2.resize(plane, size, interpolation=how) for plane in planes])


def _blend(pair: Pair, flow: Floats, mask: Floats) -> Floats:
    def warped(image: Image, x: Floats, y: Floats) -> Floats:
        return to_tensor(sample(image, x, y))[0]

    return mask * warped(pair.first, *flow[:2]) + (1 - mask) * warped(pair.last, *flow[2:4])


REDUCTIONS = {
    f"{name}-{kind}": Reduction(size, kind == "flow")
    for name, size in _SIZES.items()
    for kind in ("flow", "frame")
}
