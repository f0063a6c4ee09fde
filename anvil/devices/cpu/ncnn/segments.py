"""Cutting a net into segments, of which the large ones run a tile at a time.

Note [Tiled segments]: on a whole frame, a layer spends most of its time waiting for memory, and a
Winograd convolution holds five times its tensor. So a few layers that look only at nearby pixels
are run together on a tile that fits in the CPU's cache. A tile is cut out with a halo, which its
convolutions use up instead of padding. What lies outside the frame is set to zero before each of
them, so the result is that of the whole frame.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import product
from math import lcm
from typing import Any

from anvil.devices.cpu.ncnn.netfile import Layer, NetFile, Setting, Sides

_TILE_PIXELS, _TILE_CHANNELS = 4500, 96
"""Thinner layers get larger tiles, to spare Python's work on each. So do wider ones, whose kernels
are read again for each tile."""
_LEAST_PIXELS = 24_000
"""A smaller tensor stays whole."""
_MOST_HALO, _MOST_WIDE_HALO = 4, 2
"""Neighbouring tiles both compute their halos, so a long chain is cut into several segments."""
_WINOGRAD_SIDE = 4
_ASPECT = 1.5
"""Tiles are wide, because a row lies together in memory."""
_CLASHING_WIDTH = 32
"""Rows that are a multiple of this compete for the same lines of the cache, and cost 15% more."""
_PIXELWISE = {
    "BatchNorm",
    "BinaryOp",
    "Clip",
    "Concat",
    "GridSample",
    "PReLU",
    "ReLU",
    "Sigmoid",
    "UnaryOp",
}
_PAD = 4
_CALLER = ""
"""Reads the outputs."""
_ALL = slice(None)
Tile = tuple[range, range]
"""Its rows and columns."""
Halo = tuple[int, int]
"""Pixels before a tile and after it, along each axis."""


@dataclass(frozen=True)
class _Reach:
    side: int = 1
    stride: int = 1
    pad: int = 0
    growth: int = 1

    @property
    def resizes(self) -> bool:
        return self.stride != self.growth

    def source(self, halo: Halo) -> Halo:
        """Return the halo that the input needs, for the output to have this one."""
        before, after = (side // self.growth * self.stride for side in halo)
        return before + self.pad, after + self.side - self.pad - self.stride


@dataclass(frozen=True)
class Cut:
    """Where one tile's part of a tensor lies."""

    sides: Sides
    in_whole: tuple[Any, ...]
    in_part: tuple[Any, ...]
    """Both index the pixels that the part and the tensor share."""
    crosses_edge: bool


@dataclass(frozen=True)
class Window:
    """The part of a tensor that a tile holds."""

    tensor: str
    sides: Sides
    """Of the whole tensor. A side of 1 is broadcast."""
    halo: Halo = 0, 0
    stride: int = 1
    growth: int = 1

    def cut(self, tile: Tile) -> Cut:
        lengths, inside, place = [], [], []
        for core, side in zip(tile, self.sides, strict=True):
            start, stop = (edge * self.stride // self.growth for edge in (core.start, core.stop))
            start, stop = (start - self.halo[0], stop + self.halo[1]) if side > 1 else (0, 1)
            first = max(start, 0)
            end = max(min(stop, side), first)
            lengths.append(stop - start)
            inside.append(slice(first, end))
            place.append(slice(first - start, end - start))
        crosses = any(p.stop - p.start < n for p, n in zip(place, lengths, strict=True))
        return Cut((lengths[0], lengths[1]), (..., *inside, _ALL), (..., *place, _ALL), crosses)


@dataclass
class Segment:
    file: NetFile = field(default_factory=NetFile)
    wholes: dict[str, str] = field(default_factory=dict)
    """The tensors that it takes uncut. Like the rest, they are by their names in `file`."""
    inputs: dict[str, Window] = field(default_factory=dict)
    outputs: dict[str, Window] = field(default_factory=dict)
    padded: dict[str, Window] = field(default_factory=dict)
    """What convolutions read inside the segment, in order."""
    tiles: list[Tile] = field(default_factory=list)
    """A segment without them runs once, on whole tensors."""


def _reach(layer: Layer) -> _Reach | None:
    """Return which input pixels a layer reads for each output pixel, or None if it may read any."""
    settings = layer.settings
    match layer.kind, settings.get(0), settings.get(1), settings.get(3), settings.get(_PAD):
        case "Convolution" | "ConvolutionDepthWise", _, int(side), int(stride), int(pad):
            return _Reach(side, stride, pad) if side - stride >= pad else None
        case "Deconvolution", _, int(side), stride, 0 if side == stride:
            return _Reach(growth=side)
        case "PixelShuffle", int(factor), _, _, _:
            return _Reach(growth=factor)
        case ("Reduction", _, _, [0], _) | ("Padding", None, None, None, None):  # of channels
            return _Reach()
    return _Reach() if layer.kind in _PIXELWISE or settings.get(11) == [0] else None


def _warped(layer: Layer) -> str | None:
    """The input that it needs whole, even for a tile."""
    return layer.inputs[0] if layer.kind == "GridSample" else None


def in_segments(file: NetFile, outputs: list[str]) -> list[Segment]:
    """Return the segments in running order. The net's inputs and outputs keep their names."""
    return _Cutter(file, outputs).segments()


class _Cutter:
    def __init__(self, file: NetFile, outputs: list[str]) -> None:
        self.layers, self.sizes = file.needed_for(outputs), dict(file.sizes)
        self.readers = defaultdict(set, {name: {_CALLER} for name in outputs})
        self.reaches: dict[str, _Reach] = {}
        """Of the layers that may run in tiles."""
        for name, layer in self.layers.items():
            for item in layer.inputs:
                self.readers[item].add(name)
            if (reach := _reach(layer)) and all(item in self.sizes for item in layer.inputs):
                first = self.sizes[layer.inputs[0]]
                grown = first[0] * reach.growth, first[1] * reach.growth
                height, width = self.sizes.setdefault(name, grown)
                if height * width >= _LEAST_PIXELS and min(*first, height, width) > 1:
                    self.reaches[name] = reach

    def segments(self) -> list[Segment]:
        groups: list[tuple[bool, list[str]]] = []
        for chain in self._chains():
            # Without a convolution, copying the tiles would cost more than it saves.
            is_tiled = chain[0] in self.reaches and bool(self._widths(chain))
            if groups and not (is_tiled or groups[-1][0]):
                groups[-1][1].extend(chain)
            else:
                groups.append((is_tiled, chain))
        return [(self._tiled if is_tiled else self._whole)(chain) for is_tiled, chain in groups]

    def _joins(self, item: str, name: str) -> bool:
        """Whether a layer can take this input from its own tile."""
        is_local = item in self.reaches and name in self.reaches
        return is_local and not self.reaches[name].resizes and item != _warped(self.layers[name])

    def _turns(self) -> dict[str, int]:
        """Number the layers, so that each reads only from its own tile and from earlier turns."""
        turns: dict[str, int] = {}
        halos: dict[str, int] = {}  # used up so far, for the layers that follow a convolution
        for name, layer in self.layers.items():
            turn = max((turns[x] + (not self._joins(x, name)) for x in layer.inputs), default=0)
            before = [halos[x] for x in layer.inputs if turns[x] == turn and x in halos]
            reach = self.reaches.get(name, _Reach())
            if before or reach.side > 1:
                own = 0 if reach.resizes else reach.side // 2
                halos[name] = max(before, default=0) + own
                is_wide = own and len(layer.weights[-1]) >= _TILE_CHANNELS
                if own and before and halos[name] > (_MOST_WIDE_HALO if is_wide else _MOST_HALO):
                    turn, halos[name] = turn + 1, own
            turns[name] = turn
        for name in reversed(self.reaches):  # the others wait for their readers, to share tiles
            if name not in halos and (readers := self.readers[name] - {_CALLER}):
                turns[name] = min(turns[x] - (not self._joins(name, x)) for x in readers)
        return turns

    def _chains(self) -> list[list[str]]:
        """Group the layers that share tiles, and order the groups for running."""
        turns = self._turns()
        chains: dict[str, list[str]] = {}
        for name, layer in self.layers.items():
            if layer.kind != "Input":
                joined = {y for x in layer.inputs if turns[x] == turns[name] for y in chains[x]}
                chain = [*filter(joined.__contains__, chains), name]
                chains |= dict.fromkeys(chain, chain)
        ordered: dict[str, list[str]] = {}

        def visit(name: str) -> None:  # depth first, so that few tensors wait for their readers
            if name in chains and (chain := chains[name])[0] not in ordered:
                for item in (x for y in chain for x in self.layers[y].inputs if x not in chain):
                    visit(item)
                ordered[chain[0]] = chain

        for name in chains:
            visit(name)
        return list(ordered.values())

    def _widths(self, chain: list[str]) -> list[int]:
        """The channels that each of its convolutions makes."""
        return [len(self.layers[name].weights[-1]) for name in chain if self.reaches[name].side > 1]

    def _ends(self, chain: list[str]) -> list[str]:
        return [name for name in chain if not self.readers[name].issubset(chain)]

    def _window(self, name: str, halo: Halo = (0, 0), reach: _Reach | None = None) -> Window:
        reach = reach or _Reach()
        return Window(name, self.sizes.get(name, (0, 0)), halo, reach.stride, reach.growth)

    def _whole_input(self, segment: Segment, name: str) -> str:
        blob = segment.file.add("Input", [], {})
        segment.wholes[blob] = name
        return blob

    def _whole(self, chain: list[str]) -> Segment:
        segment, names = Segment(), {}
        for name in chain:
            layer = self.layers[name]
            for item in (item for item in layer.inputs if item not in names):
                names[item] = self._whole_input(segment, item)
            names[name] = segment.file.append(layer, [names[item] for item in layer.inputs])
        segment.outputs = {names[name]: self._window(name) for name in self._ends(chain)}
        return segment

    def _tiled(self, chain: list[str]) -> Segment:
        segment, ends = Segment(), self._ends(chain)
        halos: dict[str, Halo] = defaultdict(lambda: (0, 0))
        for name in reversed(chain):
            reach = self.reaches[name]
            before, after = (side + -side % reach.growth for side in halos[name])
            halos[name] = before, after
            for item in self.layers[name].inputs:
                needed = reach.source(halos[name])
                halos[item] = max(halos[item][0], needed[0]), max(halos[item][1], needed[1])
        names: dict[str, str] = {}

        def with_halo(name: str, halo: Halo, reach: _Reach | None = None) -> str:
            if name not in names:
                blob = segment.file.add("Input", [], {})
                segment.inputs[blob] = self._window(name, halo, reach)
                return blob
            if halo == halos[name]:
                return names[name]
            before, after = (had - kept for had, kept in zip(halos[name], halo, strict=True))
            margins: dict[int, Setting] = {0: before, 1: before, 6: after, 7: after}
            return segment.file.add("Crop", [names[name]], margins | dict.fromkeys((3, 4, 5), -233))

        for name in chain:
            layer, reach = self.layers[name], self.reaches[name]
            halo = reach.source(halos[name])
            inputs = [
                self._whole_input(segment, x) if x == _warped(layer) else with_halo(x, halo, reach)
                for x in layer.inputs
            ]
            if reach.pad:
                layer = replace(layer, settings=layer.settings | {_PAD: 0})
                if layer.inputs[0] in names:
                    inputs = [segment.file.add("Split", inputs, {})]  # no other layer reads this
                    segment.padded[inputs[0]] = self._window(layer.inputs[0], halo)
            names[name] = segment.file.append(layer, inputs)
        segment.outputs = {names[name]: self._window(name, halos[name]) for name in ends}
        step = lcm(_WINOGRAD_SIDE, *(self.reaches[name].growth for name in chain))
        height, width = (max(self.sizes[name][axis] for name in ends) for axis in (0, 1))
        ratio = max(self._widths(chain)) / _TILE_CHANNELS
        pixels = _TILE_PIXELS * max(ratio**-0.5, ratio)
        segment.tiles = _tiles(height, width, pixels, step)
        return segment


def _tiles(height: int, width: int, pixels: float, step: int) -> list[Tile]:
    def length(side: int, wanted: float) -> int:
        return -(-side // (max(round(side / wanted), 1) * step)) * step

    def cuts(side: int, length: int) -> list[range]:
        end = side + -side % step
        return [range(start, min(start + length, end)) for start in range(0, side, length)]

    tall = length(height, (pixels / _ASPECT) ** 0.5)
    wide = length(width, pixels / tall)
    if (short := -wide % _CLASHING_WIDTH) <= 2 * _MOST_HALO:
        wide += (short // step + 1) * step
    return list(product(cuts(height, tall), cuts(width, wide)))
