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
from evaluation.sources.overlays import SUBTITLE, Overlays
from evaluation.studies.lab import Lab, Row, change_of, decibels, name_of, signed, source_columns
from evaluation.workspace.studies import Findings, Plot, Table

_INSIDE, _AROUND, _WHOLE = "inside", "around", "whole"
_CHANGING, _STEADY = f"changing {SUBTITLE}", f"steady {SUBTITLE}"
_RING_SHARE, _NARROWEST_RING = 1 / 40, 4


def overlays(lab: Lab) -> Findings:
    burnt = lab.run(precisions=["fp32"], overlays=True)
    clean = lab.run(precisions=["fp32"])
    scores = pd.DataFrame(_region_scores(lab, burnt, clean))
    rows: dict[str, list[Row]] = {_INSIDE: [], _AROUND: [], _WHOLE: []}
    for _, group in scores.sort_values(["candidate", "overlay"], kind="stable").groupby(
        ["where", "candidate", "overlay"], sort=False
    ):
        rows[group["where"].iloc[0]].append(_row(burnt, group))
    conclusion = [_conclusion(burnt, id, rows) for id in burnt.candidates]
    changes = scores.loc[scores["overlay"] == _CHANGING, "triplet"].unique()
    if len(changes):
        flagged = int((burnt.triplets.loc[changes, "flags"] != "").sum())
        conclusion.append(
            f"A run flags {flagged or 'none'} of the {len(changes):,} subtitle changes."
        )
    else:
        conclusion.append(f"No subtitle change fell on a fair triplet. Raise {option('limit')}.")
    axis = "Change in PSNR from the footage without overlays (dB)"
    change, score = Plot("change_db", axis, "overlay"), Plot("psnr", "PSNR (dB)", "overlay")
    tables = [
        Table("The whole frame, at a subtitle change and elsewhere", rows[_WHOLE], change),
        Table("Inside the masks", rows[_INSIDE], score),
        Table("Around the masks", rows[_AROUND], change),
    ]
    notes = [
        "Clean PSNR is that of the same pixels in the footage without overlays. Around a mask "
        f"lies a ring as wide as {_RING_SHARE:.1%} of the shorter side, or {_NARROWEST_RING} "
        "pixels if that is more. An exact region scores 100 dB.",
        "The subtitle changes in every second scored triplet, which is far more often than in a "
        "film. In the app, each number leads to the worst frame of its row.",
    ]
    return Findings(conclusion, tables, notes)


def _region_scores(lab: Lab, burnt: Results, clean: Results) -> Iterator[dict[str, Any]]:
    """Each candidate's PSNR in each region of each triplet that is fair without the overlays."""
    fair = clean.counted.triplets
    twins = dict(zip(clean.sequences, burnt.sequences, strict=True))
    places = list(zip(fair["sequence"].map(twins), fair["frame"], strict=True))
    ids = burnt.triplets.reset_index().set_index(["sequence", "frame"])["id"].to_dict()
    triplets = [int(ids[place]) for place in places]
    pictures = _pictures(lab, burnt, triplets), _pictures(lab, clean, list(map(int, fair.index)))
    for triplet, (sequence_id, frame), ours, plain in zip(triplets, places, *pictures, strict=True):
        sequence = burnt.sequences[sequence_id]
        lab.report(f"Scoring the masks of {sequence.name}, frame {frame}")
        drawn = Overlays(sequence.size(None), sequence.subtitle_changes or ())
        start = sequence.span_start(frame)
        for (where, overlay), mask in _regions(drawn, start, start + sequence.factor).items():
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


def _regions(drawn: Overlays, first: int, last: int) -> dict[tuple[str, str], Any]:
    """Indexes into a frame, by where they are and by their overlay."""
    masks = drawn.masks(first, last)
    subtitle = _STEADY if drawn.line(first) == drawn.line(last) else _CHANGING
    masks[subtitle] = masks.pop(SUBTITLE)
    is_free = ~np.any(list(masks.values()), axis=0)
    reach = max(min(is_free.shape) * _RING_SHARE, _NARROWEST_RING)
    regions: dict[tuple[str, str], Any] = {(_WHOLE, subtitle): slice(None)}
    for name, mask in masks.items():
        distance = cv2.distanceTransform(
            (~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE
        )
        regions |= {(_INSIDE, name): mask, (_AROUND, name): is_free & (distance <= reach)}
    return regions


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
        place = f"{results.sequences[worst['sequence']].name}, frame {worst['frame']}"
        found |= {"worst_change_db": float(badness.min()), "worst_frame": place}
    found |= {"triplets": len(scores)} | source_columns(results.candidates[id])
    return found | {"sequence_id": int(worst["sequence"]), "frame": int(worst["frame"])}


def _conclusion(results: Results, id: int, rows: dict[str, list[Row]]) -> str:
    own = {where: [row for row in found if row["candidate"] == id] for where, found in rows.items()}
    whole, parts = {row["overlay"]: row for row in own[_WHOLE]}, []
    if changing := whole.get(_CHANGING):
        worst = f"{signed(changing['worst_change_db'])} dB at worst ({changing['worst_frame']})"
        parts.append(f"by {decibels(changing)} where the subtitle changes, and {worst}")
    if steady := whole.get(_STEADY):
        parts.append(f"by {decibels(steady)} where it stays")
    ring = min(own[_AROUND], key=change_of)
    nearby = "No overlay lowers the mean PSNR of the picture around it."
    if change_of(ring) < 0:
        nearby = f"The picture suffers most around the {ring['overlay']}: {decibels(ring)}."
    return f"{name_of(results, id)}: overlays change a frame's PSNR {'; '.join(parts)}. {nearby}"
