"""From a network to a plain ONNX graph, in which every constant is an initializer."""

import io
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import onnx
import onnxruntime as ort

if TYPE_CHECKING:
    import torch

OPSET = 19


def plain_graph(
    network: "torch.nn.Module | onnx.ModelProto", inputs: Sequence[str], outputs: Sequence[str]
) -> onnx.ModelProto:
    raw = network if isinstance(network, onnx.ModelProto) else _trace(network, inputs, outputs)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        ort.InferenceSession(raw.SerializeToString(), options, ["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    del model.graph.value_info[:], model.opset_import[:]
    model.opset_import.extend(raw.opset_import)
    return model


def _trace(
    module: "torch.nn.Module", inputs: Sequence[str], outputs: Sequence[str]
) -> onnx.ModelProto:
    """Run `module` on RGB tensors, and record a graph that takes any frame size."""
    import torch

    axes = {name: {2: "height", 3: "width"} for name in inputs}
    axes |= {name: {axis: f"{name}_{axis}" for axis in range(1, 4)} for name in outputs}
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes 0.5 s where its successor takes 15.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(torch.zeros(1, 3, 128, 192) for _ in inputs),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes,
        )
    return onnx.load_from_string(file.getvalue())
