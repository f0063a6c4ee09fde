"""The paper's other experiments."""

import math
from collections.abc import Iterable
from itertools import groupby, product

import numpy as np

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.methods import parse_method
from anvil.methods.reduction import REDUCTIONS
from anvil.models.networks import CONCAT, UNFOLDED
from anvil.motion.stream import Stream
from anvil.quantisation.building import exact_graph
from anvil.quantisation.inspection import layer_costs
from evaluation.analysis.highlights import by_motion
from evaluation.analysis.results import Results
from evaluation.candidates.inputs import Inputs, StreamInputs
from evaluation.records.request import Size, size_text
from evaluation.rounding import beside, share_text
from evaluation.sources import find_footage
from evaluation.studies.lab import (
    Lab,
    Row,
    change_of,
    decibels,
    name_of,
    row,
    sibling,
    signed,
    source_columns,
)
from evaluation.studies.turns import pair_to_time, prealignment_alone, take_turns, timing_note
from evaluation.wording import first_few
from evaluation.workspace.studies import Findings, Plot, Table

_STEPS = {
    "none": "no alignment",
    "hold": "zero-order hold",
    "median": "plus median",
    "paper": "plus Gaussian (paper)",
    "centre": "centred",
    "refined": "refined",
}
_PRESETS = "ultrafast", "medium", "veryslow"
_STREAMS = [Stream(*choice) for choice in product(_PRESETS, (18, 28), (0, 3))]
_FORMS = {"": "folded, added skips", UNFOLDED: "batch norm not folded"}
_FORMS |= {CONCAT: "concatenated skips"}
_SWEEP = "synthetic/speed-sweep"
_TIE_DB = 0.005
"""Means that are closer than this look the same in a table."""


def _variant(method: str, variant: str) -> str:
    return parse_method(f"{method}:{variant}").name


def _variants(methods: list[str], variants: Iterable[str]) -> list[str]:
    return [_variant(*pair) for pair in product(methods, variants)]


def _ids(results: Results, methods: list[str]) -> list[int]:
    return [id for id, candidate in results.candidates.items() if candidate.method in methods]


def prealign(lab: Lab) -> Findings:
    methods = lab.having("centre", "mv-blend, anvil-s or anvil-m")
    results = lab.run(methods=_variants(methods, _STEPS), precisions=["fp32"])
    conclusion, table, pair = [], [], pair_to_time(results)
    turns = take_turns(lab, results, list(results.candidates), pair, prealignment_alone)
    for paper in _ids(results, methods):
        method, rows = results.candidates[paper].method, []
        ids = [sibling(results, paper, method=_variant(method, step)) for step in _STEPS]
        for id, before, words in zip(ids, [ids[0], *ids], _STEPS.values(), strict=False):
            ms = turns.median("prepare_ms", id)
            rows.append(row(results, id, before, method=method, step=words, prepare_ms=ms))
        unaligned, refined = ids[0], ids[-1]
        gain, further = row(results, paper, unaligned), row(results, refined, paper)
        extra_ms, low, high = turns.gap("prepare_ms", refined, paper)
        cost = f"{beside(extra_ms, 0, 0, signed=True)} ms"
        best = max(rows[2:], key=change_of)
        step = f"the step that gains most is {best['step'].removeprefix('plus ')}"
        conclusion.append(
            f"{name_of(results, paper)}: the paper's prealignment gives {decibels(gain)} over "
            f"none, and refined a further {decibels(further)} for "
            f"{cost if low > 0 or high < 0 else 'no clear change in time'}. "
            f"After the first, {step if change_of(best) > 0 else 'no step gains anything'}."
        )
        table += rows
    plot = Plot("change_db", "Change in PSNR from the step before (dB)", "step")
    note = f"{timing_note(pair)} They include the encode."
    return Findings(conclusion, [Table("Each step", table, plot)], [note])


def resolution(lab: Lab) -> Findings:
    full = lab.having(UNFOLDED, "anvil-s or anvil-m")
    flows = lab.having(next(iter(REDUCTIONS)), "rife, rife4 or ifrnet")
    sizes = {s.size(lab.request.crop) for s in find_footage(lab.request).sequences}
    settings = _settings_that_shrink(sizes) if sizes else []  # the run refuses empty footage
    results = lab.run(methods=[*full, *_variants(flows, settings)])
    results, settings, notes = _where_shrunk(results)
    compared = _ids(results, [*full, *_variants(flows, settings)])
    pair = pair_to_time(results)
    turns = take_turns(lab, results, compared, pair, fewest=3)  # no conclusion rests on these
    conclusion, table = [], []
    for precision in ("fp32", "int8"):
        ids = [id for id in compared if results.candidates[id].precision == precision]
        rows = []
        for id in ids:
            name, _, variant = results.candidates[id].method.partition(":")
            times = {column: turns.median(column, id) for column in ("time_ms", "prepare_ms")}
            setting = f"{variant or 'full size'} {precision}"
            rows.append(row(results, id, ids[0], method=name, setting=setting, **times))
        reduced = [found for found in rows if found["method"] in flows]
        best, ahead = max(reduced, key=change_of), sum(change_of(found) > 0 for found in reduced)
        clear = sum(found["low"] > 0 for found in reduced)
        doubt = f", {clear or 'none'} of them with an interval above zero" if ahead else ""
        conclusion.append(
            f"In {precision.upper()}, {ahead} of {len(reduced)} reduced settings score above "
            f"{name_of(results, ids[0])} at full size{doubt}. "
            f"The best is {name_of(results, best['candidate'])}, at {decibels(best)}."
        )
        table += rows
    notes.append(f"{timing_note(pair)} On an NPU, warps and resizes cost far more.")
    plot = Plot("change_db", f"Change in PSNR from {full[0]} in the same precision (dB)", "setting")
    return Findings(conclusion, [Table("Reduced against full size", table, plot)], notes)


def _shrinks(setting: str, size: Size) -> bool:
    return REDUCTIONS[setting].small_size(size) != size


def _settings_that_shrink(sizes: set[Size]) -> list[str]:
    settings = [name for name in REDUCTIONS if any(_shrinks(name, size) for size in sizes)]
    if not settings:
        smallest = min(reduction.size for reduction in REDUCTIONS.values())
        raise AnvilError(
            f"Frames of {size_text(max(sizes, key=math.prod))} are too small to be reduced. "
            f"This study needs footage, and any {option('crop')}, over {size_text(smallest)}."
        )
    return settings


def _where_shrunk(results: Results) -> tuple[Results, list[str], list[str]]:
    """Keep the settings that shrink something, and the sequences that all of those shrink."""
    scored = results.counted.triplets["sequence"].unique()
    sizes = {id: results.sequences[id].size(None) for id in scored}
    settings, notes = _settings_that_shrink(set(sizes.values())), []
    large = [id for id, size in sizes.items() if all(_shrinks(name, size) for name in settings)]
    if idle := [name for name in REDUCTIONS if name not in settings]:
        notes.append(f"Left out, because they would not shrink this footage: {', '.join(idle)}.")
    if small := [results.sequences[id].name for id in sizes if id not in large]:
        notes.append(f"Left out, as too small for every setting to shrink: {first_few(small)}.")
    return results.with_triplets(results.triplets["sequence"].isin(large)), settings, notes


def codec(lab: Lab) -> Findings:
    methods = lab.having("stream", "mv-blend, anvil-s or anvil-m")
    variants = ["centre", *(stream.variant for stream in _STREAMS)]
    results = lab.run(methods=_variants(methods, variants), precisions=["fp32"])
    shares = {stream: _usable_shares(results, stream) for stream in _STREAMS}
    conclusion, table = [], []
    for private in _ids(results, _variants(methods, ["centre"])):
        method = results.candidates[private].method.partition(":")[0]
        rows = {}
        for stream in _STREAMS:
            id = sibling(results, private, method=_variant(method, stream.variant))
            words = f"{stream.preset}, CRF {stream.crf}, {stream.b_frames} B"
            rows[stream] = row(results, id, private, method=method, stream=words, **shares[stream])
        ranges = []
        for b_frames, words in ((0, "without B-frames"), (3, "with three")):
            alike = [found for stream, found in rows.items() if stream.b_frames == b_frames]
            low, *_, high = sorted(map(change_of, alike))
            usable = float(np.mean([found["share_usable"] for found in alike]))
            span = f"{signed(low)} to {signed(high)} dB"
            ranges.append(f"{span} {words} ({share_text(usable)} of frames usable)")
        both = ", and ".join(ranges)
        name = name_of(results, private).replace(":centre", "", 1)
        conclusion.append(f"{name}: against the private encode, a stream's vectors give {both}.")
        table += list(rows.values())
    note = (
        "Both sides centre their blocks, and warp the clean frames: only the vectors come from the "
        "stream. A frame is usable if it has vectors to an adjacent frame. Others are divided by "
        "their distance, and an I-frame is blended."
    )
    plot = Plot("change_db", "Change in PSNR from the private encode (dB)", "stream")
    return Findings(conclusion, [Table("By stream", table, plot)], [note])


def _usable_shares(results: Results, stream: Stream) -> dict[str, float]:
    (run,) = results.runs.values()
    distances = []
    for sequence_id, frames in results.counted.triplets.groupby("sequence")["frame"]:
        inputs = StreamInputs(Inputs(run.request.crop), stream)
        coded = inputs.vectors(results.originals[sequence_id], list(frames))
        distances += [found.distance for _, found in coded]
    return {
        "share_usable": distances.count(1) / len(distances),
        "share_with_vectors": 1 - distances.count(None) / len(distances),
    }


def graph(lab: Lab) -> Findings:
    methods = lab.having(UNFOLDED, "anvil-s or anvil-m")
    results = lab.run(methods=_variants(methods, _FORMS), precisions=["fp32"])
    pair = pair_to_time(results)
    conclusion, table = [], Table("Graphs", [], Plot("time_ratio", "Time, relative", "graph"))
    for plain in _ids(results, methods):
        method = results.candidates[plain].method
        rows: list[Row] = []
        ids = [sibling(results, plain, method=_variant(method, form)) for form in _FORMS]
        turns = take_turns(lab, results, ids, pair)
        for id, (form, words) in zip(ids, _FORMS.items(), strict=True):
            network = lab.interpolator(results, id)
            costs = layer_costs(exact_graph(network.program()), network.inputs(pair))
            ratio, low, high = turns.ratio("time_ms", id, plain)
            gaps = results.scores("psnr", plain)[id].abs()
            rows.append(
                {"method": method, "graph": words, "time_ms": turns.median("time_ms", id)}
                | {"time_ratio": ratio}
                | {"low": np.nan if id == plain else low, "high": np.nan if id == plain else high}
                | {"traffic_mb": sum(cost.values_moved for cost in costs.values()) * 4 / 1e6}
                | {"largest_psnr_gap_db": np.nan if form == CONCAT else float(gaps.max())}
                | source_columns(results.candidates[id])
            )
        folded, unfolded, concatenated = rows
        limit_db = math.ceil(unfolded["largest_psnr_gap_db"] * 1e4) / 1e4  # a bound is rounded up
        conclusion.append(
            f"{name_of(results, plain)}: folding batch norm {_saving(folded, unfolded)}, "
            f"and moves no frame's PSNR by more than {limit_db:.4f} dB. "
            f"Adding skips {_saving(folded, concatenated)}."
        )
        table.rows += rows
    note = (
        f"{timing_note(pair)} They are in FP32, and are not an NPU's. Traffic counts every "
        "operator's reads and writes at that size, unfused. No weights exist for concatenated "
        "skips, so they have no score: a 1x1 convolution joins each pair."
    )
    return Findings(conclusion, [table], [note])


def _saving(plain: Row, other: Row) -> str:
    time, low, high = (_percent(1 / other[name]) for name in ("time_ratio", "high", "low"))
    traffic = _percent(plain["traffic_mb"] / other["traffic_mb"])
    is_clear = other["low"] > 1 or other["high"] < 1
    effect = f"by {time}" if is_clear else "by no clear amount"
    return (
        f"changes the time {effect} (95% interval {low} to {high}) "
        f"and the memory traffic by {traffic}"
    )


def _percent(ratio: float) -> str:
    return f"{beside(100 * (ratio - 1), 0, 0, signed=True)}%"


def motion(lab: Lab) -> Findings:
    conclusion, tables = [], []
    sweep = {"sources": [_SWEEP], "limit": None, "crop": None}
    for title, footage in (("The generated sweep", sweep), ("This footage", {})):
        results = lab.run(precisions=["fp32"], **footage)
        first = next(iter(results.candidates))
        rows: list[Row] = [
            {"method": candidate.method, "motion_px": str(found["motion"]), "psnr": found["psnr"]}
            | {"change_db": found["psnr_delta"], "triplets": int(found["triplets"])}
            | source_columns(candidate)
            for found in by_motion(results, first).to_dict("records")
            if (candidate := results.candidates[found["candidate"]])
        ]
        leaders: dict[str, list[str]] = {}
        for motion_px, group in groupby(rows, key=lambda found: found["motion_px"]):
            means = {name_of(results, found["candidate"]): found["psnr"] for found in group}
            best = [name for name, mean in means.items() if max(means.values()) - mean < _TIE_DB]
            leader = best[0] if len(best) == 1 else f"a tie of {' and '.join(best)}"
            leaders.setdefault(leader, []).append(motion_px)
        spans = (f"{method} at {', '.join(names)} px" for method, names in leaders.items())
        conclusion.append(f"{title}: the highest mean PSNR goes to {'; '.join(spans)}.")
        axis = f"Change in PSNR from {results.candidates[first].method} (dB)"
        tables.append(Table(title, rows, Plot("change_db", axis, across="motion_px")))
    note = (
        "Motion is measured between the two inputs, by DIS flow. A bin may hold a single triplet."
    )
    return Findings(conclusion, tables, [note])
