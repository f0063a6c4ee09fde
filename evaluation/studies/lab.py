"""The tools that studies share: starting runs, and turning their results into table rows."""

import math
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import Any

from anvil.errors import AnvilError, unknown_name
from anvil.messages import Notice, option
from anvil.methods import parse_method
from anvil.methods.interpolator import Interpolator
from anvil.quantisation.schemes import ACTIVATION_BITS
from anvil.system.cancellation import CancelledError
from anvil.system.usercode.hashes import CodeHashes
from anvil.weights import AUTO
from evaluation.analysis.caveats import caveats
from evaluation.analysis.comparisons import difference
from evaluation.analysis.results import Results, load_results
from evaluation.candidates.opening import interpolator_of_run
from evaluation.candidates.resolve import is_built_in, resolve_methods, weights_for
from evaluation.candidates.weights import settled_policy
from evaluation.jobs import JobContext, carry_out
from evaluation.metrics.psnr import PSNR
from evaluation.records.candidate import Candidate, Origin
from evaluation.records.job import Job
from evaluation.records.request import Names, Paths, PathText, Size, parse_request
from evaluation.rounding import beside, decimals_for
from evaluation.runs.plan import make_plan, normalised
from evaluation.runs.runner import execute, store
from evaluation.sources.benchmarks import NONE
from evaluation.studies import DEFAULT_BUDGET_DB, Study, find_study
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord
from evaluation.workspace.studies import StudyRecord

Row = dict[str, Any]
change_of = itemgetter("change_db")


def plan_study(
    study: Study,
    sources: Paths = (),
    methods: Names | None = None,
    weights: Names | None = None,
    calibrate: PathText | None = None,
    limit: int | None = None,
    crop: str | Size | None = None,
    budget_db: float | None = None,
    compress: Names | None = None,
    resize: str | Size | None = None,
    benchmark: str | None = None,
    precision: str | None = None,
) -> StudyRecord:
    if precision and not study.takes_precision:
        raise AnvilError(f"The study {study.name} does not take {option('precision')}.")
    if (precision := (precision or "int8").strip().lower()) not in ACTIVATION_BITS:
        raise unknown_name("precision for a study", precision, ACTIVATION_BITS)
    if compress and not study.compress:
        raise AnvilError(f"The study {study.name} does not take {option('compress')}.")
    budget_db = (study.budget_db or DEFAULT_BUDGET_DB) if budget_db is None else budget_db
    if not sources:
        sources, crop = study.source, crop or study.crop
        limit = study.limit if limit is None else limit
    if not budget_db > 0:
        raise AnvilError(f"The budget is {budget_db} dB; it must be above 0.")
    asked = parse_request(
        sources,
        methods or study.methods,
        precision=["fp32", precision],
        device="cpu",
        metrics="psnr",
        weights=weights,
        calibrate=calibrate,
        limit=limit,
        benchmark=benchmark,
        resize=resize,
        crop=crop,
        compress=compress or study.compress,
    )
    request = normalised(asked)
    if study.compress and not request.compress:
        raise AnvilError(f"This study needs a codec, as in {option('compress', 'none,h264:35')}.")
    resolve_methods(request.methods, request.weights)  # so that bad input makes no job
    return StudyRecord(study.name, request, budget_db)


def conduct(
    workspace: Workspace, record: StudyRecord, on_progress: Callable[[Job], None] | None = None
) -> None:
    """Carry out a stored study and fill in its findings. A later attempt reuses its scores."""

    def work(context: JobContext[StudyRecord]) -> None:
        lab = Lab(context)
        findings = pkgutil.resolve_name(f"{__package__}.{find_study(record.study).conduct}")(lab)
        record.findings = replace(findings, caveats=list(dict.fromkeys(lab.caveats)))

    carry_out(workspace, record, work, on_progress)


class Lab:
    def __init__(self, context: JobContext[StudyRecord]) -> None:
        self._context, self.workspace = context, context.workspace
        self.request, self.budget_db = context.job.request, context.job.budget_db
        self.precision = self.request.precisions[-1]
        """The integer precision that is studied."""
        self._steps = self._earlier_scores = 0
        self._hashes: dict[tuple[str, str | None], str] = {}
        self._code: dict[tuple[str, str | None], CodeHashes] = {}
        self._policy = AUTO
        """The weights that `auto` stands for. The first step's choice holds for the later ones."""
        self.caveats: list[Notice] = []

    def run(self, **changes: Any) -> Results:
        """Carry out the study's request, with these changes, as an ordinary run."""
        if "sources" in changes:  # these describe the user's footage, and no other
            changes = {"resize": None, "crop_at": None, "benchmark": NONE} | changes
        request, study = replace(self.request, **changes), self._context.job
        if request.precisions == ["fp32"]:
            request = replace(request, calibrate=None)
        weights = weights_for(request.methods, request.weights, self.request.methods)
        plan = make_plan(replace(request, weights=weights))
        if len(plan.setup.available) > 1:
            datasets = " and ".join(plan.setup.available)
            raise AnvilError(f"A study takes one dataset, not {datasets}.")
        for candidate in plan.candidates:
            if candidate.origin.weights == AUTO:
                candidate.origin = Origin(self._policy)
        plan.setup.study, self._steps = study.study, self._steps + 1
        study.runs.append(store(self.workspace, plan).id)
        self._context.save()
        run = execute(self.workspace, study.runs[-1], self._show)
        if run.state == "cancelled":
            raise CancelledError
        if run.problems:
            raise AnvilError(run.problems[0])
        self._earlier_scores += run.progress.done
        results = load_results(self.workspace, [run.id])
        if results.counted.triplets.empty:
            raise AnvilError("Every triplet of this footage is a cut, a repeat or unevenly timed.")
        self._policy = settled_policy(results.candidates.values()) or self._policy
        for candidate in results.candidates.values():
            asked = candidate.method, candidate.origin.weights
            if self._hashes.setdefault(asked, candidate.weights_sha256) != candidate.weights_sha256:
                raise AnvilError(f"The weights of {candidate.method} changed. Run the study again.")
            if module := candidate.origin.module:
                self._code.setdefault(asked, module.hashes).check_same(module.hashes, asked[0])
        # The caveats are those of the study's own footage, and not of a search or a sweep.
        if changes.keys().isdisjoint({"sources", "overlays"}):
            self.caveats += [notice for notice in caveats(results) if notice.topic != "partial"]
        return results

    def _show(self, run: RunRecord) -> None:
        """Report the progress of the current step, on top of the earlier ones, as the study's."""
        study, step = self._context.job, run.progress
        study.progress = replace(step, notices=study.notices, problems=study.problems)
        study.progress.done += self._earlier_scores
        study.progress.total += self._earlier_scores
        self._context.note(*run.notices)
        self._context.report(f"Step {self._steps}: {step.activity}")

    def report(self, activity: str) -> None:
        """Tell of work between the runs. This raises if the study has been cancelled."""
        self._context.job.progress.seconds_left = self._context.job.progress.per_second = None
        self._context.report(activity)

    def interpolator(self, results: Results, candidate_id: int) -> Interpolator:
        candidate = results.candidates[candidate_id]
        return interpolator_of_run(candidate, results.runs[candidate.run])

    def having(self, variant: str, what: str) -> list[str]:
        """Name the requested methods that have `variant`, or raise an error asking for `what`."""
        names = (name.partition(":")[0] for name in self.request.methods if is_built_in(name))
        found = [name for name in dict.fromkeys(names) if variant in parse_method(name).variants()]
        if not found:
            raise AnvilError(f"This study needs {what} in {option('methods')}.")
        return found


def with_precision(results: Results, precision: str) -> list[int]:
    """Return the candidates that run a network in this precision. There is at least one."""
    found = [id for id, c in results.candidates.items() if c.precision == precision and c.weights]
    if not found:
        raise AnvilError(f"This study needs a network in {option('methods')}.")
    return found


def sibling(results: Results, candidate_id: int, method: str = "", precision: str = "") -> int:
    """Find the candidate with the same weights as this one, but another method or precision."""
    own = results.candidates[candidate_id]
    wanted = method or own.method, precision or own.precision, own.weights_sha256
    for id, other in results.candidates.items():
        if (other.method, other.precision, other.weights_sha256) == wanted:
            return id
    raise AnvilError(
        f"This study compares {own.method} with {wanted[0]} {wanted[1]}, so both need the same "
        f"weights. In {option('weights/own')}, name the method without a variant."
    )


def row(results: Results, candidate_id: int, against: int, **own: object) -> Row:
    """Return a table row with a candidate's PSNR and its paired change from that of `against`."""
    candidate = results.candidates[candidate_id]
    gap = difference(results, PSNR, candidate_id, against)
    if gap is None:
        raise AnvilError(f"{results.labels[candidate_id]} has no scores to compare.")
    is_reference = candidate_id == against
    return {
        "method": candidate.method,
        **own,
        "psnr": float(results.counted.values[PSNR.column][candidate_id].mean()),
        "change_db": gap.mean,
        "low": math.nan if is_reference else gap.low,
        "high": math.nan if is_reference else gap.high,
        "triplets": gap.count,
        **source_columns(candidate),
    }


def source_columns(candidate: Candidate) -> Row:
    """Return the columns that end every row, and that lead to its frames."""
    return {"weights": candidate.weights, "run": candidate.run, "candidate": candidate.id}


def frame_size(results: Results) -> Size:
    return next(iter(results.sequences.values())).size(None)


def name_of(results: Results, candidate_id: int) -> str:
    """Name a candidate's method in a sentence, with its weights if the method has several."""
    own = results.candidates[candidate_id]
    alike = (other for other in results.candidates.values() if other.method == own.method)
    kin = {other.weights_sha256: other.weights for other in alike}
    if len(kin) == 1:
        return own.method
    is_ambiguous = len(set(kin.values())) < len(kin)
    return f"{own.method} ({own.weights_sha256[:6] if is_ambiguous else own.weights})"


def signed(change_db: float, decimals: int = 2) -> str:
    return beside(change_db, decimals, 0, signed=True)


def decibels(found: Row, *marks: float) -> str:
    """Format a row's change and its interval. Neither is rounded onto zero or onto a mark."""
    decimals = decimals_for(found["change_db"], 2, 0, *marks)
    low, high = (signed(found[bound], decimals) for bound in ("low", "high"))
    interval = f"95% interval {low} to {high}" if low else "no interval"
    return f"{signed(found['change_db'], decimals)} dB ({interval})"
