"""The journals of unfinished videos, and making sure that one video never mixes two versions.

See Note [Resuming a video].
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from anvil.errors import AnvilError, blamed_on
from anvil.methods.interpolator import Interpolator
from anvil.system.cache import digest_of, is_writable
from anvil.system.code import fingerprint
from anvil.system.drafts import draft_folder, remove, scratch_folder
from anvil.transcode.journal import Journal
from anvil.transcode.reading import Footage
from evaluation.conversion.records import Conversion
from evaluation.conversion.videos import AFTER, SIDES, journal_path
from evaluation.jobs import JobContext
from evaluation.workspace import Workspace

_CHANGES = {
    "source": "its input has",
    "weights": "the file of its method or its weights have",
    "code": "the code has",
    "setup": "its device, its calibration or a library has",
}


def basis_of(footage: Footage, interpolator: Interpolator) -> dict[str, str]:
    """Hash everything that the frames depend on, apart from the job's own choices."""
    return {
        "source": footage.sha256,
        "weights": interpolator.weights.sha256 if interpolator.weights else "",
        "code": digest_of(fingerprint("anvil"), interpolator.method.code),
        "setup": interpolator.key((footage.canvas.width, footage.canvas.height)),
    }


def has_frames(workspace: Workspace, conversion: Conversion) -> bool:
    path = journal_path(workspace, conversion.id, AFTER)
    return bool(conversion.basis) and path.is_file() and path.stat().st_size > 0


@contextmanager
def journals(
    context: JobContext[Conversion], basis: dict[str, str], output: Path
) -> Iterator[dict[str, Journal]]:
    """Open one for each side. They are removed once the video is written, or if they stay empty."""
    workspace, conversion = context.workspace, context.job
    if not conversion.id:  # a read-only workspace has no job to resume
        with draft_folder(output.parent) if is_writable(output.parent) else scratch_folder() as at:
            yield {AFTER: Journal(at / AFTER)}
        return
    _begin(context, basis)
    sides = [AFTER] if conversion.output else SIDES
    opened = {side: Journal(journal_path(workspace, conversion.id, side)) for side in sides}
    try:
        yield opened
    finally:
        if conversion.is_written or not any(journal.count for journal in opened.values()):
            _discard(workspace, conversion)
    discard_unfinished(workspace, conversion.output)


def _begin(context: JobContext[Conversion], basis: dict[str, str]) -> None:
    workspace, conversion = context.workspace, context.job
    if has_frames(workspace, conversion):
        for name, subject in _CHANGES.items():
            if conversion.basis.get(name) != basis[name]:
                raise AnvilError(
                    f"{conversion.label} cannot go on: {subject} changed since it began, and one "
                    "video must not mix two versions. Repeat it to start afresh."
                )
        return
    _discard(workspace, conversion)
    conversion.basis = basis
    context.save()
    path = journal_path(workspace, conversion.id, AFTER)
    with blamed_on(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for earlier in _stopped(workspace, conversion.output):
            is_same = (earlier.choices, earlier.basis) == (conversion.choices, basis)
            if is_same and has_frames(workspace, earlier):
                journal_path(workspace, earlier.id, AFTER).replace(path)
                _discard(workspace, earlier)


def discard_unfinished(workspace: Workspace, output: str | None = None) -> int:
    """Remove what stopped videos have kept, or those to that output. Returns the bytes freed."""
    return sum(_discard(workspace, stopped) for stopped in _stopped(workspace, output))


def _stopped(workspace: Workspace, output: str | None) -> Iterator[Conversion]:
    """Yield the stopped videos that have a journal, each while nobody can resume it."""
    for other in workspace.jobs.all(Conversion):
        is_meant = output is None or (output and other.output == output)
        if is_meant and not other.is_active and journal_path(workspace, other.id, AFTER).exists():
            with ExitStack() as stack:
                try:
                    stack.enter_context(workspace.jobs.claim(other))
                except AnvilError:
                    continue
                yield other


def _discard(workspace: Workspace, conversion: Conversion) -> int:
    paths = [journal_path(workspace, conversion.id, side) for side in SIDES]
    freed = sum(map(remove, paths))
    with suppress(OSError):  # it holds the app's videos, or something of the user's
        paths[0].parent.rmdir()
    return freed
