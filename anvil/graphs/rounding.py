"""The walk that both reduced precisions share: round each layer's weights and what it stores."""

from abc import ABC, abstractmethod

import numpy as np
import onnx

from anvil.graphs.activations import activations
from anvil.graphs.editing import Rewrite

CONVOLUTIONS = {"Conv", "ConvTranspose"}
_HAVE_WEIGHTS = {*CONVOLUTIONS, "MatMul", "Gemm", "PRelu", "Add", "Sub", "Mul", "Div"}


class Rounding(ABC):
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = Rewrite(model)
        self.operators: set[str] = set()
        """The types of the operators whose results were rounded."""

    @abstractmethod
    def round_activation(self, exact: str, rounded: str, producer: onnx.NodeProto | None) -> None:
        """Add the nodes that turn `exact` into `rounded`. A graph input has no producer."""

    @abstractmethod
    def round_weight(self, node: onnx.NodeProto, position: int) -> str:
        """The name of a rounded copy of that constant input of `node`."""

    def apply(self) -> onnx.ModelProto:
        source = self.graph.source
        stored = set(activations(source))
        renamed = {item.name: self.graph.fresh_name(item.name) for item in source.graph.input}
        for name, rounded in renamed.items():
            self.round_activation(name, rounded, None)

        for original in source.graph.node:
            node = onnx.NodeProto()
            node.CopyFrom(original)
            node.input[:] = [renamed.get(name, name) for name in node.input]
            # A convolution's own result is not stored when a ReLU follows, but its weights are.
            if stored.isdisjoint(node.output) and node.op_type not in CONVOLUTIONS:
                self.graph.keep(node)
                continue
            self.operators.add(node.op_type)
            inputs = [
                self.round_weight(node, position) if self._is_weight(node, name) else name
                for position, name in enumerate(node.input)
            ]
            exact = [
                self.graph.fresh_name(name) if name in stored else name for name in node.output
            ]
            self.graph.keep(node, inputs, exact)
            for before, after in zip(exact, node.output, strict=True):
                if after in stored:
                    self.round_activation(before, after, node)
        return self.graph.finish()

    def _is_weight(self, node: onnx.NodeProto, name: str) -> bool:
        constant = self.graph.constants.get(name)
        is_float = constant is not None and constant.dtype == np.float32
        return is_float and node.op_type in _HAVE_WEIGHTS
