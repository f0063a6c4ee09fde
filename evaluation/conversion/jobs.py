"""The doublings that the app starts: a folder each, in the workspace's `videos`."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

from anvil.errors import one_line
from anvil.system.drafts import remove_abandoned, write_whole
from evaluation.conversion.convert import carry_out
from evaluation.conversion.records import Choices, Doubled
from evaluation.workspace import STARTING_SECONDS, Workspace
from evaluation.workspace.ownership import VIDEO_FILE, files_named
from evaluation.workspace.records import State

SIDES = BEFORE, AFTER = "before", "after"
_SAVE_EVERY_SECONDS = 0.5


@dataclass
class Job:
    id: int
    source: str
    choices: Choices
    created: float
    state: State = "running"
    doubled: Doubled = field(default_factory=Doubled)


class _CancelledError(Exception):
    pass


class VideoJobs:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._folder = workspace, workspace.folder / "videos"

    def add(self, source: Path, choices: Choices) -> int:
        self._workspace.database.check_writable()
        for id in count(max(self._ids(), default=0) + 1):
            with suppress(FileExistsError):
                (self._folder / str(id)).mkdir(parents=True)
                break
        self._save(Job(id, str(source), choices, time.time()))
        return id

    def all(self) -> list[Job]:
        """Newest first."""
        return [job for id in sorted(self._ids(), reverse=True) if (job := self.get(id))]

    def get(self, id: int) -> Job | None:
        job = self._load(id)
        if job and job.state == "running":
            is_starting = not job.doubled.activity and time.time() - job.created < STARTING_SECONDS
            if not (is_starting or self._workspace.is_claimed(f"video-{id}")):
                job = self._load(id)  # it may have just ended
                if job and job.state == "running":
                    job.state = "interrupted"
        return job

    def video(self, id: int, side: str) -> Path:
        return self._folder / str(id) / f"{side}.mp4"

    def cancel(self, id: int) -> None:
        with suppress(FileNotFoundError):
            self._cancel_mark(id).touch()

    def delete(self, id: int) -> None:
        """Its folder stays, empty, so that an old link never shows another video."""
        for path, _ in files_named(self._folder, f"{id}/{VIDEO_FILE}"):
            path.unlink(missing_ok=True)
        remove_abandoned(self._folder / str(id))

    def carry_out(self, id: int) -> None:
        with self._workspace.claim(f"video-{id}"):
            job, saved = self._load(id), 0.0
            assert job

            def report(doubled: Doubled) -> None:
                nonlocal saved
                job.doubled = doubled
                if self._cancel_mark(id).exists():
                    raise _CancelledError
                if not doubled.done or time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                    self._save(job)
                    saved = time.monotonic()

            paths, before = (Path(job.source), self.video(id, AFTER)), self.video(id, BEFORE)
            try:
                carry_out(*paths, job.choices, self._workspace.folder, report, plain_copy=before)
                job.state = "done"
            except _CancelledError:
                job.state = "cancelled"
            except Exception as error:
                job.state = "incomplete"
                job.doubled.problems.append(one_line(error))
            self._save(job)

    def _ids(self) -> list[int]:
        return [int(path.name) for path in self._folder.glob("*") if path.name.isdecimal()]

    def _cancel_mark(self, id: int) -> Path:
        return self._folder / str(id) / "cancel"

    def _load(self, id: int) -> Job | None:
        try:
            stored = json.loads((self._folder / str(id) / "job.json").read_bytes())
        except FileNotFoundError:
            return None
        parts = {"choices": Choices(**stored["choices"]), "doubled": Doubled(**stored["doubled"])}
        return Job(**stored | parts)

    def _save(self, job: Job) -> None:
        write_whole(self._folder / str(job.id) / "job.json", json.dumps(asdict(job)).encode())
