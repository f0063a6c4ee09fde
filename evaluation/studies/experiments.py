"""The paper's other experiments."""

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
from evaluation.studies.lab import Lab, Row, decibels, median, row, sibling
from evaluation.workspace.studies import Findings, Plot, Table

_STEPS = {
    "none": "no alignment",
    "hold": "zero-order hold",
    "median": "plus median",
    "paper": "plus Gaussian (paper)",
    "centre": "centred",
    "refined": "refined",
}
_STREAMS = [
    Stream(*choice) for choice in product(("ultrafast", "medium", "veryslow"), (18, 28), (0, 3))
]
_SWEEP = "synthetic/speed-sweep"


def _variant(method: str, variant: str) -> str:
    return parse_method(f"{method}:{variant}").name


def _ids(results: Results, methods: list[str]) -> list[int]:
    return [
        id for id, c in results.candidates.items() if c.method in methods and c.precision == "fp32"
    ]


def prealign(lab: Lab) -> Findings:
    methods = lab.having("centre", "mv-blend, anvil-s or anvil-m")
    results = lab.run(
        methods=[_variant(*pair) for pair in product(methods, _STEPS)], precisions=["fp32"]
    )
    conclusion, table = [], []
    for paper in _ids(results, methods):
        method = results.candidates[paper].method
        ids = [sibling(results, paper, method=_variant(method, step)) for step in _STEPS]
        rows = [
            row(
                results,
                id,
                before,
                method=method,
                step=words,
                prepare_ms=median(results, "prepare_ms", id),
            )
            for id, before, words in zip(ids, [ids[0], *ids], _STEPS.values(), strict=False)
        ]
        best = max(rows[2:], key=lambda found: found["change_db"])
        extra_ms = median(results, "prepare_ms", ids[-1]) - median(results, "prepare_ms", paper)
        conclusion.append(
            f"{method}: the paper's prealignment gives "
            f"{decibels(row(results, paper, ids[0]))} over none, "
            f"and refined a further {decibels(row(results, ids[-1], paper))} for "
            f"{extra_ms:+.0f} ms. "
            f"After the first, the step that gains most is {best['step'].removeprefix('plus ')}."
        )
        table += rows
    plot = Plot("change_db", "Change in PSNR from the step before (dB)", "step")
    return Findings(
        conclusion,
        [Table("Each step", table, plot)],
        ["Times are this machine's, with the encode."],
    )


def resolution(lab: Lab) -> Findings:
    full = lab.having("centre", "anvil-s or anvil-m")
    flows = lab.having(next(iter(REDUCTIONS)), "rife, rife4 or ifrnet")
    results = lab.run(methods=[*full, *(_variant(*pair) for pair in product(flows, REDUCTIONS))])
    conclusion, table = [], []
    for precision in ("fp32", "int8"):
        ids = [id for id, c in results.candidates.items() if c.precision == precision]
        rows = []
        for id in ids:
            name, _, variant = results.candidates[id].method.partition(":")
            times = {column: median(results, column, id) for column in ("time_ms", "prepare_ms")}
            rows.append(
                row(
                    results,
                    id,
                    ids[0],
                    method=name,
                    setting=f"{variant or 'full size'} {precision}",
                    **times,
                )
            )
        reduced = [found for found in rows if found["method"] in flows]
        best = max(reduced, key=lambda found: found["change_db"])
        conclusion.append(
            f"In {precision.upper()}, {sum(found['change_db'] > 0 for found in reduced)} of "
            f"{len(reduced)} "
            f"reduced settings score above {rows[0]['method']} at full size. The best is "
            f"{best['method']} "
            f"{best['setting']}, at {decibels(best)}."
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
    results = lab.run(
        methods=[_variant(*pair) for pair in product(methods, variants)], precisions=["fp32"]
    )
    shares = {stream: _usable_shares(results, stream) for stream in _STREAMS}
    conclusion, table = [], []
    for private in _ids(results, [_variant(method, "centre") for method in methods]):
        method = results.candidates[private].method.partition(":")[0]
        rows = {}
        for stream in _STREAMS:
            id = sibling(results, private, method=_variant(method, stream.variant))
            words = f"{stream.preset}, CRF {stream.crf}, {stream.b_frames} B"
            rows[stream] = row(results, id, private, method=method, stream=words, **shares[stream])
        sentences = []
        for b_frames, words in ((0, "without B-frames"), (3, "with three")):
            alike = [found for stream, found in rows.items() if stream.b_frames == b_frames]
            changes = [found["change_db"] for found in alike]
            usable = np.mean([found["share_usable"] for found in alike])
            sentences.append(
                f"{min(changes):+z.2f} to {max(changes):+z.2f} dB {words} ({usable:.0%} of "
                "frames usable)"
            )
        conclusion.append(
            f"{method}: against the private encode, a stream's vectors give "
            f"{', and '.join(sentences)}."
        )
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
    forms = {
        "": "folded, added skips",
        UNFOLDED: "batch norm not folded",
        CONCAT: "concatenated skips",
    }
    results = lab.run(
        methods=[_variant(*pair) for pair in product(methods, forms)], precisions=["fp32"]
    )
    width, height = next(iter(results.sequences.values())).size(None)
    blank = np.zeros((height, width, 3), np.uint8)
    conclusion, table = [], []
    for plain in _ids(results, methods):
        method, rows = results.candidates[plain].method, []
        for form, words in forms.items():
            id = sibling(results, plain, method=_variant(method, form))
            interpolator = lab.interpolator(results, id)
            costs = layer_costs(
                exact_graph(interpolator.program()), interpolator.inputs(Pair(blank, blank))
            )
            ratios = results.values["time_ms"][id] / results.values["time_ms"][plain]
            gaps = (results.values["psnr"][id] - results.values["psnr"][plain]).abs()
            candidate = results.candidates[id]
            rows.append(
                {"method": method, "graph": words, "time_ms": median(results, "time_ms", id)}
                | {"time_ratio": float(ratios.median())}
                | {"traffic_mb": sum(cost.values_moved for cost in costs.values()) * 4 / 1e6}
                | {"largest_psnr_gap_db": np.nan if form == CONCAT else float(gaps.max())}
                | {"weights": candidate.weights, "run": candidate.run, "candidate": id}
            )
        conclusion.append(
            f"{method}: folding batch norm {_saving(rows[0], rows[1])}, and moves no frame's "
            "PSNR by "
            f"more than {rows[1]['largest_psnr_gap_db']:.4f} dB. Adding skips "
            f"{_saving(rows[0], rows[2])}."
        )
        table += rows
    note = (
        f"FP32 on this machine, not on an NPU. Traffic counts every operator's reads and writes at "
        f"{width}x{height}, unfused. No weights exist for concatenated skips, so they have no "
        "score: "
        "a 1x1 convolution joins each pair."
    )
    return Findings(
        conclusion, [Table("Graphs", table, Plot("time_ratio", "Time, relative", "graph"))], [note]
    )


def _saving(plain: Row, other: Row) -> str:
    time, traffic = 1 / other["time_ratio"] - 1, plain["traffic_mb"] / other["traffic_mb"] - 1
    return f"changes the time by {time:+.0%} and the memory traffic by {traffic:+.0%}"


def motion(lab: Lab) -> Findings:
    conclusion, tables = [], []
    sweep = {"sources": [_SWEEP], "limit": None, "crop": None}
    for title, footage in (("The generated sweep", sweep), ("This footage", {})):
        results = lab.run(precisions=["fp32"], **footage)
        first = next(iter(results.candidates))
        bins = by_motion(results, first)
        rows: list[Row] = [
            {"method": candidate.method, "motion_px": str(found["motion"]), "psnr": found["psnr"]}
            | {"change_db": found["psnr_delta"], "triplets": int(found["triplets"])}
            | {"weights": candidate.weights, "run": candidate.run, "candidate": candidate.id}
            for found in bins.to_dict("records")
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
