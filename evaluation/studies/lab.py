"""What a study works with: ordinary runs, and the ordinary statistics over them."""

import math
import pkgutil
import time
from dataclasses import replace
from typing import Any

from anvil.errors import AnvilError, one_line
from anvil.methods import parse_method
from anvil.methods.interpolator import Interpolator
from anvil.methods.onnx_file import is_graph_file
from anvil.weights import AUTO
from evaluation.analysis.caveats import caveats
from evaluation.analysis.comparisons import difference
from evaluation.analysis.results import Results, load_results
from evaluation.candidates.opening import open_interpolator
from evaluation.metrics.psnr import PSNR
from evaluation.records.request import Names, Paths, PathText, Request, Size, parse_request
from evaluation.runs.downloads import settled_policy
from evaluation.runs.plan import make_plan, normalised
from evaluation.runs.runner import OnProgress, execute, store
from evaluation.studies import DEFAULT_BUDGET_DB, STUDIES, Study
from evaluation.workspace import Workspace
from evaluation.workspace.studies import Findings, StudyRecord

Row = dict[str, Any]


def plan_study(
    study: Study,
    sources: Paths = (),
    methods: Names | None = None,
    weights: Names | None = None,
    calibrate: PathText | None = None,
    limit: int | None = None,
    crop: str | Size | None = None,
    budget_db: float = DEFAULT_BUDGET_DB,
) -> StudyRecord:
    if not sources:
        sources, crop = study.source, crop or study.crop
        limit = study.limit if limit is None else limit
    if not budget_db > 0:
        raise AnvilError(f"The budget is {budget_db} dB; it must be above 0.")
    choices = methods or study.methods, "fp32,int8", "cpu", "psnr", weights, calibrate, limit, crop
    request = normalised(parse_request(sources, *choices, None))
    if unused := set(request.weights) - set(_weights_for(request)):
        name = min(unused).partition("=")[0]
        raise AnvilError(f"--weights names {name}, which is no network in --methods.")
    return StudyRecord(study.name, request, budget_db, touched=time.time())


def _weights_for(request: Request) -> list[str]:
    """Less the files of networks that it does not run, for which a run would be refused."""
    networks = {name.partition(":")[0] for name in request.methods}
    return [w for w in request.weights if "=" not in w or w.partition("=")[0] in networks]


def conduct(
    workspace: Workspace, record: StudyRecord, on_progress: OnProgress | None = None
) -> None:
    """Fill in the stored record's findings, or its error. A repeat reuses the scores so far."""
    with workspace.claim(f"study-{record.id}"):
        lab = Lab(workspace, record, on_progress)
        try:
            findings: Findings = pkgutil.resolve_name(
                f"{__package__}.{STUDIES[record.name].conduct}"
            )(lab)
            record.findings = replace(
                findings, notes=list(dict.fromkeys(findings.notes + lab.notes))
            )
        except KeyboardInterrupt:
            record.error = "It was stopped."
            raise
        except Exception as error:
            record.error = one_line(error)
        finally:
            workspace.studies.save(record)


class Lab:
    def __init__(
        self, workspace: Workspace, record: StudyRecord, on_progress: OnProgress | None
    ) -> None:
        self.workspace, self.request, self.budget_db = workspace, record.request, record.budget_db
        self._record, self._on_progress = record, on_progress
        self._hashes: dict[tuple[str, str], str] = {}
        self._policy = AUTO
        """What `auto` means: once a step has decided that, it holds for the others."""
        self.notes: list[str] = []

    def run(self, **changes: Any) -> Results:
        """Carry out the study's request, with these changes, as an ordinary run."""
        request = replace(self.request, **changes)
        if request.precisions == ["fp32"]:
            request = replace(request, calibrate=None)
        plan = make_plan(replace(request, weights=_weights_for(request)))
        if len(plan.setup.available) > 1:
            raise AnvilError(
                f"A study takes one dataset, not {' and '.join(plan.setup.available)}."
            )
        for candidate in plan.candidates:
            if candidate.origin.get("weights") == AUTO:
                candidate.origin = candidate.origin | {"weights": self._policy}
        plan.setup.study = self._record.name
        run_id = store(self.workspace, plan)
        self._record.runs.append(run_id)
        self.workspace.studies.save(self._record)

        run = execute(self.workspace, run_id, self._on_progress)
        if run.state != "done":
            raise AnvilError(run.problems[0] if run.problems else "It was cancelled.")
        results = load_results(self.workspace, [run_id])
        if results.counted.triplets.empty:
            raise AnvilError("Every triplet of this footage is a cut, a repeat or unevenly timed.")
        self._policy = settled_policy(list(results.candidates.values())) or self._policy
        for candidate in results.candidates.values():
            asked = candidate.method, candidate.origin.get("weights", "")
            if self._hashes.setdefault(asked, candidate.weights_sha256) != candidate.weights_sha256:
                raise AnvilError(f"The weights of {candidate.method} changed. Run the study again.")
        if "sources" not in changes:  # a search or a sweep is not what the findings are about
            self.notes += [note for note in caveats(results) if not note.startswith("Partial")]
        return results

    def interpolator(self, results: Results, candidate_id: int) -> Interpolator:
        candidate = results.candidates[candidate_id]
        return open_interpolator(candidate, results.runs[candidate.run])

    def having(self, variant: str, what: str) -> list[str]:
        """The plain names of the request's methods that have this variant."""
        names = dict.fromkeys(
            n.partition(":")[0] for n in self.request.methods if not is_graph_file(n)
        )
        found = [name for name in names if variant in parse_method(name).variants()]
        if not found:
            raise AnvilError(f"This study needs {what} in --methods.")
        return found


def with_precision(results: Results, precision: str) -> list[int]:
    """The networks' candidates in that precision."""
    found = [id for id, c in results.candidates.items() if c.precision == precision and c.weights]
    if not found:
        raise AnvilError("This study needs a network in --methods.")
    return found


def sibling(results: Results, candidate_id: int, **changes: str) -> int:
    """The candidate like this one, but for its `method` or its `precision`."""
    fields = "method", "precision", "weights_sha256"
    wanted = {name: getattr(results.candidates[candidate_id], name) for name in fields} | changes
    return next(
        id
        for id, c in results.candidates.items()
        if all(getattr(c, n) == v for n, v in wanted.items())
    )


def row(results: Results, candidate_id: int, against: int, **own: object) -> Row:
    """A candidate's PSNR, and its paired change from another's."""
    candidate = results.candidates[candidate_id]
    gap = difference(results, PSNR, candidate_id, against)
    assert gap, "a study's runs are complete"
    is_reference = candidate_id == against
    return {
        "method": candidate.method,
        **own,
        "psnr": float(results.counted.values[PSNR.column][candidate_id].mean()),
        "change_db": gap.mean,
        "low": math.nan if is_reference else gap.low,
        "high": math.nan if is_reference else gap.high,
        "triplets": gap.count,
        "weights": candidate.weights,
        "run": candidate.run,
        "candidate": candidate_id,
    }


def median(results: Results, column: str, candidate_id: int) -> float:
    return float(results.values[column][candidate_id].dropna().median())


def decibels(found: Row) -> str:
    """A row's change, with its interval."""
    interval = f"95% interval {found['low']:+.2f} to {found['high']:+.2f}"
    return (
        f"{found['change_db']:+z.2f} dB ({'no interval' if math.isnan(found['low']) else interval})"
    )
