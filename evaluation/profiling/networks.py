"""The networks to audit or time, and a frame to give them. Neither job needs footage."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from anvil.errors import AnvilError
from anvil.images import check_size
from anvil.methods import NETWORKS, Method, parse_method
from anvil.methods.onnx_file import graph_method, is_graph_file
from anvil.models.networks import Network
from anvil.motion.pair import Pair
from anvil.video.scenes import random_pair
from anvil.weights import Weights, has_starter, official_weights, starter_weights, user_weights
from evaluation.records.request import Size, size_text
from evaluation.sources import absolute

LARGEST_SIZE = 4096, 2304
_SCENE_WIDTH, _SCENE_SPEED = 854, 0.01
"""The width at which a photograph is not enlarged, and the motion as a share of the width."""


@dataclass(frozen=True)
class Chosen:
    method: Method
    network: Network
    file: Path | None

    def weights(self) -> Weights:
        """Cost does not depend on training, so starter weights spare a download."""
        if self.file:
            return user_weights(self.network, self.file, NETWORKS.values())
        return (starter_weights if has_starter(self.network) else official_weights)(self.network)

    def padded_size(self, size: Size) -> Size:
        """What the network is given for frames of this size."""
        reduction = self.method.reduction
        blank = np.zeros((reduction.small_size(size) if reduction else size)[::-1], np.uint8)
        height, width = self.network.pad(blank).shape
        return width, height


def choose_networks(methods: list[str], weights: list[str]) -> list[Chosen]:
    """`methods` are names or ONNX files, and `weights` are each `METHOD=PATH`."""
    if not methods:
        raise AnvilError("Choose at least one method.")
    files = {}
    for item in weights:
        name, _, path = item.partition("=")
        if not path:
            raise AnvilError(f"--weights takes METHOD=PATH here, not '{item}'.")
        files[parse_method(name).name] = absolute(path)
    chosen, unused = {}, set(files)
    for text in methods:
        if is_graph_file(text) and not absolute(text).is_file():
            raise AnvilError(f"{text}: no such file.")
        method = graph_method(absolute(text)) if is_graph_file(text) else parse_method(text)
        if method.network is None:
            raise AnvilError(f"{method.name} is a baseline: it has no network to audit or time.")
        unused -= {method.name, method.network.name}
        file = files.get(method.name) or files.get(method.network.name)
        file = absolute(text) if is_graph_file(text) else file
        chosen[method.name, file] = Chosen(method, method.network, file)
    if unused:
        raise AnvilError(f"--weights names {min(unused)}, which is no network among the methods.")
    return list(chosen.values())


def check_frame_size(size: Size) -> None:
    if size[0] * size[1] > LARGEST_SIZE[0] * LARGEST_SIZE[1]:
        raise AnvilError(f"{size_text(size)} is above the largest size, {size_text(LARGEST_SIZE)}.")
    check_size(*size, "The size")


def generated_pair(size: Size) -> Pair:
    return Pair(*random_pair(0, size, max(size[0] / _SCENE_WIDTH, 1), _SCENE_SPEED * size[0]))
