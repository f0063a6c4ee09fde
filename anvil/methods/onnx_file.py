"""A user's own network: an ONNX file that takes two frames and returns one between them."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from anvil.errors import AnvilError, one_line
from anvil.graphs.branches import all_graphs
from anvil.graphs.export import cpu_session
from anvil.methods import METHODS, Method
from anvil.methods.onnx_forms import adapt_inputs, sides_of, split_inputs, widen
from anvil.models.networks import PAD_BORDERS, TIME, Network, channels_of
from anvil.system.cache import cached_as, digest_of
from anvil.weights.side_files import whole_graph

_MIN_OPSET = 13  # the first with per-channel quantisation
_THEIRS = "user/"
"""Put before all their names, so that none clashes with ours."""
_ODD_SIDES = 135, 199
_MULTIPLE = r"[1-9]\d{0,2}"


def is_graph_file(text: str) -> bool:
    return text.lower().endswith(".onnx")


def graph_method(path: Path) -> Method:
    model = read_graph(path)
    shape = sides_of(model.graph.input[0])
    settings = {item.key: item.value for item in model.metadata_props}
    multiple, fill = settings.get("pad_multiple", "64"), settings.get("pad_fill", "replicate")
    if not re.fullmatch(_MULTIPLE, multiple) or fill not in PAD_BORDERS:
        raise AnvilError(
            f"{path}: pad_multiple must be a number from 1 to 999, "
            f"and pad_fill one of {', '.join(PAD_BORDERS)}."
        )
    name = path.name if path.stem.lower() in METHODS else path.stem
    fixed_size = (shape[3], shape[2]) if shape[2] and shape[3] else None
    takes_time = model.graph.input[-1].name == TIME
    network = Network(name, None, int(multiple), fill, fixed_size=fixed_size, takes_time=takes_time)
    return Method(name, network)


def read_graph(path: Path) -> onnx.ModelProto:
    """Read and check the graph, and rename its inputs and output as our networks name theirs."""
    model = whole_graph(path)
    try:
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
    del graph.input[:], graph.value_info[:]
    graph.input.extend(inputs)
    widen(graph)
    try:
        frames, _ = split_inputs(graph)
    except AnvilError as error:
        raise AnvilError(f"{path}: {one_line(error)}.") from error
    may_pad_itself = sides_of(frames[0])[1:] == [7, 0, 0]
    _rename(graph, lambda name: name and f"{_THEIRS}{name}")
    adapt_inputs(graph)
    output = _frame_output(model, path)
    if output.type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        found = onnx.helper.printable_value_info(output)
        raise AnvilError(
            f"{path}: its output must be float32 or float16, from 0 to 1, but is {found}."
        )
    del graph.output[:]
    graph.output.append(output)
    graph.node.append(onnx.helper.make_node("Identity", [output.name], ["frame"]))
    graph.output[0].name = "frame"
    is_told = any(item.key == "pad_multiple" for item in model.metadata_props)
    if may_pad_itself and not is_told and _shaped_like_frames(model, _ODD_SIDES):
        model.metadata_props.add(key="pad_multiple", value="1")
    return model


def _frame_output(model: onnx.ModelProto, path: Path) -> onnx.ValueInfoProto:
    """Order proves nothing: many networks return their warped inputs before the frame."""
    outputs = {item.name.removeprefix(_THEIRS): item for item in model.graph.output}
    asked = next((item.value for item in model.metadata_props if item.key == "output"), None)
    if asked is not None and asked not in outputs:
        raise AnvilError(
            f"{path}: its metadata names the output '{asked}', but it has {', '.join(outputs)}."
        )
    if (name := asked or "frame") in outputs:
        return outputs[name]
    names = list(outputs) if len(outputs) == 1 else _shaped_like_frames(model, _small_sides(model))
    if len(names) != 1:
        raise AnvilError(
            f"{path}: which of its outputs is the middle frame cannot be told "
            f"({', '.join(names or outputs)}). Call that one 'frame', or export no other."
        )
    return outputs[names[0]]


def _small_sides(model: onnx.ModelProto) -> tuple[int, int]:
    """A height and width that the graph takes."""
    multiple = next((item.value for item in model.metadata_props if item.key == "pad_multiple"), "")
    unit = int(multiple) if re.fullmatch(_MULTIPLE, multiple) else 64
    side, (height, width) = -(-128 // unit) * unit, sides_of(model.graph.input[0])[2:]
    return height or side, width or 2 * side


def _shaped_like_frames(model: onnx.ModelProto, sides: tuple[int, int]) -> list[str]:
    """Declared shapes are often left open, so the graph is run. Nothing, if that fails."""
    graph, shape = model.SerializeToString(), (1, 3, *sides)

    def run() -> list[str]:
        names = [item.name for item in model.graph.input]
        feed = {name: np.full((1, channels_of(name), *sides), 0.5, np.float32) for name in names}
        results = cpu_session(graph, ort.SessionOptions()).run(None, feed)
        pairs = zip(model.graph.output, results, strict=True)
        found = [item.name for item, result in pairs if getattr(result, "shape", None) == shape]
        return [name.removeprefix(_THEIRS) for name in found]

    key = digest_of("outputs", hashlib.sha256(graph).hexdigest(), shape)
    try:
        return cached_as(list[str], "indexes", key, run)
    except OSError:
        raise
    except Exception:  # ONNX Runtime's errors share no base class
        return []


def _rename(graph: onnx.GraphProto, renamed: Callable[[str], str]) -> None:
    for part in all_graphs(graph):
        sparse = [item.values for item in part.sparse_initializer]
        for items in part.input, part.output, part.value_info, part.initializer, sparse:
            for item in items:
                item.name = renamed(item.name)
        for node in part.node:
            node.name = renamed(node.name)
            node.input[:] = list(map(renamed, node.input))
            node.output[:] = list(map(renamed, node.output))
