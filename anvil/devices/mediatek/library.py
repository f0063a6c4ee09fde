"""LiteRT's interpreter, on the CPU. Only an isolated process imports this."""

from functools import lru_cache
from time import perf_counter

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from anvil.devices.deployable import CHANNELS_LAST, Deployable
from anvil.graphs.program import Tensors
from anvil.images import Floats
from anvil.motion.pair import ms_since


def interpret(stored: bytes, inputs: list[bytes]) -> tuple[list[bytes], float]:
    file, interpreter = _loaded(stored)
    feed = {edge.name: edge.array(raw) for edge, raw in zip(file.inputs, inputs, strict=True)}
    start = perf_counter()
    results = interpreter.get_signature_runner()(**feed)
    return [results[edge.name].tobytes() for edge in file.outputs], ms_since(start)


@lru_cache(maxsize=1)
def _loaded(stored: bytes) -> tuple[Deployable, Interpreter]:
    file = Deployable.from_bytes(stored)
    return file, Interpreter(model_content=file.data)


def observe(graph: bytes, feed: Tensors, count: int) -> dict[str, Floats]:
    """Return each activation's lowest value, its highest, and `count` random others."""
    interpreter = Interpreter(model_content=graph, experimental_preserve_all_tensors=True)
    interpreter.get_signature_runner()(**{n: x.transpose(CHANNELS_LAST) for n, x in feed.items()})
    made = {index for item in interpreter._get_ops_details() for index in item["outputs"]}
    random, seen = np.random.default_rng(0), {}
    for tensor in interpreter.get_tensor_details():
        if tensor["index"] in made:
            values = interpreter.get_tensor(tensor["index"]).ravel()
            seen[tensor["name"]] = np.r_[values.min(), values.max(), random.choice(values, count)]
    return seen
