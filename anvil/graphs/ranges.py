"""Percentile calibration: the range that each activation takes on sample inputs."""

from collections.abc import Iterable

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper

from anvil.graphs.activations import activations
from anvil.graphs.editing import Rewrite
from anvil.images import Floats

PERCENTILE = 99.99
PROBES = 1 << 16
"""Values read from each tensor per input. Only their tails are kept, so memory stays flat."""

Ranges = dict[str, tuple[float, float]]


def observe_ranges(
    model: onnx.ModelProto, feeds: Iterable[dict[str, Floats]], count: int
) -> Ranges:
    """Each activation's range over the `count` inputs, less the outliers at either end."""
    probed, names = _with_probes(model)
    options = ort.SessionOptions()
    # In the default order all probes could run last, keeping every activation alive until then.
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.enable_mem_pattern = False
    session = ort.InferenceSession(probed.SerializeToString(), options, ["CPUExecutionProvider"])

    tail = round(count * PROBES * (1 - PERCENTILE / 100)) + 1
    tails = [np.empty(0, np.float32)] * len(names)
    for feed in feeds:
        for index, values in enumerate(session.run(None, feed)):
            ordered = np.sort(np.concatenate([tails[index], values]))
            tails[index] = np.concatenate([ordered[:tail], ordered[-tail:]])
    return {
        name: (float(values[tail - 1]), float(values[-tail]))
        for name, values in zip(names, tails, strict=True)
    }


def _with_probes(model: onnx.ModelProto) -> tuple[onnx.ModelProto, list[str]]:
    """The graph with one output per activation: a sample of its values, whatever its size."""
    graph = Rewrite(model)
    graph.outputs.clear()
    wanted = set(activations(model))
    places = graph.constant(np.sort(np.random.default_rng(0).random(PROBES)))
    flat = graph.constant([-1])
    names = []
    for node in model.graph.node:
        graph.keep(node)
        for name in filter(wanted.__contains__, node.output):
            size = graph.add("Cast", [graph.add("Size", [name])], to=TensorProto.DOUBLE)
            indices = graph.add("Cast", [graph.add("Mul", [places, size])], to=TensorProto.INT64)
            sample = graph.add("GatherElements", [graph.add("Reshape", [name, flat]), indices])
            graph.outputs.append(helper.make_tensor_value_info(sample, TensorProto.FLOAT, [PROBES]))
            names.append(name)
    return graph.finish(), names
