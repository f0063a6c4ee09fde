"""The workspace's timing logs. Ours are files; an imported one is a folder of untouched copies."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

from anvil.errors import AnvilError
from anvil.system.cache import digest_of, file_sha256
from anvil.system.drafts import draft_folder, remove, write_whole
from evaluation.profiling.timing.reading import Log, read_log
from evaluation.profiling.timing.sheets import is_packed
from evaluation.profiling.timing.subject import Subject
from evaluation.profiling.timing.writing import logs_folder, plain_stem

_SUBJECT = "subject.json"


def stored_logs(workspace_folder: Path) -> dict[str, Path]:
    """By name, newest first."""
    folder = logs_folder(workspace_folder)
    paths = [*folder.glob("*.csv"), *(path.parent for path in folder.glob(f"*/{_SUBJECT}"))]
    return {p.name: p for p in sorted(paths, key=lambda path: -path.stat().st_mtime)}


def find_log(workspace_folder: Path, name: str | None) -> Path:
    """A path, the name of a stored log, or None for the newest."""
    stored = stored_logs(workspace_folder)
    if name is not None:
        path = Path(name).expanduser()
        return path if path.exists() else stored.get(name, path)
    if not stored:
        raise AnvilError(f"The workspace {workspace_folder} has no timing logs. Name a file.")
    return next(iter(stored.values()))


def open_log(path: Path, telemetry: Path | None = None, told: Subject | None = None) -> Log:
    """A file, or an imported log's folder."""
    if not (path / _SUBJECT).is_file():
        return read_log(path, telemetry, told)
    said = {
        name: value for name, value in asdict(told or Subject()).items() if value not in ("", None)
    }
    subject = Subject(**json.loads((path / _SUBJECT).read_text()) | said)
    own = next(path.glob("log.*"), path / "log.csv")
    return read_log(own, telemetry or next(path.glob("telemetry.*"), None), subject)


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
                shutil.copyfile(source, draft / f"{role}.csv{'.gz' * is_packed(source)}")
            draft.rename(folder)
    write_whole(folder / _SUBJECT, json.dumps(asdict(told)).encode())  # last: it makes it listed
    return folder.name
