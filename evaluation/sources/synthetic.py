"""The `synthetic` dataset: the catalogue's scenes, rendered when they are read."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from anvil.images import Image
from anvil.motion.fields import sample
from anvil.video.clip import Clip, ClipInfo
from anvil.video.scenes import Layer, render
from evaluation.layout import catalogue

_RIPPLE_PIXELS = 16


class SyntheticClip(Clip):
    def __init__(self, name: str) -> None:
        dataset = catalogue("synthetic")
        self._name, self._scene = name, dataset["clips"][name]
        self._layers = [Layer(**layer) for layer in self._scene["layers"]]
        self.info = ClipInfo(dataset["frames"], dataset["size"][0], dataset["size"][1], fps=25)

    def read(self, indices: Sequence[int]) -> Iterator[Image]:
        return map(self._frame, indices)

    def identity(self, index: int) -> str:
        return f"synthetic/{self._name}:{index}"

    def _frame(self, index: int) -> Image:
        width, height = size = self.info.width, self.info.height
        random = np.random.default_rng(index)
        # The speed changes only at input frames, so each hidden frame stays exactly halfway.
        doubled = sum(2 ** (step // 2) for step in range(index))
        frame = render(self._layers, size, doubled if self._scene.get("doubling") else index)
        if strength := self._scene.get("ripple"):
            rows, columns = height // _RIPPLE_PIXELS, width // _RIPPLE_PIXELS
            cells = random.normal(0, strength, (rows, columns, 2))
            shift = cv2.resize(cells.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
            frame = sample(frame, shift[..., 0], shift[..., 1])
        grainy = random.normal(frame, self._scene.get("grain", 0))
        return np.clip(grainy, 0, 255).round().astype(np.uint8)
