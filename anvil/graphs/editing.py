"""Rewriting a graph node by node."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from anvil.graphs.branches import names_read


class Rewrite:
    """Builds a new graph from `model`, which is left as it is. Add nodes in execution order."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.source = model
        self.constants = {
            item.name: numpy_helper.to_array(item) for item in model.graph.initializer
        }
        self.outputs = list(model.graph.output)
        self._nodes: list[onnx.NodeProto] = []
        self._taken = {
            *self.constants,
            *(name for node in model.graph.node for name in node.output),
        }

    def fresh_name(self, stem: str) -> str:
        number = len(self._taken)
        while f"{stem}#{number}" in self._taken:
            number += 1
        self._taken.add(f"{stem}#{number}")
        return f"{stem}#{number}"

    def constant(self, value: NDArray[Any] | np.generic | list[int]) -> str:
        name = self.fresh_name("constant")
        self.constants[name] = np.asarray(value)
        return name

    def add(self, op: str, inputs: list[str], output: str | None = None, **settings: Any) -> str:
        """Append a new node, and return its output's name."""
        output = output or self.fresh_name(op)
        self._nodes.append(helper.make_node(op, inputs, [output], name=output, **settings))
        return output

    def keep(
        self,
        node: onnx.NodeProto,
        inputs: list[str] | None = None,
        outputs: list[str] | None = None,
    ) -> None:
        """Append a node of the source, with other inputs or outputs if they are given."""
        copy = helper.make_node(
            node.op_type, inputs or node.input, outputs or node.output, node.name
        )
        copy.attribute.extend(node.attribute)
        if node.domain:
            copy.domain = node.domain
        self._nodes.append(copy)

    def finish(self) -> onnx.ModelProto:
        used = {name for node in self._nodes for name in names_read(node)}
        constants = [
            numpy_helper.from_array(value, name)
            for name, value in self.constants.items()
            if name in used
        ]
        source = self.source
        graph = helper.make_graph(
            self._nodes, source.graph.name, source.graph.input, self.outputs, constants
        )
        return helper.make_model(
            graph, opset_imports=source.opset_import, ir_version=source.ir_version
        )
