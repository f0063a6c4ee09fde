"""The columns `parameters`, `gflop` and `gflop_size`. They are empty where nothing is known."""

import numpy as np
import pandas as pd

from anvil.methods.times import passes_per_frame
from evaluation.analysis.results import Results
from evaluation.candidates.cost import built_in_method, listed_cost
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size, size_text
from evaluation.sources.sequence import usual_shapes

COST_COLUMNS = ["parameters", "gflop", "gflop_size"]


def cost_columns(results: Results) -> pd.DataFrame:
    """For one dataset, by candidate id. GFLOP are for the size that most of its frames have."""
    size, factor = usual_shapes(results.sequences.values())[results.datasets[0]]
    rows = {}
    for id, candidate in results.candidates.items():
        gflop = gflop_of(candidate, size, factor)
        parameters = candidate.parameters or listed_cost(candidate, size)[0] or np.nan
        rows[id] = float(parameters), gflop, "" if np.isnan(gflop) else size_text(size)
    return pd.DataFrame(list(rows.values()), list(rows), COST_COLUMNS)


def gflop_of(candidate: Candidate, size: Size, factor: int) -> float:
    """The network's work for each made frame, with that for any frames on the way to it."""
    method = built_in_method(candidate)
    flops = candidate.flops.get(size_text(size)) or listed_cost(candidate, size)[1]
    if not flops or (method and method.is_adaptive):  # what that skips depends on the footage
        return np.nan
    return flops * passes_per_frame(candidate.makes_any_time, factor) / 1e9
