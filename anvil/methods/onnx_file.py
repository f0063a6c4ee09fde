"""A user's own network: an ONNX file with two image inputs, whose first output is the frame."""

import re
from pathlib import Path

import onnx

from anvil.errors import AnvilError, one_line
from anvil.methods import METHODS, Method
from anvil.models.networks import INPUTS, PAD_BORDERS, Network

_MIN_OPSET = 13  # the first with per-channel quantisation


def is_graph_file(text: str) -> bool:
    return text.lower().endswith(".onnx")


def graph_method(path: Path) -> Method:
    model = read_graph(path)
    shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim]
    settings = {item.key: item.value for item in model.metadata_props}
    multiple, fill = settings.get("pad_multiple", "64"), settings.get("pad_fill", "replicate")
    if not re.fullmatch(r"[1-9]\d{0,2}", multiple) or fill not in PAD_BORDERS:
        raise AnvilError(
            f"{path}: pad_multiple must be a number from 1 to 999, "
            f"and pad_fill one of {', '.join(PAD_BORDERS)}."
        )
    name = path.name if path.stem.lower() in METHODS else path.stem
    fixed_size = (shape[3], shape[2]) if shape[2] and shape[3] else None
    network = Network(name, None, int(multiple), fill, fixed_size=fixed_size)
    return Method(name, network)


def read_graph(path: Path) -> onnx.ModelProto:
    """Read and check the graph, and rename its inputs and output as our networks name theirs."""
    try:
        model = onnx.load(path, load_external_data=False)
        if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
            raise AnvilError("its weights are in another file; export with external_data=False")
        if not model.graph.output:
            raise AnvilError("it has no output")
        onnx.checker.check_model(model)
        if max(s.version for s in model.opset_import if s.domain in ("", "ai.onnx")) < _MIN_OPSET:
            model = onnx.version_converter.convert_version(model, _MIN_OPSET)
    except Exception as error:  # protobuf and the checker share no base class
        raise AnvilError(f"{path}: not a usable ONNX file ({one_line(error)}).") from error

    graph = model.graph
    constants = {item.name for item in graph.initializer}
    inputs = [item for item in graph.input if item.name not in constants]
    if len(inputs) != len(INPUTS) or not all(map(_is_image, inputs)):
        found = "; ".join(onnx.helper.printable_value_info(item) for item in inputs)
        raise AnvilError(f"{path}: needs two float32 inputs of 1 x 3 x H x W, but has {found}.")
    del graph.input[:], graph.output[1:], graph.value_info[:]
    graph.input.extend(inputs)

    onnx.compose.add_prefix_graph(graph, "user/", inplace=True)
    edges = [*graph.input, *graph.output]
    names = dict(zip([item.name for item in edges], [*INPUTS, "frame"], strict=True))
    for item in edges:
        item.name = names[item.name]
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    return model


def _is_image(item: onnx.ValueInfoProto) -> bool:
    tensor = item.type.tensor_type
    sides = [axis.dim_value for axis in tensor.shape.dim]
    is_rgb = len(sides) == 4 and sides[0] in (0, 1) and sides[1] in (0, 3)
    return is_rgb and tensor.elem_type == onnx.TensorProto.FLOAT
