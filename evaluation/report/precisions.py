"""A network's precisions side by side."""

from dataclasses import replace

import pandas as pd

from evaluation.analysis.losses import changes_from_fp32, shared_scores
from evaluation.analysis.results import Results
from evaluation.deployment.advice import Advice
from evaluation.deployment.options import KINDS, Option
from evaluation.records.metric import MetricDescription
from evaluation.records.request import size_text
from evaluation.report.grid import Cell, Column, Grid, make_grid, numeric
from evaluation.report.tables import Link, loss_grid, no_link
from evaluation.rounding import beside
from evaluation.wording import count_of

_STYLES = {"recommended": "good", "within the limit": "", "loses too much": "bad"}
_TIME_HINT = "The median of the newest latency test on a real phone of the chosen kind."


def precision_grid(advice: Advice, link: Link = no_link) -> Grid:
    columns = [Column("Precision"), Column("Outcome"), Column("Scored on")]
    columns += numeric("Δ PSNR, 95% interval", "Worst 5%", unit="dB against FP32")
    columns += numeric(f"{advice.results.noun.title()}s")
    columns.append(Column("On the phone", "ms", _TIME_HINT, numeric=True))
    return make_grid(columns, [_row(advice, one, link) for one in advice.options])


def _row(advice: Advice, one: Option, link: Link) -> list[Cell | str]:
    outcome, candidate, change = advice.outcome(one), one.candidate, one.change
    name = Cell(KINDS[one.kind], one.precision if ":" in one.precision else "")
    cells: list[Cell | str] = [name, Cell(outcome, style=_STYLES.get(outcome, "quiet"))]
    if candidate is None or change is None:
        return cells + [""] * 5
    address = link("sequences", candidate=candidate.id, baseline=advice.network.id, heat="change")
    mean, low, high, worst = (
        beside(value, 2, 0, -advice.max_loss_db, signed=True)
        for value in (change.mean, change.low, change.high, change.worst5)
    )
    timed = one.median_ms is not None
    return [
        *cells,
        Cell(f"{candidate.device} {candidate.soc}".strip(), candidate.qualifier),
        Cell(mean, f"{low} to {high}" if low else "no interval", address),
        Cell(worst, link=address),
        f"{change.count:,}",
        Cell(f"{one.median_ms:.1f}", size_text(one.timed_size))
        if timed
        else Cell("not measured", style="quiet"),
    ]


def every_loss_grid(
    results: Results, summary: pd.DataFrame, metric: MetricDescription, link: Link = no_link
) -> Grid:
    """Each loss with its count. A change is paired, but scores compare only on the same frames."""
    shared, noun = shared_scores(results, metric.column), results.noun
    counts = changes_from_fp32(results, metric).count()
    if results.with_candidates(map(int, shared.columns)).is_uneven(metric.column):
        among = f"on {count_of(len(shared), f'shared {noun}')}"
        metric = replace(metric, unit=f"{metric.unit} {among}".strip())
    grid = loss_grid(results, summary.assign(**{metric.column: shared.mean()}), metric, link)
    hint = f"The {noun}s on which it is compared with FP32."
    return Grid(
        [*grid.columns, Column(f"{noun.title()}s", "", hint, numeric=True)],
        [[*row, Cell(f"{count:,}")] for row, count in zip(grid.rows, counts, strict=True)],
    )


def refusal_notes(advice: Advice) -> list[str]:
    """Why some precisions cannot run. If none can, the recommendation itself says why."""
    if all(one.refusal for one in advice.options):
        return []
    reasons = {KINDS[one.kind]: one.refusal for one in advice.options if one.refusal}
    return [f"{name} cannot run there: {reason}." for name, reason in reasons.items()]
