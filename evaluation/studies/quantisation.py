"""How much INT8 or W8A16 loses, in which operators, and under which calibration."""

import numpy as np
import onnx

from anvil.errors import AnvilError
from anvil.graphs import OPERATOR_GROUPS
from anvil.methods.interpolator import Interpolator
from anvil.quantisation.building import exact_graph, graph_bytes
from anvil.quantisation.int8 import quantised_operators
from evaluation.analysis.losses import changes_from_fp32, shares_losing
from evaluation.analysis.paired import worst5
from evaluation.analysis.results import Results
from evaluation.records.request import Size
from evaluation.rounding import share_text
from evaluation.studies.lab import (
    Lab,
    Row,
    change_of,
    decibels,
    frame_size,
    name_of,
    row,
    sibling,
    signed,
    with_precision,
)
from evaluation.workspace.studies import Findings, Plot, Table

CHANGE = "Change in PSNR from FP32 (dB)"
_GROUP_WORDS = "convolutions", "activations", "additions", "resizes", "warps"
_CALIBRATIONS = {
    "": "default",
    ":minmax": "min-max",
    ":calm": "no large motion",
    ":4-samples": "4 samples",
    ":1-samples": "1 sample",
}


def loss(lab: Lab) -> Findings:
    results, name = lab.run(), lab.precision.upper()
    changes, rows = changes_from_fp32(results), []
    for id in with_precision(results, lab.precision):
        tail = shares_losing(changes[id]) | {"worst5_db": worst5(changes[id].to_numpy(), 1)}
        rows.append(row(results, id, sibling(results, id, precision="fp32"), **tail))
    conclusion = [
        f"{name} changes {name_of(results, x['candidate'])} by {decibels(x)}. Of its frames, "
        f"{share_text(x['share_losing_1db'])} lose over 1 dB and "
        f"{share_text(x['share_losing_3db'])} over 3."
        for x in sorted(rows, key=change_of, reverse=True)
    ]
    return Findings(conclusion, [Table(f"{name} against FP32", rows, Plot("change_db", CHANGE))])


def operators(lab: Lab) -> Findings:
    growing: dict[str, str] = {}
    alone, scheme, name = {}, f"{lab.precision}:only", lab.precision.upper()
    for group, words in zip(OPERATOR_GROUPS, _GROUP_WORDS, strict=True):
        scheme += f"-{group}"
        growing[scheme] = f"plus {words}" if growing else words
        alone[f"{lab.precision}:only-{group}"] = words
    growing[lab.precision] = "plus all others"
    results = lab.run(precisions=["fp32", *(growing | alone)])

    plot, conclusion = Plot("change_db", CHANGE, "quantised"), []
    cumulative, single = Table("Cumulatively", [], plot), Table("Alone", [], plot)
    for exact in with_precision(results, "fp32"):
        steps, singles = (_scheme_rows(lab, results, exact, each) for each in (growing, alone))
        if not steps:
            raise AnvilError(f"{results.labels[exact]} has no operator that {name} quantises.")
        cumulative.rows += steps
        single.rows += singles
        conclusion.append(
            f"{name_of(results, exact)}: full {name} changes PSNR by {decibels(steps[-1])}. "
            + _blame(steps, singles)
        )
    note = (
        "A quantised operator has integers for its inputs, weights and result, so neighbouring "
        "types share some rounding. A ReLU counts with the layer before it. "
        "The last column is counted in the finished graph."
    )
    return Findings(conclusion, [cumulative, single], [note])


def _blame(steps: list[Row], singles: list[Row]) -> str:
    """Name the types of operator that cost most, but only if they cost something."""
    drops = np.diff([0, *map(change_of, steps)])
    cause = steps[drops.argmin()]["quantised"].removeprefix("plus ")
    text = f"The largest step down, {signed(drops.min())} dB, comes with {cause}"
    text = text if drops.min() < 0 else "No step lowers it"
    if not singles:
        return f"{text}."
    costliest = min(singles, key=change_of)
    if change_of(costliest) < 0:
        return f"{text}; taken alone, {costliest['quantised']} cost most."
    return f"{text}; taken alone, no type costs anything."


def _scheme_rows(lab: Lab, results: Results, exact: int, schemes: dict[str, str]) -> list[Row]:
    """Return a row for each scheme, with the operators that its graph really quantises."""
    rows, before = [], None
    for precision, words in schemes.items():
        id = sibling(results, exact, precision=precision)
        found = results.candidates[id].details.get("quantised operators")
        if found is None:  # all its scores were reused, so the run never opened its graph
            network = lab.interpolator(results, id)
            rounded = quantised_graph(network, frame_size(results))
            found = quantised_operators(exact_graph(network.program()), rounded)
        if found and found != before:  # else the network has no operator of that type
            proof = {"in_the_graph": ", ".join(found)}
            rows.append(row(results, id, exact, quantised=words) | proof)
        before = found
    return rows


def quantised_graph(network: Interpolator, size: Size) -> onnx.ModelProto:
    data = graph_bytes(network.program(), network.precision, network.samples(size))
    return onnx.load_from_string(data)


def calibration(lab: Lab) -> Findings:
    schemes = {lab.precision + ending: words for ending, words in _CALIBRATIONS.items()}
    results = lab.run(precisions=["fp32", *schemes])
    conclusion, table = [], Table("Calibrations", [], Plot("change_db", CHANGE, "calibration"))
    for exact in with_precision(results, "fp32"):
        rows = []
        for precision, words in schemes.items():
            id = sibling(results, exact, precision=precision)
            clipped = float(results.counted.values["clipped"][id].mean())
            about = {"calibration": words, "precision": precision, "share_clipped": clipped}
            rows.append(row(results, id, exact, **about))
        worst, *_, best = sorted(rows, key=change_of)
        conclusion.append(
            f"{name_of(results, exact)}: the default calibration gives {decibels(rows[0])}. "
            f"The choice moves that between {signed(change_of(best))} ({best['calibration']}) and "
            f"{signed(change_of(worst))} dB ({worst['calibration']})."
        )
        table.rows += rows
    note = (
        "The default takes percentile 99.99 over all the calibration frames, small motion to large."
    )
    return Findings(conclusion, [table], [note])
