"""The report: one HTML file that needs no server, script or network."""

import base64
import json
from dataclasses import replace
from typing import Any

import pandas as pd
import vl_convert

from anvil.errors import AnvilError, one_line
from evaluation.analysis import caveats
from evaluation.analysis.comparisons import ranking
from evaluation.analysis.highlights import worst_frames
from evaluation.analysis.levels import by_dataset, sequence_means, summarise
from evaluation.analysis.results import Results
from evaluation.analysis.winners import disagreement
from evaluation.frames.crops import SIDE, crop_around, telling_crops
from evaluation.frames.remake import Frames
from evaluation.frames.views import worst_region
from evaluation.preferences.tables import tally_of
from evaluation.profiling.measured import measurements
from evaluation.records.metric import MetricDescription
from evaluation.report import charts
from evaluation.report.charts.parts import Chart
from evaluation.report.choosing import Choice, Target, choose
from evaluation.report.grid import Card, number
from evaluation.report.heat import heat_grid
from evaluation.report.leaders import leaders
from evaluation.report.markup import ENVIRONMENT, data_uri
from evaluation.report.methods import method_grid
from evaluation.report.recommendation import recommend, scored_area
from evaluation.report.runs import provenance_grid, repeat_command
from evaluation.report.tables import summary_grid
from evaluation.report.votes import Outcome, outcome
from evaluation.wording import first_few

_SEQUENCES, _WORST_FRAMES = 40, 3


def html_report(
    results: Results,
    baseline: int | None,
    frames: Frames,
    metric: MetricDescription | None = None,
    target: Target | None = None,
) -> str:
    """The recommendation, the charts and the frames are about `metric`, or else the first."""
    runs, metric = [], metric or results.metrics[0]
    for run in results.runs.values():
        own = [candidate for candidate in results.candidates.values() if candidate.run == run.id]
        provenance = provenance_grid(run, own, results.labels)
        runs.append((repeat_command(run, own), run.problems, provenance))
    return ENVIRONMENT.get_template("report.html").render(
        title="anvil-eval: " + "; ".join(dict.fromkeys(run.title for run in results.runs.values())),
        filters=_filters(results),
        sections=[
            _section(*part, metric, frames, target or Target())
            for part in by_dataset(results, baseline)
        ],
        blind_tests=_blind_tests(results, baseline, frames),
        runs=runs,
    )


def _blind_tests(results: Results, baseline: int | None, frames: Frames) -> dict[int, Outcome]:
    """By run. The report's baseline may have no votes, and each table names the one it uses."""
    found = {}
    for run in results.runs:
        if (tally := tally_of(frames.workspace, results, run)).votes:
            wanted = baseline if baseline in tally.candidates else None
            found[run] = outcome(replace(tally, wanted_baseline=wanted))
    return found


def _filters(results: Results) -> list[str]:
    """Say what the runs have and these results lack."""
    whole, datasets, everything = results.unfiltered or results, results.datasets, results.originals
    runs = [id for id, run in results.runs.items() if run.setup.available.keys() & set(datasets)]
    hidden = [id for id, c in whole.candidates.items() if c.run in runs]
    shown = {(s.dataset, s.name) for s in results.sequences.values()}
    absent = [s for s in everything.values() if (s.dataset, s.name) not in shown]
    # A sequence of a second run may go by the name that it has in the first.
    is_narrowed = len(results.sequences) < len(whole.sequences) or len(results.runs) == 1
    left_out = {
        "candidates": [whole.labels[id] for id in hidden if id not in results.candidates],
        "datasets": [s.dataset for s in absent if is_narrowed and s.dataset not in datasets],
        "sequences": [s.name for s in absent if is_narrowed and s.dataset in datasets],
    }
    return [
        f"A filter was applied. Left out of this report are the {kind} "
        f"{first_few(list(dict.fromkeys(names)), 6)}."
        for kind, names in left_out.items()
        if names
    ]


def _front_page(choice: Choice, summary: pd.DataFrame, frames: Frames) -> dict[str, Any]:
    def pictures(triplet: int, ids: list[int]) -> list[str]:
        return list(map(data_uri, telling_crops(frames, triplet, ids)))

    results, comparison, problems = choice.results, None, []
    try:
        comparison = leaders(choice, pictures)
    except AnvilError as error:
        problems.append(f"There is no picture: {one_line(error)}")
    chart = charts.quality_against_time(results, summary, choice.metric, choice)
    return {
        "input": results.inputs[0],
        "advice": recommend(choice),
        "comparison": comparison,
        "remarks": disagreement(results) + problems,
        "methods": method_grid(choice, summary),
        "chart": chart and _svg(chart, 720),
        "legend": charts.legend(results),
    }


def _section(
    results: Results, baseline: int, metric: MetricDescription, frames: Frames, target: Target
) -> dict[str, Any]:
    summary, measured = summarise(results, baseline), measurements(frames.workspace)
    choices = [choose(part, metric, measured, target) for part in results.by_input()]
    warnings, notes = caveats.split_by_urgency(caveats.caveats(results))
    drawn = (
        charts.precision_cost(results, summary, metric),
        charts.quality_by_motion(results, metric, baseline),
        charts.quality_by_time(results, metric, baseline),
    )
    means = sequence_means(results, metric.column).mean(axis=1) * metric.sign
    hardest = list(means.sort_values().index[:_SEQUENCES])
    ranked = ranking(results, metric)
    worst = worst_frames(results, metric, ranked[0], _WORST_FRAMES) if ranked else []
    return {
        "dataset": results.datasets[0],
        "fronts": [_front_page(choice, summary, frames) for choice in choices],
        "warnings": warnings,
        "summary": summary_grid(results, summary, metric),
        "notes": notes,
        "charts": [_svg(chart) for chart in drawn if chart],
        "legend": charts.legend(results),
        "heat": heat_grid(results, metric, hardest),
        "heat_detail": f"{metric.heading}, hardest first: {len(hardest)} of {len(means):,}",
        "crops": [_crops(results, metric, found.triplet, frames) for found in worst],
    }


def _svg(chart: Chart, width: int = 320) -> str:
    rows = json.loads(chart.data.to_json(orient="records"))
    spec = chart.spec | {"data": {"values": rows}, "width": width, "height": 240}
    svg = vl_convert.vegalite_to_svg(spec)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _crops(
    results: Results, metric: MetricDescription, triplet: int, frames: Frames
) -> dict[str, Any]:
    place = results.frame_name(triplet)
    scored = results.values[metric.column].loc[triplet].dropna()
    scores = dict(zip(scored.index, scored, strict=True))
    try:
        truth = frames.image(triplet, "truth")
    except AnvilError as error:
        return {"title": place, "cards": [Card("", "No picture", one_line(error))]}
    made, absent = {}, []
    for id in scores:
        try:
            made[id] = frames.image(triplet, id)
        except AnvilError as error:
            absent.append(Card("", results.full_label(id), one_line(error)))
    x, y = worst_region(truth, list(made.values()), SIDE)
    cards = [Card(data_uri(crop_around(truth, x, y)), "Truth")]
    for id, image in made.items():
        score = f"{metric.label} {number(scores[id], metric.decimals)} on {scored_area(results)}"
        cards.append(Card(data_uri(crop_around(image, x, y)), results.full_label(id), score))
    return {"title": place, "cards": cards + absent}
