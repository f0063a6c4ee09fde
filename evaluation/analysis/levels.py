"""The exported tables. Users' scripts rely on their column names: add, never rename."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from anvil.errors import unknown_name
from anvil.messages import as_flags
from evaluation.analysis.comparisons import difference, fp32_twin
from evaluation.analysis.highlights import by_motion
from evaluation.analysis.losses import changes_from_fp32, shares_losing
from evaluation.analysis.paired import Difference, worst5
from evaluation.analysis.results import FAILED, Results
from evaluation.metrics.psnr import IDENTICAL_DB, PSNR
from evaluation.records.request import size_text

_WHO = ["method", "weights", "precision", "device"]
_TIMES = ["time_ms", "prepare_ms"]


def frames_level(results: Results, baseline: int | None = None) -> pd.DataFrame:
    """One row per candidate and triplet."""
    rows, columns = np.nonzero(results.values[FAILED].notna().to_numpy())
    triplets = results.triplets.iloc[rows].reset_index(drop=True)
    table = _candidate_columns(results).iloc[columns].reset_index(drop=True)
    table["dataset"], table["frame"] = triplets["dataset"], triplets["frame"]
    table["sequence"] = triplets["sequence"].map(
        {id: s.name for id, s in results.sequences.items()}
    )
    for name, matrix in results.values.items():
        table[name] = matrix.to_numpy()[rows, columns]
    own_flags = np.select(
        [table[FAILED] == 1, table[PSNR.column] == IDENTICAL_DB], [FAILED, "exact"], ""
    )
    table["flags"] = (triplets["flags"] + " " + pd.Series(own_flags, dtype=str)).str.strip()
    table["motion"] = triplets["motion"]
    table["counted"] = (~triplets["unfair"] | results.include_flagged) & (table[FAILED] == 0)

    scored = (results.values[FAILED] == 0).groupby(results.triplets["dataset"]).sum()
    available = pd.DataFrame(
        {id: results.runs[c.run].setup.available for id, c in results.candidates.items()}
    )
    partial = (scored < available.reindex(scored.index)).to_numpy()
    table["partial"] = partial[scored.index.get_indexer(pd.Index(table["dataset"])), columns]
    metrics = [metric.column for metric in results.metrics]
    return table[
        [
            *(
                "run",
                "dataset",
                "sequence",
                "frame",
                *_WHO,
                *metrics,
                *_TIMES,
                "soc",
                "crop",
                "flags",
            ),
            *("arithmetic", "clipped", "motion", "counted", "partial"),
        ]
    ]


def sequence_means(results: Results, column: str, baseline: int | None = None) -> pd.DataFrame:
    """Sequences by candidates: the mean score, or the mean paired difference from `baseline`."""
    counted = results.counted
    scores = counted.values[column]
    if baseline is not None:
        scores = scores.sub(scores[baseline], axis=0)
    return scores.groupby(counted.triplets["sequence"]).mean().reindex(list(results.sequences))


def sequences_level(results: Results, baseline: int | None = None) -> pd.DataFrame:
    """One row per candidate and sequence."""
    return pd.concat(
        [_sequence_rows(*part) for part in by_dataset(results, baseline)], ignore_index=True
    )


def _sequence_rows(results: Results, baseline: int) -> pd.DataFrame:
    def per_sequence(source: Results, matrix: pd.DataFrame, how: str) -> Any:
        grouped = matrix.groupby(source.triplets["sequence"]).agg(how)
        filler = 0 if how == "sum" else np.nan
        return grouped.reindex(list(results.sequences), fill_value=filler).to_numpy().ravel()

    counted = results.counted
    about = pd.DataFrame(
        {"dataset": s.dataset, "sequence": s.name, "available": s.available}
        | {"width": s.width, "height": s.height, "notes": " ".join(s.notes)}
        for s in results.sequences.values()
    )
    table = about.merge(_candidate_columns(results), how="cross")
    table["triplets"] = per_sequence(counted, counted.values[FAILED] == 0, "sum")
    table["scored"] = per_sequence(results, results.values[FAILED] == 0, "sum")
    table["partial"] = table["scored"] < table["available"]
    scores = {}
    for column in (metric.column for metric in results.metrics):
        scores[column] = sequence_means(results, column).to_numpy().ravel()
        scores[f"{column}_delta"] = sequence_means(results, column, baseline).to_numpy().ravel()
    table = table.assign(**scores, baseline=results.labels[baseline])
    for name in _TIMES:
        table[name] = per_sequence(results, results.values[name], "median")
    table["motion"] = np.repeat(sequence_motion(results).to_numpy(), len(results.candidates))
    return table[
        [
            *("run", "dataset", "sequence", *_WHO, *scores, "baseline", *_TIMES),
            *("triplets", "scored", "available", "partial", "motion"),
            *("width", "height", "soc", "crop", "arithmetic", "notes"),
        ]
    ]


def sequence_motion(results: Results) -> "pd.Series[float]":
    motion = results.counted.triplets.groupby("sequence")["motion"].mean()
    return motion.reindex(list(results.sequences))


def summary_level(results: Results, baseline: int | None = None) -> pd.DataFrame:
    """One row per candidate and dataset. Datasets are never pooled."""
    return pd.concat(
        [summarise(*part) for part in by_dataset(results, baseline)], ignore_index=True
    )


def summarise(results: Results, baseline: int) -> pd.DataFrame:
    """One dataset's summary, by candidate id. Means are over triplets, and times are medians."""
    counted, who = results.counted, _candidate_columns(results)
    from_fp32, rows = changes_from_fp32(results), {}
    for id, candidate in results.candidates.items():
        row: dict[str, Any] = {"dataset": results.datasets[0]}
        twin = fp32_twin(results, id)
        for metric in results.metrics:
            scores = counted.values[metric.column][id].dropna().to_numpy()
            row[metric.column] = scores.mean() if len(scores) else np.nan
            row[f"{metric.column}_triplets"] = len(scores)
            row[f"{metric.column}_worst5"] = worst5(scores, metric.sign) if len(scores) else np.nan
            for name, other in (("delta", baseline), ("vs_fp32", twin)):
                gap = difference(results, metric, id, other) if other and other != id else None
                row |= _difference_columns(f"{metric.column}_{name}", gap)
        changes = from_fp32[id] if twin else pd.Series(dtype=float)
        row |= shares_losing(changes)
        row["baseline"] = results.labels[baseline]
        row |= {name: results.values[name][id].dropna().median() for name in _TIMES}
        row["clipped"] = counted.values["clipped"][id].mean()
        states = results.values[FAILED][id]
        row["triplets"] = int((counted.values[FAILED][id] == 0).sum())
        row["scored"], row["failed"] = int((states == 0).sum()), int((states == 1).sum())
        row["left_out"] = row["scored"] - row["triplets"]
        row["exact"] = int((counted.values[PSNR.column][id] == IDENTICAL_DB).sum())
        row["available"] = results.available(candidate)
        row["partial"] = row["scored"] < row["available"]
        rows[id] = row | {"error": as_flags(candidate.error)}
    table = who.join(pd.DataFrame.from_dict(rows, orient="index"))
    front = ["run", "dataset", *_WHO, *(metric.column for metric in results.metrics), *_TIMES]
    front += ["triplets", "scored", "available", "partial", "baseline"]
    return table[front + [column for column in table if column not in front]]


def _difference_columns(prefix: str, gap: Difference | None) -> dict[str, float]:
    fields = {"": "mean", "_low": "low", "_high": "high", "_win_rate": "win_rate"}
    fields |= {"_worst5": "worst5", "_triplets": "count"}
    return {
        prefix + suffix: getattr(gap, name) if gap else np.nan for suffix, name in fields.items()
    }


def by_dataset(results: Results, baseline: int | None) -> list[tuple[Results, int]]:
    """Each dataset, with the baseline if that was run on it, and else with its first candidate."""
    parts = [part for name in results.datasets if (part := results.of_dataset(name)).candidates]
    return [
        (
            part,
            baseline if baseline and baseline in part.candidates else next(iter(part.candidates)),
        )
        for part in parts
    ]


def _candidate_columns(results: Results) -> pd.DataFrame:
    rows = {
        id: {name: getattr(candidate, name) for name in ("run", *_WHO, "soc", "arithmetic")}
        | {"crop": size_text(results.runs[candidate.run].request.crop)}
        for id, candidate in results.candidates.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def motion_level(results: Results, baseline: int | None = None) -> pd.DataFrame:
    """One row per candidate, dataset and bin of motion."""
    parts = []
    for part, base in by_dataset(results, baseline):
        table = by_motion(part, base).assign(dataset=part.datasets[0], baseline=part.labels[base])
        parts.append(table.join(_candidate_columns(part), on="candidate"))
    metrics = [metric.column + part for metric in results.metrics for part in ("", "_delta")]
    columns = ["run", "dataset", "motion", *_WHO, *metrics, "baseline", "triplets", "arithmetic"]
    return pd.concat(parts, ignore_index=True)[columns]


LEVELS: dict[str, Callable[[Results, int | None], pd.DataFrame]] = {
    "frames": frames_level,
    "sequences": sequences_level,
    "summary": summary_level,
    "motion": motion_level,
}


def level_table(name: str, results: Results, baseline: int | None) -> pd.DataFrame:
    if name not in LEVELS:
        raise unknown_name("level", name, LEVELS)
    return LEVELS[name](results, baseline)
