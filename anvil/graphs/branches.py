"""The graphs inside `If`, `Loop` and `Scan`, which read outer tensors without listing them."""

from collections.abc import Iterator

import onnx


def graphs_in(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """At any depth."""
    for item in node.attribute:
        for graph in [item.g] if item.HasField("g") else item.graphs:
            yield graph
            for inner in graph.node:
                yield from graphs_in(inner)


def names_read(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and whatever the graphs inside it read or return."""
    names = list(node.input)
    for graph in graphs_in(node):
        names += [name for inner in graph.node for name in inner.input]
        names += [item.name for item in graph.output]
    return names


def all_graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    return [graph, *(inner for node in graph.node for inner in graphs_in(node))]


def tensors_in(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    """Its initializers and the constants in its nodes, at any depth."""
    for part in all_graphs(graph):
        yield from part.initializer
        yield from (item.t for node in part.node for item in node.attribute if item.HasField("t"))
