"""The study of what a logo, subtitles and a ticker do to each method."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import pandas as pd

from anvil.errors import AnvilError
from anvil.images import Image
from anvil.messages import option
from evaluation.analysis.paired import compare
from evaluation.analysis.results import Results
from evaluation.frames.remake import Frames, Subject, decoded
from evaluation.metrics.psnr import PSNR, psnr
from evaluation.sources.overlays import OVERLAYS, SUBTITLES
from evaluation.sources.sequence import Sequence
from evaluation.studies.lab import Lab, Row, change_of, decibels, name_of, signed, source_columns
from evaluation.workspace.studies import Findings, Plot, Table

_INSIDE, _AROUND, _WHOLE = "inside", "around", "whole"
_CHANGING, _STEADY = "changing subtitle", "steady subtitle"
_RING_SHARE, _NARROWEST_RING = 1 / 40, 4


def overlays(lab: Lab) -> Findings:
    # Each has a run of its own. Together, the ticker's errors would hide what a subtitle costs.
    runs = [lab.run(precisions=["fp32"], overlays=[name]) for name in OVERLAYS]
    clean = lab.run(precisions=["fp32"])
    scored = [pd.DataFrame(_region_scores(lab, burnt, clean)) for burnt in runs]
    rows: dict[str, list[Row]] = {_INSIDE: [], _AROUND: [], _WHOLE: []}
    conclusion = []
    for place, plain in enumerate(clean.candidates):
        own: dict[str, dict[str, Row]] = {where: {} for where in rows}
        for burnt, scores in zip(runs, scored, strict=True):
            chosen = scores[scores["candidate"] == list(burnt.candidates)[place]]
            for (where, overlay), group in chosen.groupby(["where", "overlay"]):
                own[str(where)][str(overlay)] = _row(burnt, group)
        for region, found in own.items():
            rows[region] += found.values()
        conclusion.append(f"{name_of(clean, plain)}: {_conclusion(own[_WHOLE], own[_AROUND])}")
    subtitled = OVERLAYS.index(SUBTITLES)
    conclusion.append(_flagging(runs[subtitled], scored[subtitled]))
    axis = "Change from the clean PSNR (dB)"
    change, score = Plot("change_db", axis, "overlay"), Plot("psnr", "PSNR (dB)", "overlay")
    tables = [
        Table("The whole frame, with one overlay at a time", rows[_WHOLE], change),
        Table("Inside the masks", rows[_INSIDE], score),
        Table("Around the masks", rows[_AROUND], change),
    ]
    notes = [
        "Clean PSNR is that of the same pixels in the footage without overlays. Around a mask "
        f"lies a ring as wide as {_RING_SHARE:.1%} of the shorter side, or {_NARROWEST_RING} "
        "pixels if that is more. An exact region scores 100 dB.",
        "The subtitle changes in about half of the triplets, which is far more often than in a "
        "film. In the app, each number leads to the worst frame of its row.",
    ]
    return Findings(conclusion, tables, notes)


def _region_scores(lab: Lab, burnt: Results, clean: Results) -> Iterator[dict[str, Any]]:
    """Each candidate's PSNR in each region of each triplet that is fair without the overlay."""
    fair = clean.counted.triplets
    twins = dict(zip(clean.sequences, burnt.sequences, strict=True))
    places = list(zip(fair["sequence"].map(twins), fair["frame"], strict=True))
    ids = burnt.triplets.reset_index().set_index(["sequence", "frame"])["id"].to_dict()
    triplets = [int(ids[place]) for place in places]
    pictures = _pictures(lab, burnt, triplets), _pictures(lab, clean, list(map(int, fair.index)))
    for triplet, (sequence_id, frame), ours, plain in zip(triplets, places, *pictures, strict=True):
        sequence = burnt.sequences[sequence_id]
        lab.report(f"Scoring the masks of {sequence.name}, frame {frame}")
        for overlay, where, mask in _regions(sequence, frame):
            truths = ours[0][mask], plain[0][mask]
            for id, made, made_plain in zip(burnt.candidates, ours[1:], plain[1:], strict=True):
                yield (
                    {"where": where, "overlay": overlay, "candidate": id, "triplet": triplet}
                    | {"sequence": sequence_id, "frame": frame}
                    | {"psnr": psnr(truths[0], made[mask])}
                    | {"clean_psnr": psnr(truths[1], made_plain[mask])}
                )


def _pictures(lab: Lab, results: Results, triplets: list[int]) -> Iterator[list[Image]]:
    """For each triplet, the truth and then each candidate's frame."""
    frames = Frames(lab.workspace)
    subjects: list[Subject] = ["truth", *results.candidates]
    for files in frames.in_order({frames.triplet(id): subjects for id in triplets}):
        if reasons := [file for file in files if isinstance(file, str)]:
            raise AnvilError(reasons[0])
        yield [decoded(file) for file in files if isinstance(file, bytes)]


def _regions(sequence: Sequence, frame: int) -> Iterator[tuple[str, str, Any]]:
    """Yield the name of the sequence's one overlay, a region's name, and its index into a frame."""
    (name,), drawn, first = sequence.overlays, sequence.drawn(None), sequence.span_start(frame)
    last = first + sequence.factor
    if name == SUBTITLES:
        name = _STEADY if drawn.line(first) == drawn.line(last) else _CHANGING
    mask = drawn.mask(first, last)
    distance = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    reach = max(min(mask.shape) * _RING_SHARE, _NARROWEST_RING)
    yield name, _WHOLE, slice(None)
    yield name, _INSIDE, mask
    yield name, _AROUND, ~mask & (distance <= reach)


def _row(results: Results, scores: pd.DataFrame) -> Row:
    """Sum up one candidate's scores in one region."""
    where, id = scores["where"].iloc[0], int(scores["candidate"].iloc[0])
    found: Row = {"method": results.candidates[id].method, "overlay": scores["overlay"].iloc[0]}
    found |= {name: float(scores[name].mean()) for name in ("psnr", "clean_psnr")}
    # An overlay hides the footage, so inside it the two scores are of different things.
    badness = scores["psnr"] if where == _INSIDE else scores["psnr"] - scores["clean_psnr"]
    worst = scores.iloc[int(badness.argmin())]
    if where != _INSIDE:
        columns = (scores[name].to_numpy() for name in ("psnr", "clean_psnr", "sequence"))
        gap = compare(next(columns), next(columns), next(columns), PSNR.sign)
        assert gap
        found |= {"change_db": gap.mean, "low": gap.low, "high": gap.high}
    if where == _WHOLE:
        place = results.frame_name(int(worst["triplet"]))
        found |= {"worst_change_db": float(badness.min()), "worst_frame": place}
    found |= {"triplets": len(scores)} | source_columns(results.candidates[id])
    return found | {"sequence_id": int(worst["sequence"]), "frame": int(worst["frame"])}


def _conclusion(whole: dict[str, Row], around: dict[str, Row]) -> str:
    others = [(name, row) for name, row in whole.items() if name != _CHANGING]
    means = ", ".join(f"a {name} by {signed(change_of(row))} dB" for name, row in others)
    text = f"on average, these change a frame's PSNR: {means}."
    if changing := whole.get(_CHANGING):
        worst = f"{signed(changing['worst_change_db'])} dB at worst ({changing['worst_frame']})"
        change = f"a new subtitle changes a frame's PSNR by {decibels(changing)}, and by {worst}"
        text = f"{change}; {means}."
    name, ring = min(around.items(), key=lambda item: change_of(item[1]))
    if change_of(ring) >= 0:
        return f"{text} No overlay lowers the mean PSNR of the picture around it."
    return f"{text} The picture's mean falls most around the {name}: {decibels(ring)}."


def _flagging(results: Results, scores: pd.DataFrame) -> str:
    changes = scores.loc[scores["overlay"] == _CHANGING, "triplet"].unique()
    if not len(changes):
        return f"No subtitle change fell on a fair triplet. Raise {option('limit')}."
    flagged = int((results.triplets.loc[changes, "flags"] != "").sum())
    if len(changes) == 1:
        return f"A run {'flags' if flagged else 'does not flag'} the one subtitle change."
    return f"A run flags {flagged or 'none'} of the {len(changes):,} subtitle changes."
