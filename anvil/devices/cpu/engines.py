"""The CPU's two runtimes. ncnn is the faster in FP32; ONNX Runtime runs every other graph.

Note [Checking ncnn]: before ncnn is trusted with a graph, its first frame is compared with ONNX
Runtime's, and the verdict is cached. After any error or difference, ONNX Runtime runs the graph. A
user's graph is compared whole, once for each size. At 1080p that takes seconds, so our networks,
whose translation is tested at many sizes, are compared on the middle of the frame.
"""

from functools import cache
from threading import Lock
from time import perf_counter

import numpy as np
import onnx
import onnxruntime as ort

from anvil.devices.base import Engine
from anvil.devices.cpu.ncnn.lowering import lower
from anvil.devices.cpu.ncnn.netfile import UnsupportedError
from anvil.devices.cpu.ncnn.running import NCNN_VERSION, Translation
from anvil.devices.cpu.saturation import signed_kernels_saturate
from anvil.errors import AnvilError, one_line
from anvil.graphs.export import cpu_session, disabled_optimizers, export_key, exported, sized_graph
from anvil.graphs.program import Program, Tensors, shape_of
from anvil.images import to_tensor
from anvil.messages import option
from anvil.models.networks import TIME
from anvil.motion.pair import ms_since
from anvil.quantisation.building import DETAILS, LIMITS
from anvil.system.cache import cached, digest_of
from anvil.system.code import checked, fingerprint
from anvil.system.heap import on_kept_heap
from anvil.system.machine import processor, usable_memory
from anvil.video.scenes import random_pair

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


class Fp32Engine(Engine):
    """Translates the graph for each frame size that it meets. See Note [Checking ncnn]."""

    def __init__(self, program: Program, threads: int) -> None:
        super().__init__()
        self._program, self._threads = program, threads
        self._graph, self._disabled = exported(program), disabled_optimizers(program)
        self._engines: dict[tuple[int, ...], Engine] = {}
        self._opening = Lock()

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        with self._opening:
            engine = self._engines.pop(shape := shape_of(inputs), None) or self._open(inputs)
            self._engines = dict([*self._engines.items(), (shape, engine)][-_SIZES_KEPT:])
            self.details |= engine.details
        try:
            return engine.run(inputs)
        except UnsupportedError as error:
            self._engines[shape] = self._fallback(one_line(error))
            return self.run(inputs)

    def _open(self, inputs: Tensors) -> Engine:
        @cache
        def translated(shape: tuple[int, ...]) -> Engine | str:
            try:
                return _NcnnEngine(sized_graph(self._graph, shape, self._disabled), self._threads)
            except (MemoryError, OSError):  # these say nothing about the graph
                raise
            except Exception as error:
                return one_line(error)

        def objection() -> bytes:
            engine = translated(shape_of(sample))
            reason = engine if isinstance(engine, str) else self._difference(engine, sample)
            return reason.encode()

        sample = inputs if self._program.is_foreign else _middle(inputs)
        code = fingerprint("anvil.devices.cpu"), NCNN_VERSION, processor()
        key = digest_of(export_key(self._program), shape_of(sample), code)
        result = cached("ncnn", key, checked(objection)).decode() or translated(shape_of(inputs))
        return self._fallback(result) if isinstance(result, str) else result

    def _difference(self, engine: Engine, inputs: Tensors) -> str:
        frames = [name for name in inputs if name != TIME]
        if not all(np.ptp(inputs[x], axis=(2, 3)).max() > 0.1 for x in frames):  # flat, or NaN
            height, width = shape_of(inputs)[2:]
            scene = map(to_tensor, random_pair(0, (width, height), 1, 4))
            inputs = inputs | dict(zip(frames, scene, strict=False))
        expected = self._fallback("").run(inputs)[0]
        try:
            found = engine.run(inputs)[0]
        except UnsupportedError as error:
            return one_line(error)
        for name, exact in expected.items():
            allowed = _TOLERANCE * np.abs(exact).max(initial=1, where=np.isfinite(exact))
            is_alike = found[name].shape == exact.shape
            if not (is_alike and np.allclose(found[name], exact, 0, allowed, equal_nan=True)):
                return f"its output '{name}' differed from ONNX Runtime's"
        return ""

    def _fallback(self, reason: str) -> Engine:
        engine = OnnxEngine(self._graph, self._disabled, self._threads)
        engine.details["not by ncnn because"] = reason
        return engine


def _middle(inputs: Tensors) -> Tensors:
    sides = zip(shape_of(inputs)[2:], _SAMPLE_SIDES, strict=True)
    rows, columns = (slice(max(side - kept, 0) // 2, (side + kept) // 2) for side, kept in sides)
    return {name: x[..., rows, columns].copy() for name, x in inputs.items()}


class _NcnnEngine(Engine):
    def __init__(self, model: onnx.ModelProto, threads: int) -> None:
        super().__init__()
        self.details = {"computed by": "ncnn"}
        self._translation = Translation(lower(model), threads)

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        start = perf_counter()
        return self._translation.run(inputs), ms_since(start)
