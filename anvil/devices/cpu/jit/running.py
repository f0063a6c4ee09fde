"""A graph as a list of steps on one array, and running it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from anvil.devices.cpu.jit.memory import Tensor, aligned
from anvil.devices.cpu.jit.simd import LANES
from anvil.graphs.program import Tensors
from anvil.images import Floats

_LEAST_SHARE = 200_000
"""Handing fewer values to another thread takes longer than computing them."""


@dataclass(frozen=True)
class Step:
    work: Callable[[Floats, int, int], object]
    """Takes the memory, and does its parts from the first number up to the second."""
    parts: int
    """Rows, tiles or channels, which do not depend on each other."""
    cost: int
    """Roughly the time that it takes, in values copied."""


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    size: int
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]

    def run(self, inputs: Tensors, threads: int) -> Tensors:
        """Several threads may call this at once."""
        memory = aligned(self.size)
        memory[:LANES] = 0
        for name, tensor in self.inputs.items():
            tensor.within(memory)[:] = inputs[name][0]
        with ThreadPoolExecutor(threads) as pool:
            for step in self.steps:
                shares = max(min(threads, step.parts, step.cost // _LEAST_SHARE), 1)
                own, *others = pairwise(step.parts * k // shares for k in range(shares + 1))
                waiting = [pool.submit(partial(step.work, memory), *share) for share in others]
                step.work(memory, *own)
                for share in waiting:
                    share.result()
        return {name: tensor.within(memory)[None].copy() for name, tensor in self.outputs.items()}
