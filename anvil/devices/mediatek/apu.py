"""Converting for the APU, and running the result on LiteRT's CPU."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from itertools import product
from typing import Any, ClassVar

import numpy as np

from anvil.devices.base import SIMULATED, Arithmetic
from anvil.devices.deployable import Deployable
from anvil.devices.isolation import Isolated, call_pooled
from anvil.devices.npu import Npu, Raw, Size
from anvil.graphs.probes import PROBES
from anvil.graphs.program import Program, Samples, shape_of
from anvil.models.networks import Network
from anvil.quantisation.building import graph_key
from anvil.quantisation.ranges import PERCENTILE, Ranges
from anvil.quantisation.schemes import ACTIVATION_BITS, parse_scheme
from anvil.system.cache import cached_as
from anvil.system.code import checked

_CONVERTER, _LIBRARY = "anvil.devices.mediatek.converter", "anvil.devices.mediatek.library"
_TIMEOUT_S = 1800
_LARGEST_TILE = 576, 384
_WARPS = (
    "flow networks do not fit an APU. In ANVIL's published tests it could not run GridSample, left "
    "PReLU to the CPU, and took over a second for a bilinear Resize"
)
_NOT_TORCH = "TFLite files are converted from torch, and an ONNX file cannot be"


class Apu(Npu):
    extra, platforms = "apu", "x86-64 Linux with Python 3.11 to 3.13"
    modules = "litert_torch", "ai_edge_quantizer", "ai_edge_litert"
    file_format, suffix = "TFLite file", ".tflite"
    takes_onnx = False

    def precision_refusal(self, precision: str) -> str | None:
        if parse_scheme(precision).keep:
            return "a TFLite file is quantised whole here, so no layer can be kept in FP16"
        return super().precision_refusal(precision)

    def network_refusal(self, network: Network) -> str | None:
        # The converter rewrites those operators into simpler ones, so its success proves nothing.
        if network.warps:
            return _WARPS
        if network.user and network.user.reference.is_object:
            return "its converter runs in another process, so name the code as FILE.py:NAME"
        return None if network.builder else _NOT_TORCH

    def toolchain(self) -> str:
        packages = "litert-torch", "ai-edge-quantizer", "ai-edge-litert"
        return ", ".join(f"{name} {version(name)}" for name in packages)

    def compile(
        self, program: Program, precision: str, samples: Samples | None, size: Size
    ) -> Deployable:
        call = partial(Isolated("LiteRT's converter").call, timeout_s=_TIMEOUT_S)
        edges = program.inputs, program.outputs
        convert = partial(call, f"{_CONVERTER}:convert", program.build(), *edges)
        ranges, scheme = None, parse_scheme(precision)
        if samples:
            key = self.file_key(graph_key(program, "ranges", samples))
            observe = checked(lambda: _ranges(convert, call, samples))
            both = cached_as(tuple[Ranges, Ranges], "ranges", key, observe)
            ranges = both[scheme.minmax]
            ranges |= {f"serving_default_{name}": (0, 1) for name in program.inputs}
        return call(f"{_CONVERTER}:finish", convert(size), ranges, scheme.bits)


def _ranges(
    convert: Callable[[Size], bytes], call: Callable[..., Any], samples: Samples
) -> tuple[Ranges, Ranges]:
    """Find the ranges as `observe_ranges` does. A TFLite file has one size, so frames are tiled.

    The quantiser's own calibration is a moving average, which mostly remembers the first frame.
    """
    sizes = [shape_of(feed)[:1:-1] for feed in samples.feeds()]
    width, height = map(int, np.min([*sizes, _LARGEST_TILE], axis=0))
    graph, seen = convert((width, height)), defaultdict(list)
    for feed, (full_width, full_height) in zip(samples.feeds(), sizes, strict=True):
        corners = list(product(_starts(full_width, width), _starts(full_height, height)))
        for x, y in corners:
            tile = {name: image[..., y : y + height, x : x + width] for name, image in feed.items()}
            probes = call(f"{_LIBRARY}:observe", graph, tile, PROBES // len(corners))
            for name, values in probes.items():
                seen[name].append(values)
    usual, whole = {}, {}
    for name, parts in seen.items():
        low, high = np.percentile(np.hstack([x[2:] for x in parts]), [100 - PERCENTILE, PERCENTILE])
        usual[name] = float(low), float(high)
        whole[name] = float(min(x[0] for x in parts)), float(max(x[1] for x in parts))
    return usual, whole


def _starts(length: int, tile: int) -> list[int]:
    return [min(start, length - tile) for start in range(0, length, tile)]


class ApuSimulator(Apu):
    name = "apu-sim"
    precisions: ClassVar = {
        name: Arithmetic(
            f"W8A{bits} {SIMULATED} on LiteRT's CPU",
            "apu-sim runs the phone's TFLite file on LiteRT's CPU. It shows what that file's "
            "integers cost, but neither an APU's own arithmetic nor a time.",
            is_timed=False,
            is_calibrated=True,
            qualifier=SIMULATED,
        )
        for name, bits in ACTIVATION_BITS.items()
    }

    def __init__(self, soc: str = "") -> None:
        """The SoC is ignored, because the file is the same for all of them."""

    def precision_refusal(self, precision: str) -> str | None:
        if precision == "fp16":
            return "LiteRT's CPU would compute the float file in FP32. The cpu device emulates FP16"
        return super().precision_refusal(precision)

    def hardware(self) -> str:
        return "LiteRT's CPU (not an APU)"

    def execute(self, file: Deployable, batch: list[Raw]) -> Iterator[tuple[Raw, float]]:
        for inputs in batch:
            job = f"{_LIBRARY}:interpret", file.to_bytes(), inputs
            yield call_pooled("LiteRT", *job, timeout_s=_TIMEOUT_S)
