"""Tables and sentences about jobs and runs: their progress, size and provenance."""

from dataclasses import replace
from datetime import datetime

from rich.filesize import decimal

from anvil.devices import CPU
from anvil.weights import AUTO, STARTER
from evaluation.analysis.caveats import caveats
from evaluation.analysis.levels import by_dataset, summarise
from evaluation.analysis.results import Results
from evaluation.records.candidate import Candidate, Details
from evaluation.records.inputs import CLEAN
from evaluation.records.job import Job
from evaluation.report.grid import Cell, Column, Grid, make_grid, numeric
from evaluation.report.tables import summary_grid
from evaluation.wording import count_of, first_few
from evaluation.workspace.deleting import Deletion
from evaluation.workspace.records import RunRecord
from evaluation.workspace.sizes import RunSize
from evaluation.workspace.space import Part

_MOST_NAMED = 10


def started(job: Job) -> str:
    return datetime.fromtimestamp(job.created).strftime("%Y-%m-%d %H:%M")


def candidates_text(candidates: list[Candidate]) -> str:
    """Such as `blend, rife · fp32, int8 · on htp-sim`. The usual device and input go unsaid."""
    networks = [candidate for candidate in candidates if candidate.has_network]
    kinds = (
        [candidate.method for candidate in candidates],
        [candidate.precision for candidate in networks],
        [candidate.device for candidate in networks if candidate.device != CPU.name],
        [candidate.input for candidate in candidates if candidate.input != CLEAN],
    )
    lists = [first_few(list(dict.fromkeys(names)), _MOST_NAMED) for names in kinds]
    leads = "", "", "on ", "from "
    return " · ".join(lead + text for lead, text in zip(leads, lists, strict=True) if text)


def jobs_grid(jobs: list[Job]) -> Grid:
    rows = [(f"{j.kind} {j.id}", started(j), j.state, j.title, j.progress_text) for j in jobs]
    return make_grid(["Job", "Started", "State", "Of", "Progress"], rows)


def frames_text(size: RunSize) -> str:
    shared = f", {decimal(size.total - size.own)} shared" if size.total > size.own else ""
    return f"{decimal(size.total)}{shared}" if size.total else "none"


def deletion_lines(deletion: Deletion) -> list[str]:
    """Describe what a deletion would remove, for the user to confirm."""
    lines = [f"Run {run.id}: {run.title}, {run.progress_text}" for run in deletion.runs]
    lines += [
        f"The {study.study} study {study.id} goes too, as its findings rest on these runs."
        for study in deletion.studies
    ]
    if deletion.votes:
        lines.append(f"The blind test goes too, with {count_of(deletion.votes, 'vote')}.")
    size = deletion.size
    kept = f" Of that, {decimal(size.own_kept)} cannot be made again." if size.own_kept else ""
    rest = "Footage, and whatever other runs use, stays. It cannot be undone."
    return [*lines, f"This frees {decimal(size.own)} of frames.{kept} {rest}"]


def space_grid(parts: list[Part]) -> Grid:
    sized = ((part, part.size()) for part in parts)
    rows = [(p.title, decimal(size), p.freed_by, str(p.folder)) for p, size in sized if size]
    return make_grid(["What", *numeric("Size"), "Freed by", "Where"], rows)


def freed_text(freed: dict[str, int]) -> str:
    parts = [f"{what[0].lower()}{what[1:]} {decimal(size)}" for what, size in freed.items() if size]
    total = decimal(sum(freed.values()))
    return f"Freed {total}: {'; '.join(parts)}." if parts else "The cache was already empty."


def runs_grid(runs: list[RunRecord], sizes: dict[int, RunSize]) -> Grid:
    rows = []
    for run in runs:
        progress, frames = run.progress_text, frames_text(sizes[run.id])
        rows.append((str(run.id), run.name, started(run), run.state, run.subject, progress, frames))
    titles = "Name", "Started", "State", "Footage", "Progress", "Frames"
    return make_grid([*numeric("Run"), *titles], rows)


def repeat_command(run: RunRecord, candidates: list[Candidate]) -> str:
    """Return the command that repeats a run, with its default weights and metrics spelt out."""
    request = run.request
    chosen = {c.weights for c in candidates if c.origin.weights == AUTO and c.weights}
    if chosen == {STARTER} or (chosen and STARTER not in chosen):
        files = [item for item in request.weights if "=" in item]
        request = replace(request, weights=[STARTER if STARTER in chosen else "official", *files])
    if all(run.setup.metrics.values()):
        request = replace(request, metrics=[str(column) for column in run.setup.metrics.values()])
    return request.command()


def provenance_grid(run: RunRecord, candidates: list[Candidate], labels: dict[int, str]) -> Grid:
    facts = {"started": started(run), **run.provenance}
    for candidate in candidates:
        details: Details = {"weights": f"{candidate.weights}, sha256 {candidate.weights_sha256}"}
        details = (details if candidate.weights else {}) | candidate.details
        lines = [
            f"{name}: {', '.join(value) if isinstance(value, list) else value}"
            for name, value in details.items()
        ]
        if lines:
            facts[labels[candidate.id]] = "\n".join(lines)
    rows = [[Cell(name), Cell(value, style="quiet")] for name, value in facts.items()]
    return Grid([Column(f"Run {run.id}"), Column("")], rows)


def draw_everything(results: Results) -> None:
    """Build what the pages show of one run, so that a pack which would break them is refused."""
    (run,), candidates = results.runs.values(), list(results.candidates.values())
    provenance_grid(run, candidates, results.labels)
    repeat_command(run, candidates)
    caveats(results)
    for part, baseline in by_dataset(results, None):
        summary_grid(part, summarise(part, baseline))
