"""What all sessions of one server share."""

from functools import cache, lru_cache

from filelock import FileLock

from anvil.methods import DEFAULT_METHODS
from evaluation.analysis.results import Results, load_results
from evaluation.frames.remake import Frames
from evaluation.jobs import J, spawn
from evaluation.layout import workspace_folder
from evaluation.records.request import Request
from evaluation.runs.plan import make_plan
from evaluation.runs.runner import store
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord

# On the CPU, because finding out about a GPU would put torch's import before the first page.
SAMPLE = Request(
    ["sample"],
    [*DEFAULT_METHODS, "mv-blend:refined", "anvil-s:refined"],
    ["fp32", "fp16", "int8"],
    ["cpu"],
)
_open_workspace, _open_frames = cache(Workspace), cache(Frames)


def workspace() -> Workspace:
    return _open_workspace(workspace_folder())


def frames() -> Frames:
    return _open_frames(workspace())


def results_of(runs: list[RunRecord]) -> Results:
    return _load(workspace(), tuple((run.id, run.revision, run.state) for run in runs))


@lru_cache(maxsize=3)
def _load(source: Workspace, versions: tuple[tuple[int, int, str], ...]) -> Results:
    return load_results(source, [run_id for run_id, _, _ in versions])


def start_job(job: J) -> J:
    spawn(workspace(), workspace().jobs.add(job))
    return job


def start_run(request: Request) -> RunRecord:
    run = store(workspace(), make_plan(request))
    spawn(workspace(), run)
    return run


def start_sample_if_empty() -> None:
    with FileLock(workspace().folder / "sample.lock"):
        if not workspace().runs():
            start_run(SAMPLE)
