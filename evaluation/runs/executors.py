"""Executors carry out a run's tasks. This file has their interface, and the one made of threads.

Note [Workers]: x264, PNG and much of each network use one core, however many there are. So several
frames are worked on at once, each by a worker with its share of the cores. The share depends only
on the machine and the frame size, so that the times of one table can be compared with each other.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from anvil.devices.base import Device
from anvil.devices.cuda import TorchDevice
from anvil.system.cancellation import in_this_context
from anvil.system.heap import Ceiling
from anvil.system.machine import total_memory, usable_cores
from evaluation.records.request import Size
from evaluation.runs.scorer import Outcome, Scorer, Task

_PIXELS_IN_HAND = 2 * 2048 * 1088
"""Of all workers together. This bounds memory."""
_BYTES_PER_PIXEL = 1500
"""What a worker may take, with room left for the rest of the machine."""
_RESIDENT_PER_PIXEL, _LEAST_CEILING = 1000, 3.2e9
_LIGHTER_WITH_A_GPU = 4


class Executor(ABC):
    width: int
    """How many pieces of work it has in hand at once."""

    @abstractmethod
    def submit(self, tasks: list[Task]) -> list[Future[list[Outcome]]]:
        """Start on tasks that may share spans."""

    @abstractmethod
    def stop(self) -> None:
        """Drop what has not begun. Nothing works for this executor once it returns."""


def memory_ceiling(sizes: Iterable[Size]) -> Ceiling:
    pixels = max((width * height for width, height in sizes), default=0)
    return Ceiling(max(pixels * _RESIDENT_PER_PIXEL, _LEAST_CEILING))


def cpu_workers(size: Size) -> int:
    in_hand = min(_PIXELS_IN_HAND, total_memory() // _BYTES_PER_PIXEL)
    most, cores = max(in_hand // (size[0] * size[1]), 1), usable_cores()
    return cores // -(-cores // most)


class ThreadExecutor(Executor):
    """Threads of this process."""

    def __init__(self, workers: int, metric_device: Device, devices: list[Device]) -> None:
        if all(isinstance(device, TorchDevice) for device in [metric_device, *devices]):
            self.width = min(usable_cores(), _LIGHTER_WITH_A_GPU * workers)
        else:  # a worker that waits for a phone uses no core
            self.width = workers + sum(device.is_phone for device in devices)
        self._scorer = Scorer(metric_device.shared_by(workers))
        self._pool = ThreadPoolExecutor(self.width, "worker")
        self._failed: set[tuple[int, Size]] = set()

    def submit(self, tasks: list[Task]) -> list[Future[list[Outcome]]]:
        return [
            self._pool.submit(in_this_context(partial(self._carry_out, task))) for task in tasks
        ]

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _carry_out(self, task: Task) -> list[Outcome]:
        if (task.candidate, task.size) in self._failed:  # a hung phone is waited for only once
            return []
        outcome = self._scorer.carry_out(task)
        if outcome.error:
            self._failed.add((task.candidate, task.size))
        return [outcome]
