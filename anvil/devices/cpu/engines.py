"""The CPU's two runtimes. Our compiled loops are the faster; ONNX Runtime runs any other graph.

Note [Checking a translation]: before our loops are trusted with a graph, its first frame is
compared with ONNX Runtime's, and the verdict is cached. After any error or difference, ONNX Runtime
runs the graph. A user's graph is compared whole, once for each size. At 1080p that takes seconds,
so our networks, whose translation is tested at many sizes, are compared on the middle of the frame.
The comparison is in FP32, since in FP16 the least difference can tip a value to its neighbour.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from threading import Lock
from time import perf_counter
from typing import TypeVar

import numpy as np
import onnx
import onnxruntime as ort

from anvil.devices.base import Engine
from anvil.devices.cpu.saturation import signed_kernels_saturate
from anvil.errors import AnvilError, one_line
from anvil.graphs.export import cpu_session, disabled_optimizers, export_key, sized_graph
from anvil.graphs.program import Program, Tensors, shape_of
from anvil.images import to_tensor
from anvil.messages import option
from anvil.models.networks import TIME
from anvil.motion.pair import ms_since
from anvil.quantisation.building import DETAILS, LIMITS, graph_bytes
from anvil.system.cache import cached, digest_of
from anvil.system.code import checked, fingerprint
from anvil.system.heap import on_kept_heap
from anvil.system.machine import processor, usable_memory
from anvil.video.scenes import random_pair

NUMBA_VERSION = version("numba")
T = TypeVar("T")
_SIZES_KEPT = 2
_SAMPLE_SIDES = 128, 192  # every network takes this height and width, since it is traced at them
_TOLERANCE = 1e-3  # a quarter of an 8-bit level


class MemoryGuard(Engine):
    """Refuses a frame that cannot fit. Linux would grant the memory, and then kill the process."""

    def __init__(self, engine: Engine, bytes_per_pixel: float) -> None:
        self._engine, self._bytes_per_pixel = engine, bytes_per_pixel
        self.details, self.limits = engine.details, engine.limits

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        height, width = shape_of(inputs)[2:]
        if (need := width * height * self._bytes_per_pixel) > (room := usable_memory()):
            raise AnvilError(
                f"There is not enough memory: frames of this size need about {need / 1e9:.1f} GB, "
                f"and {room / 1e9:.1f} GB can be had. Use {option('crop')}, or smaller footage."
            )
        return on_kept_heap(lambda: self._engine.run(inputs))


class OnnxEngine(Engine):
    def __init__(self, graph: bytes, disabled: list[str], threads: int, fuses: bool = True) -> None:
        """Unless it `fuses`, quantised layers compute in FP32 between their roundings."""
        super().__init__()
        options = session_options(threads)
        options.add_session_config_entry("session.disable_quant_qdq", "0" if fuses else "1")
        self._session = cpu_session(graph, options, disabled)
        self._outputs = [item.name for item in self._session.get_outputs()]
        notes = self._session.get_modelmeta().custom_metadata_map
        self.limits = LIMITS.validate_json(notes.get("limits", "{}"))
        self.details = {"computed by": "ONNX Runtime"}
        self.details |= DETAILS.validate_json(notes.get("details", "{}"))

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        start = perf_counter()
        results = self._session.run(None, inputs)
        return dict(zip(self._outputs, results, strict=True)), ms_since(start)


def session_options(threads: int) -> ort.SessionOptions:
    """Return settings that let many sessions take turns on the same cores and memory."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if signed_kernels_saturate():  # a user's graph may have them. The setting also turns VNNI off.
        options.add_session_config_entry("session.x64quantprecision", "1")
    # Note [One heap]
    options.enable_mem_pattern = options.enable_mem_reuse = options.enable_cpu_mem_arena = False
    return options


class TranslatingEngine(Engine):
    """Translates the graph for each frame size that it meets. See Note [Checking a translation]."""

    def __init__(self, program: Program, threads: int, precision: str = "fp32") -> None:
        super().__init__()
        self._program, self._threads, self._precision = program, threads, precision
        self._disabled = disabled_optimizers(program)
        self._graph_in = cache(partial(graph_bytes, program))
        self._graph_in(precision)  # so that a graph that cannot be made fails now
        self._engines: dict[tuple[int, ...], Engine] = {}
        self._opening = Lock()

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        with self._opening:
            engine = self._engines.pop(shape := shape_of(inputs), None) or self._open(inputs)
            self._engines = dict([*self._engines.items(), (shape, engine)][-_SIZES_KEPT:])
            self.details |= engine.details
        return engine.run(inputs)

    def _open(self, inputs: Tensors) -> Engine:
        @cache
        def translated(shape: tuple[int, ...], precision: str) -> Engine | str:
            graph = self._graph_in(precision)
            return _or_reason(
                lambda: _NumbaEngine(sized_graph(graph, shape, self._disabled), self._threads)
            )

        def objection() -> bytes:
            engine = translated(shape_of(sample), "fp32")
            reason = engine if isinstance(engine, str) else self._difference(engine, sample)
            return reason.encode()

        sample = inputs if self._program.is_foreign else _middle(inputs)
        code = fingerprint("anvil.devices.cpu"), NUMBA_VERSION, processor()
        key = digest_of(export_key(self._program), shape_of(sample), code)
        verdict = cached("translations", key, checked(objection)).decode()
        result = verdict or translated(shape_of(inputs), self._precision)
        return self._fallback(result, self._precision) if isinstance(result, str) else result

    def _difference(self, engine: Engine, inputs: Tensors) -> str:
        frames = [name for name in inputs if name != TIME]
        if not all(np.ptp(inputs[x], axis=(2, 3)).max() > 0.1 for x in frames):  # flat, or NaN
            height, width = shape_of(inputs)[2:]
            scene = map(to_tensor, random_pair(0, (width, height), 1, 4))
            inputs = inputs | dict(zip(frames, scene, strict=False))
        expected = self._fallback("", "fp32").run(inputs)[0]
        found = _or_reason(lambda: engine.run(inputs)[0])
        if isinstance(found, str):
            return found
        for name, exact in expected.items():
            allowed = _TOLERANCE * np.abs(exact).max(initial=1, where=np.isfinite(exact))
            is_alike = found[name].shape == exact.shape
            if not (is_alike and np.allclose(found[name], exact, 0, allowed, equal_nan=True)):
                return f"its output '{name}' differed from ONNX Runtime's"
        return ""

    def _fallback(self, reason: str, precision: str) -> Engine:
        engine = OnnxEngine(self._graph_in(precision), self._disabled, self._threads)
        engine.details["not by Numba because"] = reason
        return engine


def _or_reason(work: Callable[[], T]) -> T | str:
    try:
        return work()
    except (MemoryError, OSError):  # these say nothing about the graph
        raise
    except Exception as error:
        return one_line(error)


def _middle(inputs: Tensors) -> Tensors:
    sides = zip(shape_of(inputs)[2:], _SAMPLE_SIDES, strict=True)
    rows, columns = (slice(max(side - kept, 0) // 2, (side + kept) // 2) for side, kept in sides)
    return {name: x[..., rows, columns].copy() for name, x in inputs.items()}


class _NumbaEngine(Engine):
    def __init__(self, model: onnx.ModelProto, threads: int) -> None:
        from anvil.devices.cpu.jit.lowering import lower  # Numba is slow to import

        super().__init__()
        self.details = {"computed by": "Numba"}
        self._plan, self._threads = lower(model), threads

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        start = perf_counter()
        return self._plan.run(inputs, self._threads), ms_since(start)
