"""Emulated FP16: layers compute in FP32 on weights and activations rounded to half."""

import numpy as np
import onnx

from anvil.graphs.rounding import Rounding


class _Half(Rounding):
    def round_activation(self, exact: str, rounded: str, producer: onnx.NodeProto | None) -> None:
        half = self.graph.add("Cast", [exact], to=onnx.TensorProto.FLOAT16)
        self.graph.add("Cast", [half], rounded, to=onnx.TensorProto.FLOAT)

    def round_weight(self, node: onnx.NodeProto, position: int) -> str:
        weight = self.graph.constants[node.input[position]]
        with np.errstate(over="ignore"):  # infinity is what real FP16 would hold
            return self.graph.constant(weight.astype(np.float16).astype(np.float32))


def emulate_half(model: onnx.ModelProto) -> onnx.ModelProto:
    return _Half(model).apply()
