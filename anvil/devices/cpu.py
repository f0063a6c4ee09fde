"""The CPU, through ONNX Runtime. With its graphs cached it needs no torch."""

import json
from functools import cache
from time import perf_counter
from typing import ClassVar

import onnxruntime as ort

from anvil.devices.base import Arithmetic, Device, Engine
from anvil.graphs import GRAPH_VERSION
from anvil.graphs.building import graph_bytes
from anvil.graphs.export import disabled_optimizers
from anvil.graphs.ranges import PERCENTILE
from anvil.machine import processor, usable_cores
from anvil.pair import ms_since
from anvil.program import Program, Samples, Tensors


class Cpu(Device):
    name = "cpu"
    takes_onnx = True
    precisions: ClassVar = {
        "fp32": Arithmetic("native", "FP32 in ONNX Runtime."),
        "fp16": Arithmetic(
            "emulated",
            "FP16 on a CPU is emulated: weights and activations are rounded to half at each "
            "layer. It has scores but no time.",
            is_timed=False,
        ),
        "int8": Arithmetic(
            "W8A8",
            f"INT8 is static W8A8 with per-channel weights, calibrated at percentile {PERCENTILE}. "
            "Sampling coordinates stay FP32 here, so a flow network may lose more on a phone.",
            is_calibrated=True,
        ),
    }

    def __init__(self, lanes: int = 1) -> None:
        self._lanes = lanes

    @property
    def threads(self) -> int:
        return max(usable_cores() // self._lanes, 1)

    def shared_by(self, lanes: int) -> Device:
        return _shared(lanes)

    def refusal(self) -> str | None:
        return None

    def runtime(self) -> str:
        threads = f"{self.threads} thread" + "s" * (self.threads > 1)
        return f"{processor()}, {threads}, onnxruntime {ort.__version__}, graphs v{GRAPH_VERSION}"

    def open(self, program: Program, precision: str, samples: Samples | None = None) -> Engine:
        return _Session(
            graph_bytes(program, precision, samples), disabled_optimizers(program), self.threads
        )


_shared = cache(Cpu)


class _Session(Engine):
    def __init__(self, graph: bytes, disabled: list[str], threads: int) -> None:
        super().__init__()
        self._session = ort.InferenceSession(
            graph, session_options(threads), ["CPUExecutionProvider"], disabled_optimizers=disabled
        )
        self._outputs = [item.name for item in self._session.get_outputs()]
        notes = self._session.get_modelmeta().custom_metadata_map
        self.limits = json.loads(notes.get("limits", "{}"))
        self.details = json.loads(notes.get("details", "{}"))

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
