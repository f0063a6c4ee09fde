"""Opening a pack as a new run, or adding its votes to the run that it was made of.

It is first opened in a scratch workspace and shown there, so a refusal changes nothing.

Note [Keys of a pack]: a stored score is reused by any run that asks for its key. A pack's keys are
therefore replaced by ones that no run can ask for. Only the hash of a triplet's own pixels is kept,
so that the run can stand beside ours on the same footage; frames go under it once they match it.
Its metrics lose the hash of their code, and those that we know get our own description.
"""

import hashlib
import io
import re
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from anvil.errors import AnvilError, one_line
from anvil.images import Image, pixel_digest
from anvil.messages import Notice
from anvil.system.cache import digest_of
from evaluation.analysis.levels import LEVELS
from evaluation.analysis.results import Results, load_results
from evaluation.frames.remake import TOLERANCE_DB
from evaluation.metrics import METRICS
from evaluation.metrics.psnr import PSNR, psnr
from evaluation.packs.archive import Archive, PackError, damaged
from evaluation.packs.blind_test import add_blind_test, check_blind_test, same_run
from evaluation.packs.manifest import Manifest, PackedTriplet, detached, end_member, member
from evaluation.packs.writing import OnTriplet
from evaluation.protocol.flags import Screening
from evaluation.workspace import Workspace
from evaluation.workspace.frames import (
    ENDS,
    SOURCE_FRAMES,
    FrameStore,
    end_key,
    frames_in,
    source_key,
)
from evaluation.workspace.leftovers import MOVED, UNPACKING, remove_abandoned_unpackings

Show = Callable[[Results], None]
"""Draws everything that the app would draw of a run, and raises if that cannot be done."""
NOTICE = Notice("This run came from a pack: its scores and times were measured on another machine.")
_HASH = re.compile("[0-9a-f]{32}")
"""A key becomes part of a path, so nothing else is let through."""
_Inputs = dict[tuple[int, int], dict[str, tuple[bytes, Image]]]
"""The ends of the span being read, under its sequence and start. Only its first frame has them."""


def open_pack_file(
    workspace: Workspace, path: Path, show: Show, on_triplet: OnTriplet | None = None
) -> int:
    if not path.is_file():
        raise AnvilError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}.")
    with path.open("rb") as file:
        return open_pack(workspace, file, str(path), show, on_triplet)


def open_pack(
    workspace: Workspace,
    file: io.BufferedIOBase,
    name: str,
    show: Show,
    on_triplet: OnTriplet | None = None,
) -> int:
    """Store whatever of the pack the workspace lacks, and return the id of its run."""
    try:
        archive = Archive(file)
        file.seek(0)
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        with workspace.upkeep():
            remove_abandoned_unpackings(workspace)
            sql = "SELECT run FROM unpacked_runs WHERE pack_sha256 = ?"
            if opened := workspace.database.query(sql, sha256):
                return int(opened[0][0])
            with TemporaryDirectory(prefix=UNPACKING, dir=workspace.folder) as folder:
                scratch = Workspace(Path(folder))
                with closing(scratch.database):
                    manifest = _rehearse(archive, sha256, scratch, show, on_triplet)
                return _adopt(workspace, manifest, sha256, scratch)
    except PackError as error:
        raise AnvilError(f"{name}: {error}. Nothing was changed.") from error
    except (OSError, sqlite3.Error) as error:
        raise AnvilError(f"{name}: cannot be opened. {one_line(error)}") from error


def _rehearse(
    archive: Archive, sha256: str, scratch: Workspace, show: Show, on_triplet: OnTriplet | None
) -> Manifest:
    """Open, show and tabulate the pack in `scratch`, and return the manifest to store."""
    try:
        manifest = archive.manifest()
        metrics = [replace(METRICS.get(m.column, m), code="") for m in manifest.metrics]
        manifest = replace(manifest, plan=detached(manifest.plan), metrics=metrics)
        setup, triplets = manifest.plan.setup, manifest.triplets
        setup.notices = list(dict.fromkeys([NOTICE, *setup.notices]))
        inputs: _Inputs = {}
        for position in range(len(triplets)):
            place = manifest, position, inputs
            triplets[position] = _store_frames(archive, sha256, *place, scratch.frames)
            if on_triplet:
                on_triplet(position + 1, len(triplets))
        check_blind_test(archive, manifest, scratch.frames)
        archive.check_all_read()
        results = load_results(scratch, [_insert(scratch, manifest, sha256)])
        show(results)
        if not all(table(results, None).columns.is_unique for table in LEVELS.values()):
            raise damaged("one of its metrics has the name of another column")
    except (PackError, OSError, sqlite3.OperationalError):
        raise
    except Exception as error:  # whatever its values provoke here would later break a page
        raise damaged(one_line(error).rstrip(".")) from error
    return manifest


def _store_frames(
    archive: Archive,
    sha256: str,
    manifest: Manifest,
    position: int,
    inputs: _Inputs,
    store: FrameStore,
) -> PackedTriplet:
    """Check and store a triplet's frames, and give it new keys. See Note [Keys of a pack]."""
    triplet, plan = manifest.triplets[position], manifest.plan
    size = plan.sequences[triplet.sequence].size(plan.request.crop)
    span = triplet.sequence, plan.sequences[triplet.sequence].span_start(triplet.frame)
    sources = SOURCE_FRAMES if triplet.frame == span[1] + 1 else ["truth"]
    found = {which: archive.frame(member(position, which), size) for which in sources}
    own = {which: frame for which, frame in found.items() if frame}
    if span not in inputs:
        inputs.clear()
        inputs[span] = {end: own[end] for end in ENDS if end in own}
    pixels, whole = triplet.pixels, inputs[span] | own
    if len(whole) == len(SOURCE_FRAMES):
        if pixel_digest(*(whole[which][1] for which in SOURCE_FRAMES)) != pixels:
            raise damaged(f"the pictures of frame {triplet.frame} are not those that were scored")
    elif own or not _HASH.fullmatch(pixels):
        pixels = digest_of(sha256, pixels)
    for which, (data, _) in own.items():
        store.kept_path(source_key(pixels, which)).write_bytes(data)

    scores = {}
    for at, score in triplet.scores.items():
        scores[at] = replace(score, key=digest_of(sha256, position, at))
        if frame := archive.frame(member(position, at), size):
            if score.error:
                raise damaged(f"{member(position, at)} belongs to a score that failed")
            stated = score.values[PSNR.column]
            if "truth" in own and abs(psnr(own["truth"][1], frame[1]) - stated) > TOLERANCE_DB:
                raise damaged(f"{member(position, at)} does not give its stated PSNR")
            store.kept_path(scores[at].key).write_bytes(frame[0])
        for end in ENDS:
            if frame := archive.frame(end_member(member(position, at), end), size):
                store.kept_path(end_key(scores[at].key, end)).write_bytes(frame[0])
    return replace(triplet, pixels=pixels, scores=scores)


def _adopt(workspace: Workspace, manifest: Manifest, sha256: str, scratch: Workspace) -> int:
    """Move the frames into the workspace and then add the rest, so that it never lacks them."""
    run, keys = same_run(workspace, manifest) or (None, {})
    staged = {}
    if run is None or run.is_unpacked:  # a run of our own takes no frames from anyone
        for path, _ in frames_in(scratch.frames.kept_folder):
            owner, dash, part = path.stem.partition("-")
            staged[keys.get(owner, owner) + dash + part] = path
    (scratch.folder / MOVED).write_text("\n".join(staged))
    try:
        for key, path in staged.items():
            if not (run and workspace.frames.is_kept(key)):
                shutil.move(path, workspace.frames.kept_path(key))
        if run is None:
            return _insert(workspace, manifest, sha256)
        add_blind_test(workspace, run, manifest)
    except BaseException:
        remove_abandoned_unpackings(workspace)
        raise
    remove_abandoned_unpackings(workspace)  # with any frames that the run has no use for
    return run.id


def _insert(workspace: Workspace, manifest: Manifest, sha256: str) -> int:
    scores = workspace.scores
    with workspace.database.transaction() as connection:
        run = workspace.add_run(manifest.plan, manifest.provenance)
        connection.execute("INSERT INTO unpacked_runs VALUES (?, ?)", (run.id, sha256))
        run.created, run.state, run.progress = manifest.created, manifest.state, manifest.progress
        run.is_unpacked = True
        workspace.jobs.save(run)
        workspace.jobs.rename(run, manifest.name)
        sequences, candidates = list(workspace.sequences(run.id)), workspace.candidates(run.id)
        metrics = scores.describe(manifest.metrics)
        for triplet in manifest.triplets:
            place = sequences[triplet.sequence], triplet.frame, triplet.t
            seen = Screening(triplet.flags, triplet.motion, triplet.texture, triplet.occlusion)
            row = scores.add_triplet(*place, triplet.pixels, seen)
            for position, score in triplet.scores.items():
                scores.put(candidates[position].id, row.id, score, metrics)
        add_blind_test(workspace, run, manifest)
    return run.id
