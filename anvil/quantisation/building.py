"""A program's graph in any precision. Each graph and each calibration is made once, and cached."""

from functools import lru_cache

import onnx
from pydantic import TypeAdapter

from anvil.graphs.export import export_key, exported
from anvil.graphs.program import Program, Samples
from anvil.quantisation.half import emulate_half
from anvil.quantisation.int8 import Grid, grids_of, quantise, quantised_operators
from anvil.quantisation.ranges import Ranges, observe_ranges
from anvil.quantisation.schemes import PRECISIONS, parse_scheme
from anvil.system.cache import cached, cached_as, digest_of
from anvil.system.code import checked, fingerprint

LIMITS, DETAILS = TypeAdapter(Ranges), TypeAdapter(dict[str, list[str]])
"""The types of the two notes in a quantised graph's metadata."""
_parsed = lru_cache(maxsize=2)(onnx.load_from_string)


def graph_key(program: Program, what: str, samples: Samples | None) -> str:
    code = fingerprint("anvil.quantisation")
    return digest_of(export_key(program), code, what, samples and samples.key)


def graph_bytes(program: Program, precision: str, samples: Samples | None = None) -> bytes:
    def make() -> bytes:
        if samples is None:
            return emulate_half(exact_graph(program)).SerializeToString()
        return _quantised(program, precision, samples).SerializeToString()

    if precision == "fp32":
        return exported(program)
    if precision not in PRECISIONS:  # a study makes a hundred schemes, each quickly from the ranges
        return make()
    return cached("graphs", graph_key(program, precision, samples), checked(make))


def exact_graph(program: Program) -> onnx.ModelProto:
    """Return the FP32 graph. Callers share the object, so they must not change it."""
    return _parsed(exported(program))


def calibrated_grids(
    program: Program, samples: Samples, precision: str = "int8"
) -> dict[str, Grid]:
    exact, key = exact_graph(program), graph_key(program, "ranges", samples)
    observe = checked(lambda: observe_ranges(exact, samples.feeds(), samples.count))
    both, scheme = cached_as(tuple[Ranges, Ranges], "ranges", key, observe), parse_scheme(precision)
    return grids_of(exact, both[scheme.minmax], scheme.bits)


def _quantised(program: Program, precision: str, samples: Samples) -> onnx.ModelProto:
    exact, scheme = exact_graph(program), parse_scheme(precision)
    grids = calibrated_grids(program, samples, precision)
    model = quantise(exact, grids, scheme)
    cut = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    limits = {item.name: grids[item.name].limits for item in exact.graph.output if item.name in cut}
    details = {"quantised operators": quantised_operators(exact, model)}
    model.metadata_props.add(key="limits", value=LIMITS.dump_json(limits))
    model.metadata_props.add(key="details", value=DETAILS.dump_json(details))
    return model
