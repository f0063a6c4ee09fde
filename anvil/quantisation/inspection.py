"""What each layer costs, and what INT8 does to it, measured on real inputs."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx

from anvil.graphs.activations import activations
from anvil.graphs.layers import Layer, convolution_multiply_adds, layers_of
from anvil.graphs.probes import probe
from anvil.graphs.program import Tensors
from anvil.images import Floats
from anvil.quantisation.int8 import Grid


@dataclass(frozen=True)
class Cost:
    multiply_adds: int
    values_moved: int
    """The values read and written, weights included, if no operators are fused."""


@dataclass(frozen=True)
class Signal:
    """One or more tensors under INT8."""

    low: float
    high: float
    """The range seen on these inputs, in FP32."""
    step: float
    clipped: float
    own_snr_db: float
    """The signal-to-noise ratio if only this tensor were rounded."""
    snr_db: float
    error_rms: float
    """These two include the error of all the earlier layers."""


def layer_costs(model: onnx.ModelProto, feed: Tensors) -> dict[int, Cost]:
    layers = layers_of(model)
    made = [name for layer in layers for node in layer.nodes for name in node.output]
    sizes = {name: seen.size for name, seen in next(probe(model, made, [feed])).items()}
    sizes |= {name: tensor.size for name, tensor in feed.items()}
    shapes = {item.name: item.dims for item in model.graph.initializer}
    sizes |= {name: int(np.prod(shape)) for name, shape in shapes.items()}

    return {
        layer.number: Cost(
            sum(convolution_multiply_adds(node, sizes, shapes) for node in layer.nodes),
            sum(sizes.get(name, 0) for node in layer.nodes for name in (*node.input, *node.output)),
        )
        for layer in layers
    }


class Signals:
    """The same activations in the FP32 graph and in its INT8 form."""

    def __init__(
        self,
        exact: onnx.ModelProto,
        rounded: onnx.ModelProto,
        grids: dict[str, Grid],
        feeds: list[Tensors],
    ) -> None:
        self._exact, self._grids = exact, grids
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(5))
        self._ends: dict[str, list[float]] = defaultdict(list)
        self._sizes: dict[str, int] = {}
        names = activations(exact)
        for before, after in zip(
            probe(exact, names, feeds), probe(rounded, names, feeds), strict=True
        ):
            for name, seen in before.items():
                grid, values = grids[name], seen.values.astype(np.float64)
                own = (grid.levels(values) - grid.zero) * grid.step - values
                powers = (np.square(x).mean() for x in (values, own, after[name].values - values))
                self._sums[name] += [1, *powers, (np.abs(own) > 0.51 * grid.step).mean()]
                self._ends[name] += [seen.low, seen.high]
                self._sizes[name] = seen.size

    def of(self, names: list[str]) -> Signal:
        count, power, own, whole, clipped = sum((self._sums[name] for name in names), np.zeros(5))
        ends = [end for name in names for end in self._ends[name]]
        step = max(self._grids[name].step for name in names)
        snr = 10 * np.log10(max(power, 1e-30) / np.maximum([own, whole], max(power, 1e-30) * 1e-10))
        return Signal(
            min(ends), max(ends), step, clipped / count, snr[0], snr[1], np.sqrt(whole / count)
        )

    def of_layer(self, layer: Layer) -> Signal:
        return self.of([name for node in layer.nodes for name in node.output if name in self._ends])

    def shrinkage(self, name: str, full_size: str) -> float:
        """Return how many times shorter one tensor's sides are than another's of equal depth."""
        return float(np.sqrt(self._sizes[full_size] / self._sizes[name]))

    def stage_flows(self) -> list[str]:
        """Name the flow tensor that each round of warps uses, in order."""
        producers = {name: node for node in self._exact.graph.node for name in node.output}

        def is_one_direction(name: str) -> bool:
            node = producers[name]
            is_half = 2 * self._sizes[name] == self._sizes.get(node.input[0])
            return is_half and node.op_type in ("Slice", "Split")

        def flows_behind(name: str) -> list[str]:
            if name not in producers or producers[name].op_type == "Shape":
                return []
            if name in self._sizes and not is_one_direction(name):
                return [name]
            return [flow for source in producers[name].input for flow in flows_behind(source)]

        warps = [node for node in self._exact.graph.node if node.op_type == "GridSample"]
        return list(dict.fromkeys(flow for node in warps for flow in flows_behind(node.input[1])))
