"""The exported tables. Users' scripts rely on their column names: add, never rename."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from anvil.errors import unknown_name
from anvil.messages import as_flags
from evaluation.analysis.comparisons import difference_from
from evaluation.analysis.costs import cost_columns
from evaluation.analysis.groups import by_group
from evaluation.analysis.highlights import by_motion
from evaluation.analysis.losses import changes_from_fp32, fp32_scores, shares_losing
from evaluation.analysis.paired import Difference, worst5
from evaluation.analysis.paper import paper_level
from evaluation.analysis.results import FAILED, Results
from evaluation.analysis.times import by_time, t_rules
from evaluation.metrics.psnr import IDENTICAL_DB, PSNR
from evaluation.records.inputs import INPUT_COLUMNS
from evaluation.records.request import size_text

PAPER = "paper"
_CONTENT = ["texture", "occlusion"]
_WHO = ["method", "weights", "precision", "device"]
_COUNTS = ["triplets", "scored", "available", "partial"]
_TIMES = ["time_ms", "prepare_ms"]
_INPUTS = ["input", *INPUT_COLUMNS]


def frames_level(results: Results, baseline: int | None = None) -> pd.DataFrame:
    """Return one row per candidate and triplet."""
    rows, columns = np.nonzero(results.values[FAILED].notna().to_numpy())
    triplets = results.triplets.iloc[rows].reset_index(drop=True)
    table = _candidate_columns(results).iloc[columns].reset_index(drop=True)
    table["dataset"], table["frame"] = triplets["dataset"], triplets["frame"]
    names = {id: sequence.name for id, sequence in results.sequences.items()}
    table["sequence"] = triplets["sequence"].map(names)
    for name, matrix in results.values.items():
        table[name] = matrix.to_numpy()[rows, columns]
    has_failed, is_exact = table[FAILED] == 1, table[PSNR.column] == IDENTICAL_DB
    own_flags = np.select([has_failed, is_exact], [FAILED, "exact"], "")
    table["flags"] = (triplets["flags"] + " " + pd.Series(own_flags, dtype=str)).str.strip()
    table["motion"], table["t"] = triplets["motion"], triplets["t"]
    table[_CONTENT] = triplets[_CONTENT]
    table["t_rule"] = t_rules(results, table["t"].to_numpy(), columns)
    table["counted"] = (~triplets["unfair"] | results.include_flagged) & (table[FAILED] == 0)

    scored = results.is_scored.groupby(results.triplets["dataset"]).sum()
    available = {id: results.runs[c.run].setup.available for id, c in results.candidates.items()}
    is_partial = (scored < pd.DataFrame(available).reindex(scored.index)).to_numpy()
    table["partial"] = is_partial[scored.index.get_indexer(pd.Index(table["dataset"])), columns]
    metrics = [metric.column for metric in results.metrics]
    details = ["soc", "crop", "flags", "arithmetic", "clipped", "motion", "counted", "partial"]
    details += ["t", "t_rule", *_INPUTS, "resize", *_CONTENT]
    return table[
        ["run", "dataset", "sequence", "frame", *_WHO, *metrics, *_TIMES, *details, "candidate"]
    ]


def sequence_means(results: Results, column: str, baseline: int | None = None) -> pd.DataFrame:
    """Return mean scores, or mean paired differences from `baseline`, by sequence and candidate."""
    counted = results.counted
    grouped = counted.scores(column, baseline).groupby(counted.triplets["sequence"])
    return grouped.mean().reindex(list(results.sequences))


def _sequence_rows(results: Results, baseline: int) -> pd.DataFrame:
    """Return one row per candidate and sequence of one dataset."""

    def per_sequence(source: Results, matrix: pd.DataFrame, how: str) -> Any:
        grouped = matrix.groupby(source.triplets["sequence"]).agg(how)
        filler = 0 if how == "sum" else np.nan
        return grouped.reindex(list(results.sequences), fill_value=filler).to_numpy().ravel()

    counted = results.counted
    about = pd.DataFrame(
        {"dataset": s.dataset, "sequence": s.name, "available": s.hidden_count}
        | {"width": s.width, "height": s.height, "notes": " ".join(s.notes)}
        | {"tags": ", ".join(s.tags)}
        for s in results.sequences.values()
    )
    table = about.merge(_candidate_columns(results), how="cross")
    table["triplets"] = per_sequence(counted, counted.is_scored, "sum")
    table["scored"] = per_sequence(results, results.is_scored, "sum")
    table["partial"] = table["scored"] < table["available"]
    table["dataset_partial"] = [*_partial_candidates(results).values()] * len(about)
    scores = {}
    for column in (metric.column for metric in results.metrics):
        scores[column] = sequence_means(results, column).to_numpy().ravel()
        scores[f"{column}_delta"] = sequence_means(results, column, baseline).to_numpy().ravel()
    baselines = list(_baseline_labels(results, baseline).values()) * len(results.sequences)
    table = table.assign(**scores, baseline=baselines)
    for name in INPUT_COLUMNS:
        table[name] = sequence_means(results, name).to_numpy().ravel()
    for name in _TIMES:
        table[name] = per_sequence(results, results.values[name], "median")
    table["motion"] = np.repeat(sequence_motion(results).to_numpy(), len(results.candidates))
    for name in _CONTENT:
        means = counted.triplets.groupby("sequence")[name].mean()
        table[name] = (
            means.reindex(list(results.sequences)).to_numpy().repeat(len(results.candidates))
        )
    details = [*_TIMES, *_COUNTS, "motion", "width", "height", "soc", "crop", "arithmetic", "notes"]
    details += [*_INPUTS, "resize", "dataset_partial", *_CONTENT, "tags"]
    return table[["run", "dataset", "sequence", *_WHO, *scores, "baseline", *details, "candidate"]]


def sequence_motion(results: Results) -> "pd.Series[float]":
    motion = results.counted.triplets.groupby("sequence")["motion"].mean()
    return motion.reindex(list(results.sequences))


def summarise(results: Results, baseline: int) -> pd.DataFrame:
    """Summarise one dataset, by candidate id. Means are over triplets, and times are medians."""
    counted, who = results.counted, _candidate_columns(results)
    from_fp32, times, rows = changes_from_fp32(results), results.times_ms(), {}
    means = {metric.column: results.means(metric.column) for metric in results.metrics}
    early = results.stopped_early()
    exact = {metric.column: fp32_scores(results, metric.column) for metric in results.metrics}
    for id, candidate in results.candidates.items():
        row: dict[str, Any] = {"dataset": results.datasets[0]}
        against = results.baseline_of(id, baseline)
        for metric in results.metrics:
            scores = counted.values[metric.column][id].dropna().to_numpy()
            row[metric.column] = means[metric.column][id]
            row[f"{metric.column}_triplets"] = len(scores)
            row[f"{metric.column}_worst5"] = worst5(scores, metric.sign) if len(scores) else np.nan
            rival = counted.values[metric.column][against] if against and against != id else None
            for name, other in (("delta", rival), ("vs_fp32", exact[metric.column].get(id))):
                gap = None if other is None else difference_from(results, metric, id, other)
                row |= _difference_columns(f"{metric.column}_{name}", gap)
        row |= shares_losing(from_fp32.get(id, pd.Series(dtype=float)))
        row["baseline"] = results.labels[against] if against else ""
        row["time_ms"] = times[id].dropna().median()
        row["prepare_ms"] = results.values["prepare_ms"][id].dropna().median()
        row["clipped"] = counted.values["clipped"][id].mean()
        row |= {name: counted.values[name][id].mean() for name in INPUT_COLUMNS}
        states = results.values[FAILED][id]
        row["triplets"] = int((counted.values[FAILED][id] == 0).sum())
        row["scored"], row["failed"] = int((states == 0).sum()), results.failure_count(id)
        row["left_out"] = row["scored"] - row["triplets"]
        row["exact"] = int((counted.values[PSNR.column][id] == IDENTICAL_DB).sum())
        row["available"] = results.available(candidate)
        row["partial"] = row["scored"] < row["available"]
        row["factor"] = results.factor
        row["settled"] = results.runs[candidate.run].setup.has_settled
        row["stopped_early"] = id in early
        rows[id] = row | {"error": as_flags(candidate.error)}
    table = who.join(pd.DataFrame.from_dict(rows, orient="index")).join(cost_columns(results))
    front = ["run", "dataset", *_WHO, *(metric.column for metric in results.metrics), *_TIMES]
    front += [*_COUNTS, "baseline"]
    back = [*_INPUTS, "candidate"]
    return table[[*front, *table.columns.drop([*front, *back]), *back]]


def _difference_columns(prefix: str, gap: Difference | None) -> dict[str, float]:
    fields = {"": "mean", "_low": "low", "_high": "high", "_win_rate": "win_rate"}
    fields |= {"_worst5": "worst5", "_triplets": "count"}
    return {prefix + end: getattr(gap, name) if gap else np.nan for end, name in fields.items()}


def by_dataset(results: Results, baseline: int | None) -> list[tuple[Results, int]]:
    """Pair each dataset with the baseline, or with its first candidate if it lacks the baseline."""
    parts = []
    for part in map(results.of_dataset, results.datasets):
        if ids := list(part.candidates):
            parts.append((part, baseline if baseline in ids else ids[0]))
    return parts


def _baseline_labels(results: Results, baseline: int) -> dict[int, str]:
    """Return what each candidate is compared with. It is empty if that lacks its kind of input."""
    rivals = {id: results.baseline_of(id, baseline) for id in results.candidates}
    return {id: results.labels[rival] if rival else "" for id, rival in rivals.items()}


def _partial_candidates(results: Results) -> dict[int, bool]:
    """Whether each candidate lacks a score for any frame of the dataset."""
    scored = results.is_scored.sum()
    return {id: scored[id] < results.available(c) for id, c in results.candidates.items()}


def _candidate_columns(results: Results) -> pd.DataFrame:
    rows = {
        id: {name: getattr(candidate, name) for name in ("run", *_WHO, "soc", "arithmetic")}
        | {"input": candidate.input}
        | {"crop": results.runs[candidate.run].request.crop_text}
        | {"resize": size_text(results.runs[candidate.run].request.resize)}
        | {"candidate": results.label_in_run(id)}
        for id, candidate in results.candidates.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _binned_rows(
    bin_by: Callable[[Results, int], pd.DataFrame], results: Results, baseline: int
) -> pd.DataFrame:
    """Return one row per candidate and bin of one dataset."""
    table = bin_by(results, baseline).rename(columns={"candidate": "id"})
    bins = table.columns[: list(table).index("id")]
    table = table.join(_candidate_columns(results), on="id")
    table = table.assign(
        dataset=results.datasets[0], baseline=table["id"].map(_baseline_labels(results, baseline))
    )
    table["partial"] = table["id"].map(_partial_candidates(results))
    details = ["baseline", "triplets", "arithmetic", "input", "partial", "crop", "resize"]
    details += [name for name in ("sequences", "stopped_early") if name in table]
    scores = [metric.column + suffix for metric in results.metrics for suffix in ("", "_delta")]
    return table[["run", "dataset", *bins, *_WHO, *scores, *details, "candidate"]]


def _each_dataset(
    rows_of: Callable[[Results, int], pd.DataFrame], results: Results, baseline: int | None
) -> pd.DataFrame:
    """Stack the rows of each dataset. Datasets are never pooled."""
    return pd.concat([rows_of(*part) for part in by_dataset(results, baseline)], ignore_index=True)


LEVELS: dict[str, Callable[[Results, int | None], pd.DataFrame]] = {
    "frames": frames_level,
    "sequences": partial(_each_dataset, _sequence_rows),
    "summary": partial(_each_dataset, summarise),
    "motion": partial(_each_dataset, partial(_binned_rows, by_motion)),
    "t": partial(_each_dataset, partial(_binned_rows, by_time)),
    "groups": partial(_each_dataset, partial(_binned_rows, by_group)),
    PAPER: paper_level,
}


def level_table(name: str, results: Results, baseline: int | None) -> pd.DataFrame:
    if name not in LEVELS:
        raise unknown_name("level", name, LEVELS)
    return LEVELS[name](results, baseline)
