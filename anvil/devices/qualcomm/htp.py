"""Compiling for the HTP, and running the result on Qualcomm's simulator."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from anvil.devices.base import SIMULATED, Arithmetic
from anvil.devices.deployable import Deployable, Edge
from anvil.devices.isolation import Isolated, LibraryError, call_pooled
from anvil.devices.npu import Npu, Raw, Size
from anvil.devices.qualcomm.graph import static_graph
from anvil.devices.qualcomm.socs import DEFAULT_SOC, SOCS
from anvil.errors import AnvilError, unknown_name
from anvil.graphs.program import Program, Samples
from anvil.models.networks import Network
from anvil.quantisation.schemes import ACTIVATION_BITS, family, parse_scheme

_LIBRARY = "anvil.devices.qualcomm.library"
_COMPILING_S = 3600
_SIMULATOR = (
    "htp-sim is Qualcomm's compiler and x86 simulator, not a phone: it gives the HTP's scores, "
    "and no time. Sampling coordinates are FP16 there."
)


def qairt_version() -> str:
    """The release of Qualcomm's runtime that the compiler belongs to."""
    from onnxruntime_qnn.build_and_package_info import qnn_version

    return str(qnn_version)


class Htp(Npu):
    extra, modules, platforms = "htp", ("onnxruntime_qnn",), "x86-64 Linux"
    file_format, suffix = "QNN context binary", ".bin"
    takes_onnx = True

    def arithmetic(self, precision: str) -> Arithmetic:
        plain = super().arithmetic(family(precision))
        if not parse_scheme(precision).keep:
            return plain
        return replace(plain, label=f"{plain.label} + FP16")

    def precision_refusal(self, precision: str) -> str | None:
        needs_fp16 = precision == "fp16" or parse_scheme(precision).keep
        if needs_fp16 and self.soc in SOCS and not SOCS[self.soc].has_fp16:
            return f"the HTP of the {self.soc} has no FP16"
        return super().precision_refusal(precision)

    def network_refusal(self, network: Network) -> str | None:
        if network.warps and self.soc in SOCS and not SOCS[self.soc].has_fp16:
            return f"its warps (GridSample) need FP16 coordinates, and the {self.soc} has no FP16"
        return None

    def compiler_refusal(self) -> str | None:
        if self.soc and self.soc not in SOCS:
            return f"graphs cannot be compiled for the {self.soc}, only for {', '.join(SOCS)}"
        return super().compiler_refusal()

    def toolchain(self) -> str:
        return f"QAIRT {qairt_version()} for {self.soc or DEFAULT_SOC}"

    def compile(
        self, program: Program, precision: str, samples: Samples | None, size: Size
    ) -> Deployable:
        graph, soc = static_graph(program, precision, samples, size), self.soc or DEFAULT_SOC
        job = graph.model.SerializeToString(), SOCS[soc]
        try:
            data, shapes = Isolated("Qualcomm's compiler").call(
                f"{_LIBRARY}:compile_graph", *job, timeout_s=_COMPILING_S
            )
        except LibraryError as error:
            where = f"for the {soc} at {size[0]}x{size[1]}"
            raise AnvilError(f"Qualcomm's compiler refused it {where}. {_reason(error)}") from error

        def edge(name: str) -> Edge:
            if grid := graph.grids.get(name):
                return Edge(name, name, shapes[name], grid.dtype, grid.step, grid.zero)
            return Edge(name, name, shapes[name], "float32")

        inputs, outputs = list(map(edge, program.inputs)), list(map(edge, program.outputs))
        return Deployable(data, inputs, outputs, graph.details)


def _reason(error: LibraryError) -> str:
    """The exception only says that the CPU was needed. The log says what for."""
    listed = error.log.rpartition("Unsupported nodes in QNN EP")[2].partition("\n")[0]
    if counts := Counter(re.findall(r"type: (\w+)", listed)):
        named = ", ".join(f"{count} {operator}" for operator, count in counts.most_common())
        return f"It does not support these nodes: {named}."
    errors = re.findall(r"\[E:onnxruntime:[^\]]*\] (.+)", error.log)
    return " ".join([str(error), *errors[:1]])[:600]


class HtpSimulator(Htp):
    name = "htp-sim"
    socs = tuple(SOCS)
    precisions: ClassVar = {
        "fp16": Arithmetic(
            f"{SIMULATED} HTP FP16", _SIMULATOR, is_timed=False, qualifier=SIMULATED
        ),
    } | {
        name: Arithmetic(
            f"{SIMULATED} HTP W8A{bits}",
            _SIMULATOR,
            is_timed=False,
            is_calibrated=True,
            qualifier=SIMULATED,
        )
        for name, bits in ACTIVATION_BITS.items()
    }

    def __init__(self, soc: str = "") -> None:
        self.soc = soc or DEFAULT_SOC
        if self.soc not in SOCS:
            raise unknown_name("SoC", soc, SOCS)

    def hardware(self) -> str:
        return f"Qualcomm's simulator of the {SOCS[self.soc].title} (not a phone)"

    def expected_seconds(self, network: Network, pixels: int) -> float:
        return network.simulated_s_per_megapixel * pixels / 1e6

    def execute(self, file: Deployable, batch: list[Raw]) -> Iterator[tuple[Raw, float]]:
        _, height, width, _ = file.inputs[0].shape
        for inputs in batch:
            yield call_pooled(
                f"Qualcomm's simulator of the {self.soc}",
                f"{_LIBRARY}:simulate",
                *(file.to_bytes(), SOCS[self.soc], inputs),
                timeout_s=300 + 20 * Network.simulated_s_per_megapixel * width * height / 1e6,
            )
