"""From `--candidate NAME=PATH` to checked results, for one clip or for a whole dataset.

All candidates are scored on the same frames: what one result lacks is left out for all of them.
"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from anvil.errors import AnvilError, one_line
from anvil.messages import Notice
from anvil.video.clip import Clip
from anvil.video.stills import SUFFIXES
from evaluation.records.address import Address
from evaluation.records.candidate import IMPORTED, Candidate, Imported, Origin
from evaluation.records.request import Request, size_text
from evaluation.sources.clips import open_clip
from evaluation.sources.folders import list_files
from evaluation.sources.framing import framed_like
from evaluation.sources.imported import check_clips, refuse_gaps, refuse_the_truth
from evaluation.sources.imported_spans import FEW_SPANS, check_spans, check_together, probes
from evaluation.sources.mirrors import find_results
from evaluation.sources.result_files import result_address
from evaluation.sources.sequence import Found, Sequence
from evaluation.wording import first_few

_NAMED = 5


def plan_imports(request: Request, found: Found) -> list[Candidate]:
    """Check each result, and narrow `found` to the frames that all of them have."""
    candidates = []
    for name, text in (item.split("=", 1) for item in request.imports):
        path = Path(text)
        is_folder = path.is_dir() or path.suffix.lower() == ".zip"
        files = list_files(path) if is_folder else []
        frames = [n for n in files if "/" not in n and os.path.splitext(n)[1].lower() in SUFFIXES]
        if len(found.sequences) == 1 and (frames or not is_folder):
            origin = Origin(imported=_plan_clip(name, path, frames, request, found))
        elif is_folder:
            _plan_mirror(name, path, files, request, found)
            origin = Origin(mirror=text)
        elif path.exists():
            raise AnvilError(
                f"{path}: this is one file, but the truth holds {len(found.sequences):,} "
                "sequences. Name a folder that has a result for each, under the truth's names."
            )
        else:
            raise AnvilError(f"{path}: no such file or folder.")
        candidates.append(Candidate(name, device=IMPORTED, origin=origin))
    return candidates


def check_import(address: Address, truth: Sequence, offset: int, is_alone: bool = True) -> Imported:
    """Refuse a result that is not in step. Errors do not name it."""
    clip, source, factor = open_clip(address), truth.open(), truth.factor
    framed, size = framed_like(truth, address, (clip.info.width, clip.info.height))
    if framed != address:
        address, clip = framed, open_clip(framed)
    if size != truth.size(None):
        raise AnvilError(
            f"its frames are {size_text(size)}, but the truth's are "
            f"{size_text(truth.size(None))}. Scaling would change the scores, so none are made."
        )
    refuse_gaps(address.numbers or (), factor)
    if _is_short(source, factor) and not (is_alone and factor == 2):
        return check_spans(address, clip, source, offset, factor)
    return Imported(address, *check_clips(source, clip, offset, factor), factor)


@contextmanager
def named(path: object) -> Iterator[None]:
    """Start an error with this path, unless it starts with that or with a file inside it."""
    try:
        yield
    except AnvilError as error:
        if one_line(error).startswith((f"{path}: ", f"{path}{os.sep}")):
            raise
        raise AnvilError(f"{path}: {one_line(error)}") from error


def _is_short(source: Clip, factor: int) -> bool:
    return (source.info.frame_count - 1) // factor <= FEW_SPANS


def _plan_clip(
    name: str, path: Path, frames: list[str], request: Request, found: Found
) -> Imported:
    (truth,) = found.sequences
    with named(path):
        address = Address("video", str(path), request.yuv_size)
        if frames:
            address = result_address(path, frames, truth, request.yuv_size)
        imported = check_import(address, truth, request.offset)
        held = _held(truth, imported)
        if truth.factor > 2 and _is_short(truth.open(), truth.factor):
            check_together([(held, imported)])
    if lacking := truth.hidden_count - held.hidden_count:
        found.sequences = [held]
        found.missing[truth.dataset] = found.missing.get(truth.dataset, 0) + lacking
        first, *_, last = held.frames() * 2
        text = f"{name} has only the hidden frames {first} to {last}, so no others are scored."
        found.notices.append(Notice(text))
    return imported


def _plan_mirror(name: str, root: Path, files: list[str], request: Request, found: Found) -> None:
    kept, absent, trimmed, faults = [], [], [], []
    missing = Counter(found.missing)
    for truth, own in zip(found.sequences, find_results(root, files, found.sequences), strict=True):
        missing[truth.dataset] += truth.hidden_count
        if not own:
            absent.append(truth)
            continue
        try:
            with named(root / os.path.commonpath(own)):
                address = result_address(root, own, truth, request.yuv_size)
                imported = check_import(address, truth, request.offset, is_alone=False)
                held = _held(truth, imported)
        except AnvilError as error:
            faults.append((truth, one_line(error)))
            continue
        kept.append(replace(held, imports=truth.imports | {name: imported}))
        missing[truth.dataset] -= held.hidden_count
        trimmed += [truth] if held.available < truth.available else []
    if not kept:
        raise AnvilError(faults[0][1] if faults else _nothing_found(root, absent[0]))
    if short := [sequence for sequence in kept if sequence.available <= FEW_SPANS]:
        with named(root):
            check_together([(sequence, sequence.imports[name]) for sequence in probes(short)])

    def listed(sequences: list[Sequence]) -> str:
        has_several = len(missing) > 1
        names = [f"{s.dataset}/{s.name}" if has_several else s.name for s in sequences]
        return first_few(names, _NAMED)

    left_out, total = "no candidate is scored on them", len(found.sequences)
    if absent:
        text = f"{name} lacks {len(absent):,} of {total:,} sequences, so {left_out}"
        found.notices.append(Notice(f"{text}: {listed(absent)}."))
    if trimmed:
        text = f"{name} lacks frames at an end of {listed(trimmed)}, so {left_out}."
        found.notices.append(Notice(text))
    for truth, reason in faults[:_NAMED]:
        found.problems.append(f"{reason} No candidate is scored on {listed([truth])}.")
    if more := [truth for truth, _ in faults[_NAMED:]]:
        text = f"{len(more):,} more of the results of {name} are refused, so {left_out}"
        found.problems.append(f"{text}: {listed(more)}.")
    found.sequences, found.missing = kept, dict(+missing)


def _held(truth: Sequence, imported: Imported) -> Sequence:
    """Many tools leave out a frame at either end. This is the truth without those spans."""
    steps = 1, truth.factor - 1
    starts = [n for n in truth.inputs[:-1] if all(imported.holds(n + step) for step in steps)]
    if not starts:
        raise AnvilError("it has none of the hidden frames that are to be scored.")
    held = replace(truth, first_frame=starts[0] + 1, available=len(starts))
    refuse_the_truth(imported, held)
    return held


def _nothing_found(root: Path, truth: Sequence) -> str:
    return (
        f"{root}: it holds no result under the name of any sequence. That of {truth.name} would be "
        f"a folder, a picture or a video called {truth.name}."
    )
