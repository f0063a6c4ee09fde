"""The scores of one or more runs, as triplet-by-candidate matrices."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from anvil.weights import STARTER
from evaluation.analysis.matching import Matched, flag_copies, match_footage
from evaluation.candidates.lineage.caveats import training_words
from evaluation.metrics import metric_choices
from evaluation.metrics.psnr import PSNR
from evaluation.protocol.settling import comparable_means
from evaluation.records.candidate import RANDOM_WEIGHTS, Candidate
from evaluation.records.inputs import INPUT_COLUMNS
from evaluation.records.metric import MetricDescription
from evaluation.sources.sequence import Sequence
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord
from evaluation.workspace.scores import MEASUREMENTS

FAILED = "failed"
_RUN = " · run "


@dataclass(frozen=True)
class Results:
    """Scores by triplet and candidate. For several runs, see Note [Same footage]."""

    runs: dict[int, RunRecord]
    candidates: dict[int, Candidate]
    labels: dict[int, str]
    """For each candidate, the shortest name that tells it from the others."""
    metrics: list[MetricDescription]
    sequences: dict[int, Sequence]
    triplets: pd.DataFrame
    """By id, in playing order: `dataset`, `sequence`, `frame`, `t`, `flags`, `unfair`, and
    `motion`, `texture` and `occlusion`, of which older runs lack the last two."""
    values: dict[str, pd.DataFrame]
    """Triplets by candidates, for each metric, measurement and `failed`; NaN if unmeasured."""
    originals: dict[Any, Sequence]
    """The sequences before cropping, by id, from which their frames can be read again."""
    include_flagged: bool = False
    unfiltered: "Results | None" = None
    """These results before any candidate was left out, which still hold every FP32 twin."""

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(sequence.dataset for sequence in self.sequences.values()))

    @cached_property
    def factor(self) -> int:
        """The largest. All of one dataset have the same."""
        return max((sequence.factor for sequence in self.sequences.values()), default=2)

    @property
    def noun(self) -> str:
        """What a row of `triplets` is called. The word triplet fits only factor 2."""
        return "frame" if self.factor > 2 else "triplet"

    @cached_property
    def counted(self) -> "Results":
        """These results, narrowed to the triplets that enter the means."""
        return self if self.include_flagged else self.with_triplets(~self.triplets["unfair"])

    @property
    def is_scored(self) -> pd.DataFrame:
        return self.values[FAILED] == 0

    def has_value(self, column: str) -> pd.DataFrame:
        """Which of the triplets that count have a value, for each candidate that has any."""
        return self.counted.values[column].dropna(axis=1, how="all").notna()

    def is_uneven(self, column: str) -> bool:
        """Whether some scored candidates have triplets that others lack.

        A mean over other triplets may just have met easier ones, so then none is marked as best.
        """
        has_value = self.has_value(column)
        return bool((has_value.any(axis=1) & ~has_value.all(axis=1)).any())

    def failure_count(self, candidate_id: int) -> int:
        """How many frames it could not make, be they flagged or not."""
        return int((self.values[FAILED][candidate_id] == 1).sum())

    def scores_and_changes(self, baseline: int) -> dict[str, pd.DataFrame]:
        """Each metric's matrix and then, as `COLUMN_delta`, each one's change from the baseline."""
        scores = {metric.column: self.values[metric.column] for metric in self.metrics}
        return scores | {f"{column}_delta": self.scores(column, baseline) for column in scores}

    def scores(self, column: str, baseline: int | None = None) -> pd.DataFrame:
        """Return one matrix of `values`. With a baseline, return each one's change from its own."""
        scores = self.values[column]
        if baseline is None:
            return scores
        rivals = scores.reindex(
            columns=[self.baseline_of(int(id), baseline) for id in scores.columns]
        )
        return scores - rivals.set_axis(scores.columns, axis=1)

    @property
    def inputs(self) -> list[str]:
        """The kinds of input. Only candidates with the same kind are compared with each other."""
        return list(dict.fromkeys(candidate.input for candidate in self.candidates.values()))

    def by_input(self) -> list["Results"]:
        return [self.of_input(kind) for kind in self.inputs]

    def of_input(self, kind: str) -> "Results":
        return self.with_candidates(id for id, c in self.candidates.items() if c.input == kind)

    def baseline_of(self, candidate_id: int, baseline: int) -> int | None:
        """Find the baseline as it ran on this candidate's kind of input, in its run if possible."""
        candidate, wanted = self.candidates[candidate_id], self.candidates[baseline]
        if candidate.input == wanted.input:
            return baseline
        alike = (c for c in self.candidates.values() if c.maker == wanted.maker)
        twins = [c for c in alike if c.input == candidate.input]
        return min(twins, key=lambda c: c.run != candidate.run).id if twins else None

    def baseline_label(self, baseline: int) -> str:
        """Name the baseline for a heading that stands over all the candidates."""
        if len(self.inputs) == 1:
            return self.labels[baseline]
        return f"{self.short_label(baseline)}, same inputs"

    @property
    def is_sampled(self) -> bool:
        """Whether a run may have stopped some of its candidates before others."""
        return any(run.request.until for run in self.runs.values())

    def means(self, column: str) -> "pd.Series[float]":
        """Each candidate's mean over the triplets that count. See also `stopped_early`."""
        if not self.is_sampled:
            return self.counted.values[column].mean()
        whole = self.unfiltered or self  # a filter changes no mean
        scores = whole.values[column].loc[self.counted.triplets.index]
        means = scores.mean()
        for ids in whole._ranked_together():
            means[ids] = comparable_means(scores[ids].to_numpy())
        return means[list(self.candidates)]

    def stopped_early(self) -> list[int]:
        """The candidates whose `means` are moved to the triplets that their rivals have scored."""
        whole = self.unfiltered or self
        counts = whole.is_scored.loc[self.counted.triplets.index].sum()
        early = [
            id
            for ids in whole._ranked_together()
            for id in ids
            if 0 < counts[id] < counts[ids].max()
        ]
        return [id for id in self.candidates if id in early]

    def first_metric_of(self, run_id: int) -> MetricDescription:
        column = next(iter(self.runs[run_id].setup.metrics.values()))
        return next((metric for metric in self.metrics if metric.column == column), self.metrics[0])

    def _ranked_together(self) -> list[list[int]]:
        groups = defaultdict(list)
        for id, candidate in self.candidates.items():
            if self.runs[candidate.run].request.until:
                groups[candidate.run, candidate.input].append(id)
        return list(groups.values())

    def with_triplets(self, keep: "pd.Series[bool]") -> "Results":
        if keep.all():
            return self
        rows = keep.to_numpy()
        values = {name: matrix[rows] for name, matrix in self.values.items()}
        return replace(self, triplets=self.triplets[rows], values=values)

    def with_candidates(self, ids: Iterable[int]) -> "Results":
        chosen = {id: self.candidates[id] for id in ids}
        if list(chosen) == list(self.candidates):
            return self
        values = {name: matrix[list(chosen)] for name, matrix in self.values.items()}
        return replace(self, candidates=chosen, values=values, unfiltered=self.unfiltered or self)

    def of_dataset(self, dataset: str) -> "Results":
        sequences = {id: s for id, s in self.sequences.items() if s.dataset == dataset}
        runs = {run.id for run in self.runs.values() if dataset in run.setup.available}
        have_it = [id for id, candidate in self.candidates.items() if candidate.run in runs]
        narrowed = replace(self, sequences=sequences).with_candidates(have_it)
        return narrowed.with_triplets(self.triplets["dataset"] == dataset)

    def of_sequence(self, sequence_id: int) -> "Results":
        narrowed = replace(self, sequences={sequence_id: self.sequences[sequence_id]})
        return narrowed.with_triplets(self.triplets["sequence"] == sequence_id)

    def sequences_of(self, run_id: int) -> list[Sequence]:
        """Return the sequences of this run's datasets, at their cropped sizes."""
        datasets = self.runs[run_id].setup.available
        return [sequence for sequence in self.sequences.values() if sequence.dataset in datasets]

    def available(self, candidate: Candidate) -> int:
        available = self.runs[candidate.run].setup.available
        return sum(available.get(dataset, 0) for dataset in self.datasets)

    def times_ms(self) -> pd.DataFrame:
        """Return the networks' times on those triplets on which all of them were timed together.

        See Note [Times together].
        """
        times, whole = self.values["time_ms"], self.unfiltered or self  # a filter changes no time
        has_time = whole.values["time_ms"].loc[times.index].notna()
        was_skipped = (
            (whole.is_scored.loc[times.index] & ~has_time).loc[:, has_time.any()].any(axis=1)
        )
        return times if was_skipped.all() else times[~was_skipped]

    @property
    def timed_runs(self) -> list[int]:
        """The runs in which any of these candidates was timed."""
        is_timed = self.values["time_ms"].notna().any()
        return list(dict.fromkeys(c.run for id, c in self.candidates.items() if is_timed[id]))

    def label_in_run(self, candidate_id: int) -> str:
        run = self.candidates[candidate_id].run
        return self.labels[candidate_id].removesuffix(f"{_RUN}{run}" if len(self.runs) > 1 else "")

    def short_label(self, candidate_id: int) -> str:
        """Return the label without its run and its kind of input."""
        suffix = self.candidates[candidate_id].input_suffix
        return self.label_in_run(candidate_id).replace(suffix, "", 1)

    def frame_name(self, triplet: int) -> str:
        row = self.triplets.loc[triplet].to_dict()
        return f"{self.sequences[row['sequence']].name}, frame {row['frame']}"

    def full_label(self, candidate_id: int) -> str:
        """Return the label with its caveat, which must be shown wherever its scores are."""
        return ", ".join(filter(None, [self.labels[candidate_id], self.caveat(candidate_id)]))

    def caveat(self, candidate_id: int) -> str:
        candidate = self.candidates[candidate_id]
        is_unfinished = candidate.weights in (STARTER, RANDOM_WEIGHTS)
        words = candidate.qualifier, f"{candidate.weights} weights" if is_unfinished else ""
        return ", ".join(filter(None, [*words, *training_words(candidate)]))


def load_results(workspace: Workspace, run_ids: Iterable[int]) -> Results:
    runs, scores = {id: workspace.run(id) for id in run_ids}, workspace.scores
    with workspace.database.transaction(writing=False):
        candidates = {c.id: c for run_id in runs for c in workspace.candidates(run_id)}
        originals = {run_id: workspace.sequences(run_id) for run_id in runs}
        table = _triplet_table(workspace, runs)
        measured = [(scores.measurements(id), scores.values(id)) for id in candidates]
        stored = scores.descriptions()
    matched = match_footage(runs, originals, table)
    flag_copies(originals, table)
    for run in runs.values():
        run.setup.available = matched.available[run.id]
    triplets = _in_playing_order(table, matched)
    shared = triplets.drop_duplicates("shared").drop(columns="shared")
    row_of = pd.Series(shared.index.get_indexer(pd.Index(triplets["shared"])), triplets.index)
    used = {id: stored[id] for _, found in measured for id in map(int, np.unique(found[:, 1]))}
    metrics = _asked_metrics(runs.values(), {metric.column: metric for metric in used.values()})
    columns = [PSNR.column, *(metric.column for metric in metrics)]
    names = list(dict.fromkeys([*MEASUREMENTS, FAILED, *columns, *INPUT_COLUMNS]))
    cube = np.full((len(names), len(candidates), len(shared)), np.nan)
    for position, (times, found) in enumerate(measured):
        cube[: times.shape[1] - 1, position, row_of[times[:, 0].astype(int)]] = times[:, 1:].T
        rows = row_of[found[:, 0].astype(int)].to_numpy()
        for id, metric in used.items():
            if metric.column in names:
                own = found[:, 1] == id
                cube[names.index(metric.column), position, rows[own]] = found[own, 2]
    values = {
        name: pd.DataFrame(matrix.T, shared.index, list(candidates), copy=False)
        for name, matrix in zip(names, cube, strict=True)
    }
    readable = {id: sequence for own in originals.values() for id, sequence in own.items()}
    labels = unique_labels(candidates)
    if len(runs) > 1:
        labels = {id: f"{label}{_RUN}{candidates[id].run}" for id, label in labels.items()}
    return Results(runs, candidates, labels, metrics, matched.sequences, shared, values, readable)


def _asked_metrics(
    runs: Iterable[RunRecord], stored: dict[str, MetricDescription]
) -> list[MetricDescription]:
    """Describe the runs' metrics as stored, or from the registry for those that have no values."""
    known = {choice: options[0] for choice, options in metric_choices().items()} | stored
    asked = [column or choice for run in runs for choice, column in run.setup.metrics.items()]
    metrics = {known[name].column: known[name] for name in asked if name in known}
    return list(metrics.values()) or [PSNR]


def _triplet_table(workspace: Workspace, run_ids: Iterable[int]) -> pd.DataFrame:
    kinds = {"id": int, "sequence": int, "frame": int, "pixels": str, "flags": str}
    kinds |= dict.fromkeys(("motion", "texture", "occlusion", "t"), float)
    rows = [row for run_id in run_ids for row in workspace.scores.triplet_rows(run_id)]
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def _in_playing_order(table: pd.DataFrame, matched: Matched) -> pd.DataFrame:
    """Order all the runs' triplets. `shared` is the id of the first one with the same pixels."""
    sequences = matched.sequences
    table["sequence"] = table["sequence"].map(matched.ids).astype(int)
    table["shared"] = table.groupby(["sequence", "frame"])["id"].transform("first")
    table["dataset"] = table["sequence"].map({id: s.dataset for id, s in sequences.items()})
    benchmarks = [id for id, sequence in sequences.items() if sequence.benchmark]
    table["unfair"] = (table["flags"] != "") & ~table["sequence"].isin(benchmarks)
    ordered = table.sort_values(["sequence", "frame"], kind="stable")
    return ordered.drop(columns="pixels").set_index("id")


def unique_labels(candidates: dict[int, Candidate]) -> dict[int, str]:
    """Return for each candidate the shortest name that is unique within its run."""
    labels: dict[int, str] = {}
    taken: Counter[tuple[int, str]] = Counter()
    for id, candidate in candidates.items():
        group = candidate.method, candidate.run
        kin = [other for other in candidates.values() if (other.method, other.run) == group]
        words = [candidate.method]
        if candidate.has_network:
            words.append(candidate.precision)
        if len({other.device for other in kin}) > 1 or candidate.is_given:
            words.append(f"({candidate.device})")
        if len(files := {other.weights_sha256 for other in kin if other.weights}) > 1:
            is_ambiguous = len({other.weights for other in kin}) < len(files)
            words.append(candidate.weights_sha256[:6] if is_ambiguous else candidate.weights)
        label = " ".join(words) + candidate.input_suffix
        taken[candidate.run, label] += 1  # two copies of one checkpoint differ in nothing else
        labels[id] = (
            label if taken[candidate.run, label] == 1 else f"{label} #{taken[candidate.run, label]}"
        )
    return labels
