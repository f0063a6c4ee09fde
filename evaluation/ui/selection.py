"""The row of controls that says which results a page is about."""

from dataclasses import dataclass, replace

import streamlit as st

from evaluation.analysis.comparisons import fp32_twin
from evaluation.analysis.results import FAILED, Results
from evaluation.records.metric import MetricDescription
from evaluation.ui import address, blocks, services
from evaluation.ui.job_rows import show_job

_FILTERS = "method", "precision", "device"
_MOST_SHOWN = 20


@dataclass(frozen=True)
class Selection:
    results: Results
    """Of one dataset, with the filters applied."""
    metric: MetricDescription
    baseline: int
    controls: "st.delta_generator.DeltaGenerator"
    """The row itself, for a page to add its own."""


def select_results(with_baseline: bool = True, live: bool = True) -> Selection:
    """Draw the controls and the runs' status. With nothing to show, the page ends here."""
    if not services.workspace().runs():
        services.workspace().database.check_writable()
        with st.spinner("Starting the sample run"):
            services.start_sample_if_empty()
    runs = {run.id: run for run in services.workspace().runs()}
    newest = max(runs, key=lambda id: (not runs[id].setup.study, id))
    titles = {id: f"{id}: {run.title}" for id, run in runs.items()}
    shown = st.session_state["shown_runs"] = address.chosen_several("run", titles) or [newest]
    everything = services.results_of([runs[id] for id in shown])

    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        hint = "Choose several to set them side by side."
        address.several(
            "Runs", "run", titles, shown, help=hint, width=100 + 150 * min(len(shown), 3)
        )
        datasets = {name: name for name in everything.datasets}
        dataset = address.chosen("dataset", datasets)
        if len(datasets) > 1:
            address.select("Dataset", "dataset", datasets, width=150)
        whole = everything.of_dataset(dataset)
        results = _filtered(_without_unfinished(whole))
        metrics = {metric.column: metric for metric in results.metrics}
        column = address.segments("Metric", "metric", {c: m.label for c, m in metrics.items()})
        labels = {id: results.labels[id] for id in results.candidates}
        baseline = next(iter(labels), 0)
        if labels and with_baseline:
            baseline = address.select("Baseline", "baseline", labels, width=180)
        _filter_menu(whole)

    has_scores = bool(results.values[FAILED].notna().any(axis=None))
    # The viewer needs the room: it shows only the runs that are under way, or that it cannot show.
    is_live = live or not has_scores
    with st.container():
        for run in (runs[id] for id in shown):
            if run.is_active or (is_live and run.state != "done"):
                show_job(run, shown_by="run", results=lambda now: is_live and now.progress.done)
    if not has_scores:
        blocks.say("empty", [_why_empty(results)])
        st.stop()
    return Selection(results, metrics[column], baseline, controls)


def _without_unfinished(results: Results) -> Results:
    """The triplet that is being worked on would make the candidates' means unlike."""
    if len(results.triplets) < 2 or not any(run.is_active for run in results.runs.values()):
        return results
    counts = results.values[FAILED].count(axis=1)
    return results.with_triplets((counts.index != counts.index.max()) | (counts == counts.max()))


def _filter_options(results: Results, name: str) -> dict[str, str]:
    values = (getattr(candidate, name) for candidate in results.candidates.values())
    return {value: value for value in values if value}


def _filtered(results: Results) -> Results:
    wanted = {
        name: address.chosen_several(name, _filter_options(results, name)) for name in _FILTERS
    }
    kept = [
        id
        for id, candidate in results.candidates.items()
        if all(getattr(candidate, name) in values for name, values in wanted.items() if values)
    ]
    # A study's run may hold a hundred candidates. Its links narrow that to one, and its FP32 twin.
    only = address.chosen_several("only", dict.fromkeys(kept, ""))
    if only and len(kept) > _MOST_SHOWN:
        kept = [id for id in kept if id in only or id == fp32_twin(results, only[0])]
    return replace(results.with_candidates(kept), include_flagged="flagged" in st.query_params)


def _filter_menu(results: Results) -> None:
    active = sum(bool(address.chosen_several(n, _filter_options(results, n))) for n in _FILTERS)
    active += "flagged" in st.query_params
    with st.popover(
        f"Filter ({active})" if active else "Filter",
        icon=":material/filter_list:",
        key="filter_menu",
    ):
        for name in _FILTERS:
            options = _filter_options(results, name)
            chosen = address.chosen_several(name, options)
            address.several(name.capitalize(), name, options, chosen, placeholder="All", width=300)
        address.switch(
            f"Count the {results.triplets['unfair'].sum():,} flagged triplets",
            "flagged",
            help="Those across a cut, with a repeated frame, or unevenly timed.",
        )


def _why_empty(results: Results) -> str:
    if not results.candidates:
        return "No candidate matches the filter."
    if any(run.is_active for run in results.runs.values()):
        return "The first scores are on their way. This page fills as they arrive."
    if errors := [candidate.error for candidate in results.candidates.values() if candidate.error]:
        return f"These candidates have no scores. {errors[0]}"
    return "This run stopped before its first score. Resume it, or start another under Evaluate."
