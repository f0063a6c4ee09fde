"""The workspace's timing logs. Ours are files; an imported one is a folder of untouched copies."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

from anvil.errors import AnvilError, one_line
from anvil.system.cache import digest_of, file_sha256
from anvil.system.drafts import draft_folder, remove, write_whole
from evaluation.profiling.records import LatencyTest
from evaluation.profiling.timing.reading import Log, read_log
from evaluation.profiling.timing.sheets import is_packed
from evaluation.profiling.timing.subject import Subject
from evaluation.profiling.timing.writing import logs_folder, plain_stem, removal_mark
from evaluation.records.request import parse_size, size_text
from evaluation.records.stored import from_json, to_json
from evaluation.wording import first_few
from evaluation.workspace import Workspace

_SUBJECT = "subject.json"


def stored_logs(workspace_folder: Path) -> dict[str, Path]:
    """Return the workspace's logs by name, newest first."""
    folder = logs_folder(workspace_folder)
    paths = [*folder.glob("*.csv"), *(path.parent for path in folder.glob(f"*/{_SUBJECT}"))]
    return {p.name: p for p in sorted(paths, key=lambda path: -path.stat().st_mtime)}


def find_log(workspace_folder: Path, name: str | None) -> Path:
    """Find a log by its path or by its name in the workspace. Without a name, take the newest."""
    stored = stored_logs(workspace_folder)
    if name is not None:
        path = Path(name).expanduser()
        return path if path.exists() else stored.get(name, path)
    if not stored:
        raise AnvilError(f"The workspace {workspace_folder} has no timing logs. Name a file.")
    return next(iter(stored.values()))


def open_log(path: Path, telemetry: Path | None = None, told: Subject | None = None) -> Log:
    """Read a log file, or the folder of an imported log. `told` overrides what was stored."""
    if not (path / _SUBJECT).is_file():
        return read_log(path, telemetry, told)
    try:
        subject = from_json(Subject, (path / _SUBJECT).read_bytes())
    except ValueError as error:
        raise AnvilError(f"{path / _SUBJECT} is damaged. Import the log again.") from error
    given = {key: x for key, x in asdict(told or Subject()).items() if x not in ("", None)}
    if subject.device and given.get("device", subject.device) != subject.device:
        subject = replace(subject, is_phone=None)  # that was said of the other device
    own = next(path.glob("log.*"), path / "log.csv")
    telemetry = telemetry or next(path.glob("telemetry.*"), None)
    return read_log(own, telemetry, replace(subject, **given))


def content_of(path: Path) -> str:
    """Hash all that `open_log` reads of a stored log."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    return digest_of(*map(file_sha256, files))


def remove_log(workspace: Workspace, name: str) -> None:
    """Remove a log of the workspace. It is found by its name alone, so no other file can be hit."""
    stored = stored_logs(workspace.folder)
    if name not in stored:
        known = f"It has {first_few(list(stored), 10)}." if stored else "It has none at all."
        raise AnvilError(f"This workspace has no log called {name}. {known}")
    for test in workspace.jobs.all(LatencyTest):
        if test.is_active and any(t.log == name and not t.is_finished for t in test.candidates):
            raise AnvilError(f"{test.label} is still writing {name}. Cancel it first.")
    path = stored[name]
    try:
        if path.is_dir():
            (path / _SUBJECT).unlink()  # first, as this gets the log listed
            remove(path)
        else:
            removal_mark(path).touch()
            path.unlink()
    except OSError as error:
        raise AnvilError(f"{name} cannot be removed ({one_line(error)}).") from error


def candidate_at(candidate: str, size: str) -> str:
    """Join what a user says was timed, as a log's `candidate` column would give it."""
    name, frame_size = " ".join(candidate.split()), parse_size(size.strip())
    if frame_size and not name:
        raise AnvilError("Give the candidate with the frame size, such as anvil-s int8.")
    return f"{name.partition(' at ')[0]} at {size_text(frame_size)}" if frame_size else name


def import_log(workspace_folder: Path, path: Path, telemetry: Path | None, told: Subject) -> str:
    """Keep a log that can be read, and return its name. The same files get the same name."""
    read_log(path, telemetry, told)
    files = {"log": path} | ({"telemetry": telemetry} if telemetry else {})
    stem = plain_stem(path.name.lower().removesuffix(".gz").removesuffix(".csv"))
    digest = digest_of(*map(file_sha256, files.values()))
    folder = logs_folder(workspace_folder) / f"{stem}-{digest[:6]}"
    if not (folder / _SUBJECT).exists():
        remove(folder)  # an import that was cut short
        with draft_folder(folder.parent) as draft:
            for role, source in files.items():
                suffix = ".csv.gz" if is_packed(source) else ".csv"
                shutil.copyfile(source, draft / f"{role}{suffix}")
            draft.rename(folder)
    write_whole(folder / _SUBJECT, to_json(told).encode())  # last, as this gets the log listed
    return folder.name
