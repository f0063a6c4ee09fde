"""Which tensors of a graph a reduced precision rounds."""

from collections import defaultdict

import onnx

from anvil.graphs.branches import names_read

_CLAMPS = {"Relu", "Clip"}
_ABSORB_A_CLAMP = {"Conv", "ConvTranspose", "Add"}


def activations(model: onnx.ModelProto) -> list[str]:
    """Every tensor that an accelerator would store between layers, in execution order.

    Left out are sizes, sampling coordinates (see Note [Sampling coordinates]), and the value
    between a layer and its ReLU, which hardware applies to the accumulator.
    """
    graph = model.graph
    readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
    for node in graph.node:
        for name in names_read(node):
            readers[name].append(node)
    outputs = {item.name for item in graph.output}

    coordinates: set[str] = set()
    for node in reversed(graph.node):
        for name in set(node.output) - outputs:
            if all(_only_places_samples(name, reader, coordinates) for reader in readers[name]):
                coordinates.add(name)

    typed = onnx.shape_inference.infer_shapes(model).graph.value_info
    not_float = {v.name for v in typed if v.type.tensor_type.elem_type != onnx.TensorProto.FLOAT}

    found = [item.name for item in graph.input]
    from_pixels = set(found)
    for node in graph.node:
        if node.op_type == "Shape" or from_pixels.isdisjoint(names_read(node)):
            continue
        from_pixels.update(node.output)
        for name in node.output:
            clamped_at_once = (
                node.op_type in _ABSORB_A_CLAMP
                and name not in outputs
                and all(reader.op_type in _CLAMPS for reader in readers[name])
            )
            if name not in coordinates | not_float and not clamped_at_once:
                found.append(name)
    return found


def _only_places_samples(name: str, reader: onnx.NodeProto, coordinates: set[str]) -> bool:
    if reader.op_type == "GridSample":
        return name != reader.input[0]
    return reader.op_type == "Shape" or coordinates.issuperset(reader.output)
