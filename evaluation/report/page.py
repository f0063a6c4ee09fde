"""The report: one HTML file that needs no server, script or network."""

import base64
import json
from typing import Any

import vl_convert

from anvil.errors import AnvilError, one_line
from evaluation.analysis import caveats
from evaluation.analysis.comparisons import ranking, verdict
from evaluation.analysis.highlights import worst_frames
from evaluation.analysis.levels import by_dataset, sequence_means, summarise
from evaluation.analysis.results import Results
from evaluation.analysis.winners import disagreement
from evaluation.frames.remake import Frames
from evaluation.frames.views import worst_region
from evaluation.records.metric import MetricDescription
from evaluation.report import charts
from evaluation.report.charts.parts import Chart
from evaluation.report.grid import Card, number
from evaluation.report.markup import ENVIRONMENT, data_uri
from evaluation.report.runs import provenance_grid, repeat_command
from evaluation.report.tables import heat_grid, summary_grid

_SEQUENCES, _WORST_FRAMES, _CROP_SIDE = 40, 3, 96


def html_report(
    results: Results, baseline: int | None, frames: Frames, metric: MetricDescription | None = None
) -> str:
    """The verdict, the charts and the worst frames are about `metric`, or else the first one."""
    runs, metric = [], metric or results.metrics[0]
    for run in results.runs.values():
        own = [candidate for candidate in results.candidates.values() if candidate.run == run.id]
        provenance = provenance_grid(run, own, results.labels)
        runs.append((repeat_command(run, own), run.problems, provenance))
    return ENVIRONMENT.get_template("report.html").render(
        title="anvil-eval: " + "; ".join(dict.fromkeys(run.title for run in results.runs.values())),
        sections=[_section(*part, metric, frames) for part in by_dataset(results, baseline)],
        runs=runs,
    )


def _section(
    results: Results, baseline: int, metric: MetricDescription, frames: Frames
) -> dict[str, Any]:
    summary = summarise(results, baseline)
    drawn = (
        charts.quality_against_time(results, summary, metric),
        charts.precision_cost(results, summary, metric),
        charts.quality_by_motion(results, metric, baseline),
        charts.quality_by_time(results, metric, baseline),
    )
    means = sequence_means(results, metric.column).mean(axis=1) * metric.sign
    hardest = list(means.sort_values().index[:_SEQUENCES])
    leaders = ranking(results, metric)
    worst = worst_frames(results, metric, leaders[0], _WORST_FRAMES) if leaders else []
    return {
        "dataset": results.datasets[0],
        "verdict": verdict(results, metric),
        "disagreement": disagreement(results),
        "warnings": caveats.starter_caveats(results),
        "summary": summary_grid(results, summary, metric),
        "notes": caveats.method_caveats(results) + caveats.footage_caveats(results),
        "charts": [_svg(chart) for chart in drawn if chart],
        "legend": charts.legend(results),
        "heat": heat_grid(results, metric, hardest),
        "heat_detail": f"{metric.heading}, hardest first: {len(hardest)} of {len(means):,}",
        "crops": [_crops(results, metric, found.triplet, frames) for found in worst],
    }


def _svg(chart: Chart) -> str:
    rows = json.loads(chart.data.to_json(orient="records"))
    spec = chart.spec | {"data": {"values": rows}, "width": 320, "height": 240}
    svg = vl_convert.vegalite_to_svg(spec)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _crops(
    results: Results, metric: MetricDescription, triplet: int, frames: Frames
) -> dict[str, Any]:
    row = results.triplets.loc[triplet].to_dict()
    place = f"{results.sequences[row['sequence']].name}, frame {row['frame']}"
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
    x, y = worst_region(truth, list(made.values()), _CROP_SIDE)
    left, top = max(x - _CROP_SIDE // 2, 0), max(y - _CROP_SIDE // 2, 0)
    area = slice(top, top + _CROP_SIDE), slice(left, left + _CROP_SIDE)
    cards = [Card(data_uri(truth[area]), "Truth")]
    for id, image in made.items():
        score = f"{metric.label} {number(scores[id], metric.decimals)} on the whole frame"
        cards.append(Card(data_uri(image[area]), results.full_label(id), score))
    return {"title": place, "cards": cards + absent}
