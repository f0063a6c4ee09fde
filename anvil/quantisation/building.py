"""A program's graph in any precision. Exports and calibrations are done once, and cached."""

import json
from functools import lru_cache

import onnx
import onnxruntime as ort

from anvil.graphs import GRAPH_VERSION
from anvil.graphs.export import plain_graph
from anvil.graphs.program import Program, Samples
from anvil.quantisation.half import emulate_half
from anvil.quantisation.int8 import Grid, grids_of, quantise, quantised_operators
from anvil.quantisation.ranges import observe_ranges
from anvil.quantisation.schemes import PRECISIONS, parse_scheme
from anvil.system.cache import cached, digest_of


def graph_bytes(program: Program, precision: str, samples: Samples | None = None) -> bytes:
    def make() -> bytes:
        if precision == "fp32":
            model = plain_graph(program)
        elif samples is None:
            model = emulate_half(exact_graph(program))
        else:
            model = _quantised(program, precision, samples)
        return bytes(model.SerializeToString())

    # A study makes a hundred schemes, each in a moment from the cached ranges.
    return (
        cached("graphs", _key(program, precision, samples), make)
        if precision in PRECISIONS
        else make()
    )


def exact_graph(program: Program) -> onnx.ModelProto:
    """Shared, and so never to be changed."""
    return _parsed(graph_bytes(program, "fp32"))


def calibrated_grids(program: Program, samples: Samples, minmax: bool = False) -> dict[str, Grid]:
    def observe() -> bytes:
        return json.dumps(
            observe_ranges(exact_graph(program), samples.feeds(), samples.count)
        ).encode()

    both = json.loads(cached("ranges", _key(program, "ranges", samples), observe))
    return grids_of(exact_graph(program), both[minmax])


def _quantised(program: Program, precision: str, samples: Samples) -> onnx.ModelProto:
    exact, scheme = exact_graph(program), parse_scheme(precision)
    grids = calibrated_grids(program, samples, scheme.minmax)
    model = quantise(exact, grids, scheme)
    cut = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    limits = {item.name: grids[item.name].limits for item in exact.graph.output if item.name in cut}
    details = {"quantised operators": quantised_operators(exact, model)}
    onnx.helper.set_model_props(
        model, {"limits": json.dumps(limits), "details": json.dumps(details)}
    )
    return model


_parsed = lru_cache(maxsize=2)(onnx.load_from_string)


def _key(program: Program, what: str, samples: Samples | None) -> str:
    return digest_of(GRAPH_VERSION, ort.__version__, program.key, what, samples and samples.key)
