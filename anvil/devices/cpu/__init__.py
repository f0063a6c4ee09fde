"""The CPU. With its graphs cached it needs no torch."""

from functools import cache
from typing import ClassVar

import onnx
import onnxruntime as ort

from anvil.devices.base import NATIVE, Arithmetic, Device, Engine
from anvil.devices.cpu.engines import NUMBA_VERSION, MemoryGuard, OnnxEngine, TranslatingEngine
from anvil.devices.cpu.saturation import signed_kernels_saturate
from anvil.graphs.export import disabled_optimizers
from anvil.graphs.prelu import without_prelu
from anvil.graphs.program import Program, Samples
from anvil.quantisation.building import graph_bytes
from anvil.quantisation.int8 import sign_kernels
from anvil.quantisation.ranges import PERCENTILE
from anvil.quantisation.schemes import parse_scheme
from anvil.system.machine import processor, usable_cores

_EMULATION_COST = 1.5
"""Emulating a precision takes this much more memory, for its extra copies of each tensor."""


class Cpu(Device):
    name = torch_name = "cpu"
    takes_onnx = True
    precisions: ClassVar = {
        "fp32": Arithmetic(NATIVE, "FP32 on the CPU."),
        "fp16": Arithmetic(
            "emulated",
            "FP16 on a CPU is emulated: weights and activations are rounded to half at each "
            "layer. It has scores but no time.",
            is_timed=False,
            qualifier="emulated",
        ),
        "int8": Arithmetic(
            "W8A8",
            f"INT8 is static W8A8 with per-channel weights, calibrated at percentile {PERCENTILE}. "
            "Sampling coordinates stay FP32 here, so a flow network may lose more on a phone.",
            is_calibrated=True,
        ),
        "w8a16": Arithmetic(
            "emulated W8A16",
            "W8A16 on a CPU is emulated: weights are rounded to 8 bits and activations to 16, and "
            "each layer then computes in FP32. It has scores but no time. Sampling coordinates "
            "stay FP32 here, so a flow network may lose more on a phone.",
            is_timed=False,
            is_calibrated=True,
            qualifier="emulated",
        ),
    }

    def __init__(self, workers: int = 1) -> None:
        self.threads = max(usable_cores() // workers, 1)

    def shared_by(self, workers: int) -> Device:
        return _shared(workers)

    def refusal(self) -> str | None:
        return None

    def runtime(self) -> str:
        threads = f"{self.threads} threads" if self.threads > 1 else "1 thread"
        software = f"numba {NUMBA_VERSION}, onnxruntime {ort.__version__}"
        return f"{processor()}, {threads}, {software}"

    def open(self, program: Program, precision: str, samples: Samples | None = None) -> Engine:
        need: float = program.bytes_per_pixel
        if not self.arithmetic(precision).is_timed:
            need *= _EMULATION_COST
        if precision == "fp32" or (precision == "fp16" and not program.is_foreign):
            return MemoryGuard(TranslatingEngine(program, self.threads, precision), need)
        model = without_prelu(onnx.load_from_string(graph_bytes(program, precision, samples)))
        fuses = not parse_scheme(precision).is_wide  # it has integer kernels for 8 bits only
        if samples and fuses and not signed_kernels_saturate():
            sign_kernels(model)
        graph = model.SerializeToString()
        engine = OnnxEngine(graph, disabled_optimizers(program), self.threads, fuses)
        return MemoryGuard(engine, need)


_shared = cache(Cpu)
