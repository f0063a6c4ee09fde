"""Carrying out a job of any kind: claiming it, reporting its progress, and stopping on request."""

import sqlite3
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from copy import deepcopy
from time import monotonic
from typing import Generic, TypeVar

from anvil.errors import AnvilError, one_line
from anvil.messages import Notice
from anvil.system.cancellation import CancelledError, cancellable, check_cancelled
from anvil.system.heap import kept_heap
from anvil.system.processes import start_python
from evaluation.records.job import Job, Progress
from evaluation.workspace import Workspace

J = TypeVar("J", bound=Job)

POLL_SECONDS = 0.2
_COMMIT_SHARE, _LONGEST_REST_SECONDS = 0.02, 1
"""The part of a job's time that commits may take, unless a result would then wait for longer."""


class JobContext(Generic[J]):
    """What a job's work is given. A job that was never stored is carried out all the same."""

    def __init__(self, workspace: Workspace, job: J, on_progress: Callable[[J], None] | None):
        self.workspace, self.job, self._on_progress = workspace, job, on_progress
        self.stopping = threading.Event()
        """Once this is set, whatever works for the job gives up. See Note [Cancellation]."""
        self._writes: list[Callable[[], object]] = []
        self._saved: J | None = None
        self._shown: object = None
        self._next_save = 0.0

    def report(self, activity: str, done: int | None = None, total: int | None = None) -> None:
        """Tell how far the job has got. This raises `CancelledError` if it is to stop."""
        progress = self.job.progress
        progress.activity = activity
        progress.done = progress.done if done is None else done
        progress.total = progress.total if total is None else total
        self.look_for_cancellation()
        check_cancelled()
        if monotonic() >= self._next_save:
            self.save()
        if self._on_progress and (progress, self.job.notices) != self._shown:
            self._shown = deepcopy((progress, self.job.notices))
            self._on_progress(self.job)

    def note(self, *notices: Notice | str) -> None:
        known = self.job.progress.notices
        for notice in (Notice(item) if isinstance(item, str) else item for item in notices):
            if notice not in known:
                known.append(notice)

    def defer(self, write: Callable[[], object]) -> None:
        """Have this written to the database together with the job's next save."""
        self._writes.append(write)

    def save(self) -> None:
        """The slower the disk, the more rarely `report` calls this. See Note [Journal]."""
        started = monotonic()
        # Each write makes the app read the job again.
        if self.job.id and (self._writes or self.job != self._saved):
            with self.workspace.database.transaction():
                for write in self._writes:
                    write()
                self.workspace.jobs.save(self.job)
            self._writes, self._saved = [], deepcopy(self.job)
            rest = min((monotonic() - started) / _COMMIT_SHARE, _LONGEST_REST_SECONDS)
            self._next_save = monotonic() + rest

    def look_for_cancellation(self) -> None:
        if self.workspace.jobs.is_cancelled(self.job):
            self.stopping.set()


def carry_out(
    workspace: Workspace,
    job: J,
    work: Callable[[JobContext[J]], object],
    on_progress: Callable[[J], None] | None = None,
    raises: bool = False,
) -> J:
    """Do `work` as the job's only worker, and store the state in which it ends.

    A failure becomes one of the job's problems. With `raises` it is also raised, and so is a
    cancellation, as an `AnvilError`. Ctrl-C cancels the job and is always raised.
    """
    context = JobContext(workspace, job, on_progress)
    with ExitStack() as stack:
        if job.id:
            stack.enter_context(workspace.jobs.claim(job))
        stack.enter_context(kept_heap())
        watcher = threading.Thread(target=_watch, args=[context], daemon=True)
        stack.callback(lambda: watcher.join(1) if watcher.is_alive() else None)
        context.stopping = stack.enter_context(cancellable())
        job.state, before = "running", job.progress
        job.progress = Progress(before.done, before.total, before.unit)
        try:
            watcher.start()
            context.report("Starting")
            work(context)
            job.state = "incomplete" if job.problems else "done"
        except CancelledError:
            job.state = "cancelled"
            if raises:
                raise AnvilError(f"{job.label} was cancelled.") from None
        except KeyboardInterrupt:
            job.state = "cancelled"
            raise
        except Exception as error:  # such as a full disk: the job ends, and its results stay
            job.state = "incomplete"
            job.progress.problems.append(one_line(error))
            if raises:
                raise
        finally:
            job.progress.activity, job.progress.seconds_left = "", None
            with suppress(sqlite3.Error):  # it then shows as interrupted
                context.save()
    return job


def _watch(context: JobContext[J]) -> None:
    """The work itself may be waiting for a simulator or a server, and so not be reporting."""
    with suppress(sqlite3.Error, AnvilError):
        while not context.stopping.wait(POLL_SECONDS):
            context.look_for_cancellation()
        context.workspace.database.close()


def spawn(workspace: Workspace, job: Job) -> None:
    """Carry out a stored job in a process that outlives the app, and that Ctrl-C does not reach."""
    log_path = workspace.jobs.path(job, "log")
    log_path.parent.mkdir(exist_ok=True)
    arguments = "-m", "evaluation.worker", str(workspace.folder), job.kind, str(job.id)
    with log_path.open("ab") as log:
        process = start_python(*arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie
