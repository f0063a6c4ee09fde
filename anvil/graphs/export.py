"""From a network to a plain ONNX graph, in which every constant is an initializer."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import onnx
import onnxruntime as ort

from anvil.graphs.program import Program
from anvil.models.networks import TIME, channels_of
from anvil.system.cache import cached, digest_of
from anvil.system.code import checked, fingerprint
from anvil.system.drafts import scratch_folder

if TYPE_CHECKING:
    import torch

OPSET = 19
_TRACING = Lock()  # the exporter keeps its state in globals


def disabled_optimizers(program: Program) -> list[str]:
    return ["ConvBNFusion"] if program.keeps_batch_norm else []


def export_key(program: Program) -> str:
    return digest_of(fingerprint("anvil.graphs"), onnx.__version__, ort.__version__, program.key)


def exported(program: Program) -> bytes:
    """Return the program's FP32 graph, which is exported once and then cached."""
    make = checked(lambda: plain_graph(program).SerializeToString())
    return cached("graphs", export_key(program), make)


def plain_graph(program: Program) -> onnx.ModelProto:
    with _TRACING:
        network = program.build()
        raw = network if isinstance(network, onnx.ModelProto) else _trace(network, program)
    model = _folded(raw, disabled_optimizers(program))
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.name}@{number}"  # a user's graph need not name its nodes
    del model.graph.value_info[:], model.opset_import[:]
    model.opset_import.extend(raw.opset_import)
    return model


def sized_graph(graph: bytes, shape: tuple[int, ...], disabled: list[str]) -> onnx.ModelProto:
    """Fix the inputs' shape, fold all that follows from it, and infer every tensor's shape."""
    model = onnx.load_from_string(graph)
    for item in model.graph.input:
        sides = (1, 1, *shape[2:]) if item.name == TIME else shape
        for axis, size in zip(item.type.tensor_type.shape.dim, sides, strict=True):
            axis.dim_value = size
    for item in model.graph.output:
        if item.type.HasField("tensor_type"):  # clearing would give an untyped one a false type
            item.type.tensor_type.ClearField("shape")
    return onnx.shape_inference.infer_shapes(_folded(model, disabled), data_prop=True)


def cpu_session(
    graph: bytes, options: ort.SessionOptions, disabled: Sequence[str] = ()
) -> ort.InferenceSession:
    """Open the graph in ONNX Runtime on the CPU, without the optimisers named in `disabled`."""
    options.log_severity_level = 4  # errors arrive as exceptions
    providers = ["CPUExecutionProvider"]
    return ort.InferenceSession(graph, options, providers, disabled_optimizers=list(disabled))


def _folded(model: onnx.ModelProto, disabled: list[str]) -> onnx.ModelProto:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with scratch_folder() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        cpu_session(model.SerializeToString(), options, disabled)
        return onnx.load(options.optimized_model_filepath)


def _trace(module: "torch.nn.Module", program: Program) -> onnx.ModelProto:
    """Run `module` on RGB tensors, and record a graph that takes any frame size."""
    import torch

    inputs, outputs = program.inputs, program.outputs
    axes = {name: {2: "height", 3: "width"} for name in inputs}
    axes |= {name: {axis: f"{name}_{axis}" for axis in range(1, 4)} for name in outputs}
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes 0.5 s where its successor takes 15.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(torch.zeros(1, channels_of(name), *program.traced_sides) for name in inputs),
            file,  # type: ignore[arg-type]
            dynamo=False,
            do_constant_folding=not program.keeps_batch_norm,
            opset_version=OPSET,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes,
        )
    return onnx.load_from_string(file.getvalue())
