"""The tables of results. `link` returns the address of a page, or "" outside the app."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from anvil.images import Floats
from anvil.weights import STARTER
from evaluation.analysis.comparisons import fp32_twin
from evaluation.analysis.losses import THRESHOLDS_DB, fp32_scores
from evaluation.analysis.published import comparable, figures
from evaluation.analysis.results import Results
from evaluation.layout import catalogue
from evaluation.metrics import METRICS
from evaluation.metrics.psnr import PSNR
from evaluation.records.metric import MetricDescription
from evaluation.report.colours import method_colour
from evaluation.report.grid import Cell, Column, Grid, make_grid, number, numeric
from evaluation.rounding import decimals_for, share_text
from evaluation.wording import count_of

Link = Callable[..., str]


def no_link(page: str, **view: object) -> str:
    return ""


def summary_grid(
    results: Results,
    summary: pd.DataFrame,
    focus: MetricDescription | None = None,
    link: Link = no_link,
) -> Grid:
    """Tabulate one dataset's summary. `focus` adds that metric's change from the baseline."""
    columns = [Column("Candidate"), Column("Weights"), Column("Device")]
    for metric in results.metrics:
        arrow, direction = ("↑", "Higher") if metric.higher_is_better else ("↓", "Lower")
        hint = f"{metric.description} {direction} is better. A plain mean over {results.noun}s."
        columns.append(Column(f"{metric.label} {arrow}", metric.unit, hint, numeric=True))
    if focus:
        named = [id for id in results.candidates if results.labels[id] in set(summary["baseline"])]
        columns += _change_columns(focus, f"against {results.baseline_label(named[0])}")
    time_hint = "The network alone, median, on the device of its row."
    columns.append(Column("Time ↓", "ms", time_hint, numeric=True))
    columns.append(
        Column(f"{results.noun.title()}s", "", "Scored, out of those available.", numeric=True)
    )

    rows = []
    is_made_comparable = results.is_sampled and len(results.runs) == 1
    is_level = {
        (part.inputs[0], metric.column): not part.is_uneven(metric.column)
        for part in results.by_input()
        for metric in results.metrics
    }
    for id, row in zip(summary.index, summary.to_dict("records"), strict=True):
        candidate = results.candidates[id]
        cells = _name_cells(results, id, link("sequences", candidate=id))
        cells.append(Cell(candidate.device, candidate.soc, style="quiet"))
        for metric in results.metrics:
            address = link("sequences", candidate=id, metric=metric.column)
            rivals = summary.loc[summary["input"] == candidate.input, metric.column].to_numpy()
            is_fair = is_level[candidate.input, metric.column] or is_made_comparable
            is_best = is_fair and _is_best(row[metric.column], rivals, metric)
            text = number(row[metric.column], metric.decimals)
            style = "best" if is_best else ""
            text = f"≈{text}" if text and row["stopped_early"] else text
            cells.append(Cell(text, link=address if text else "", style=style))
        if focus:
            address = link("sequences", candidate=id, metric=focus.column, heat="change")
            is_baseline = row["baseline"] == results.labels[candidate.id]
            if is_baseline or not row["baseline"]:
                words = "baseline" if is_baseline else "no baseline with these inputs"
                cells += [Cell(words, style="quiet"), Cell(""), Cell("")]
            else:
                cells += change_cells(results, row, "delta", focus, address)
        prepare = number(row["prepare_ms"], 0)
        hint = f"Vectors and prealignment take another {prepare} ms." if prepare else ""
        cells.append(Cell(number(row["time_ms"], 0 if row["time_ms"] >= 10 else 1), hint=hint))
        count = f"{row['scored']:,} / {row['available']:,}"
        style = "bad" if candidate.error else "warn" if row["partial"] else "quiet"
        facts = results.runs[candidate.run].request.framing, "stopped early" * row["stopped_early"]
        detail = "failed" if candidate.error else ", ".join(filter(None, facts))
        rows.append([*cells, Cell(count, detail, hint=candidate.error, style=style)])
    return Grid(columns, rows)


def _name_cells(results: Results, id: int, link: str) -> list[Cell]:
    candidate = results.candidates[id]
    return [
        Cell(results.labels[id], candidate.qualifier, link, swatch=method_colour(candidate.method)),
        Cell(candidate.weights, style="warn" if candidate.weights == STARTER else "quiet"),
    ]


def _change_columns(metric: MetricDescription, against: str) -> list[Column]:
    paired = "Paired on the frames that both have. Grey if the interval includes zero."
    return [
        Column(f"Δ {metric.label}, 95% interval", against, paired, numeric=True),
        Column("Wins", "", "The frames on which it is the better one; a tie is half.", True),
        Column("Worst 5%", "Δ", "The 5th percentile of the change, from the bad end.", True),
    ]


def _is_best(value: float, rivals: Floats, metric: MetricDescription) -> bool:
    """Values that print alike are equally best: a mark must not rest on hidden digits."""
    known = rivals[~np.isnan(rivals)]
    if len(known) < 2:
        return False
    best = known.max() if metric.higher_is_better else known.min()
    return number(value, metric.decimals) == number(best, metric.decimals)


def change_cells(
    results: Results, row: dict[Any, Any], name: str, metric: MetricDescription, link: str
) -> list[Cell]:
    """`name` is `delta` or `vs_fp32`. A difference that cannot be given says why."""
    suffixes = "", "_low", "_high", "_win_rate", "_worst5", "_triplets"
    mean, low, high, wins, worst, count = (row[f"{metric.column}_{name}{s}"] for s in suffixes)
    own_count = row[f"{metric.column}_triplets"]
    if np.isnan(mean):
        reason = f"no {results.noun} in common" if own_count else f"no {metric.label} scores"
        return [Cell(reason, style="quiet"), Cell(""), Cell("")]
    is_clear = low > 0 or high < 0
    decimals = max(decimals_for(bound, metric.decimals, 0) for bound in (low, high))
    decimals = decimals if is_clear else metric.decimals
    low_text, high_text = (number(bound, decimals, signed=True) for bound in (low, high))
    style = "quiet" if not is_clear else "good" if mean * metric.sign > 0 else "bad"
    detail = f"{low_text} to {high_text}" if low_text else "no interval"
    if len(results.runs) > 1 or count != own_count:
        detail += f", {count_of(int(count), results.noun)}"
    return [
        Cell(number(mean, decimals, signed=True), detail, link, style=style),
        Cell(share_text(wins), link=link),
        Cell(number(worst, metric.decimals, signed=True), link=link),
    ]


def loss_grid(
    results: Results, summary: pd.DataFrame, metric: MetricDescription, link: Link
) -> Grid:
    """Compare each candidate that has an FP32 twin with that twin."""
    columns = [Column("Candidate"), Column("Weights"), *numeric(metric.label, unit=metric.unit)]
    columns += _change_columns(metric, "against FP32")
    shares = {f"share_losing_{db}db": (f"Losing over {db} dB", "of frames") for db in THRESHOLDS_DB}
    shares["clipped"] = "Clipped", "of flow or residual"
    columns += [Column(*words, numeric=True) for words in shares.values()]
    rows, have_twins = [], fp32_scores(results, metric.column).columns
    for id, row in zip(summary.index, summary.to_dict("records"), strict=True):
        if id in have_twins:
            # The twin may have been filtered out, and the link then has to bring it back.
            twin = fp32_twin(results, id)
            view = {} if twin else dict.fromkeys(("precision", "device"))
            twin = twin or fp32_twin(results.unfiltered or results, id)
            against = {"candidate": id, "baseline": twin, "heat": "change", **view}
            address = link("sequences", **against)
            score = Cell(number(row[metric.column], metric.decimals), link=address)
            cells = [*_name_cells(results, id, address), score]
            cells += change_cells(results, row, "vs_fp32", metric, address)
            texts = (_share(row[name], 2 if name == "clipped" else 0) for name in shares)
            in_psnr = link("sequences", metric=PSNR.column, **against)  # the thresholds are in dB
            rows.append(cells + [Cell(text, link=in_psnr) for text in texts])
    return Grid(columns, rows)


def _share(share: float, decimals: int) -> str:
    return "" if np.isnan(share) else share_text(share, decimals)


def published_grid(results: Results) -> Grid:
    rows = []
    for figure in figures():
        source = catalogue("published")["sources"][figure.source]
        theirs = [f"{METRICS[column].label} {text}" for column, text in figure.values.items()]
        candidate = comparable(figure, results)
        ours = [
            f"{metric.label} {number(scores.mean(), metric.decimals)}"
            for metric in results.metrics
            if candidate and metric.column in figure.values
            if (scores := results.values[metric.column][candidate.id]).notna().all()
        ]
        subject = Cell(figure.subject, swatch=method_colour(figure.method) if figure.method else "")
        values = figure.text or ", ".join(theirs), ", ".join(ours)
        origin = Cell(figure.conditions, style="quiet"), Cell(source["title"], link=source["url"])
        rows.append((subject, figure.dataset, *values, *origin))
    here = Column("Measured here", hint="Only for the same dataset, weights and protocol.")
    return make_grid(["Subject", "Dataset", "Published", here, "Conditions", "Source"], rows)
