"""The CPU's two runtimes. ncnn is the faster in FP32; ONNX Runtime runs every other graph."""

import json
import os
from functools import lru_cache
from pathlib import Path
from threading import Lock
from time import perf_counter

import numpy as np
import onnx
import onnxruntime as ort

from anvil.devices.base import Engine
from anvil.devices.cpu.ncnn.lowering import UnsupportedError, lower
from anvil.errors import AnvilError
from anvil.graphs.export import sized_graph
from anvil.graphs.program import Tensors
from anvil.motion.pair import ms_since
from anvil.system.drafts import scratch_folder
from anvil.system.heap import on_kept_heap
from anvil.system.machine import usable_memory

# OpenMP reads this as it loads. Threads that spin make ncnn many times slower on busy cores.
_is_ours = "OMP_WAIT_POLICY" not in os.environ
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
import ncnn  # noqa: E402

if _is_ours:  # torch has an OpenMP of its own
    del os.environ["OMP_WAIT_POLICY"]
_SIZES_KEPT = 2
_NO_MEMORY = -100
NCNN_VERSION: str = ncnn.__version__


class Guarded(Engine):
    """Refuses a frame that cannot fit. Linux would grant the memory, and then kill the process."""

    def __init__(self, engine: Engine, bytes_per_pixel: float) -> None:
        self._engine, self._bytes_per_pixel = engine, bytes_per_pixel
        self.details, self.limits = engine.details, engine.limits

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        height, width = next(iter(inputs.values())).shape[2:]
        if (need := width * height * self._bytes_per_pixel) > (room := usable_memory()):
            raise AnvilError(
                f"There is not enough memory: frames of this size need about {need / 1e9:.1f} GB, "
                f"and {room / 1e9:.1f} GB can be had. Use --crop, or smaller footage."
            )
        return on_kept_heap(lambda: self._engine.run(inputs))


class OnnxEngine(Engine):
    def __init__(self, graph: bytes, disabled: list[str], threads: int) -> None:
        super().__init__()
        self._session = ort.InferenceSession(
            graph, session_options(threads), ["CPUExecutionProvider"], disabled_optimizers=disabled
        )
        self._outputs = [item.name for item in self._session.get_outputs()]
        notes = self._session.get_modelmeta().custom_metadata_map
        self.limits = json.loads(notes.get("limits", "{}"))
        self.details = json.loads(notes.get("details", "{}")) | {"computed by": "ONNX Runtime"}

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        start = perf_counter()
        results = self._session.run(None, inputs)
        return dict(zip(self._outputs, results, strict=True)), ms_since(start)


def session_options(threads: int) -> ort.SessionOptions:
    """Settings for a dozen sessions that take turns on the same cores and the same memory."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.x64quantprecision", "1")  # Note [Unsigned weights]
    # Note [One heap]
    options.enable_mem_pattern = options.enable_mem_reuse = options.enable_cpu_mem_arena = False
    options.log_severity_level = 4  # errors arrive as exceptions
    return options


class Fp32Engine(Engine):
    """Translates the graph for each frame size that it meets."""

    def __init__(self, graph: bytes, disabled: list[str], threads: int) -> None:
        super().__init__()
        self._graph, self._disabled, self._threads = graph, disabled, threads
        self._sized = lru_cache(_SIZES_KEPT)(self._open)
        self._opening = Lock()

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        with self._opening:
            engine = self._sized(next(iter(inputs.values())).shape)
            self.details |= engine.details
        return engine.run(inputs)

    def _open(self, shape: tuple[int, ...]) -> Engine:
        try:
            return _NcnnEngine(sized_graph(self._graph, shape, self._disabled), self._threads)
        except UnsupportedError:
            return OnnxEngine(self._graph, self._disabled, self._threads)


class _NcnnEngine(Engine):
    def __init__(self, model: onnx.ModelProto, threads: int) -> None:
        super().__init__()
        self.details = {"computed by": "ncnn"}
        lowered = lower(model)
        self._inputs, self._outputs = lowered.inputs, lowered.outputs
        self._net = ncnn.Net()
        options = self._net.opt
        options.num_threads = threads
        # On some CPUs ncnn computes in half precision unless it is told not to.
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_packed = options.use_bf16_storage = False
        # A net that is loaded with no allocator makes pools of its own. See Note [One heap].
        options.blob_allocator = options.workspace_allocator = _unused = ncnn.PoolAllocator()
        with scratch_folder() as folder:  # given bytes, it would not keep them alive
            path = Path(folder, "weights.bin")
            path.write_bytes(lowered.weights)
            if self._net.load_param_mem(lowered.text) or self._net.load_model(str(path)):
                raise UnsupportedError
        options.blob_allocator = options.workspace_allocator = None

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        images = {name: np.ascontiguousarray(inputs[name][0]) for name in self._inputs}
        start, outputs = perf_counter(), {}
        with self._net.create_extractor() as extractor:
            for name, image in images.items():
                # A layer that works in place crashes on memory that ncnn does not own.
                extractor.input(self._inputs[name], ncnn.Mat(image).clone())
            for name, blob in self._outputs.items():
                failure, result = extractor.extract(blob)
                if failure:
                    raise MemoryError if failure == _NO_MEMORY else RuntimeError("ncnn failed.")
                outputs[name] = np.asarray(result)[None]
        return outputs, ms_since(start)
