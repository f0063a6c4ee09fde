"""ncnn's model format: a text that lists the layers, and their weights in the same order."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from anvil.errors import AnvilError
from anvil.images import Floats

Setting = int | float | list[int]
Sides = tuple[int, int]
"""A height and a width."""
_MAGIC = 7767517
_ARRAY_IDS = -23300
FLOAT32_TAG = np.zeros(1, np.float32)
"""Precedes a kernel, to say how it is stored."""


class UnsupportedError(AnvilError):
    """The graph has something that is not translated here, so ONNX Runtime has to run it."""


@dataclass(frozen=True)
class Layer:
    kind: str
    inputs: list[str]
    settings: dict[int, Setting]
    weights: tuple[Floats, ...]


@dataclass
class NetFile:
    layers: dict[str, Layer] = field(default_factory=dict)
    sizes: dict[str, Sides] = field(default_factory=dict)
    """Of results, where they are known."""

    def add(
        self, kind: str, inputs: list[str], settings: dict[int, Setting], *weights: Floats
    ) -> str:
        """Append a layer, and return its result's name. Settings go by ncnn's numbers."""
        name = f"b{len(self.layers)}"
        self.layers[name] = Layer(kind, inputs, settings, weights)
        return name

    def append(self, layer: Layer, inputs: list[str]) -> str:
        """Append another file's layer."""
        return self.add(layer.kind, inputs, layer.settings, *layer.weights)

    def needed_for(self, outputs: list[str]) -> dict[str, Layer]:
        needed = set(outputs)
        for name, layer in reversed(self.layers.items()):
            if name in needed:
                needed.update(layer.inputs)
        return {name: layer for name, layer in self.layers.items() if name in needed}

    def finish(self, outputs: list[str]) -> tuple[str, bytes, list[str]]:
        """Return the text, the weights, and the names to extract the outputs by."""
        readers = Counter([*outputs, *(x for layer in self.layers.values() for x in layer.inputs)])
        taken: Counter[str] = Counter()

        def read(name: str) -> str:  # each reader needs a branch of its own
            taken[name] += 1
            return name if readers[name] == 1 else f"{name}_{taken[name]}"

        lines, weights, blobs = [], [], 0
        for name, layer in self.layers.items():
            lines.append(_line(layer.kind, [*map(read, layer.inputs)], [name], layer.settings))
            weights += [np.asarray(part, "<f4").tobytes() for part in layer.weights]
            blobs += 1
            if readers[name] > 1:
                branches = [f"{name}_{number + 1}" for number in range(readers[name])]
                lines.append(_line("Split", [name], branches, {}))
                blobs += len(branches)
        text = "\n".join([str(_MAGIC), f"{len(lines)} {blobs}", *lines, ""])
        return text, b"".join(weights), [*map(read, outputs)]


def _line(kind: str, inputs: list[str], outputs: list[str], settings: dict[int, Setting]) -> str:
    words = [kind, outputs[0], len(inputs), len(outputs), *inputs, *outputs]
    for number, value in settings.items():
        if isinstance(value, list):
            words.append(f"{_ARRAY_IDS - number}={','.join(map(str, [len(value), *value]))}")
        elif not np.isfinite(value):
            raise UnsupportedError(f"{kind} has the setting {value}, which ncnn cannot read")
        else:
            words.append(f"{number}={value:{'.8e' if isinstance(value, float) else ''}}")
    return " ".join(map(str, words))
