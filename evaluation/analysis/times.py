"""Quality by the time `t` of a frame in its span, and how each method reached that time."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from anvil.images import Floats
from anvil.messages import Notice
from anvil.methods.times import NEAREST, RECURSIVE, STEPS, t_rule
from evaluation.analysis.highlights import binned_means
from evaluation.analysis.results import Results
from evaluation.records.candidate import IMPORTED, Candidate
from evaluation.wording import first_few

_RULE_WORDS = {
    RECURSIVE: "{}: only the midpoint can be asked for, so other times are reached by halving "
    "again and again.",
    NEAREST: "{}: only the midpoint can be asked for, and halving does not reach every time here, "
    f"so the frame at the nearest 1/{STEPS} of the span stands in.",
}


def rule_of(candidate: Candidate, t: float) -> str:
    """Empty for another tool's result, since how that was made is not known."""
    return "" if candidate.device == IMPORTED else t_rule(candidate.makes_any_time, t)


def t_rules(results: Results, times: Floats, positions: NDArray[np.intp]) -> NDArray[np.str_]:
    """For each row, from its time and its candidate's position among the results' candidates."""
    distinct, rows = np.unique(times, return_inverse=True)
    rules = [[rule_of(c, t) for c in results.candidates.values()] for t in distinct]
    return np.array(rules, str).reshape(len(distinct), len(results.candidates))[rows, positions]


def by_time(results: Results, baseline: int) -> pd.DataFrame:
    """Return each candidate's means at each time."""
    table = binned_means(results, baseline, results.counted.triplets["t"])
    rows = zip(table["candidate"], table["t"], strict=True)
    table.insert(1, "t_rule", [rule_of(results.candidates[id], t) for id, t in rows])
    return table


def time_caveats(results: Results) -> list[Notice]:
    is_made = results.is_scored.groupby(results.triplets["t"]).any()
    methods: dict[str, dict[str, None]] = {rule: {} for rule in _RULE_WORDS}
    for candidate in results.candidates.values():
        used = {rule_of(candidate, t) for t in is_made.index[is_made[candidate.id]]}
        if rule := next((rule for rule in (NEAREST, RECURSIVE) if rule in used), None):
            methods[rule][candidate.method] = None
    return [
        Notice(_RULE_WORDS[rule].format(first_few(list(names), 6)))
        for rule, names in methods.items()
        if names
    ]
