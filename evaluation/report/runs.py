"""Runs in words: what each is, how far it has got, and where it came from."""

from dataclasses import replace
from datetime import datetime
from pathlib import PurePath

from rich.filesize import decimal

from anvil.weights import STARTER
from evaluation.records.request import Request
from evaluation.report.grid import Cell, Column, Grid
from evaluation.wording import duration
from evaluation.workspace.deleting import Deletion
from evaluation.workspace.records import Candidate, RunRecord
from evaluation.workspace.sizes import RunSize
from evaluation.workspace.space import Part


def started(run: RunRecord) -> str:
    return datetime.fromtimestamp(run.created).strftime("%Y-%m-%d %H:%M")


def subject(request: Request) -> str:
    names = [PurePath(s).name if PurePath(s).is_absolute() else s for s in request.sources]
    return ", ".join(names[:2]) + (f" and {len(names) - 2} more" if len(names) > 2 else "")


def title(run: RunRecord) -> str:
    return f"{run.name} · {_footage(run)}" if run.name else _footage(run)


def _footage(run: RunRecord) -> str:
    study = f" ({run.setup.study} study)" * bool(run.setup.study)
    return subject(run.request) + study + " (from a pack)" * run.is_unpacked


def progress_text(run: RunRecord) -> str:
    progress = run.progress
    parts = [f"{progress.done:,} of {progress.total:,} scores"]
    if run.state == "running" and (rate := progress.rows_per_second):
        parts.append(f"{rate:.1f} per second" if rate >= 1 else f"{1 / rate:.1f} s each")
    if run.state == "running" and progress.seconds_left:
        parts.append(f"about {duration(progress.seconds_left)} left")
    return " · ".join(parts)


def frames_text(size: RunSize) -> str:
    shared = f", {decimal(size.total - size.own)} shared" * (size.total > size.own)
    return f"{decimal(size.total)}{shared}" if size.total else "none"


def deletion_lines(deletion: Deletion) -> list[str]:
    """What to tell somebody before they agree to it."""
    lines = [f"Run {run.id}: {title(run)}, {progress_text(run)}" for run in deletion.runs]
    lines += [
        f"The {study.name} study {study.id} goes too, as its findings rest on these runs."
        for study in deletion.studies
    ]
    size = deletion.size
    kept = f" Of that, {decimal(size.own_kept)} cannot be made again." * bool(size.own_kept)
    return [
        *lines,
        f"This frees {decimal(size.own)} of frames.{kept} Footage, and whatever other runs use, "
        "stays. It cannot be undone.",
    ]


def space_grid(parts: list[Part]) -> Grid:
    columns = [Column("What"), Column("Size", numeric=True), Column("Freed by"), Column("Where")]
    rows = [
        [part.title, decimal(size), part.freed_by, str(part.folder)]
        for part in parts
        if (size := part.size())
    ]
    return Grid(columns, [[Cell(text) for text in row] for row in rows])


def freed_text(freed: dict[str, int]) -> str:
    parts = [
        f"{title[0].lower() + title[1:]} {decimal(size)}" for title, size in freed.items() if size
    ]
    total = decimal(sum(freed.values()))
    return f"Freed {total}: {'; '.join(parts)}." if parts else "The cache was already empty."


def runs_grid(runs: list[RunRecord], sizes: dict[int, RunSize]) -> Grid:
    columns = [
        Column("Run", numeric=True),
        *map(Column, ("Name", "Started", "State", "Footage", "Progress", "Frames")),
    ]
    rows = [
        [
            str(r.id),
            r.name,
            started(r),
            r.state,
            _footage(r),
            progress_text(r),
            frames_text(sizes[r.id]),
        ]
        for r in runs
    ]
    return Grid(columns, [[Cell(text) for text in row] for row in rows])


def repeat_command(run: RunRecord, candidates: list[Candidate]) -> str:
    """With what `auto` resolved to spelt out, where one word can say it."""
    request = run.request
    chosen = {c.weights for c in candidates if c.origin.get("weights") == "auto" and c.weights}
    if chosen == {STARTER} or (chosen and STARTER not in chosen):
        files = [item for item in request.weights if "=" in item]
        request = replace(request, weights=[STARTER if STARTER in chosen else "official", *files])
    if all(run.setup.metrics.values()):
        request = replace(request, metrics=[str(column) for column in run.setup.metrics.values()])
    return request.command()


def provenance_grid(run: RunRecord, candidates: list[Candidate], labels: dict[int, str]) -> Grid:
    facts = {"started": started(run), **run.provenance}
    for candidate in candidates:
        details = {"weights": f"{candidate.weights}, sha256 {candidate.weights_sha256}"}
        details = (details if candidate.weights else {}) | candidate.details
        lines = [
            f"{name}: {', '.join(value) if isinstance(value, list) else value}"
            for name, value in details.items()
        ]
        if lines:
            facts[labels[candidate.id]] = "\n".join(lines)
    rows = [[Cell(name), Cell(value, style="quiet")] for name, value in facts.items()]
    return Grid([Column(f"Run {run.id}"), Column("")], rows)
