"""Turning a request into a plan. All that can be checked before a run starts is checked here."""

import os
from collections import Counter
from dataclasses import replace

from rich.filesize import decimal

from anvil.devices import device_name
from anvil.errors import AnvilError
from anvil.images import check_size
from anvil.messages import Notice, option
from anvil.system.cache import cache_root, is_writable
from evaluation.candidates.assignment import assign, has_npu
from evaluation.candidates.calibration import plan_calibration
from evaluation.candidates.kinds import compress_words, for_each_input
from evaluation.candidates.lineage.overlap import note_training
from evaluation.candidates.resolve import method_words
from evaluation.candidates.tools import tool_candidates
from evaluation.candidates.weights import for_any_time, named_path, parse_weights
from evaluation.metrics import default_choices
from evaluation.metrics.user import choices_with, metric_word, plan_metrics
from evaluation.records.candidate import Candidate
from evaluation.records.request import Request, size_text
from evaluation.runs.until import checked_margin
from evaluation.sources import find_footage, source_word
from evaluation.sources.factor import check_factor
from evaluation.sources.importing import plan_imports
from evaluation.sources.overlays import LEAST_SIDE, changing_spans, overlay_words
from evaluation.sources.sequence import Sequence
from evaluation.workspace.records import Plan, Setup

_READ_ONLY_CACHE = Notice(
    "The cache is read-only, so what this run downloads or exports is not kept for the next. Set "
    "another ANVIL_EVAL_CACHE to keep it."
)


def make_plan(asked: Request) -> Plan:
    request = normalised(asked)
    assignment, tools = assign(request), tool_candidates(request)
    _refuse_namesakes(request, assignment.candidates)
    found = find_footage(request)
    if request.overlays:
        found.sequences = [_with_overlays(sequence, request) for sequence in found.sequences]
    if any(sequence.factor > 2 for sequence in found.sequences):
        assignment.candidates = list(map(for_any_time, assignment.candidates))
    candidates = assignment.candidates + tools + plan_imports(request, found)
    candidates, unrepeated = for_each_input(candidates, request.compress)
    note_training(candidates, found.sequences, request.limit)
    available = Counter(found.missing)
    for sequence in found.sequences:
        available[sequence.dataset] += sequence.hidden_count
    notices = found.notices + assignment.notices + unrepeated
    if size := bytes_to_fetch(found.sequences, request.limit, bool(request.compress)):
        notices.append(Notice(f"This run downloads {decimal(size)} of footage."))
    if not is_writable(cache_root()):
        notices.append(_READ_ONLY_CACHE)
    if wait := assignment.wait(found.sequences):
        notices.append(Notice(wait))
    metrics, user_metrics, directions = plan_metrics(request.metrics or default_choices())
    setup = Setup(
        dict(available),
        dict.fromkeys(metrics),
        plan_calibration(request, found.sequences),
        notices + directions,
        found.problems + assignment.problems,
        user_metrics=user_metrics,
    )
    first_metric = choices_with(user_metrics)[next(iter(setup.metrics))][0]
    setup.margin = checked_margin(request, first_metric)
    return Plan(request, setup, found.sequences, candidates)


def normalised(request: Request) -> Request:
    """With checked names and absolute paths, so that it means the same from any folder."""
    if not request.sources:
        raise AnvilError(
            "Name at least one source: a video, a folder, or a dataset such as sample."
        )
    if not (request.methods or request.tools or request.imports):
        raise AnvilError("Choose at least one method.")
    if request.limit is not None and request.limit < 1:
        raise AnvilError(f"The limit is {request.limit}; it must be at least 1.")
    check_factor(request.factor)
    if request.crop:
        check_size(*request.crop, "The crop")
    if request.resize:
        check_size(*request.resize, option("resize"))
    precisions = list(dict.fromkeys(name.lower() for name in request.precisions))
    return replace(
        request,
        sources=list(map(source_word, request.sources)),
        methods=method_words(request.methods),
        precisions=precisions or ([] if has_npu(request) else ["fp32"]),
        devices=list(map(device_name, request.devices)),
        metrics=list(dict.fromkeys(map(metric_word, request.metrics))),
        weights=parse_weights(request.weights, request.methods).words,
        compress=compress_words(request.compress),
        overlays=overlay_words(request.overlays),
        calibrate=request.calibrate and source_word(request.calibrate),
        tools_folder=(request.tools_folder or os.getcwd()) if request.tools else None,
        imports=["=".join(named_path(item, "candidate", "NAME")) for item in request.imports],
    )


def _refuse_namesakes(request: Request, ours: list[Candidate]) -> None:
    names = Counter(item.partition("=")[0].strip() for item in request.tools + request.imports)
    names.update({candidate.method for candidate in ours})
    if twice := [name for name, count in names.items() if count > 1]:
        raise AnvilError(f"Two candidates are called '{twice[0]}'; rename one.")


def _with_overlays(sequence: Sequence, request: Request) -> Sequence:
    """The subtitle changes in half of the spans, at each of a span's frames in turn."""
    if request.imports:
        raise AnvilError(f"An imported result was made without {option('overlays')}.")
    if min(size := sequence.size(request.crop)) < LEAST_SIDE:
        raise AnvilError(
            f"{sequence.name}: frames of {size_text(size)} are too small for overlays, which need "
            f"{LEAST_SIDE}x{LEAST_SIDE}."
        )
    turns, step = enumerate(changing_spans(sequence.available)), sequence.factor
    changes = sorted(sequence.first_frame + span * step + turn % step for turn, span in turns)
    return replace(sequence, overlays=tuple(request.overlays), subtitle_changes=tuple(changes))


def bytes_to_fetch(sequences: list[Sequence], limit: int | None, all_inputs: bool = False) -> int:
    """A stream of compressed inputs needs `all_inputs`, whatever the limit."""
    total = 0
    for sequence in (sequence for sequence in sequences if sequence.address.url):
        scored = sequence.frames_around(sequence.frames(limit))
        wanted = sorted({*scored, *sequence.inputs}) if all_inputs else scored
        total += sequence.open().bytes_to_fetch(wanted)
    return total
