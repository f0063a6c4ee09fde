"""The row of controls that says which results a page is about."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from evaluation.analysis.caveats import FLAG_WORDS
from evaluation.analysis.comparisons import fp32_twin
from evaluation.analysis.results import FAILED, Results
from evaluation.records.metric import MetricDescription
from evaluation.report.choosing import Target
from evaluation.ui import address, blocks, services
from evaluation.ui.job_rows import show_job

_FILTERS = "method", "precision", "device", "input"
_MOST_SHOWN = 20
_FULL_WIDTH = 1200


@dataclass(frozen=True)
class Selection:
    results: Results
    """Of one dataset, with the filters applied."""
    metric: MetricDescription
    baseline: int
    controls: "st.delta_generator.DeltaGenerator"
    """The row itself, for a page to add its own."""
    unfiltered: Results
    all_datasets: Results
    """With the filters applied."""
    target: Target | None = None
    """What a report recommends for, on the page that has those fields."""

    def link(self, page: str, **view: object) -> str:
        """A link about the whole dataset, whichever sequence was looked at before."""
        needed = [id for id in self.unfiltered.candidates if id == view.get("baseline")]
        return address.link(page, **{"sequence": None} | self.widened(needed) | view)

    def link_against_fp32(self, page: str, candidate: int, **view: object) -> str:
        twin = fp32_twin(self.unfiltered, candidate)
        return self.link(page, candidate=candidate, baseline=twin, heat="change", **view)

    def widened(self, ids: list[int]) -> dict[str, list[str]]:
        """The filters, changed so that they let these candidates through."""
        hidden = [self.unfiltered.candidates[id] for id in ids if id not in self.results.candidates]
        return {
            name: list(dict.fromkeys([*values, *(getattr(one, name) for one in hidden)]))
            for name in _FILTERS
            if (values := st.query_params.get_all(name))
        }


def select_results(with_baseline: bool = True, live: bool = True) -> Selection:
    """Draw the controls and the runs' status. With nothing to show, the page ends here."""
    if not services.workspace().runs():
        services.workspace().database.check_writable()
        with st.spinner("Starting the sample run"):
            services.start_sample_if_empty()
    runs = {run.id: run for run in services.workspace().runs()}
    newest = max(runs, key=lambda id: (not runs[id].setup.study, id))
    titles = {id: f"{id}: {run.title}" for id, run in runs.items()}
    absent = [
        f"Run {text} is not in this workspace. It may have been deleted."
        for text in _unknown("run", runs)
    ]
    shown = address.chosen_several("run", titles) or ([] if absent else [newest])
    st.session_state["shown_runs"] = shown

    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        hint = "Choose several to set them side by side."
        width = min(max(100 + sum(text_width(titles[id]) + 40 for id in shown), 220), _FULL_WIDTH)
        address.several("Runs", "run", titles, shown, help=hint, width=width, wrap=True)
    if not shown:
        blocks.say("absent", absent, "error")
        newest_link = address.link(address.HOME, **dict.fromkeys(address.CARRIED))
        blocks.show("newest", "links", [("Show the newest run", newest_link)])
        st.stop()

    everything = services.results_of([runs[id] for id in shown])
    with controls:
        datasets = {name: name for name in everything.datasets}
        of_sequence = {id: sequence.dataset for id, sequence in everything.sequences.items()}
        implied = [of_sequence[id] for id in address.chosen_several("sequence", of_sequence)]
        dataset = address.chosen("dataset", datasets, *implied[:1])
        if len(datasets) > 1:
            address.select("Dataset", "dataset", datasets, dataset, width=box_width(datasets))
        whole = everything.of_dataset(dataset)
        results = _filtered(_without_unfinished(whole))
        metrics = {metric.column: metric for metric in results.metrics}
        absent += _check_address(
            dataset=datasets,
            metric=metrics,
            sequence=whole.sequences,
            candidate=results.candidates,
            baseline=whole.candidates,
            **{name: _filter_options(whole, name) for name in _FILTERS},
        )
        column = address.segments("Metric", "metric", {c: m.label for c, m in metrics.items()})
        labels = {id: results.labels[id] for id in results.candidates}
        baseline = next(iter(labels), 0)
        if labels and with_baseline:
            baseline = address.select("Baseline", "baseline", labels, width=box_width(labels))
            absent += [
                f"The filter hides {whole.labels[id]}, so the baseline is {labels[baseline]}."
                for id in address.chosen_several("baseline", dict.fromkeys(whole.candidates, ""))
                if id != baseline
            ]
        _filter_menu(whole)

    has_scores = bool(results.values[FAILED].notna().any(axis=None))
    # The viewer needs the room: it shows only the runs that are under way, or that it cannot show.
    is_live = live or not has_scores
    with st.container():
        blocks.say("absent", absent, "error")
        for run in (runs[id] for id in shown):
            if run.is_active or (is_live and run.state != "done"):
                show_job(run, shown_by="run", results=lambda now: is_live and now.progress.done)
    if not has_scores:
        blocks.say("empty", [_why_empty(results)])
        st.stop()
    return Selection(results, metrics[column], baseline, controls, whole, _filtered(everything))


def text_width(text: str) -> int:
    """Enough pixels for a control's text. Streamlit cannot size a control to its content."""
    return round(7.5 * len(text))


def box_width(options: Mapping[Any, str]) -> int:
    """The width of a select box that cuts off none of its options."""
    longest = max(options.values(), key=len, default="")
    return min(max(text_width(longest) + 60, 150), _FULL_WIDTH)


def _unknown(name: str, options: Iterable[object]) -> list[str]:
    known = {"", *map(str, options)}
    return [text for text in dict.fromkeys(st.query_params.get_all(name)) if text not in known]


def _check_address(**offered: Iterable[object]) -> list[str]:
    """Say what the address names that these results lack.

    What this session offered earlier is no fault of a link. It was left behind when the user chose
    other runs, another dataset or a filter, and is dropped from the address.
    """
    earlier: dict[str, set[str]] = st.session_state.setdefault("offered", {})
    lines = []
    for name, options in offered.items():
        seen = earlier.setdefault(name, set())
        unknown = _unknown(name, options)
        if left_behind := seen.intersection(unknown):
            query = address.parameters()
            query[name] = [text for text in query[name] if text not in left_behind]
            st.query_params.from_dict({other: texts for other, texts in query.items() if texts})
        lines += [
            f"This link names the {name} “{text}”, which is not among these results. "
            "The page shows its default instead."
            for text in unknown
            if text not in left_behind
        ]
        seen.update(map(str, options))
    return lines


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
            f"Count the {results.triplets['unfair'].sum():,} flagged {results.noun}s",
            "flagged",
            help=f"Those {', or '.join(FLAG_WORDS.values())}.",
        )


def _why_empty(results: Results) -> str:
    if not results.candidates:
        return "No candidate matches the filter."
    if any(run.is_active for run in results.runs.values()):
        return "The first scores are on their way. This page fills as they arrive."
    if errors := [candidate.error for candidate in results.candidates.values() if candidate.error]:
        return f"These candidates have no scores. {errors[0]}"
    return "This run stopped before its first score. Resume it, or start another under Evaluate."
