"""Which layers INT8 hurts, and which few to keep in 16 bits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import onnx

from anvil.errors import AnvilError
from anvil.graphs.layers import Layer, layers_of
from anvil.images import centre_crop
from anvil.messages import option
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from anvil.quantisation.building import calibrated_grids, exact_graph, graph_bytes
from anvil.quantisation.inspection import Signals, layer_costs
from anvil.quantisation.schemes import layer_precision
from evaluation.analysis.results import Results
from evaluation.frames.remake import Frames
from evaluation.sources import find_sources
from evaluation.sources.sequence import Sequence
from evaluation.studies.lab import Lab, Row, decibels, row, sibling, with_precision
from evaluation.studies.quantisation import CHANGE
from evaluation.workspace.studies import Findings, Plot, Table

_INSPECTED_TRIPLETS, _INSPECTED_SIZE = 8, (640, 384)
_DRAWN_LAYERS = 10
_SEARCH_SOURCE, _SEARCH_CROP, _SEARCH_TRIPLETS = "synthetic", (256, 160), 8
_SET_SIZES = 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 22, 26, 32, 40, 50
_COST_FLOOR = 0.01
"""Added to a layer's share of the multiply-adds, so that free layers rank by their harm."""


@dataclass(frozen=True)
class _Survey:
    """One network, with each of its layers quantised alone."""

    results: Results
    exact: int
    layers: list[Layer]
    alone: dict[int, int]
    """Candidates by layer number."""
    shares: dict[int, float]
    """Of the multiply-adds, by layer number."""
    quantised: Interpolator
    pairs: list[Pair]


def _surveys(lab: Lab, **footage: Any) -> Iterator[tuple[str, _Survey]]:
    for method in lab.request.methods:
        whole = lab.run(methods=[method], **footage)
        int8, *others = with_precision(whole, "int8")
        if others:
            raise AnvilError(f"This study takes one weights file for {method}, not several.")
        quantised = lab.interpolator(whole, int8)
        assert quantised.method.network
        graph, pairs = exact_graph(quantised.program()), _some_pairs(whole)
        layers, name = layers_of(graph), quantised.method.network.name
        schemes = {layer.number: layer_precision(name, "only", [layer.number]) for layer in layers}
        results = lab.run(
            methods=[method], precisions=["fp32", "int8", *schemes.values()], **footage
        )
        (exact,) = with_precision(results, "fp32")
        alone = {
            number: sibling(results, exact, precision=scheme) for number, scheme in schemes.items()
        }
        costs = layer_costs(graph, quantised.inputs(pairs[0]))
        total = max(sum(cost.multiply_adds for cost in costs.values()), 1)
        shares = {number: cost.multiply_adds / total for number, cost in costs.items()}
        yield method, _Survey(results, exact, layers, alone, shares, quantised, pairs)


def _some_pairs(results: Results) -> list[Pair]:
    """Evenly spread, and cropped: probes need typical values, not whole frames."""
    triplets = results.counted.triplets
    chosen = triplets.iloc[:: -(-len(triplets) // _INSPECTED_TRIPLETS)]
    (run,) = results.runs.values()
    return [
        Pair(
            *(centre_crop(image, _INSPECTED_SIZE) for image in (found.pair.first, found.pair.last))
        )
        for sequence_id, frames in chosen.groupby("sequence")["frame"]
        for found in results.originals[sequence_id].spans(frames.tolist(), run.request.crop)
    ]


def layers(lab: Lab) -> Findings:
    conclusion, table, growth = [], [], []
    for _, survey in _surveys(lab):
        results, signals = survey.results, _signals(survey)
        rows = []
        for layer in survey.layers:
            signal = signals.of_layer(layer)
            rows.append(
                row(
                    results,
                    survey.alone[layer.number],
                    survey.exact,
                    layer=f"{layer.number}: {layer.name}",
                )
                | {"min": signal.low, "max": signal.high, "step": signal.step}
                | {"share_clipped": signal.clipped, "own_snr_db": signal.own_snr_db}
                | {
                    "snr_in_full_int8_db": signal.snr_db,
                    "share_of_work": survey.shares[layer.number],
                }
            )
        rows.sort(key=lambda found: found["change_db"])
        whole = row(results, sibling(results, survey.exact, precision="int8"), survey.exact)
        stages = _stages(survey, signals, whole)
        conclusion.append(
            f"{whole['method']}: full INT8 changes PSNR by {decibels(whole)}. Its most sensitive "
            f"layer is {rows[0]['layer']}, which alone gives {rows[0]['change_db']:+z.3f} dB. "
            + _growth_sentence(stages)
        )
        table += rows
        growth += stages
    tables = [
        Table(
            "Each layer quantised alone",
            table,
            Plot("change_db", CHANGE, "layer", most=_DRAWN_LAYERS),
        ),
        Table("Error by stage, in full INT8", growth, Plot("error_rms", "RMS error", "tensor")),
    ]
    note = (
        f"Ranges and signal-to-noise ratios are measured on up to {_INSPECTED_TRIPLETS} triplets. "
        "Flow is in full-size pixels, and a residual in 8-bit levels."
    )
    return Findings(conclusion, tables, [note])


def _signals(survey: _Survey) -> Signals:
    quantised = survey.quantised
    sequence = next(iter(survey.results.sequences.values()))
    program, samples = quantised.program(), quantised.samples(sequence.size(None))
    assert samples
    rounded = onnx.load_from_string(graph_bytes(program, "int8", samples))
    feeds = [quantised.inputs(pair) for pair in survey.pairs]
    return Signals(exact_graph(program), rounded, calibrated_grids(program, samples), feeds)


def _stages(survey: _Survey, signals: Signals, whole: Row) -> list[Row]:
    flows = signals.stage_flows()
    tensors = {
        name: (f"flow after stage {stage}", "px", signals.shrinkage(name, flows[-1]))
        for stage, name in enumerate(flows, 1)
    }
    if "residual" in survey.quantised.program().outputs:
        tensors["residual"] = "residual", "levels", 255
    rows = []
    for name, (words, unit, scale) in tensors.items():
        signal = signals.of([name])
        values = {
            "min": signal.low,
            "max": signal.high,
            "step": signal.step,
            "error_rms": signal.error_rms,
        }
        rows.append(
            {"method": whole["method"], "tensor": words, "unit": unit}
            | {column: value * scale for column, value in values.items()}
            | {column: whole[column] for column in ("weights", "run", "candidate")}
        )
    return rows


def _growth_sentence(stages: list[Row]) -> str:
    if not stages:
        return ""
    last, errors = stages[-1], ", ".join(f"{stage['error_rms']:.2f}" for stage in stages)
    what = "residual" if last["tensor"] == "residual" else "flow"
    return (
        f"Its {what} spans {last['min']:.0f} to {last['max']:.0f} {last['unit']} in steps of "
        f"{last['step']:.2f}, with an RMS error of {errors}{' by stage' * (len(stages) > 1)}."
    )


def mixed(lab: Lab) -> Findings:
    source = lab.request.calibrate or _SEARCH_SOURCE
    searched = find_sources([source]).sequences
    if not _fingerprints(searched).isdisjoint(
        _fingerprints(find_sources(lab.request.sources).sequences)
    ):
        raise AnvilError(
            f"The search uses {source}, so the report needs other footage. "
            f"See {option('calibrate')}."
        )
    # At least half of a sequence stays unscored, to calibrate on.
    limit = min(_SEARCH_TRIPLETS // len(searched), min(s.available for s in searched) // 2)
    search = {"sources": [source], "limit": max(limit, 1), "crop": _SEARCH_CROP}

    conclusion, report, trials, graphs = [], [], [], []
    for method, survey in _surveys(lab, **search):
        ranked, network = _by_harm_for_cost(lab, survey), survey.quantised.method.network
        assert network
        sets = [ranked[:size] for size in _SET_SIZES if size < len(ranked)] + [ranked]
        schemes = [layer_precision(network.name, "keep", [x.number for x in kept]) for kept in sets]
        options = dict(zip(["int8", *schemes], [[], *sets], strict=True))

        tried = lab.run(methods=[method], precisions=["fp32", *options], **search)
        rows = [_mixed_row(tried, survey, *option) for option in options.items()]
        chosen = next((found for found in rows if -found["change_db"] <= lab.budget_db), rows[-1])
        trials += rows[: rows.index(chosen) + 3]

        final = lab.run(methods=[method], precisions=["fp32", "int8", chosen["precision"]])
        before, after = (
            _mixed_row(final, survey, p, options[p]) for p in ("int8", chosen["precision"])
        )
        report += [before, after] if options[chosen["precision"]] else [before]
        graphs.append(after["candidate"])
        conclusion += _mixed_sentences(before, after, options[chosen["precision"]], lab.budget_db)
    plot = Plot("change_db", CHANGE, "kept")
    tables = [
        Table("On the footage that was not searched", report, plot),
        Table(f"The search, on {source}", trials, plot),
    ]
    return Findings(conclusion, tables, graphs=graphs)


def _mixed_row(results: Results, survey: _Survey, precision: str, kept: list[Layer]) -> Row:
    (exact,) = with_precision(results, "fp32")
    share = sum(survey.shares[layer.number] for layer in survey.layers if layer not in kept)
    words = f"{len(kept)} layer{'s' * (len(kept) != 1)} in FP16"
    id = sibling(results, exact, precision=precision)
    found = row(results, id, exact, kept=words, share_of_work_in_int8=float(share))
    return found | {"precision": precision}


def _fingerprints(sequences: list[Sequence]) -> set[str]:
    return {sequence.open().identity(0) for sequence in sequences}


def _by_harm_for_cost(lab: Lab, survey: _Survey) -> list[Layer]:
    """Harm is the distance from the FP32 frame. On a few frames, PSNR itself moves by luck too."""
    frames, harm = Frames(lab.workspace), dict.fromkeys(survey.alone, 0.0)
    for triplet in survey.results.counted.triplets.index:
        exact = frames.image(triplet, survey.exact)
        own_error = max(cv2.norm(exact, frames.image(triplet, "truth"), cv2.NORM_L2SQR), 1)
        for number, candidate in survey.alone.items():
            added = cv2.norm(exact, frames.image(triplet, candidate), cv2.NORM_L2SQR)
            harm[number] += float(np.log1p(added / own_error))
    return sorted(
        survey.layers, key=lambda x: -harm[x.number] / (survey.shares[x.number] + _COST_FLOOR)
    )


def _mixed_sentences(before: Row, after: Row, kept: list[Layer], budget_db: float) -> list[str]:
    verdict = "within" if -after["change_db"] <= budget_db else "over"
    outcome = f"{decibels(after)}, which is {verdict} the budget of {budget_db:g} dB"
    if not kept:
        return [
            f"{after['method']}: plain INT8 met the budget in the search. On other footage it "
            f"gives {outcome}."
        ]
    sentence = (
        f"{after['method']}: with {after['kept']} and {after['share_of_work_in_int8']:.0%} of the "
        f"multiply-adds in INT8, footage that was not searched gives {outcome}."
    )
    if before["change_db"] < 0:
        recovered = 1 - after["change_db"] / before["change_db"]
        sentence += f" That recovers {recovered:.0%} of plain INT8's {-before['change_db']:.2f} dB."
    names = ", ".join(layer.name for layer in sorted(kept, key=lambda layer: layer.number))
    return [sentence, f"Run it with {option('precision', after['precision'])}. It keeps: {names}."]
