"""Qualcomm's libraries, through onnxruntime-qnn. Only an isolated process imports this."""

from functools import lru_cache
from pathlib import Path
from time import perf_counter

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_qnn as qnn
from onnx import helper

from anvil.devices.deployable import Deployable, Edge
from anvil.devices.qualcomm.socs import Soc
from anvil.errors import AnvilError
from anvil.motion.pair import ms_since
from anvil.system.drafts import scratch_folder

ort.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())


def compile_graph(graph: bytes, soc: Soc) -> tuple[bytes, dict[str, list[int]]]:
    """The context binary, and the shapes of its inputs and outputs."""
    with scratch_folder() as folder:
        wrapper = Path(folder, "graph.onnx")
        settings = {"enable": "1", "embed_mode": "0", "file_path": str(wrapper)}
        session = _session(graph, soc, {f"ep.context_{k}": v for k, v in settings.items()})
        if (parts := len(onnx.load(wrapper).graph.node)) > 1:
            raise AnvilError(f"It split the graph into {parts} parts, and one file holds one.")
        shapes = {x.name: x.shape for x in (*session.get_inputs(), *session.get_outputs())}
        return Path(folder, "graph_qnn.bin").read_bytes(), shapes


def simulate(stored: bytes, soc: Soc, inputs: list[bytes]) -> tuple[list[bytes], float]:
    file, session = _loaded(stored, soc)
    feed = {edge.tensor: edge.array(raw) for edge, raw in zip(file.inputs, inputs, strict=True)}
    start = perf_counter()
    results = session.run([edge.tensor for edge in file.outputs], feed)
    return [result.tobytes() for result in results], ms_since(start)


@lru_cache(maxsize=1)
def _loaded(stored: bytes, soc: Soc) -> tuple[Deployable, ort.InferenceSession]:
    """The very binary that a phone would get, inside a graph of one node."""
    file = Deployable.from_bytes(stored)
    node = helper.make_node(
        "EPContext",
        [edge.tensor for edge in file.inputs],
        [edge.tensor for edge in file.outputs],
        "context",
        domain="com.microsoft",
        embed_mode=1,
        main_context=1,
        source=qnn.get_ep_name(),
        ep_cache_context=file.data,
    )
    inputs, outputs = ([_declared(edge) for edge in side] for side in (file.inputs, file.outputs))
    model = helper.make_model(
        helper.make_graph([node], "context", inputs, outputs),
        opset_imports=[helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )
    return file, _session(model.SerializeToString(), soc, {})


def _declared(edge: Edge) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(edge.dtype))
    return helper.make_tensor_value_info(edge.tensor, kind, edge.shape)


def _session(graph: bytes, soc: Soc, settings: dict[str, str]) -> ort.InferenceSession:
    options = ort.SessionOptions()
    for name, value in (settings | {"session.disable_cpu_ep_fallback": "1"}).items():
        options.add_session_config_entry(name, value)
    # Chosen by the `providers` argument instead, it would run on the CPU without a word.
    options.add_provider_for_devices(
        [device for device in ort.get_ep_devices() if device.ep_name == qnn.get_ep_name()],
        {
            "backend_path": qnn.get_qnn_htp_path(),
            # Without both, a float graph is silently computed in FP32.
            "soc_model": str(soc.model),
            "htp_arch": str(soc.architecture),
            "htp_graph_finalization_optimization_mode": "3",
            "offload_graph_io_quantization": "0",
        },
    )
    return ort.InferenceSession(graph, options, enable_fallback=False)
