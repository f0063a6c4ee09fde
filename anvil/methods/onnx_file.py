"""A user's own network: an ONNX file with two image inputs, which returns the middle frame."""

import hashlib
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from anvil.errors import AnvilError, one_line
from anvil.graphs.branches import graphs_in
from anvil.graphs.export import cpu_session
from anvil.methods import METHODS, Method
from anvil.models.networks import INPUTS, PAD_BORDERS, Network
from anvil.system.cache import cached_as, digest_of

_MIN_OPSET = 13  # the first with per-channel quantisation
_MULTIPLE = r"[1-9]\d{0,2}"


def is_graph_file(text: str) -> bool:
    return text.lower().endswith(".onnx")


def graph_method(path: Path) -> Method:
    model = read_graph(path)
    shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim]
    settings = {item.key: item.value for item in model.metadata_props}
    multiple, fill = settings.get("pad_multiple", "64"), settings.get("pad_fill", "replicate")
    if not re.fullmatch(_MULTIPLE, multiple) or fill not in PAD_BORDERS:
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
    del graph.input[:], graph.value_info[:]
    graph.input.extend(inputs)
    output = _frame_output(model, path)
    if output.type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        found = onnx.helper.printable_value_info(output)
        raise AnvilError(f"{path}: its output must be float32 from 0 to 1, but is {found}.")
    del graph.output[:]
    graph.output.append(output)
    if output.name not in {name for node in graph.node for name in node.output}:
        graph.node.append(onnx.helper.make_node("Identity", [output.name], [f"{output.name}/out"]))
        graph.output[0].name = f"{output.name}/out"

    edges = [item.name for item in (*graph.input, *graph.output)]
    _rename(graph, dict(zip(edges, [*INPUTS, "frame"], strict=True)))
    return model


def _frame_output(model: onnx.ModelProto, path: Path) -> onnx.ValueInfoProto:
    """Order proves nothing: many networks return their warped inputs before the frame."""
    outputs = {item.name: item for item in model.graph.output}
    asked = next((item.value for item in model.metadata_props if item.key == "output"), None)
    if asked is not None and asked not in outputs:
        raise AnvilError(
            f"{path}: its metadata names the output '{asked}', but it has {', '.join(outputs)}."
        )
    if (name := asked or "frame") in outputs:
        return outputs[name]
    names = list(outputs) if len(outputs) == 1 else _shaped_like_frames(model)
    if len(names) != 1:
        raise AnvilError(
            f"{path}: which of its outputs is the middle frame cannot be told "
            f"({', '.join(names or outputs)}). Call that one 'frame', or export no other."
        )
    return outputs[names[0]]


def _shaped_like_frames(model: onnx.ModelProto) -> list[str]:
    """Declared shapes are often left open, so the graph is run. Nothing, if that fails."""
    graph, axes = model.SerializeToString(), model.graph.input[0].type.tensor_type.shape.dim
    multiple = next((item.value for item in model.metadata_props if item.key == "pad_multiple"), "")
    unit = int(multiple) if re.fullmatch(_MULTIPLE, multiple) else 64
    side = -(-128 // unit) * unit
    shape = 1, 3, axes[2].dim_value or side, axes[3].dim_value or 2 * side

    def run() -> list[str]:
        feed = {item.name: np.full(shape, 0.5, np.float32) for item in model.graph.input}
        results = cpu_session(graph, ort.SessionOptions()).run(None, feed)
        pairs = zip(model.graph.output, results, strict=True)
        return [item.name for item, result in pairs if getattr(result, "shape", None) == shape]

    key = digest_of("outputs", hashlib.sha256(graph).hexdigest(), shape)
    try:
        return cached_as(list[str], "indexes", key, run)
    except OSError:
        raise
    except Exception:  # ONNX Runtime's errors share no base class
        return []


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """All other names get a prefix, so that none clashes with these. Branches are renamed too."""

    def renamed(name: str) -> str:
        return names.get(name, name and f"user/{name}")

    for part in [graph, *(inner for node in graph.node for inner in graphs_in(node))]:
        sparse = [item.values for item in part.sparse_initializer]
        for items in part.input, part.output, part.value_info, part.initializer, sparse:
            for item in items:
                item.name = renamed(item.name)
        for node in part.node:
            node.name = node.name and f"user/{node.name}"
            node.input[:] = list(map(renamed, node.input))
            node.output[:] = list(map(renamed, node.output))


def _is_image(item: onnx.ValueInfoProto) -> bool:
    tensor = item.type.tensor_type
    sides = [axis.dim_value for axis in tensor.shape.dim]
    is_rgb = len(sides) == 4 and sides[0] in (0, 1) and sides[1] in (0, 3)
    return is_rgb and tensor.elem_type == onnx.TensorProto.FLOAT
