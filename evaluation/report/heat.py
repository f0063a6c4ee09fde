"""Heat maps of sequences, or of groups, against the candidates.

Each row has its own colour scale. One scale for all would show how hard each clip is, and hide who
wins on it.
"""

import pandas as pd

from evaluation.analysis.groups import MEASURES, Groups
from evaluation.analysis.results import Results
from evaluation.records.metric import MetricDescription
from evaluation.report.colours import heat, method_colour
from evaluation.report.grid import Cell, Column, Grid, number
from evaluation.report.tables import Link, no_link
from evaluation.wording import count_of

_LEAST_RANGE = 20
"""In units of the last printed digit. Smaller gaps do not get the whole scale."""


def heat_grid(
    results: Results,
    metric: MetricDescription,
    sequence_ids: list[int],
    baseline: int | None = None,
    link: Link = no_link,
) -> Grid:
    """Tabulate these sequences: their means, or their changes from `baseline`."""
    rows, is_scored = _Rows(results, metric, baseline, link), results.is_scored.any(axis=1)
    cells = []
    for id in sequence_ids:
        sequence, keep = results.sequences[id], results.triplets["sequence"] == id
        count = f"{is_scored[keep].sum():,} / {sequence.hidden_count:,}"
        head = Cell(sequence.name, count, link("sequences", sequence=id), sequence.name)
        cells.append([head, *rows.cells(keep, sequence=id)])
    return Grid(_columns(results, "Sequence", "", link), cells)


def group_grid(
    results: Results,
    metric: MetricDescription,
    grouping: str,
    groups: Groups,
    baseline: int | None = None,
    link: Link = no_link,
) -> Grid:
    """The same for groups. A click on one leads to its sequences and its worst frames."""
    rows, cells = _Rows(results, metric, baseline, link), []
    for name, keep in groups.items():
        sequences = results.counted.triplets["sequence"][keep]
        count = f"{count_of(len(sequences), results.noun)}, "
        count += count_of(sequences.nunique(), "sequence")
        view = {"group": name, "sequence": None, "part": None}
        head = Cell(group_title(grouping, name), count, link("sequences", **view))
        cells.append([head, *rows.cells(keep, **view)])
    hint = MEASURES[grouping].description if grouping in MEASURES else ""
    return Grid(_columns(results, grouping.capitalize(), hint, link), cells)


def group_title(grouping: str, name: str) -> str:
    return f"{name} {MEASURES[grouping].unit}" if grouping in MEASURES else name


def _columns(results: Results, title: str, hint: str, link: Link) -> list[Column]:
    runs = (results.runs[candidate.run] for candidate in results.candidates.values())
    framings = dict.fromkeys(run.request.framing for run in runs)
    columns = [
        Column(title, "; ".join(filter(None, framings)), hint),
        Column("Motion", "px", MEASURES["motion"].description, numeric=True),
    ]
    for id, candidate in results.candidates.items():
        method, _, rest = results.labels[id].partition(" ")
        rest = "\n".join(filter(None, [rest, candidate.qualifier]))
        address, swatch = link("sequences", candidate=id), method_colour(candidate.method)
        columns.append(Column(method, rest, results.full_label(id), True, address, swatch))
    return columns


class _Rows:
    def __init__(
        self, results: Results, metric: MetricDescription, baseline: int | None, link: Link
    ) -> None:
        self._counted, self._metric, self._link = results.counted, metric, link
        self._is_change = baseline is not None
        self._scores = results.counted.scores(metric.column, baseline)
        self._kinds = [list(part.candidates) for part in results.by_input()]
        runs = {candidate.run for candidate in results.candidates.values()}
        self._can_adjust = results.is_sampled and len(runs) == 1 and not self._is_change

    def cells(self, keep: "pd.Series[bool]", **view: object) -> list[Cell]:
        """The motion of these triplets, and then each candidate's mean over them."""
        keep = keep.loc[self._scores.index]
        motion = Cell(number(self._counted.triplets["motion"][keep].mean(), 1), style="quiet")
        cells: dict[int, Cell] = {}
        for ids in self._kinds:
            cells |= self._rivals(keep, ids, view)
        return [motion, *(cells[id] for id in self._counted.candidates)]

    def _rivals(
        self, keep: "pd.Series[bool]", ids: list[int], view: dict[str, object]
    ) -> dict[int, Cell]:
        """The cells of candidates with one kind of input.

        A mean over fewer frames may just have met easier ones. It gets no colour unless it has
        been made comparable, and its row has no best.
        """
        metric, scores = self._metric, self._scores.loc[keep, ids]
        means, counts, most = scores.mean(), scores.count(), scores.notna().any(axis=1).sum()
        is_short, early = counts.between(1, most - 1), []
        if self._can_adjust and is_short.any():
            part = self._counted.with_triplets(keep)
            means, early = part.means(metric.column)[ids], part.stopped_early()
        gains = means[~is_short | means.index.isin(early)].dropna() * metric.sign
        fills = self._fills(gains)
        texts = {id: number(means[id], metric.decimals, self._is_change) for id in ids}
        best = (
            texts[gains.index[int(gains.argmax())]]
            if len(gains) > 1 and not is_short.any()
            else None
        )
        cells = {}
        for id, text in texts.items():
            detail = f"{counts[id]:,} of {most:,}" if is_short[id] else ""
            hint = detail and f"This mean rests on {detail} {self._counted.noun}s."
            address = self._link("sequences", candidate=id, **view) if text else ""
            style = "best" if text == best else "warn" if is_short[id] else ""
            shown = f"≈{text}" if text and id in early else text
            cells[id] = Cell(shown, detail, address, hint, "", fills.get(id, ""), style)
        return cells

    def _fills(self, gains: "pd.Series[float]") -> dict[int, str]:
        least = _LEAST_RANGE * 10.0**-self._metric.decimals
        if self._is_change:
            strengths = gains / max(gains.abs().max(), least)
        else:  # squared, since the baselines far behind would leave the leaders looking alike
            strengths = (1 - (gains.max() - gains) / max(gains.max() - gains.min(), least)) ** 2
        pairs = zip(gains.index, strengths, strict=True)
        return {id: heat(strength, self._is_change) for id, strength in pairs}
