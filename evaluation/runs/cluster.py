"""Spreading a run's tasks over a Ray cluster. Workers are sent all they need: no disk is shared.

Footage is read, and scores are stored, only by the process that started the run. A task that is
tried again after its worker died therefore cannot lose a row or add one twice.
"""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from anvil.devices import find_device
from anvil.devices.base import Device
from anvil.devices.cuda import TorchDevice
from anvil.errors import AnvilError, one_line
from anvil.methods import Method
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from anvil.quantisation.calibration import Calibration
from anvil.system.cache import digest_of, file_sha256, writable_folder
from anvil.system.distribution import install_command, release
from anvil.system.drafts import write_whole
from anvil.system.heap import keep_freed_memory
from anvil.weights import Weights
from anvil.weights.side_files import whole_bytes, whole_sha256
from evaluation.protocol.provenance import code_hash
from evaluation.runs.executors import Executor
from evaluation.runs.scorer import Outcome, Scorer, Task

_RETRIES = 5
_CONNECT_SECONDS = 5
_BYTES_PER_PIXEL = 900
"""What Ray sets aside for a task, so that a node with many cores is not given too many."""


def check_address(address: str | None) -> None:
    """Ray would try a wrong address for many minutes."""
    if address is None:
        return
    if find_spec("ray") is None:
        raise AnvilError(f"A cluster needs Ray. Run: {install_command('cluster')}")
    try:
        place = urlsplit(f"//{address}")
        if not (place.hostname and place.port):
            raise ValueError("write it as HOST:PORT")
        socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise AnvilError(f"No Ray cluster answers at {address} ({error}).") from error


class Cluster:
    workers = sys.maxsize
    """Each task has one core, whatever its node."""

    def executor(self, metric_device: Device, devices: list[Device]) -> Executor:
        if phone := next((device for device in devices if device.is_phone), None):
            raise AnvilError(f"{phone.name} is attached to this machine: run it without a cluster.")
        return _RayExecutor(metric_device)


@contextmanager
def joined(address: str) -> Iterator[Cluster]:
    check_address(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except ray.exceptions.AuthenticationError as error:
        raise AnvilError(
            f"The cluster {address} cannot be joined, because this machine lacks its token. Copy "
            "~/.ray/auth_token from the head node to the same place here. If the cluster was "
            "started with RAY_AUTH_MODE=disabled, set that here too."
        ) from error
    except Exception as error:
        raise AnvilError(f"The cluster {address} cannot be joined. {one_line(error)}") from error
    try:
        if callable(on_sigterm) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's would exit with the run unfinished
        yield Cluster()
    finally:
        ray.shutdown()


@dataclass(frozen=True)
class _File:
    sha256: str
    suffix: str
    contents: Any
    """A reference into Ray's store, which a node follows only if it lacks the file."""

    def landed(self) -> Path:
        import ray

        path = writable_folder("received") / f"{self.sha256}{self.suffix}"
        if not path.exists() or file_sha256(path) != self.sha256:
            write_whole(path, ray.get(self.contents))
        return path


@dataclass(frozen=True)
class _Packed:
    """An interpolator, for another machine."""

    key: str
    runtime: str
    method: Method
    precision: str
    device: tuple[str, str]
    weights: tuple[Weights, _File] | None
    calibration: Calibration | None

    def unpacked(self) -> Interpolator:
        weights = self.weights and replace(self.weights[0], path=self.weights[1].landed())
        device = find_device(*self.device).shared_by(Cluster.workers)
        return Interpolator(self.method, weights, self.precision, device, self.calibration)


@dataclass(frozen=True)
class _Parcel:
    release: str
    tasks: list[tuple[Task, _Packed | None]]
    metric_device: str
    metric_files: dict[str, _File]


class _RayExecutor(Executor):
    def __init__(self, metric_device: Device) -> None:
        import ray

        self._metric_device = metric_device
        self._gpus = int(isinstance(metric_device, TorchDevice))
        self._remote = ray.remote(max_calls=0, max_retries=_RETRIES)(_carry_out)
        self._packed: dict[int, _Packed] = {}
        self._files: dict[Path, _File] = {}
        self._metric_files: dict[str, _File] = {}
        self._sent: dict[Future[list[Outcome]], Any] = {}
        slots = ray.cluster_resources().get("GPU" if self._gpus else "CPU", 0)
        if slots < 1:
            raise AnvilError(f"The cluster has no {'GPU' if self._gpus else 'CPU'} to give.")
        self.width = int(slots)

    def submit(self, tasks: list[Task]) -> list[Future[list[Outcome]]]:
        """One span's tasks stay together, and so share its vectors and its features."""
        import ray

        if not tasks:
            return []
        for metric in {metric for task in tasks for metric in task.items[0].metrics}:
            if metric.fetch and metric.column not in self._metric_files:
                self._metric_files[metric.column] = self._file(metric.fetch())
        packed = [(replace(task, interpolator=None), self._pack(task)) for task in tasks]
        parcel = _Parcel(_software(), packed, self._metric_device.name, self._metric_files)
        width, height = tasks[0].size
        largest = max(node["Resources"].get("memory", 0) for node in ray.nodes())
        memory = min(width * height * _BYTES_PER_PIXEL, largest)
        reference = self._remote.options(num_gpus=self._gpus, memory=memory).remote(parcel)
        self._sent = {future: sent for future, sent in self._sent.items() if not future.done()}
        future: Future[list[Outcome]] = reference.future()
        self._sent[future] = reference
        return [future]

    def stop(self) -> None:
        import ray

        for future, reference in self._sent.items():
            if not future.done():
                ray.cancel(reference)

    def _pack(self, task: Task) -> _Packed | None:
        import ray

        if (local := task.interpolator) and task.candidate not in self._packed:
            weights = (local.weights, self._file(local.weights.path)) if local.weights else None
            if footage := local.footage if local.arithmetic.is_calibrated else None:
                frames = ray.put([(pair.first, pair.last) for pair in footage.pairs()])
                footage = replace(footage, pairs=partial(_fetched_pairs, frames))
            device = local.device.name, local.device.soc
            key = digest_of(local.key(task.size), local.method.network)
            self._packed[task.candidate] = _Packed(
                key, local.runtime, local.method, local.precision, device, weights, footage
            )
        return self._packed.get(task.candidate)

    def _file(self, path: Path) -> _File:
        import ray

        if path not in self._files:
            self._files[path] = _File(whole_sha256(path), path.suffix, ray.put(whole_bytes(path)))
        return self._files[path]


def _fetched_pairs(reference: Any) -> Iterator[Pair]:
    import ray

    return (Pair(first, last) for first, last in ray.get(reference))


# Ray gives each job workers of its own, so these last for one run.
_interpolators: dict[str, Interpolator] = {}
_scorers: dict[str, Scorer] = {}


def _software() -> str:
    """Keys are made on this machine and hold its code, so every node must run the same."""
    return f"{release()} (code {code_hash()})"


def _carry_out(parcel: _Parcel) -> list[Outcome]:
    if _software() != parcel.release:
        raise AnvilError(f"A node has anvil-eval {_software()}, and this machine {parcel.release}.")
    keep_freed_memory()
    files = parcel.metric_files
    if (name := digest_of(parcel.metric_device, sorted(files))) not in _scorers:
        device = find_device(parcel.metric_device).shared_by(Cluster.workers)
        _scorers[name] = Scorer(device, {column: file.landed() for column, file in files.items()})
    return [_outcome(_scorers[name], task, packed) for task, packed in parcel.tasks]


def _outcome(scorer: Scorer, task: Task, packed: _Packed | None) -> Outcome:
    if packed is None:
        return scorer.carry_out(task)
    if packed.key not in _interpolators:
        try:
            _interpolators[packed.key] = packed.unpacked()
        except AnvilError as error:
            return Outcome(
                task.candidate, task.size, error=f"On a node of the cluster: {one_line(error)}"
            )
    interpolator = _interpolators[packed.key]
    outcome = scorer.carry_out(replace(task, interpolator=interpolator))
    if packed.method.network:
        outcome.details["cluster nodes"] = [interpolator.runtime]
    if interpolator.runtime != packed.runtime:  # never to be reused as this machine's own
        for row in outcome.rows:
            row.score.key = digest_of(row.score.key, interpolator.runtime)
    return outcome
