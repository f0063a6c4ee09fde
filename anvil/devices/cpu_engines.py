"""The CPU's two runtimes. ncnn is the faster in FP32; ONNX Runtime runs every other graph."""

import json
import tempfile
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock
from time import perf_counter

import ncnn
import numpy as np
import onnx
import onnxruntime as ort

from anvil.devices.base import Engine
from anvil.graphs.export import sized_graph
from anvil.graphs.winograd.lowering import UnsupportedError, lower
from anvil.pair import ms_since
from anvil.program import Tensors

_SIZES_KEPT = 2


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
    _share_one_arena()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.x64quantprecision", "1")  # Note [Unsigned weights]
    # A memory pattern is one more large block per session, faulted in during its second frame.
    options.enable_mem_pattern = False
    options.log_severity_level = 4  # errors arrive as exceptions
    return options


@cache
def _share_one_arena() -> None:
    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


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
        with tempfile.TemporaryDirectory() as folder:  # given bytes, it would not keep them alive
            path = Path(folder, "weights.bin")
            path.write_bytes(lowered.weights)
            if self._net.load_param_mem(lowered.text) or self._net.load_model(str(path)):
                raise UnsupportedError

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


_NO_MEMORY = -100
