"""Packing a run."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from anvil.errors import AnvilError, blamed_on, one_line
from evaluation.frames.remake import Frames, Subject
from evaluation.frames.stretches import Track
from evaluation.outputs import Output, kinds
from evaluation.packs import manifest as layout
from evaluation.packs.blind_test import BlindTest
from evaluation.packs.manifest import Manifest, PackedTriplet, detached, end_member, member
from evaluation.protocol.span import spread
from evaluation.wording import count_of
from evaluation.workspace import Workspace
from evaluation.workspace.frames import ENDS, SOURCE_FRAMES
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
    votes: int
    scenes: int
    """Those that have loops."""

    @property
    def contents(self) -> str:
        """Such as `every score, 4 votes and 30 frames`."""
        parts = ["every score"]
        if self.votes:
            parts.append(count_of(self.votes, "vote"))
        if self.scenes:
            parts.append(f"the loops of {count_of(self.scenes, 'scene')}")
        frames = count_of(self.frames, "frame") if self.frames else "no single frames"
        return f"{', '.join(parts)} and {frames}"


def write_pack(
    workspace: Workspace,
    run_id: int,
    path: Path,
    limit: int | None = None,
    overwrite: bool = False,
    on_triplet: OnTriplet | None = None,
    loops: int = 0,
) -> Packed:
    """Pack every score and vote, and the frames of `limit` spans of each sequence, or of all.

    `loops` is the number of scenes whose loops it takes for a blind test.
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
    frames = Frames(workspace, len(manifest.plan.candidates))
    blind_test = BlindTest(frames, run.id, loops, on_triplet)
    text = layout.MANIFEST_JSON.dump_json(blind_test.added_to(manifest))
    if len(text) > layout.MAX_MANIFEST_BYTES:
        raise AnvilError(f"Run {run.id} has over 256 MB of scores, the limit for a pack.")
    with output.draft() as draft, blamed_on(path):
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(layout.MARKER, json.dumps({"format": layout.PACK_FORMAT}))
            archive.writestr(layout.MANIFEST, text)
            blind_test.write(archive.writestr)
            reasons = _add_frames(archive, frames, wanted, on_triplet)
            count = sum(map(len, wanted.values()))
            for name, file in _own_ends(frames, wanted):
                count += 1
                reasons += _add(archive, name, file)
        byte_count = draft.stat().st_size
    lack = f"The pack has every score, but lacks {len(reasons):,} of {count:,} frames."
    problems = [f"{lack} {reasons[0]}"] if reasons else []
    voting = blind_test.vote_count, blind_test.scene_count
    return Packed(count - len(reasons), byte_count, problems + blind_test.problems, *voting)


def _contents(workspace: Workspace, run: RunRecord, limit: int | None) -> tuple[Manifest, _Wanted]:
    sequences, candidates = workspace.sequences(run.id), workspace.candidates(run.id)
    by_sequence = defaultdict(list)
    for row in sorted(workspace.scores.triplet_rows(run.id), key=lambda row: row[2]):
        by_sequence[row[1]].append(row)
    triplets: list[PackedTriplet] = []
    wanted: _Wanted = {}
    for position, (sequence_id, sequence) in enumerate(sequences.items()):
        rows = by_sequence[sequence_id]
        starts = sorted({sequence.span_start(row[2]) for row in rows})
        with_frames = set(spread(starts, len(starts) if limit is None else limit))
        for id, _, frame, pixels, flags, motion, *content, t in rows:
            found = (workspace.scores.score(candidate.id, id) for candidate in candidates)
            scores = {at: score for at, score in enumerate(found) if score}
            if (start := sequence.span_start(frame)) in with_frames:
                sources = SOURCE_FRAMES if frame == start + 1 else ["truth"]  # the inputs only once
                subjects: dict[int | str, Subject] = {which: which for which in sources}
                subjects |= {at: candidates[at].id for at in scores if not scores[at].error}
                named = {member(len(triplets), at): subject for at, subject in subjects.items()}
                wanted[TripletRecord(id, sequence_id, frame, pixels)] = named
            seen = pixels, flags.split(), motion
            triplets.append(PackedTriplet(position, frame, t, *seen, scores, *content))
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
            reasons += _add(archive, name, file)
        if on_triplet:
            on_triplet(done, len(wanted))
    return reasons


def _add(archive: zipfile.ZipFile, name: str, file: bytes | str) -> list[str]:
    """Write a frame, or return the reason that stands in its place."""
    if isinstance(file, str):
        return [file]
    archive.writestr(name, file)
    return []


def _own_ends(frames: Frames, wanted: _Wanted) -> Iterator[tuple[str, bytes | str]]:
    """Yield the inputs that candidates had in place of the clean ones, each once, with its name."""
    videos: dict[tuple[int, int], list[tuple[TripletRecord, str]]] = defaultdict(list)
    for record, subjects in wanted.items():
        for name, subject in subjects.items():
            if isinstance(subject, int) and "first" in subjects.values():
                videos[record.sequence, subject].append((record, name))
    for (sequence, candidate), heads in videos.items():
        track = Track(frames, heads[0][0].id, candidate)
        factor = frames.sequence(sequence)[0].factor
        names = {
            number: end_member(name, end)
            for record, name in heads
            for end, number in zip(ENDS, (record.frame - 1, record.frame - 1 + factor), strict=True)
            if not track.is_clean(number)
        }
        files = track.pngs(names)
        reason = ""
        for name in names.values():
            try:
                file = reason or next(files)
            except AnvilError as error:
                file = reason = one_line(error)
            yield name, file
