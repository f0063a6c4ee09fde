"""Packing a run."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from anvil.errors import AnvilError, blamed_on
from evaluation.frames.remake import Frames, Subject
from evaluation.outputs import Output, kinds
from evaluation.packs import manifest as layout
from evaluation.packs.manifest import Manifest, PackedTriplet, detached, member
from evaluation.protocol.span import spread
from evaluation.workspace import Workspace
from evaluation.workspace.frames import SOURCE_FRAMES
from evaluation.workspace.records import Plan, RunRecord
from evaluation.workspace.scores import TripletRecord

OnTriplet = Callable[[int, int], None]
"""Takes the number of triplets done, and the total."""
_Wanted = dict[TripletRecord, dict[str, Subject]]
"""For each triplet, the frames to pack, by their names in the pack."""


@dataclass(frozen=True)
class Packed:
    frames: int
    byte_count: int
    problems: list[str]
    """Empty unless frames that were asked for could not be made again."""


def write_pack(
    workspace: Workspace,
    run_id: int,
    path: Path,
    limit: int | None = None,
    overwrite: bool = False,
    on_triplet: OnTriplet | None = None,
) -> Packed:
    """Pack every score, and the frames of `limit` triplets of each sequence, or of all.

    Frames that have left the cache are made again. The file appears only when it is whole.
    """
    run = workspace.run(run_id)
    if run.is_active:
        raise AnvilError(f"Run {run.id} is still running. Pack it when it has ended.")
    output = Output(path, kinds.PACK, run.request.input_paths, overwrite, workspace.folder).check()
    manifest, wanted = _contents(workspace, run, limit)
    # One transaction would keep other runs from committing for as long as this takes.
    if workspace.run(run.id) != run:
        raise AnvilError(f"Run {run.id} has changed meanwhile. Pack it again.")
    text = layout.MANIFEST_JSON.dump_json(manifest)
    if len(text) > layout.MAX_MANIFEST_BYTES:
        raise AnvilError(f"Run {run.id} has over 256 MB of scores, the limit for a pack.")
    with output.draft() as draft, blamed_on(path):
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(layout.MARKER, json.dumps({"format": layout.PACK_FORMAT}))
            archive.writestr(layout.MANIFEST, text)
            reasons = _add_frames(
                archive, Frames(workspace, len(manifest.plan.candidates)), wanted, on_triplet
            )
        byte_count = draft.stat().st_size
    count = sum(map(len, wanted.values()))
    lack = f"The pack has every score, but lacks {len(reasons):,} of {count:,} frames."
    return Packed(count - len(reasons), byte_count, [f"{lack} {reasons[0]}"] if reasons else [])


def _contents(workspace: Workspace, run: RunRecord, limit: int | None) -> tuple[Manifest, _Wanted]:
    sequences, candidates = workspace.sequences(run.id), workspace.candidates(run.id)
    by_sequence = defaultdict(list)
    for row in sorted(workspace.scores.triplet_rows(run.id), key=lambda row: row[2]):
        by_sequence[row[1]].append(row)
    triplets: list[PackedTriplet] = []
    wanted: _Wanted = {}
    for position, sequence_id in enumerate(sequences):
        rows = by_sequence[sequence_id]
        with_frames = {row[0] for row in spread(rows, len(rows) if limit is None else limit)}
        for id, _, frame, pixels, flags, motion, t in rows:
            found = (workspace.scores.score(candidate.id, id) for candidate in candidates)
            scores = {at: score for at, score in enumerate(found) if score}
            if id in with_frames:
                subjects: dict[int | str, Subject] = {which: which for which in SOURCE_FRAMES}
                subjects |= {at: candidates[at].id for at in scores if not scores[at].error}
                named = {member(len(triplets), at): subject for at, subject in subjects.items()}
                wanted[TripletRecord(id, sequence_id, frame, pixels)] = named
            seen = pixels, flags.split(), motion
            triplets.append(PackedTriplet(position, frame, t, *seen, scores))
    plan = detached(Plan(run.request, run.setup, list(sequences.values()), candidates))
    facts = run.name, run.created, run.state, plan, run.progress, run.provenance
    return Manifest(*facts, workspace.scores.metrics_of(run.id), triplets), wanted


def _add_frames(
    archive: zipfile.ZipFile, frames: Frames, wanted: _Wanted, on_triplet: OnTriplet | None
) -> list[str]:
    """Write the frames into the archive, and return a reason for each that is unavailable."""
    reasons = []
    read = frames.in_order({triplet: list(own.values()) for triplet, own in wanted.items()})
    for done, (names, files) in enumerate(zip(wanted.values(), read, strict=True), 1):
        for name, file in zip(names, files, strict=True):
            if isinstance(file, str):
                reasons.append(file)
            else:
                archive.writestr(name, file)
        if on_triplet:
            on_triplet(done, len(wanted))
    return reasons
