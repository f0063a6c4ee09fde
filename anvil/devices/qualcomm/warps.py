"""Splitting the warps on which Qualcomm's compiler would never finish.

Note [Warps that barely fit]: the compiler stores channels in groups of 32. When such a group of a
warp's source is just under 4 MiB, as at IFRNet's quarter of 1080p, it takes many minutes, though a
little more or less takes it a second. Warping 16 channels at a time avoids that, and gives the same
values.
"""

import onnx

from anvil.graphs.editing import Rewrite
from anvil.graphs.export import disabled_optimizers, exported, sized_graph
from anvil.graphs.program import Program

_GROUP, _PART = 32, 16
SLOW_BYTES = range(448 * 256 * _GROUP + 1, (4 << 20) + 1)


def slow_warps(program: Program, size: tuple[int, int], value_bytes: int) -> dict[str, int]:
    """Return the channels of each source that has to be split, by its name."""
    model = sized_graph(exported(program), (1, 3, *size[::-1]), disabled_optimizers(program))
    sources = {node.input[0] for node in model.graph.node if node.op_type == "GridSample"}
    found = {}
    for item in model.graph.value_info:
        shape = [axis.dim_value for axis in item.type.tensor_type.shape.dim]
        is_wide = item.name in sources and len(shape) == 4 and shape[1] > _PART
        if is_wide and shape[2] * shape[3] * _GROUP * value_bytes in SLOW_BYTES:
            found[item.name] = shape[1]
    return found


def with_split_warps(model: onnx.ModelProto, channels: dict[str, int]) -> onnx.ModelProto:
    graph = Rewrite(model)
    grids = {n.output[0]: n.input[1:] for n in model.graph.node if n.op_type == "DequantizeLinear"}

    def stored_like(source: str, name: str) -> str:
        if source not in grids:
            return name
        levels = graph.add("QuantizeLinear", [name, *grids[source]])
        return graph.add("DequantizeLinear", [levels, *grids[source]])

    for node in model.graph.node:
        if node.op_type != "GridSample" or (source := node.input[0]) not in channels:
            graph.keep(node)
            continue
        parts = []
        for start in range(0, channels[source], _PART):
            bounds = (graph.constant([value]) for value in (start, start + _PART, 1))
            part = stored_like(source, graph.add("Slice", [source, *bounds]))
            graph.keep(node, [part, node.input[1]], [warped := graph.fresh_name("warped")])
            parts.append(stored_like(source, warped))
        graph.add("Concat", parts, node.output[0], axis=1)
    return graph.finish()
