"""Metrics that compare the features of a network, on any device and at any frame size.

Note [Tiles]: VGG needs 12 GB for a whole 4K frame, so a large frame is embedded in tiles. A tile
has a margin wider than all that a feature can see, and begins at a multiple of the coarsest stride.
The features of its core are therefore those that the whole frame would give.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise, product
from typing import Any

import cv2
import numpy as np

from anvil.devices.base import Device, Engine
from anvil.devices.cuda import TorchDevice
from anvil.graphs.program import Program
from anvil.images import Floats, Image, to_tensor
from evaluation.metrics.base import Judge, Measure
from evaluation.metrics.sharing import Shared
from evaluation.protocol.span import Span

Layer = Any
"""Channels x height x width, as an array or as a tensor on its device."""
Layers = Sequence[Layer]
Sums = Callable[[Layer, Layer], Floats]
"""Takes one part of a layer, of the truth and of a made frame, and returns sums over its pixels."""
VGG_STRIDES = 1, 2, 4, 8, 16
WHOLE_PIXELS, TILE_PIXELS = 2_400_000, 1_500_000
"""A frame above the first size is cut into tiles of at most the second."""
_STRIDE, _MARGIN = 16, 112  # VGG16's last features see 105 pixels each way, with L2 pooling


@dataclass(frozen=True)
class _Cut:
    """A tile along one axis."""

    taken: slice
    core_start: int = 0
    core_end: int | None = None
    """Both count from the start of the tile. None is the edge of the frame."""

    def core(self, stride: int) -> slice:
        return slice(self.core_start // stride, self.core_end and self.core_end // stride)


_Tile = tuple[_Cut, _Cut]
_WHOLE = _Cut(slice(None))


def _cuts(side: int, parts: int) -> list[_Cut]:
    """All have one length, so that an engine is opened for only one size."""
    edges = [side * k // parts // _STRIDE * _STRIDE for k in range(parts)] + [side]
    starts = [max(edge - _MARGIN, 0) for edge in edges[:-1]]
    length = max(min(end + _MARGIN, side) - at for at, end in zip(starts, edges[1:], strict=True))
    length += (side - length) % _STRIDE
    cuts = []
    for wanted, (first, end) in zip(starts, pairwise(edges), strict=True):
        at = min(wanted, side - length)
        cuts.append(_Cut(slice(at, at + length), first - at, end - at if end < side else None))
    return cuts


def _grid(height: int, width: int) -> tuple[list[_Cut], list[_Cut]]:
    rows = columns = 1
    while height * width > WHOLE_PIXELS:
        down, across = _cuts(height, rows), _cuts(width, columns)
        tile_height, tile_width = down[0].taken.stop, across[0].taken.stop
        if tile_height * tile_width <= TILE_PIXELS:
            return down, across
        if tile_height > tile_width:
            rows += 1
        else:
            columns += 1
    return [_WHOLE], [_WHOLE]


@dataclass(frozen=True)
class Embedder:
    embed: Callable[[Image], Layers]
    strides: tuple[int, ...]
    """Of each layer of VGG. Without them, every frame is embedded whole."""
    turn: Callable[[], AbstractContextManager[object]] = nullcontext
    """Held while the device is in use."""

    def measure(self, sums: Sums, score: Callable[[list[Floats]], float]) -> Measure:
        """`score` takes each layer's `sums`, added up over the whole frame."""

        def measure(span: Span) -> Judge:
            tiles = list(product(*self.grid(span.truths[0])))
            truths = [
                [Shared(span, partial(self.features, truth, tile)) for tile in tiles]
                for truth in span.truths
            ]

            def part(made: Image, truth: Shared, tile: _Tile) -> list[Floats]:
                with self.turn():
                    return list(map(sums, truth(), self.features(made, tile)))

            def value(truth: list[Shared], made: Image) -> float:
                return score(_added(map(partial(part, made), truth, tiles)))

            return lambda made: list(map(value, truths, made[1:-1]))

        return measure

    def grid(self, image: Image) -> tuple[list[_Cut], list[_Cut]]:
        return _grid(*image.shape[:2]) if self.strides else ([_WHOLE], [_WHOLE])

    def features(self, image: Image, tile: _Tile) -> Layers:
        """Those of the tile's core."""
        rows, columns = tile
        layers = self.embed(image[rows.taken, columns.taken])
        if rows is _WHOLE:
            return layers
        # Multiplying copies an array and a tensor alike, so that the margins are freed.
        return [
            layer[:, rows.core(stride), columns.core(stride)] * 1
            for layer, stride in zip(layers, self.strides, strict=True)
        ]


def open_embedder(program: Program, device: Device, strides: tuple[int, ...]) -> Embedder:
    """`program` takes an `image`, and returns its layers."""
    if isinstance(device, TorchDevice):
        from evaluation.metrics.features_torch import on_device

        embed, turn = on_device(program, device.torch_name)
        return Embedder(embed, strides, turn)
    return Embedder(partial(_embed, _engine(program, device)), strides)


_engines: dict[tuple[str, Device], Engine] = {}


def _engine(program: Program, device: Device) -> Engine:
    if (program.key, device) not in _engines:
        _engines[program.key, device] = device.open(program, "fp32")
    return _engines[program.key, device]


def _embed(engine: Engine, image: Image) -> Layers:
    return [layer[0] for layer in engine.run({"image": to_tensor(image)})[0].values()]


def _added(parts: Iterable[list[Floats]]) -> list[Floats]:
    return [np.sum(layer, 0) for layer in zip(*parts, strict=True)]


class Comparison:
    """Two frames whose features are gone over to draw a map. One tile of them is held at a time."""

    def __init__(self, embedder: Embedder, truth: Image, made: Image) -> None:
        self._embedder, self._images = embedder, (truth, made)
        self._down, self._across = embedder.grid(truth)
        self._held: tuple[_Tile, list[Layers]] | None = None

    def totals(self, sums: Sums) -> list[Floats]:
        tiles = product(self._down, self._across)
        return _added(list(map(sums, *self._features(tile))) for tile in tiles)

    def picture(self, draw: Callable[[int, Layer, Layer], Floats]) -> Floats:
        """Add up, at the frames' size, what `draw` makes of each layer's number and features."""
        drawn = [
            [list(map(draw, count(), *self._features((rows, columns)))) for columns in self._across]
            for rows in self._down
        ]
        layers = (
            np.block([[tile[number] for tile in row] for row in drawn])
            for number in range(len(drawn[0][0]))
        )
        return np.asarray(sum(cv2.resize(layer, self._images[0].shape[1::-1]) for layer in layers))

    def _features(self, tile: _Tile) -> list[Layers]:
        if self._held is None or self._held[0] != tile:
            self._held = None  # first, so that two tiles are never held
            self._held = tile, [self._embedder.features(image, tile) for image in self._images]
        return self._held[1]
