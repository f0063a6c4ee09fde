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
