"""Making sure that a stopped run goes on with the very frames and code that it began with."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from anvil.errors import AnvilError, one_line
from anvil.images import centre_crop
from anvil.video.clip import Clip
from evaluation.records.candidate import Candidate, Imported
from evaluation.sources.clips import open_clip
from evaluation.sources.importing import check_import, named
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord


def check_imports(workspace: Workspace, run: RunRecord) -> None:
    """A whole dataset's results, and tools, are compared as they are read, and fail alone."""
    for candidate in workspace.candidates(run.id):
        # A tool that crashed before its first score may have been mended.
        if (tool := candidate.origin.tool) and not len(workspace.scores.values(candidate.id)):
            mended = replace(candidate.origin, tool=tool.as_it_is_now())
            workspace.save_candidate(replace(candidate, origin=mended))
        if imported := candidate.origin.imported:
            try:
                _check(workspace, run, candidate, imported)
            except AnvilError as error:
                raise _cannot_go_on(run, error) from error


def check_users_code(workspace: Workspace, run: RunRecord) -> None:
    """For a run that is sound as it stands, and that a candidate's failure would spoil."""
    for candidate in workspace.candidates(run.id):
        origin = candidate.origin
        try:
            if origin.module:
                from anvil.methods.user.loading import try_module

                checkpoint = Path(origin.weights or "") if origin.module.checkpoint else None
                now = try_module(origin.module.reference, checkpoint).user
                origin.module.hashes.check_same(now.hashes, candidate.method)
            if origin.tool and (edited := origin.tool.edited()):
                raise AnvilError(f"{edited[0]} has changed since it began.")
        except AnvilError as error:
            raise _cannot_go_on(run, error) from error


def _cannot_go_on(run: RunRecord, cause: AnvilError) -> AnvilError:
    return AnvilError(f"{run.label} cannot go on. {one_line(cause)} Its scores are kept.")


def _check(workspace: Workspace, run: RunRecord, candidate: Candidate, stored: Imported) -> None:
    try:
        clip = open_clip(stored.address)
    except AnvilError:
        return  # it fails alone when the run opens it, and the other candidates go on
    (truth,) = workspace.sequences(run.id).values()
    with named(stored.address.path):
        now = check_import(stored.address, truth, stored.offset)
    if now == stored:
        return
    if stored.marks or not _has_scored_frames(workspace, run, candidate, now, clip):
        raise AnvilError(
            f"{stored.address.path}: it has changed since the run began, and one mean must not "
            "mix two versions. Repeat the run to score it as it is now."
        )
    workspace.save_candidate(replace(candidate, origin=replace(candidate.origin, imported=now)))


def _has_scored_frames(
    workspace: Workspace, run: RunRecord, candidate: Candidate, now: Imported, clip: Clip
) -> bool:
    """A run that is older than marks has kept the frames that it scored."""
    keys = {
        now.index(frame): score.key
        for triplet, _, frame, *_ in workspace.scores.triplet_rows(run.id)
        if (score := workspace.scores.score(candidate.id, triplet))
    }
    places = sorted(keys)
    if replace(now, marks="") != candidate.origin.imported or max(places, default=0) >= now.count:
        return False
    for place, image in zip(places, clip.read(places), strict=True):
        kept = workspace.frames.image(keys[place])
        if kept is None or not np.array_equal(kept, centre_crop(image, run.request.crop)):
            return False
    return True
