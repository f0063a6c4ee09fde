"""A network's operators, with what has been published of their cost on each NPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anvil.errors import AnvilError, one_line, unknown_name
from anvil.graphs.audit import audit_graph, fixed_graph
from anvil.graphs.layers import CONVOLUTIONS
from anvil.methods.interpolator import check_export, network_program
from evaluation.candidates.export import network_size
from evaluation.candidates.weights import PendingWeights, method_of, network_of, weights_of
from evaluation.layout import catalogue
from evaluation.profiling.sizes import check_frame_size
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size, size_text
from evaluation.rounding import share_text

BYTES_PER_VALUE = {"int8": (1, 1), "w8a16": (1, 2), "fp16": (2, 2), "fp32": (4, 4)}
"""Of a weight, and of any other value."""
SLOW_FROM = 3
"""Convolutions: an operator with a published cost of so many is called slow."""
OTHER = "All else"


@dataclass(frozen=True)
class Audit:
    candidate: Candidate
    size: Size
    padded_size: Size
    precision: str
    is_adaptive: bool
    operators: pd.DataFrame
    """A row for each type. Each NPU has two columns: its published cost, and what blocks it."""

    def frame(self) -> pd.DataFrame:
        about = {"method": self.candidate.method, "size": size_text(self.size)}
        about |= {"network_size": size_text(self.padded_size), "precision": self.precision}
        about |= {"weights": self.candidate.weights}
        return self.operators.assign(**about)[[*about, *self.operators.columns]]

    def conclusion(self) -> list[str]:
        table = self.operators
        convolving = table[table["operator"].isin(CONVOLUTIONS)]
        least = "at least " if table[["gflop", "traffic_mb"]].isna().any(axis=None) else ""
        unskipped = " of which it skips nothing" if self.is_adaptive else ""
        return [
            f"{self.candidate.title} takes {least}{table['gflop'].sum():,.1f} GFLOP and moves "
            f"{least}{table['traffic_mb'].sum():,.0f} MB for each frame{unskipped}. "
            "Convolutions are "
            f"{share_text(convolving['share_of_flops'].sum(), 1)} of the operations and "
            f"{share_text(convolving['share_of_traffic'].sum())} of the traffic.",
            *map(self._on, npus()),
        ]

    def _on(self, npu: str) -> str:
        by_name, title = self.operators.set_index("operator"), npus()[npu]["title"]
        costs, blocks = by_name[f"{npu}_published_cost"], by_name[f"{npu}_published_block"]
        faults = [f"{name} {how}" for name, how in blocks.dropna().items()]
        faults += [
            f"{name} is slow ({cost:g}×)" for name, cost in costs[costs >= SLOW_FROM].items()
        ]
        found = ", ".join(faults) or "none of its operators is known to be slow or blocked"
        return f"On {title}, by published figures: {found}."


def npus() -> dict[str, dict[str, Any]]:
    return catalogue("npus")["npus"]


def audit(candidate: Candidate, size: Size, precision: str) -> Audit:
    check_frame_size(size)
    if precision not in BYTES_PER_VALUE:
        raise unknown_name("precision", precision, BYTES_PER_VALUE)
    method = method_of(candidate)
    try:
        PendingWeights([candidate]).settle(candidate)
        network, padded = network_of(method), network_size(method, size)
        weights = weights_of(candidate, network)
        check_export(network, weights, size)
        program = network_program(network, weights, method.form)
        found = audit_graph(fixed_graph(program, padded))
    except Exception as error:  # a user's graph can fail in ONNX Runtime in any way
        raise AnvilError(f"{method.name}: {one_line(error)}") from error
    flops = np.array([item.flops for item in found], float)
    values = np.array([item.values_moved for item in found], float)
    weight_values = np.array([item.weights_moved for item in found])
    per_weight, per_other = BYTES_PER_VALUE[precision]
    traffic = weight_values * per_weight + (values - weight_values) * per_other
    table = pd.DataFrame(
        {
            "operator": [item.name for item in found],
            "count": pd.array([item.count for item in found], "Int64"),
            "gflop": flops / 1e9,
            "share_of_flops": flops / max(np.nansum(flops), 1),
            "traffic_mb": traffic / 1e6,
            "share_of_traffic": traffic / max(np.nansum(traffic), 1),
        }
    )
    for name, npu in npus().items():
        published = [npu["operators"].get(item.name, {}) for item in found]
        table[f"{name}_published_cost"] = np.array([p.get("cost") for p in published], float)
        table[f"{name}_published_block"] = pd.array([p.get("blocked") for p in published], "str")
    return Audit(candidate, size, padded, precision, method.is_adaptive, table)


def profile_by_type(profile_ms: dict[str, float]) -> pd.DataFrame:
    """The slowest first, each with the group under which its share of the HTP is published."""
    group_of = {name: group["name"] for group in _groups() for name in group["operators"]}
    times = pd.Series(profile_ms, dtype=float).sort_values(ascending=False)
    groups = [group_of.get(name, OTHER) for name in times.index]
    table = pd.DataFrame({"group": groups, "ms_here": times, "share_here": times / times.sum()})
    return table.reset_index(names="operator")


def profile_by_group(profile_ms: dict[str, float]) -> pd.DataFrame:
    shares = {group["name"]: group["share"] for group in _groups()} | {OTHER: np.nan}
    sums = profile_by_type(profile_ms).groupby("group")[["ms_here", "share_here"]].sum()
    table = sums.reindex(list(shares), fill_value=0 if profile_ms else np.nan)
    return table.assign(rife_htp_published_share=list(shares.values())).reset_index()


def _groups() -> list[dict[str, Any]]:
    return catalogue("npus")["profile"]["groups"]
