"""Running the largest layers a strip of rows at a time, for the same result in far less memory.

A Winograd convolution holds about five times its tensor. In a chain of layers that each look only
at nearby rows, a strip can go through the whole chain before the next one begins.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

from anvil.devices.cpu.ncnn.netfile import Layer, NetFile, Setting

LARGEST_BYTES = 110 << 20
_STRIP_BYTES = 16 << 20
_ROWS_PER_OVERLAP = 16
"""Neighbouring strips both compute their overlap. This keeps that to a few percent."""
_PIXELWISE = {"BatchNorm", "BinaryOp", "Clip", "Concat", "PReLU", "ReLU", "Sigmoid", "UnaryOp"}
_PAD_TOP, _PAD_BOTTOM = 14, 16
Rows = tuple[int, int]


@dataclass(frozen=True)
class _Reach:
    side: int = 1
    stride: int = 1
    pad: int = 0
    growth: int = 1

    def source(self, rows: Rows) -> Rows:
        """Return the input rows that these output rows need. They may lie outside the input."""
        top, last = rows[0] // self.growth, (rows[1] - 1) // self.growth
        return top * self.stride - self.pad, last * self.stride - self.pad + self.side


def _reach(layer: Layer) -> _Reach | None:
    """Return which input rows a layer reads for each output row, or None if it may read any."""
    settings = layer.settings
    match layer.kind, settings.get(0), settings.get(1), settings.get(3), settings.get(4):
        case "Convolution" | "ConvolutionDepthWise", _, int(side), int(stride), int(pad):
            return _Reach(side, stride, pad)
        case "Deconvolution", _, int(side), stride, 0 if side == stride:
            return _Reach(growth=side)
        case "PixelShuffle", int(factor), _, _, _:
            return _Reach(growth=factor)
    return _Reach() if layer.kind in _PIXELWISE or settings.get(11) == [0] else None


def in_strips(file: NetFile, outputs: list[str]) -> tuple[NetFile, list[str]]:
    return _Cutter(file, outputs).finish()


class _Cutter:
    def __init__(self, source: NetFile, outputs: list[str]) -> None:
        self.layers, self.outputs, self.result = source.layers, outputs, NetFile()
        self.names: dict[str, str] = {}
        """In the result, of each tensor that exists whole."""
        self.heights = {name: height for name, (height, _) in source.sizes.items()}
        self.reaches: dict[str, _Reach] = {}
        self.large: dict[str, int] = {}
        self.readers = defaultdict(set, {name: {""} for name in outputs})
        for name, layer in self.layers.items():
            for item in layer.inputs:
                self.readers[item].add(name)
            if (reach := _reach(layer)) and all(item in self.heights for item in layer.inputs):
                self.reaches[name] = reach
                self.heights.setdefault(name, self.heights[layer.inputs[0]] * reach.growth)
                if reach.side > 1 and reach.stride == 1:
                    height, width = source.sizes[name]
                    if (size := 4 * len(layer.weights[-1]) * height * width) > LARGEST_BYTES:
                        self.large[name] = size

    def finish(self) -> tuple[NetFile, list[str]]:
        for chain in self._chains():
            if (count := self._strip_count(chain)) > 1:
                self._cut(chain, count)
            else:
                for name in chain:
                    layer = self.layers[name]
                    self.names[name] = self._add(layer, [self.names[x] for x in layer.inputs])
        return self.result, [self.names[name] for name in self.outputs]

    def _chains(self) -> list[list[str]]:
        """Order the layers for running, and group those that can share strips."""
        crowded = {self.heights[name] for name in self.large}
        turns: dict[str, int] = {}
        for name, layer in self.layers.items():
            heights = {self.heights.get(item) for item in (name, *layer.inputs)}
            is_cut = name in self.reaches and not crowded.isdisjoint(heights)
            turn = max((turns[item] for item in layer.inputs), default=0)
            turns[name] = turn + (turn % 2 != is_cut)
        return [[n for n in turns if turns[n] == turn] for turn in sorted(set(turns.values()))]

    def _strip_count(self, chain: list[str]) -> int:
        if not (large := [name for name in chain if name in self.large]):
            return 1
        needs = self._needs(chain, 1, 3)
        shares = [(needs[n][1] - needs[n][0]) / self.heights[n] for n in large if n in needs]
        overlap = max(max(shares, default=1) - 1 / 3, 0.001) / 2  # a share of the height, per side
        wanted = -(-max(self.large[name] for name in large) // _STRIP_BYTES)
        worthwhile = int(1 / (overlap * _ROWS_PER_OVERLAP))
        return min(wanted, worthwhile, *(self.heights[name] for name in chain))

    def _ends(self, chain: list[str], strip: int, count: int) -> dict[str, Rows]:
        """Return that strip's rows of each tensor that is read outside the chain."""
        return {
            name: list(pairwise(self.heights[name] * k // count for k in range(count + 1)))[strip]
            for name in chain
            if not self.readers[name].issubset(chain)
        }

    def _needs(self, chain: list[str], strip: int, count: int) -> dict[str, Rows]:
        needs = self._ends(chain, strip, count)
        for name in filter(needs.__contains__, reversed(chain)):
            for item in self.layers[name].inputs:
                rows = self._rows_of(item, self.reaches[name].source(needs[name]))
                known = needs.get(item, rows)
                needs[item] = min(rows[0], known[0]), max(rows[1], known[1])
        return needs

    def _rows_of(self, name: str, rows: Rows) -> Rows:
        height = self.heights[name]
        return (0, 1) if height == 1 else (max(rows[0], 0), min(rows[1], height))  # 1 is broadcast

    def _cut(self, chain: list[str], count: int) -> None:
        pieces = defaultdict(list)
        for strip in range(count):
            needs = self._needs(chain, strip, count)
            held: dict[str, tuple[str, Rows]] = {}
            for name in filter(needs.__contains__, chain):
                layer, reach = self.layers[name], self.reaches[name]
                top, end = source = reach.source(needs[name])
                if layer.kind.startswith("Convolution"):
                    below = max(end - self.heights[layer.inputs[0]], 0)
                    pads: dict[int, Setting] = {_PAD_TOP: max(-top, 0), _PAD_BOTTOM: below}
                    layer = replace(layer, settings=layer.settings | pads)
                inputs = [self._crop(x, self._rows_of(x, source), held) for x in layer.inputs]
                rows = (top * reach.growth, end * reach.growth) if reach.growth > 1 else needs[name]
                held[name] = self._add(layer, inputs), rows
            for name, rows in self._ends(chain, strip, count).items():
                pieces[name].append(self._crop(name, rows, held))
        for name, parts in pieces.items():
            self.names[name] = self.result.add("Concat", parts, {0: 1})

    def _crop(self, name: str, rows: Rows, held: dict[str, tuple[str, Rows]]) -> str:
        blob, (top, end) = held.get(name) or (self.names[name], (0, self.heights[name]))
        if rows == (top, end):
            return blob
        return self.result.add("Crop", [blob], {9: [rows[0] - top], 10: [rows[1] - top], 11: [1]})

    def _add(self, layer: Layer, inputs: list[str]) -> str:
        return self.result.add(layer.kind, inputs, layer.settings, *layer.weights)
