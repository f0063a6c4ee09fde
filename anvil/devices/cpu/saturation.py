"""Whether this CPU can be trusted with signed 8-bit kernels. See Note [Unsigned weights]."""

from functools import cache

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from anvil.graphs.export import OPSET, cpu_session


@cache
def signed_kernels_saturate() -> bool:
    """Try them on the largest values, in shapes that reach both of the runtime's convolutions."""
    return not all(_is_exact(channels) for channels in (3, 32))


def _is_exact(channels: int) -> bool:
    constants = {
        "one": np.float32(1),
        "unsigned_zero": np.uint8(0),
        "kernel": np.full((32, channels, 3, 3), 127, np.int8),
        "signed_zero": np.int8(0),
        "step": np.float32(127 * 9 * channels),  # so that an exact sum is 255 steps
    }
    names = "image one unsigned_zero kernel one signed_zero step unsigned_zero"
    white = np.full((1, channels, 8, 8), 255, np.uint8)
    graph = helper.make_graph(
        [helper.make_node("QLinearConv", names.split(), ["sum"])],
        "extremes",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, white.shape)],
        [helper.make_tensor_value_info("sum", TensorProto.UINT8, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    session = cpu_session(model.SerializeToString(), ort.SessionOptions())
    return bool((session.run(None, {"image": white})[0] == 255).all())
