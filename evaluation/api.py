"""The Python interface."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from anvil.errors import AnvilError
from anvil.images import Image
from anvil.messages import as_flags, option
from anvil.system.usercode.references import METHOD_PLUGINS, METRIC_PLUGINS, lending
from evaluation.analysis import gate
from evaluation.analysis.caveats import caveats
from evaluation.analysis.comparisons import named_baseline
from evaluation.analysis.naming import find_metric, find_sequence, find_triplet, one_candidate
from evaluation.analysis.results import load_results
from evaluation.deployment import DEFAULT_MAX_LOSS_DB, DEFAULT_PHONE
from evaluation.frames.remake import SOURCE_FRAMES, Frames
from evaluation.outputs import Output
from evaluation.outputs.kinds import FIGURE
from evaluation.preferences.tables import any_level
from evaluation.profiling.timing import DEFAULT_BUDGET_MS
from evaluation.records import request
from evaluation.records.request import Names, Paths, PathText, Size, path_text
from evaluation.runs.cluster import check_address
from evaluation.runs.plan import make_plan
from evaluation.runs.runner import OnProgress, execute, store
from evaluation.workspace import Workspace

Choice = PathText | Callable[..., Any]
Choices = Choice | Iterable[Choice] | Mapping[str, Choice]
"""Names, or your own modules and functions. A dictionary gives your own their names."""


class Run:
    """A stored run, as it stood when this object was made. By default, the newest."""

    def __init__(self, run_id: int | None = None, workspace: PathText | None = None) -> None:
        opened = Workspace(Path(path_text(workspace)) if workspace else None)
        record = opened.run(None if run_id is None else request.whole_number("The run", run_id))
        self._workspace, self._frames = opened, Frames(opened)
        self._results = load_results(opened, [record.id])
        self.id: int = record.id
        self.state: str = record.state
        self.problems: list[str] = list(map(as_flags, record.problems))
        """What was asked for and not done. Empty if all went well."""
        self.notices: list[str] = list(map(str, record.notices + caveats(self._results)))

    @property
    def frames(self) -> pd.DataFrame:
        return self.level("frames")

    @property
    def sequences(self) -> pd.DataFrame:
        return self.level("sequences")

    @property
    def summary(self) -> pd.DataFrame:
        return self.level("summary")

    def level(
        self, name: str, baseline: str | None = None, include_flagged: bool = False
    ) -> pd.DataFrame:
        """Return the table of that level, such as `motion` or `votes`, as `export` writes it.

        Votes are read now, so they include those cast since this object was made.
        """
        results = replace(self._results, include_flagged=bool(include_flagged))
        baseline_id = named_baseline(results, None if baseline is None else str(baseline))
        return any_level(self._workspace, str(name), results, baseline_id)

    def image(self, candidate: str, sequence: str, frame: int) -> Image:
        """Return the pixels that were scored, as height x width x 3 RGB bytes.

        `candidate` may also be `truth`, or `first` or `last` for the inputs.
        """
        results, number = self._results, request.whole_number("The frame", frame)
        triplet = find_triplet(results, find_sequence(results, str(sequence)), number)
        is_source = candidate in SOURCE_FRAMES and candidate not in results.labels.values()
        subject = candidate if is_source else one_candidate(results, str(candidate))
        return self._frames.image(triplet, subject)

    def figure(
        self,
        output: PathText,
        *,
        sequence: str | None = None,
        frame: int | None = None,
        candidates: Names | None = None,
        crop: str | None = None,
        metric: str | None = None,
    ) -> None:
        """Write labelled crops of one frame, with the choices of `anvil-eval figure`."""
        from evaluation.report.figure import figure

        path, inputs = Path(path_text(output)), self._results.runs[self.id].input_paths
        file = Output(path, FIGURE, inputs, workspace=self._workspace.folder).check()
        number = None if frame is None else request.whole_number(option("frame"), frame)
        choices = sequence, number, candidates, crop, metric
        file.write(figure(self._results, self._frames, path, *choices))

    def precisions(
        self,
        method: str | None = None,
        *,
        max_loss: float = DEFAULT_MAX_LOSS_DB,
        device: str = DEFAULT_PHONE,
        soc: str | None = None,
    ) -> pd.DataFrame:
        """Return the tables of `anvil-eval precisions`. `outcome` marks what is recommended."""
        from evaluation.deployment.advice import advise_all
        from evaluation.deployment.targets import find_target

        target = find_target(str(device), soc and str(soc))
        limit = request.real_number(option("max-loss"), max_loss)
        found = advise_all(self._workspace, self._results, method and str(method), target, limit)
        return pd.concat([advice.frame() for advice in found], ignore_index=True)

    def recommendation(
        self,
        *,
        budget: float = DEFAULT_BUDGET_MS,
        device: str | None = None,
        size: str | None = None,
        metric: str | None = None,
    ) -> str:
        """Say what to choose for that budget in ms, by the latencies measured in the workspace."""
        from evaluation.profiling.measured import measurements
        from evaluation.report.choosing import Target
        from evaluation.report.recommendation import recommendation_lines

        budget_ms = request.real_number(option("budget"), budget)
        target = Target(budget_ms, device and str(device), request.parse_size(size and str(size)))
        results, measured, lines = self._results, measurements(self._workspace), []
        for dataset in results.datasets:
            lines += [f"On {dataset}:"] if len(results.datasets) > 1 else []
            about = find_metric(results, metric)
            lines += recommendation_lines(results.of_dataset(dataset), about, measured, target)
        return as_flags("\n".join(lines))

    def check(
        self,
        candidate: str,
        baseline: str,
        max_loss: float,
        *,
        metric: str | None = None,
        max_frame_loss: float | None = None,
        frames_allowed: float = 0,
        baseline_run: int | None = None,
    ) -> gate.Check:
        """Tell whether the candidate is at most so much worse, as `anvil-eval check` does."""
        limits = gate.Limits(
            request.real_number(option("max-loss"), max_loss),
            max_frame_loss and request.real_number(option("max-frame-loss"), max_frame_loss),
            request.real_number(option("frames-allowed"), frames_allowed),
        )
        other = self.id if baseline_run is None else request.whole_number("The run", baseline_run)
        results = self._results
        if other != self.id:
            results = load_results(self._workspace, [other, self.id])
        ids = (
            one_candidate(results, str(candidate), self.id),
            one_candidate(results, str(baseline), other),
        )
        return gate.check(results, find_metric(results, metric), *ids, limits)


def _tool_word(name: str, command: str | list[PathText]) -> str:
    """A command may be given as its words, as for `subprocess`."""
    words = command if isinstance(command, list | tuple) else None
    return f"{name}={shlex.join(map(str, words)) if words else command}"


def evaluate(
    sources: Paths,
    *,
    methods: Choices | None = None,
    precision: Names | None = None,
    device: Names = "auto",
    soc: str | None = None,
    metrics: Choices | None = None,
    weights: Names | Mapping[str, PathText] = (),
    calibrate: PathText | None = None,
    limit: int | None = None,
    until: str | None = None,
    margin: float | None = None,
    factor: int | None = None,
    compress: Names | None = None,
    overlays: Names | None = None,
    benchmark: str | None = None,
    resize: str | Size | None = None,
    crop: str | Size | None = None,
    yuv_size: str | Size | None = None,
    tools: Mapping[str, str | list[PathText]] | None = None,
    candidates: Mapping[str, PathText] | None = None,
    offset: int = 0,
    cluster: str | None = None,
    workspace: PathText | None = None,
    on_progress: OnProgress | None = None,
) -> Run:
    """Run an evaluation in this process, with the choices of `anvil-eval run` and `score`.

    Bad input raises `AnvilError` before anything is run. What fails later is in `Run.problems`.
    """
    if candidates and not isinstance(candidates, Mapping):
        raise AnvilError("Give the candidates as a dictionary of names and paths.")
    if tools and not isinstance(tools, Mapping):
        raise AnvilError("Give the tools as a dictionary of names and commands.")
    if isinstance(weights, Mapping):
        weights = [f"{name}={path_text(path)}" for name, path in weights.items()]
    if methods is None:
        methods = request.default_methods(bool(tools))
    is_lent = not cluster  # the nodes of a cluster cannot reach this process's objects
    with (
        lending(methods, METHOD_PLUGINS, is_lent) as method_words,
        lending(metrics, METRIC_PLUGINS, is_lent) as metric_words,
    ):
        asked = request.parse_request(
            sources,
            method_words,
            precision=precision,
            device=device,
            soc=soc,
            metrics=metric_words,
            weights=weights,
            calibrate=calibrate,
            limit=limit,
            until=until,
            margin=margin,
            factor=factor,
            compress=compress,
            overlays=overlays,
            benchmark=benchmark,
            resize=resize,
            crop=crop,
            yuv_size=yuv_size,
            tools=[_tool_word(*item) for item in (tools or {}).items()],
            imports=[f"{name}={path_text(path)}" for name, path in (candidates or {}).items()],
            offset=offset,
        )
        opened = Workspace(Path(path_text(workspace)) if workspace else None)
        check_address(cluster)
        run_id = store(opened, make_plan(asked)).id
        execute(opened, run_id, on_progress, cluster)
    return Run(run_id, opened.folder)
