"""A user's code as a graph, which FP16 on a CPU, INT8, the NPUs and the audit need.

Note [Checking a trace]: tracing records one path through the code, and turns whatever passes
through Python or NumPy into a constant. Such a graph still runs, and its error would be taken for
quantisation's. So it is compared with the code itself, once for each frame size.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from torch import Tensor, nn

from anvil.errors import AnvilError, one_line
from anvil.graphs.export import cpu_session, export_key, exported
from anvil.graphs.program import Program
from anvil.methods.user.loading import call, hard_inputs, loaded_module
from anvil.models.networks import Network
from anvil.models.user import UserModule
from anvil.system.cache import cached, digest_of
from anvil.system.code import fingerprint
from anvil.system.usercode.running import UserCodeError, running

_TOLERANCE = 1e-3  # a quarter of an 8-bit level
_STRAY_SHARE = 1e-3
"""A hard threshold in the code may fall the other way at a few pixels."""


class Exportable(nn.Module):
    """Holds every module that the code can reach, so that the exporter sees their weights."""

    def __init__(self, user: UserModule, checkpoint: Path) -> None:
        super().__init__()
        self._made_from, self._loaded = (user, checkpoint), loaded_module(user, checkpoint)
        self.adapter = self._loaded.adapter
        held = set(self.adapter.modules())
        for number, module in enumerate(self._loaded.modules):
            if module not in held:
                self.add_module(f"part{number}", module)
                held.update(module.modules())
        self.training = False

    def forward(self, *inputs: Tensor) -> tuple[Tensor]:
        return self.adapter(*inputs)

    def train(self, mode: bool = True) -> "Exportable":
        """The modules that a function uses stay in the mode in which their owner has them."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A vendor's converter runs in another process, which imports the code for itself."""
        return Exportable, self._made_from


def user_program(network: Network, user: UserModule, checkpoint: Path) -> Program:
    key = digest_of(user.hashes.key, user.checkpoint, fingerprint(__package__), torch.__version__)
    build = partial(Exportable, user, checkpoint)
    facts = False, network.bytes_per_pixel, True, _traced_sides(user)
    return Program(key, build, network.inputs, network.outputs, *facts)


def _traced_sides(user: UserModule) -> tuple[int, int]:
    """An unusual size, since a grid that the code has cached for it would become a constant."""
    unit = math.lcm(user.pad_multiple, 64)
    return 2 * unit, 7 * unit


def check_graph(
    user: UserModule, checkpoint: Path, program: Program, size: tuple[int, int]
) -> None:
    """Say why the code has no graph for inputs of this size. See Note [Checking a trace]."""
    title = user.reference.title

    def objection() -> bytes:
        inputs = hard_inputs((1, 3, *size[::-1]), user.takes_time)
        expected = call(loaded_module(user, checkpoint).adapter, inputs, "cpu", title)
        with _needing_a_graph(title):
            session = cpu_session(exported(program), ort.SessionOptions())
            if lost := inputs.keys() - {item.name for item in session.get_inputs()}:
                return f"its graph ignores the input '{min(lost)}'".encode()
            (found,) = session.run(None, inputs)
        if found.shape == expected.shape:
            is_close = np.isclose(found, expected, 0, _TOLERANCE, equal_nan=True)
            if is_close.mean() >= 1 - _STRAY_SHARE:
                return b""
        return f"at {size[0]}x{size[1]} its graph gives another frame than its code does".encode()

    with running(title):  # before the cache's lock, as every other caller takes the two
        reason = cached("graphs", digest_of("check", export_key(program), size), objection).decode()
    if reason:
        raise AnvilError(
            f"{title} cannot be exported, so it runs only in torch: {reason}. Code is exported "
            "only if it leaves tensors, and their sizes, out of Python's and NumPy's arithmetic."
        )


@contextmanager
def _needing_a_graph(title: str) -> Iterator[None]:
    try:
        with running("Its export"):
            yield
    except UserCodeError as error:
        raise AnvilError(
            f"{title} cannot be exported, so it runs only in torch. {one_line(error)}"
        ) from error
