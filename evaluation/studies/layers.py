"""Which layers INT8 or W8A16 hurts, and which few to keep in FP16."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from anvil.errors import AnvilError
from anvil.graphs.layers import Layer, layers_of
from anvil.images import centre_crop
from anvil.messages import option
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from anvil.quantisation.building import calibrated_grids, exact_graph
from anvil.quantisation.inspection import Signals, layer_costs
from anvil.quantisation.schemes import family, layer_precision
from evaluation.analysis.results import Results
from evaluation.frames.remake import Frames
from evaluation.rounding import beside, share_text
from evaluation.sources import find_sources
from evaluation.sources.benchmarks import NONE
from evaluation.sources.sequence import Sequence
from evaluation.studies.lab import (
    Lab,
    Row,
    change_of,
    decibels,
    frame_size,
    row,
    sibling,
    signed,
    source_columns,
    with_precision,
)
from evaluation.studies.quantisation import CHANGE, quantised_graph
from evaluation.workspace.studies import Findings, Plot, Table

_INSPECTED_TRIPLETS, _INSPECTED_SIZE = 8, (640, 384)
_DRAWN_LAYERS = 10
_SEARCH_SOURCE, _SEARCH_CROP, _SEARCH_TRIPLETS = "synthetic", (256, 160), 8
_SET_SIZES = 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 22, 26, 32, 40, 50, 64, 80, 100
_COST_FLOOR = 0.01
"""Added to a layer's share of the multiply-adds, so that free layers rank by their harm."""


@dataclass(frozen=True)
class _Survey:
    """One network, with each of its layers quantised alone."""

    results: Results
    exact: int
    layers: list[Layer]
    alone: dict[int, int]
    """By layer number, the candidate in which only that layer is quantised."""
    shares: dict[int, float]
    """By layer number, that layer's share of the multiply-adds."""
    quantised: Interpolator
    pairs: list[Pair]


def _surveys(lab: Lab, **footage: Any) -> Iterator[tuple[str, _Survey]]:
    for method in lab.request.methods:
        whole = lab.run(methods=[method], **footage)
        plain, *others = with_precision(whole, lab.precision)
        if others:
            raise AnvilError(f"This study takes one weights file for {method}, not several.")
        quantised = lab.interpolator(whole, plain)
        graph, pairs = exact_graph(quantised.program()), _some_pairs(whole)
        layers, name = layers_of(graph), quantised.network.name
        if not layers:
            raise AnvilError(f"{method} has no layer that {lab.precision.upper()} quantises.")
        schemes = {
            x.number: layer_precision(name, "only", [x.number], lab.precision) for x in layers
        }
        precisions = ["fp32", lab.precision, *schemes.values()]
        results = lab.run(methods=[method], precisions=precisions, **footage)
        (exact,) = with_precision(results, "fp32")
        alone = {n: sibling(results, exact, precision=scheme) for n, scheme in schemes.items()}
        costs = layer_costs(graph, quantised.inputs(pairs[0]))
        total = max(sum(cost.multiply_adds for cost in costs.values()), 1)
        shares = {number: cost.multiply_adds / total for number, cost in costs.items()}
        yield method, _Survey(results, exact, layers, alone, shares, quantised, pairs)


def _some_pairs(results: Results) -> list[Pair]:
    """Return a few evenly spread pairs, cropped, because probes need only typical values."""
    triplets = results.counted.triplets
    chosen = triplets.iloc[:: -(-len(triplets) // _INSPECTED_TRIPLETS)]
    (run,) = results.runs.values()
    return [
        Pair(*(centre_crop(image, _INSPECTED_SIZE) for image in (span.pair.first, span.pair.last)))
        for sequence_id, frames in chosen.groupby("sequence")["frame"]
        for span in results.originals[sequence_id].spans(frames.tolist(), run.request.crop)
    ]


def layers(lab: Lab) -> Findings:
    plot, conclusion = Plot("change_db", CHANGE, "layer", most=_DRAWN_LAYERS), []
    alone = Table("Each layer quantised alone", [], plot)
    full = f"full {lab.precision.upper()}"
    growth = Table(f"Error by stage, in {full}", [], Plot("error_rms", "RMS error", "tensor"))
    for _, survey in _surveys(lab):
        results, signals = survey.results, _signals(survey)
        rows = sorted((_layer_row(survey, signals, x) for x in survey.layers), key=change_of)
        plain = sibling(results, survey.exact, precision=lab.precision)
        whole, stages = row(results, plain, survey.exact), _stages(survey, signals, plain)
        worst = (
            f"Its most sensitive layer is {rows[0]['layer']}, "
            f"which alone gives {signed(change_of(rows[0]), 3)} dB."
        )
        conclusion.append(
            f"{whole['method']}: {full} changes PSNR by {decibels(whole)}. "
            f"{worst if change_of(rows[0]) < 0 else 'No layer lowers it when quantised alone.'} "
            + _growth_sentence(stages)
        )
        alone.rows += rows
        growth.rows += stages
    note = (
        f"Ranges and signal-to-noise ratios are measured on up to {_INSPECTED_TRIPLETS} triplets. "
        "Flow is in full-size pixels, and a residual in 8-bit levels."
    )
    return Findings(conclusion, [alone, growth], [note])


def _layer_row(survey: _Survey, signals: Signals, layer: Layer) -> Row:
    id, signal = survey.alone[layer.number], signals.of_layer(layer)
    in_full = f"snr_in_full_{survey.quantised.precision}_db"
    return (
        row(survey.results, id, survey.exact, layer=f"{layer.number}: {layer.name}")
        | {"min": signal.low, "max": signal.high, "step": signal.step}
        | {"share_clipped": signal.clipped, "own_snr_db": signal.own_snr_db}
        | {in_full: signal.snr_db, "share_of_work": survey.shares[layer.number]}
    )


def _signals(survey: _Survey) -> Signals:
    quantised, size = survey.quantised, frame_size(survey.results)
    program, samples = quantised.program(), quantised.samples(size)
    assert samples  # integers on the CPU are always calibrated
    rounded, feeds = quantised_graph(quantised, size), list(map(quantised.inputs, survey.pairs))
    grids = calibrated_grids(program, samples, quantised.precision)
    return Signals(exact_graph(program), rounded, grids, feeds)


def _stages(survey: _Survey, signals: Signals, plain: int) -> list[Row]:
    candidate, flows = survey.results.candidates[plain], signals.stage_flows()
    tensors = {
        name: (f"flow after stage {stage}", "px", signals.shrinkage(name, flows[-1]))
        for stage, name in enumerate(flows, 1)
    }
    if "residual" in survey.quantised.program().outputs:
        tensors["residual"] = "residual", "levels", 255
    rows = []
    for name, (words, unit, scale) in tensors.items():
        signal = signals.of([name])
        about = {"method": candidate.method, "tensor": words, "unit": unit}
        ends = {"min": signal.low * scale, "max": signal.high * scale}
        errors = {"step": signal.step * scale, "error_rms": signal.error_rms * scale}
        rows.append(about | ends | errors | source_columns(candidate))
    return rows


def _growth_sentence(stages: list[Row]) -> str:
    if not stages:
        return ""
    last, errors = stages[-1], ", ".join(beside(stage["error_rms"], 2, 0) for stage in stages)
    what = "residual" if last["tensor"] == "residual" else "flow"
    low, high, step = beside(last["min"], 0, 0), beside(last["max"], 0, 0), last["step"]
    span = f"{low} to {high} {last['unit']} in steps of {beside(step, 2, 0)}"
    ending = " by stage." if len(stages) > 1 else "."
    return f"Its {what} spans {span}, with an RMS error of {errors}{ending}"


def mixed(lab: Lab) -> Findings:
    source = lab.request.calibrate or _SEARCH_SOURCE
    searched = find_sources([source], benchmark=NONE).sequences
    if _fingerprints(searched) & _fingerprints(find_sources(lab.request.sources).sequences):
        advice = f"See {option('calibrate')}."
        raise AnvilError(f"The search uses {source}, so the report needs other footage. {advice}")
    # At least half of a sequence stays unscored, to calibrate on.
    limit = min(_SEARCH_TRIPLETS // len(searched), min(s.available for s in searched) // 2)
    search = {"sources": [source], "limit": max(limit, 1), "crop": _SEARCH_CROP}

    plot, conclusion, graphs = Plot("change_db", CHANGE, "kept"), [], []
    report = Table("On the footage that was not searched", [], plot)
    trials = Table(f"The search, on {source}", [], plot)
    further = Table("The search, continued on the study's footage", [], plot)
    for method, survey in _surveys(lab, **search):
        options = _growing_sets(survey, _by_harm_for_cost(lab, survey))
        tried = lab.run(methods=[method], precisions=["fp32", *options], **search)
        rows = [_mixed_row(tried, survey, *option) for option in options.items()]
        held = [place for place, found in enumerate(rows) if _holds(found, lab.budget_db)]
        trials.rows += rows[: held[0] + 3] if held else rows

        # What fails on the search's footage may yet hold on the study's, so then all are tried.
        remaining = dict(list(options.items())[held[0] if held else 0 :])
        before, attempts = _until_it_holds(lab, method, survey, remaining)
        after = max(attempts, key=change_of)  # the last if that holds, else the nearest miss
        kept, is_unseen = options[after["precision"]], bool(held) and len(attempts) == 1
        report.rows += [before, after] if kept else [before]
        if not is_unseen:
            report.title = "On the study's footage"
            further.rows += attempts
        if not _holds(after, lab.budget_db):
            conclusion += _missed_sentences(after, lab.budget_db)
        elif not kept:
            conclusion.append(_plain_sentence(after, lab.budget_db))
        else:
            graphs.append(after["candidate"])
            conclusion += _mixed_sentences(before, after, kept, lab.budget_db, is_unseen)
    tables = [report, trials, further] if further.rows else [report, trials]
    for table in tables:
        table.rows = [found | {"budget_db": lab.budget_db} for found in table.rows]
    return Findings(conclusion, tables, graphs=graphs)


def _growing_sets(survey: _Survey, ranked: list[Layer]) -> dict[str, list[Layer]]:
    """Return the layers to keep, by precision. A set that leaves integers no work is no mix."""
    working = [place for place, layer in enumerate(ranked) if survey.shares[layer.number]]
    most, name = max(working, default=len(ranked) - 1), survey.quantised.network.name
    sets = [ranked[:size] for size in (*(n for n in _SET_SIZES if n < most), most) if size]
    plain = survey.quantised.precision
    mixes = {layer_precision(name, "keep", [x.number for x in kept], plain): kept for kept in sets}
    return {plain: [], **mixes}


def _holds(found: Row, budget_db: float) -> bool:
    return bool(-change_of(found) <= budget_db)


def _until_it_holds(
    lab: Lab, method: str, survey: _Survey, options: dict[str, list[Layer]]
) -> tuple[Row, list[Row]]:
    """Score ever larger sets on the study's footage. Return the unmixed row, and theirs."""
    attempts, earlier_caveats = [], len(lab.caveats)
    for precision, kept in options.items():
        del lab.caveats[earlier_caveats:]  # those of a set that has been given up
        results = lab.run(methods=[method], precisions=["fp32", lab.precision, precision])
        attempts.append(_mixed_row(results, survey, precision, kept))
        if _holds(attempts[-1], lab.budget_db):
            break
    return _mixed_row(results, survey, lab.precision, []), attempts


def _mixed_row(results: Results, survey: _Survey, precision: str, kept: list[Layer]) -> Row:
    (exact,) = with_precision(results, "fp32")
    share = sum(survey.shares[layer.number] for layer in survey.layers if layer not in kept)
    words = "1 layer in FP16" if len(kept) == 1 else f"{len(kept)} layers in FP16"
    id = sibling(results, exact, precision=precision)
    about = {"kept": words, f"share_of_work_in_{family(precision)}": float(share)}
    return row(results, id, exact, **about) | {"precision": precision}


def _fingerprints(sequences: list[Sequence]) -> set[str]:
    return {sequence.open().identity(0) for sequence in sequences}


def _by_harm_for_cost(lab: Lab, survey: _Survey) -> list[Layer]:
    """Rank layers by their distance from the FP32 frame, as PSNR on few frames moves by luck."""
    frames, harm = Frames(lab.workspace), dict.fromkeys(survey.alone, 0.0)
    for triplet in survey.results.counted.triplets.index:
        exact = frames.image(triplet, survey.exact)
        own_error = max(cv2.norm(exact, frames.image(triplet, "truth"), cv2.NORM_L2SQR), 1)
        for number, candidate in survey.alone.items():
            added = cv2.norm(exact, frames.image(triplet, candidate), cv2.NORM_L2SQR)
            harm[number] += float(np.log1p(added / own_error))
    ratios = {number: harm[number] / (survey.shares[number] + _COST_FLOOR) for number in harm}
    return sorted(survey.layers, key=lambda layer: -ratios[layer.number])


def _against_budget(found: Row, budget_db: float) -> str:
    verdict = "within" if _holds(found, budget_db) else "over"
    return f"{decibels(found, -budget_db)}, which is {verdict} the budget of {budget_db:g} dB"


def _plain_sentence(plain: Row, budget_db: float) -> str:
    name = plain["precision"]
    return (
        f"{plain['method']}: plain {name.upper()} gives {_against_budget(plain, budget_db)}. No "
        f"layer needs FP16, so there is no mixed graph. Run it with {option('precision', name)}."
    )


def _missed_sentences(nearest: Row, budget_db: float) -> list[str]:
    enough_db = math.ceil(-change_of(nearest) * 1000) / 1000
    return [
        f"{nearest['method']}: no set that was tried meets the budget, so there is no mixed graph. "
        f"The nearest has {nearest['kept']}, and gives {_against_budget(nearest, budget_db)}.",
        f"Give {option('calibrate')} other footage that moves like this, allow "
        f"{option('budget', f'{enough_db:g}')}, or run with {option('precision', 'fp16')}.",
    ]


def _mixed_sentences(
    before: Row, after: Row, kept: list[Layer], budget_db: float, is_unseen: bool
) -> list[str]:
    footage = "footage that was not searched" if is_unseen else "the study's footage"
    name, share = before["precision"].upper(), after[f"share_of_work_in_{before['precision']}"]
    sentence = (
        f"{after['method']}: with {after['kept']} and {share_text(share)} "
        f"of the multiply-adds in {name}, {footage} gives {_against_budget(after, budget_db)}."
    )
    if _holds(before, budget_db):
        sentence += f" Here plain {name} is within it too, at {decibels(before, -budget_db)}."
    else:
        recovered = share_text(min(1 - change_of(after) / change_of(before), 1))
        loss = beside(-change_of(before), 2, budget_db)
        sentence += f" That recovers {recovered} of plain {name}'s {loss} dB."
    if not is_unseen:
        sentence += (
            " The search had to go on with this footage, so other footage may lose more. To avoid "
            f"that, give {option('calibrate')} other footage that moves like this."
        )
    names = ", ".join(layer.name for layer in sorted(kept, key=lambda layer: layer.number))
    return [sentence, f"Run it with {option('precision', after['precision'])}. It keeps: {names}."]
