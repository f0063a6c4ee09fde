"""Emulated FP16: layers compute in FP32 on weights and activations rounded to half."""

import numpy as np
import onnx

from anvil.graphs.editing import Rewrite
from anvil.quantisation.rounding import Format, round_graph


class _Half(Format):
    def round_activation(self, graph: Rewrite, tensor: str, source: str, target: str) -> None:
        half = graph.add("Cast", [source], to=onnx.TensorProto.FLOAT16)
        graph.add("Cast", [half], target, to=onnx.TensorProto.FLOAT)

    def round_weight(self, graph: Rewrite, node: onnx.NodeProto, position: int) -> str:
        weight = graph.constants[node.input[position]]
        with np.errstate(over="ignore"):  # infinity is what real FP16 would hold
            return graph.constant(weight.astype(np.float16).astype(np.float32))


HALF = _Half()


def emulate_half(model: onnx.ModelProto) -> onnx.ModelProto:
    return round_graph(model, lambda _node: HALF)
