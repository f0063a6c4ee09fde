"""Looking inside a graph while it runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper

from anvil.graphs.editing import Rewrite
from anvil.graphs.export import cpu_session
from anvil.graphs.prelu import without_prelu
from anvil.images import Floats

PROBES = 1 << 16


@dataclass(frozen=True)
class Probe:
    values: Floats
    """A sample, taken at the same places in any tensor of this size and in any precision."""
    low: float
    high: float
    size: int
    """`low`, `high` and `size` describe the whole tensor."""


def probe(
    model: onnx.ModelProto, names: Iterable[str], feeds: Iterable[dict[str, Floats]]
) -> Iterator[dict[str, Probe]]:
    """Run the graph on each input, and yield a fixed number of values from each named tensor."""
    probed, found = _with_probes(without_prelu(model), set(names))
    options = ort.SessionOptions()
    # In the default order all probes could run last, keeping every activation alive until then.
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.enable_mem_pattern = False
    # Other workers want the cores too, and threads that spin would take them.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = cpu_session(probed.SerializeToString(), options)
    for feed in feeds:
        outputs, probes = iter(session.run(None, feed)), {}
        for name in found:
            values, low, high, size = islice(outputs, 4)
            probes[name] = Probe(values, float(low), float(high), int(size))
        yield probes


def _with_probes(model: onnx.ModelProto, wanted: set[str]) -> tuple[onnx.ModelProto, list[str]]:
    graph = Rewrite(model)
    graph.outputs.clear()
    places = graph.constant(np.sort(np.random.default_rng(0).random(PROBES)))
    one_axis = graph.constant([-1])
    found = []
    for node in model.graph.node:
        graph.keep(node)
        for name in filter(wanted.__contains__, node.output):
            flat, size = graph.add("Reshape", [name, one_axis]), graph.add("Size", [name])
            scaled = graph.add("Mul", [places, graph.add("Cast", [size], to=TensorProto.DOUBLE)])
            indices = graph.add("Cast", [scaled], to=TensorProto.INT64)
            values = graph.add("GatherElements", [flat, indices])
            ends = (graph.add(op, [flat], keepdims=0) for op in ("ReduceMin", "ReduceMax"))
            graph.outputs += map(helper.make_empty_tensor_value_info, (values, *ends, size))
            found.append(name)
    return graph.finish(), found
