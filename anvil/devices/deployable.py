"""The file that an NPU runs, and how to feed it."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from anvil.graphs import GRAPH_VERSION
from anvil.images import Floats
from anvil.system.cache import cached, digest_of

COMPILED_VERSION = 1
"""Part of every compiled file's key and of its scores'. Raise it when any would change."""
CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


@dataclass(frozen=True)
class Edge:
    """An input or an output: 1 x height x width x channels, little-endian, with no header."""

    name: str
    tensor: str
    """Its name inside the file."""
    shape: list[int]
    dtype: str
    scale: float | None = None
    zero_point: int = 0
    """An integer stands for `(integer - zero_point) * scale`."""

    @property
    def byte_count(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def limits(self) -> tuple[float, float]:
        assert self.scale
        ends = np.iinfo(self.dtype)
        return (ends.min - self.zero_point) * self.scale, (ends.max - self.zero_point) * self.scale

    def encode(self, planes: Floats) -> bytes:
        values = planes
        if self.scale:
            ends = np.iinfo(self.dtype)
            levels = np.rint(planes / np.float32(self.scale)) + self.zero_point
            values = levels.clip(ends.min, ends.max)
        return values.astype(self.dtype, copy=False).transpose(CHANNELS_LAST).tobytes()

    def array(self, raw: bytes) -> Floats:
        return np.frombuffer(raw, self.dtype).reshape(self.shape)

    def decode(self, raw: bytes) -> Floats:
        planes = self.array(raw).transpose(CHANNELS_FIRST).astype(np.float32, order="C")
        return (planes - self.zero_point) * np.float32(self.scale) if self.scale else planes


@dataclass(frozen=True)
class Deployable:
    data: bytes
    inputs: list[Edge]
    outputs: list[Edge]
    """Both in the file's order."""
    details: dict[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        edges = [list(map(asdict, side)) for side in (self.inputs, self.outputs)]
        return json.dumps([*edges, self.details]).encode() + b"\n" + self.data

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Deployable":
        header, _, data = stored.partition(b"\n")
        inputs, outputs, details = json.loads(header)
        return cls(data, [Edge(**e) for e in inputs], [Edge(**e) for e in outputs], details)


def compiled_once(make: Callable[[], Deployable], *depends_on: object) -> Deployable:
    key = digest_of(GRAPH_VERSION, COMPILED_VERSION, *depends_on)
    return Deployable.from_bytes(cached("compiled", key, lambda: make().to_bytes()))
