"""The file that an NPU runs, and how to feed it."""

import math
from dataclasses import dataclass, field

import numpy as np
from pydantic import TypeAdapter

from anvil.images import Floats

CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


@dataclass(frozen=True)
class Edge:
    """An input or an output: 1 x height x width x channels, little-endian, with no header."""

    name: str
    tensor: str
    """The tensor's name inside the file."""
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
        ends, scale = np.iinfo(self.dtype), self.scale or 1
        return (ends.min - self.zero_point) * scale, (ends.max - self.zero_point) * scale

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


_HEADER = TypeAdapter(tuple[list[Edge], list[Edge], dict[str, list[str]]])


@dataclass(frozen=True)
class Deployable:
    data: bytes
    inputs: list[Edge]
    outputs: list[Edge]
    """The inputs and the outputs are in the file's order."""
    details: dict[str, list[str]] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        return _HEADER.dump_json((self.inputs, self.outputs, self.details)) + b"\n" + self.data

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Deployable":
        header, _, data = stored.partition(b"\n")
        return cls(data, *_HEADER.validate_json(header))
