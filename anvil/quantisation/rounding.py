"""The walk that all reduced precisions share: round what each node reads, holds and stores."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import onnx

from anvil.errors import AnvilError
from anvil.graphs.activations import activations
from anvil.graphs.branches import graphs_in
from anvil.graphs.editing import Rewrite
from anvil.graphs.layers import CONVOLUTIONS, layers_of

_HAVE_WEIGHTS = {*CONVOLUTIONS, "MatMul", "Gemm", "PRelu", "Add", "Sub", "Mul", "Div"}


class Format(ABC):
    """A number format. Tensors go by their names in the unrounded graph."""

    @abstractmethod
    def round_activation(self, graph: Rewrite, tensor: str, source: str, target: str) -> None:
        """Add the nodes that turn `source`, which holds `tensor`, into `target`."""

    @abstractmethod
    def round_weight(self, graph: Rewrite, node: onnx.NodeProto, position: int) -> str:
        """The name of a rounded copy of that constant input of `node`."""


def round_graph(
    model: onnx.ModelProto, format_of: Callable[[onnx.NodeProto], Format | None]
) -> onnx.ModelProto:
    """Each node computes in its format, or in FP32 if it has none. Tensors keep their names."""
    _refuse_hidden_layers(model)
    graph, stored = Rewrite(model), set(activations(model))
    members = {node.output[0] for layer in layers_of(model) for node in layer.nodes}
    versions: dict[tuple[str, Format], str] = {}
    unstored: dict[str, Format | None] = {}

    def read(node: onnx.NodeProto, position: int, number_format: Format) -> str:
        name = node.input[position]
        if name in stored:
            if (name, number_format) not in versions:
                versions[name, number_format] = graph.fresh_name(name)
                number_format.round_activation(graph, name, name, versions[name, number_format])
            return versions[name, number_format]
        is_float = name in graph.constants and graph.constants[name].dtype == np.float32
        if is_float and node.op_type in _HAVE_WEIGHTS:
            return number_format.round_weight(graph, node, position)
        return name

    for node in model.graph.node:
        if node.output[0] not in members:
            graph.keep(node)
            continue
        # A ReLU works on its layer's accumulator, so it can only share that layer's format.
        number_format = unstored[node.input[0]] if node.input[0] in unstored else format_of(node)
        unstored |= {name: number_format for name in node.output if name not in stored}
        if number_format is None:
            graph.keep(node)
            continue
        inputs = [read(node, position, number_format) for position in range(len(node.input))]
        exact = [graph.fresh_name(name) if name in stored else name for name in node.output]
        graph.keep(node, inputs, exact)
        for source, name in zip(exact, node.output, strict=True):
            if name in stored:
                number_format.round_activation(graph, name, source, name)
                versions[name, number_format] = name
    return graph.finish()


def _refuse_hidden_layers(model: onnx.ModelProto) -> None:
    """Branches are not rounded, so such a network would get FP32's score under another name."""
    for node in model.graph.node:
        inside = {inner.op_type for graph in graphs_in(node) for inner in graph.node}
        if hidden := inside & {*CONVOLUTIONS, "MatMul", "Gemm"}:
            raise AnvilError(
                f"It has {min(hidden)} layers inside {node.op_type}, where they cannot be rounded. "
                "Score it in FP32, or export it without that branch."
            )
