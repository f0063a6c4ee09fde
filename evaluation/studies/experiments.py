"""The paper's other experiments."""

from collections.abc import Iterable
from itertools import groupby, product

import numpy as np

from anvil.methods import parse_method
from anvil.methods.reduction import REDUCTIONS
from anvil.models.networks import CONCAT, UNFOLDED
from anvil.motion.pair import Pair
from anvil.motion.stream import Stream
from anvil.quantisation.building import exact_graph
from anvil.quantisation.inspection import layer_costs
from evaluation.analysis.highlights import by_motion
from evaluation.analysis.results import Results
from evaluation.studies.lab import (
    Lab,
    Row,
    change_of,
    decibels,
    frame_size,
    median,
    row,
    sibling,
    source_columns,
)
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


def _variant(method: str, variant: str) -> str:
    return parse_method(f"{method}:{variant}").name


def _variants(methods: list[str], variants: Iterable[str]) -> list[str]:
    return [_variant(*pair) for pair in product(methods, variants)]


def _ids(results: Results, methods: list[str]) -> list[int]:
    return [id for id, candidate in results.candidates.items() if candidate.method in methods]


def prealign(lab: Lab) -> Findings:
    methods = lab.having("centre", "mv-blend, anvil-s or anvil-m")
    results = lab.run(methods=_variants(methods, _STEPS), precisions=["fp32"])
    conclusion, table = [], []
    for paper in _ids(results, methods):
        method, rows = results.candidates[paper].method, []
        ids = [sibling(results, paper, method=_variant(method, step)) for step in _STEPS]
        ms = {id: median(results, "prepare_ms", id) for id in ids}
        for id, before, words in zip(ids, [ids[0], *ids], _STEPS.values(), strict=False):
            rows.append(row(results, id, before, method=method, step=words, prepare_ms=ms[id]))
        unaligned, refined = ids[0], ids[-1]
        gain, further = row(results, paper, unaligned), row(results, refined, paper)
        best = max(rows[2:], key=change_of)["step"].removeprefix("plus ")
        conclusion.append(
            f"{method}: the paper's prealignment gives {decibels(gain)} over none, "
            f"and refined a further {decibels(further)} for {ms[refined] - ms[paper]:+.0f} ms. "
            f"After the first, the step that gains most is {best}."
        )
        table += rows
    plot = Plot("change_db", "Change in PSNR from the step before (dB)", "step")
    note = "Times are this machine's, with the encode."
    return Findings(conclusion, [Table("Each step", table, plot)], [note])


def resolution(lab: Lab) -> Findings:
    full = lab.having(UNFOLDED, "anvil-s or anvil-m")
    flows = lab.having(next(iter(REDUCTIONS)), "rife, rife4 or ifrnet")
    results = lab.run(methods=[*full, *_variants(flows, REDUCTIONS)])
    conclusion, table = [], []
    for precision in ("fp32", "int8"):
        ids = [id for id, c in results.candidates.items() if c.precision == precision]
        rows = []
        for id in ids:
            name, _, variant = results.candidates[id].method.partition(":")
            times = {column: median(results, column, id) for column in ("time_ms", "prepare_ms")}
            setting = f"{variant or 'full size'} {precision}"
            rows.append(row(results, id, ids[0], method=name, setting=setting, **times))
        reduced = [found for found in rows if found["method"] in flows]
        best, ahead = max(reduced, key=change_of), sum(change_of(found) > 0 for found in reduced)
        conclusion.append(
            f"In {precision.upper()}, {ahead} of {len(reduced)} reduced settings score above "
            f"{rows[0]['method']} at full size. "
            f"The best is {best['method']} {best['setting']}, at {decibels(best)}."
        )
        table += rows
    notes = ["Times are this machine's. On an NPU, warps and resizes cost far more."]
    sizes = {sequence.size(None) for sequence in results.sequences.values()}
    if any(item.small_size(size) == size for item, size in product(REDUCTIONS.values(), sizes)):
        notes.append("Some of this footage is too small to be shrunk, and ran at its own size.")
    plot = Plot("change_db", f"Change in PSNR from {full[0]} in the same precision (dB)", "setting")
    return Findings(conclusion, [Table("Reduced against full size", table, plot)], notes)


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
            usable = np.mean([found["share_usable"] for found in alike])
            ranges.append(f"{low:+z.2f} to {high:+z.2f} dB {words} ({usable:.0%} of frames usable)")
        both = ", and ".join(ranges)
        conclusion.append(f"{method}: against the private encode, a stream's vectors give {both}.")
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
        wanted = set(frames)
        coded = results.originals[sequence_id].stream_vectors(stream, run.request.crop)
        distances += [found.distance for frame, found in coded if frame in wanted]
    return {
        "share_usable": distances.count(1) / len(distances),
        "share_with_vectors": 1 - distances.count(None) / len(distances),
    }


def graph(lab: Lab) -> Findings:
    methods = lab.having(UNFOLDED, "anvil-s or anvil-m")
    results = lab.run(methods=_variants(methods, _FORMS), precisions=["fp32"])
    width, height = frame_size(results)
    blank = np.zeros((height, width, 3), np.uint8)
    conclusion, table = [], Table("Graphs", [], Plot("time_ratio", "Time, relative", "graph"))
    for plain in _ids(results, methods):
        method, rows = results.candidates[plain].method, []
        for form, words in _FORMS.items():
            id = sibling(results, plain, method=_variant(method, form))
            network = lab.interpolator(results, id)
            costs = layer_costs(exact_graph(network.program()), network.inputs(Pair(blank, blank)))
            ratios = results.values["time_ms"][id] / results.values["time_ms"][plain]
            gaps = results.scores("psnr", plain)[id].abs()
            rows.append(
                {"method": method, "graph": words, "time_ms": median(results, "time_ms", id)}
                | {"time_ratio": float(ratios.median())}
                | {"traffic_mb": sum(cost.values_moved for cost in costs.values()) * 4 / 1e6}
                | {"largest_psnr_gap_db": np.nan if form == CONCAT else float(gaps.max())}
                | source_columns(results.candidates[id])
            )
        folded, unfolded, concatenated = rows
        conclusion.append(
            f"{method}: folding batch norm {_saving(folded, unfolded)}, "
            f"and moves no frame's PSNR by more than {unfolded['largest_psnr_gap_db']:.4f} dB. "
            f"Adding skips {_saving(folded, concatenated)}."
        )
        table.rows += rows
    note = (
        "FP32 on this machine, not on an NPU. Traffic counts every operator's reads and writes at "
        f"{width}x{height}, unfused. No weights exist for concatenated skips, so they have no "
        "score: a 1x1 convolution joins each pair."
    )
    return Findings(conclusion, [table], [note])


def _saving(plain: Row, other: Row) -> str:
    time, traffic = 1 / other["time_ratio"] - 1, plain["traffic_mb"] / other["traffic_mb"] - 1
    return f"changes the time by {time:+.0%} and the memory traffic by {traffic:+.0%}"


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
        for _, group in groupby(rows, key=lambda found: found["motion_px"]):
            best = max(group, key=lambda found: found["psnr"])
            leaders.setdefault(best["method"], []).append(best["motion_px"])
        spans = (f"{method} at {', '.join(names)} px" for method, names in leaders.items())
        conclusion.append(f"{title}: the highest mean PSNR goes to {'; '.join(spans)}.")
        axis = f"Change in PSNR from {results.candidates[first].method} (dB)"
        tables.append(Table(title, rows, Plot("change_db", axis, across="motion_px")))
    note = (
        "Motion is measured between the two inputs, by DIS flow. A bin may hold a single triplet."
    )
    return Findings(conclusion, tables, [note])
