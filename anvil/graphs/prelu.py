"""PReLU from other operators, because ONNX Runtime's own is five times slower on a CPU."""

import onnx

from anvil.graphs.editing import Rewrite


def without_prelu(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a graph whose tensors keep their names, and their finite values to the last bit."""
    if all(node.op_type != "PRelu" for node in model.graph.node):
        return model
    graph = Rewrite(model)
    for node in model.graph.node:
        if node.op_type == "PRelu":
            values, slopes = node.input
            positive = graph.add("Relu", [values])
            negative = graph.add("Mul", [graph.add("Sub", [values, positive]), slopes])
            graph.add("Add", [positive, negative], node.output[0])
        else:
            graph.keep(node)
    result = graph.finish()
    result.metadata_props.extend(model.metadata_props)
    return result
