"""From torch to TFLite, and on to integers. Only an isolated process imports this."""

from collections import Counter
from pathlib import Path
from typing import Any

import litert_torch
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe

from anvil.devices.deployable import CHANNELS_FIRST, CHANNELS_LAST, Deployable, Edge
from anvil.models.networks import channels_of
from anvil.quantisation.ranges import Ranges
from anvil.system.drafts import scratch_folder

_RECIPES = {8: recipe.static_wi8_ai8, 16: recipe.static_wi8_ai16}


class _ChannelsLast(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, outputs: tuple[str, ...]) -> None:
        super().__init__()
        self.network, self.outputs = network, outputs

    def forward(
        self, first: torch.Tensor, last: torch.Tensor, t: torch.Tensor | None = None
    ) -> dict[str, torch.Tensor]:
        # Joined first, or the converter leaves three full-size transposes around the network's own.
        joined = torch.cat([first, last] if t is None else [first, last, t], 3)
        results = self.network(*joined.permute(CHANNELS_FIRST).split(3, 1))
        return {n: x.permute(CHANNELS_LAST) for n, x in zip(self.outputs, results, strict=True)}


def convert(
    network: torch.nn.Module,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    size: tuple[int, int],
) -> bytes:
    images = {name: torch.zeros(1, size[1], size[0], channels_of(name)) for name in inputs}
    with scratch_folder() as folder:
        path = Path(folder, "graph.tflite")
        module = _ChannelsLast(network, outputs).eval()
        litert_torch.convert(module, sample_kwargs=images).export(str(path))
        return path.read_bytes()


def finish(graph: bytes, ranges: Ranges | None, bits: int) -> Deployable:
    """Package the graph. If ranges are given, by tensor name, quantise it first.

    Its weights then have 8 bits, and its activations `bits`.
    """
    details = {}
    if ranges:
        tool = quantizer.Quantizer(bytearray(graph))
        tool.load_quantization_recipe(_RECIPES[bits]())
        ends = {
            name: {"min": np.full([1] * 4, low, "f4"), "max": np.full([1] * 4, high, "f4")}
            for name, (low, high) in ranges.items()
        }
        graph = bytes(tool.quantize(ends, enable_progress_report=False).quantized_model)
    interpreter = Interpreter(model_content=graph)
    if ranges:
        details["quantised operators"] = _quantised_operators(interpreter, f"int{bits}")
    runner = interpreter.get_signature_runner()
    inputs = _edges(runner.get_input_details(), interpreter.get_input_details())
    outputs = _edges(runner.get_output_details(), interpreter.get_output_details())
    return Deployable(graph, inputs, outputs, details)


def _edges(named: dict[str, dict[str, Any]], in_order: list[dict[str, Any]]) -> list[Edge]:
    names = {tensor["index"]: name for name, tensor in named.items()}
    edges = []
    for tensor in in_order:
        scale, zero_point = tensor["quantization"]
        form = tensor["shape"].tolist(), np.dtype(tensor["dtype"]).name
        edges.append(Edge(names[tensor["index"]], tensor["name"], *form, scale or None, zero_point))
    return edges


def _quantised_operators(interpreter: Interpreter, dtype: str) -> list[str]:
    is_cut = {x["index"]: x["dtype"] == np.dtype(dtype) for x in interpreter.get_tensor_details()}
    operators = interpreter._get_ops_details()
    counts = Counter(item["op_name"] for item in operators)
    cut = Counter(item["op_name"] for item in operators if is_cut[item["outputs"][0]])
    return [f"{name} {cut[name]}/{count}" for name, count in sorted(counts.items())]
