"""Deleting runs, with the frames that only they use. Every run has score rows of its own."""

from collections.abc import Iterable
from dataclasses import dataclass

from anvil.errors import AnvilError
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord
from evaluation.workspace.sizes import FrameUse, RunSize
from evaluation.workspace.studies import StudyRecord


@dataclass(frozen=True)
class Deletion:
    runs: list[RunRecord]
    studies: list[StudyRecord]
    """Those that the runs asked for are steps of. All their steps are among `runs`."""
    size: RunSize
    votes: int
    """Cast in blind tests of these runs."""


def plan_deletion(workspace: Workspace, run_ids: Iterable[int]) -> Deletion:
    """What would go, for the user to agree to. Nothing is changed."""
    runs, studies = _doomed(workspace, set(run_ids))
    size = FrameUse(workspace).size([run.id for run in runs])
    return Deletion(runs, studies, size, _count_votes(workspace, runs))


def delete(workspace: Workspace, deletion: Deletion) -> int:
    """The bytes freed. Rows go first, so that a fault cannot leave a run without its frames."""
    agreed = {run.id for run in deletion.runs}
    with workspace.upkeep():
        with workspace.database.transaction() as connection:
            # The user took their time, in which a run may have been resumed.
            runs, studies = _doomed(workspace, agreed)
            if {run.id for run in runs} != agreed or _count_votes(workspace, runs) > deletion.votes:
                raise AnvilError("These runs have changed meanwhile. Nothing was deleted.")
            files = FrameUse(workspace).own_files(agreed)
            for job in (*runs, *studies):
                workspace.jobs.remove(job)
            connection.executemany("DELETE FROM runs WHERE id = ?", [(id,) for id in agreed])
        for path in files:
            path.unlink(missing_ok=True)
    return sum(files.values())


def _count_votes(workspace: Workspace, runs: list[RunRecord]) -> int:
    return sum(len(workspace.votes.of_run(run.id)) for run in runs)


def _doomed(workspace: Workspace, asked: set[int]) -> tuple[list[RunRecord], list[StudyRecord]]:
    studies = [study for study in workspace.jobs.all(StudyRecord) if asked.intersection(study.runs)]
    runs = [workspace.run(id) for id in sorted(asked.union(*(study.runs for study in studies)))]
    for job in (*studies, *runs):
        workspace.jobs.check_ended(job)
    return runs, studies
