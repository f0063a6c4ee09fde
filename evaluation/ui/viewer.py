"""What the frame viewer (assets/viewer/) is told about one sequence."""

from typing import Any

import streamlit as st

from anvil.quantisation.schemes import family
from evaluation.analysis.comparisons import fp32_twin
from evaluation.analysis.inputs import usual_input
from evaluation.analysis.results import Results
from evaluation.analysis.times import rule_of
from evaluation.frames.intermediates import INTERMEDIATES
from evaluation.frames.views import ERROR, PICTURE, error_map_of, offered_intermediates
from evaluation.metrics.psnr import PSNR
from evaluation.protocol.flags import UNEVEN
from evaluation.records.candidate import Candidate
from evaluation.records.inputs import CLEAN, STILLS_FPS
from evaluation.records.metric import MetricDescription
from evaluation.report.colours import method_colour
from evaluation.sources.sequence import Sequence
from evaluation.ui import blocks

_SHOWN_AT_FIRST = 5


def showing(candidates: list[int], baseline: int | None) -> dict[str, object]:
    """The part of a link that opens the viewer on the first candidate, beside the others."""
    shown = [candidates[0], *([] if baseline is None else [baseline]), *candidates[1:]]
    shown = list(dict.fromkeys(shown))[:_SHOWN_AT_FIRST]
    return {"candidate": shown[0], "show": "-".join(map(str, shown)) if len(shown) > 1 else None}


def show_viewer(results: Results, focus: MetricDescription, lengths: dict[int, int]) -> None:
    """`results` holds one sequence. `lengths` counts the triplets of all that it can step to."""
    ((sequence_id, sequence),) = results.sequences.items()
    triplets = results.triplets.reset_index()[["id", "frame", "t", "flags"]]
    triplets["start"] = triplets["frame"].map(sequence.span_start)
    candidates = [_candidate(results, id, sequence.factor) for id in results.candidates]
    offered = {name for candidate in candidates for name in candidate["intermediates"]}
    data = {
        "pinned": {"run": list(results.runs), "sequence": [sequence_id]},
        "sequence": sequence_id,
        "sequences": list(lengths),
        "lengths": list(lengths.values()),
        "name": sequence.name,
        "width": sequence.width,
        "height": sequence.height,
        "fps": sequence.fps or STILLS_FPS,
        "rate": _rate(sequence, any(UNEVEN in flags for flags in triplets["flags"])),
        "factor": sequence.factor,
        "frames": triplets.to_dict("records"),
        "candidates": candidates,
        "show": _first_shown(results, st.query_params.get("candidate", "")),
        "metrics": [
            {"column": m.column, "label": m.label, "decimals": m.decimals} for m in results.metrics
        ],
        "focus": focus.column,
        "views": _views(results, offered),
    }
    blocks.mount("viewer", "viewer", data)


def _rate(sequence: Sequence, is_uneven: bool) -> str:
    """What a loop says about the rate that it aims for."""
    if not sequence.fps:
        return f"This footage states no frame rate, so {STILLS_FPS} fps is assumed."
    if is_uneven:
        return f"This footage has a variable rate, and is played evenly at {sequence.fps:.4g} fps."
    return f"The true rate is {round(sequence.fps, 2):g} fps."


def _first_shown(results: Results, wanted: str) -> list[int]:
    """The candidate in question and its FP32 twin, then one per method from the same inputs."""
    shown = [id for id in results.candidates if str(id) == wanted]
    shown += [twin for id in shown if (twin := fp32_twin(results, id))]
    has_scores = results.values[PSNR.column].notna().any()
    everyone = [c for id, c in results.candidates.items() if has_scores[id] or not has_scores.any()]
    kind = results.candidates[shown[0]].input if shown else usual_input(everyone)
    everyone = [candidate for candidate in everyone if candidate.input == kind]
    for candidate in [c for c in everyone if not c.is_baseline] + everyone[::-1]:
        if all(results.candidates[id].method != candidate.method for id in shown):
            shown.append(candidate.id)
    return shown[:_SHOWN_AT_FIRST]


def _candidate(results: Results, id: int, factor: int) -> dict[str, Any]:
    candidate = results.candidates[id]
    scores = {}
    for metric in results.metrics:
        values = results.values[metric.column][id].round(metric.decimals)
        scores[metric.column] = values.astype(object).where(values.notna(), None).tolist()
    return {
        "id": id,
        "label": results.labels[id],
        "method": candidate.method,
        "caveat": results.caveat(id),
        "colour": method_colour(candidate.method),
        "precision": family(candidate.precision),
        "twin": fp32_twin(results, id),
        "intermediates": offered_intermediates(candidate),
        "rules": [rule_of(candidate, step / factor) for step in range(1, factor)],
        "inputs": _inputs(candidate),
        "scores": scores,
    }


def _inputs(candidate: Candidate) -> str:
    """A few words on the inputs that it passes through, unless they are surely the clean ones."""
    if candidate.input != CLEAN:
        return f"decoded from {candidate.input}"
    return "as passed through" if candidate.is_imported else ""


def _views(results: Results, offered: set[str]) -> list[dict[str, Any]]:
    """A view with a `gain` is a grey image in which 255 stands for `full`."""
    levels = {"full": 255, "unit": "levels", "legend": "In the channel that differs most."}
    return [
        {"name": PICTURE, "title": "Picture", "legend": ""},
        {"name": ERROR, "title": "Absolute error", "gain": 4, **levels},
        *(
            {
                "name": metric.column,
                "title": f"{metric.label} map",
                "legend": drawn.legend,
                "gain": drawn.gain,
                "full": drawn.full,
                "unit": drawn.unit,
            }
            for metric in results.metrics
            if (drawn := error_map_of(metric.column))
            and results.values[metric.column].notna().any(axis=None)
        ),
        {"name": "difference", "title": "Difference of two", "gain": 16, **levels},
        {"name": "inputs", "title": "The two inputs", "legend": ""},
        *(
            {"name": name, "title": view.title, "legend": view.legend}
            for name, view in INTERMEDIATES.items()
            if name in offered
        ),
    ]
