"""A paper's table: a row for each method, and a group of columns for each dataset."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from anvil.weights import OFFICIAL, STARTER
from evaluation.analysis.caveats import method_caveats
from evaluation.analysis.costs import cost_columns, gflop_of
from evaluation.analysis.repeats import agrees, without_repeats
from evaluation.analysis.results import FAILED, Results, unique_labels
from evaluation.analysis.user_caveats import TORCH_TIMES, mixed_code_caveats
from evaluation.candidates.lineage.caveats import training_caveats
from evaluation.metrics.psnr import IDENTICAL_DB, PSNR
from evaluation.records.candidate import CODE, OWN_WEIGHTS, RANDOM_WEIGHTS, Candidate
from evaluation.records.metric import MetricDescription
from evaluation.records.request import size_text
from evaluation.sources.benchmarks.listed import OWN_LIST
from evaluation.sources.sequence import usual_shapes
from evaluation.wording import count_of, first_few

_WEIGHTS = {
    STARTER: "Starter weights: a briefly trained checkpoint, not the published method.",
    "mirror": "The weights are a third party's copy of the published ones.",
}
_EARLY = "Stopped before the others. Its mean is adjusted for the frames that it lacks."
_UNEVEN = "Methods were scored on different frames; where so, none is marked as the best."
_LIKE_A_BENCHMARK = re.compile(
    r"(?<![a-z])(vimeo|xiph|ucf|middlebury|snu.?film|x4k|x.?test|gopro)", re.IGNORECASE
)


@dataclass
class Entry:
    """One method on one dataset."""

    candidate: Candidate
    means: dict[str, float]
    is_early: bool
    notes: list[str]
    """About the method."""
    extent: list[str]
    """About the frames that its means rest on."""
    places: dict[str, int] = field(default_factory=dict)
    """By metric, 1 for the best and 2 for the second. Means that print alike share a place."""

    def include(self, other: "Entry") -> None:
        """Add what another run has found on the same frames."""
        self.means |= {c: mean for c, mean in other.means.items() if np.isnan(self.means[c])}
        self.notes = list(dict.fromkeys(self.notes + other.notes))
        self.extent = list(dict.fromkeys(self.extent + other.extent))


@dataclass
class Row:
    candidate: Candidate
    ids: list[int] = field(default_factory=list)
    """Of the same candidate in each of its runs."""
    entries: dict[str, Entry] = field(default_factory=dict)
    label: str = ""
    title: str = ""
    """The label, without a precision if all are FP32."""
    parameters: float = np.nan
    gflop: float = np.nan


@dataclass
class Paper:
    rows: list[Row]
    columns: dict[str, list[MetricDescription]]
    """The metrics of each dataset."""
    notes: dict[str, list[str]]
    """What holds for every method on a dataset."""
    gflop_size: str = ""
    gflop_factor: int = 2

    def heading(self, dataset: str) -> str:
        """Without the `./` that tells a folder from a published set, as a footnote does that."""
        plain = " + ".join(dict.fromkeys(name.removeprefix("./") for name in dataset.split(" + ")))
        return f"{plain} (own)" if plain != dataset and plain in self.columns else plain


def paper_of(results: Results) -> Paper:
    """A candidate that several runs scored gets one row, unless their scores conflict."""
    results = without_repeats(results)
    paper = Paper([], {}, {})
    parts = [part for part in map(results.of_dataset, results.datasets) if part.candidates]
    for part in parts:
        dataset, parameters = part.datasets[0], cost_columns(part)["parameters"]
        has_values = [m for m in part.metrics if part.values[m.column].notna().any(axis=None)]
        paper.columns[dataset] = has_values or part.metrics
        entries = _entries(part)
        for id, entry in entries.items():
            row = _row_for(paper, results, id)
            entries[id] = row.entries.setdefault(dataset, entry)
            entries[id].include(entry)
            row.parameters = float(np.fmax(row.parameters, parameters[id]))
        paper.notes[dataset] = _dataset_notes(part) + _place(part, entries)
    paper.rows.sort(key=lambda row: (results.inputs.index(row.candidate.input), row.candidate.id))
    _label(paper.rows)
    _add_code_notes(paper.rows)
    _add_gflop(paper, results)
    return paper


def _row_for(paper: Paper, results: Results, id: int) -> Row:
    if home := next((row for row in paper.rows if id in row.ids), None):
        return home
    for row in paper.rows:
        if all(agrees(results, id, other) for other in row.ids):
            row.ids.append(id)
            return row
    paper.rows.append(Row(results.candidates[id], [id]))
    return paper.rows[-1]


def _label(rows: list[Row]) -> None:
    """Name the rows as a run's candidates are named, with their runs only where those differ."""
    labels = unique_labels({at: replace(row.candidate, run=0) for at, row in enumerate(rows)})
    is_all_fp32 = all(r.candidate.precision == "fp32" for r in rows if r.candidate.has_network)
    names = [re.sub(r" #\d+$", "", label) for label in labels.values()]
    runs = Counter(zip(names, (row.candidate.run for row in rows), strict=True))
    for row, label, name in zip(rows, labels.values(), names, strict=True):
        one = row.candidate
        is_told_by_run = names.count(name) > 1 == runs[name, one.run]
        rest = (f"{name} (run {one.run})" if is_told_by_run else label).removeprefix(one.method)
        row.label = one.method + rest
        row.title = one.method + rest.removeprefix(" fp32") if is_all_fp32 else row.label


def _add_code_notes(rows: list[Row]) -> None:
    """Where one name stands for different code, say whose each row is."""
    for row in rows:
        one = row.candidate
        codes = {other.candidate.code for other in rows if other.candidate.method == one.method}
        if one.code and len(codes) > 1:
            code = one.details.get(CODE, f"the command and its files as in run {one.run}")
            for entry in row.entries.values():
                entry.notes.append(f"Code: {code}.")


def _add_gflop(paper: Paper, results: Results) -> None:
    """One frame size serves the whole table: the first at which the most methods are counted."""
    shapes, most = usual_shapes(results.sequences.values()), 0
    for size, factor in dict.fromkeys(shapes.values()):
        figures = []
        for row in paper.rows:
            # Whether a candidate has to halve is recorded only by a run that needs other times.
            own = [e for name, e in row.entries.items() if factor == 2 or shapes[name][1] > 2]
            known = (gflop_of(entry.candidate, size, factor) for entry in own)
            figures.append(next((gflop for gflop in known if gflop > 0), np.nan))
        if (count := int(np.isfinite(figures).sum())) > most:
            most, paper.gflop_size, paper.gflop_factor = count, size_text(size), factor
            for row, gflop in zip(paper.rows, figures, strict=True):
                row.gflop = gflop


def _entries(part: Results) -> dict[int, Entry]:
    means = {metric.column: part.means(metric.column) for metric in part.metrics}
    early, entries = part.stopped_early(), {}
    for id, candidate in part.candidates.items():
        own = part.with_candidates([id])
        notes = _weights_notes(candidate)
        caveats = map(str, training_caveats([candidate]) + method_caveats(own))
        notes += [note for note in caveats if note != TORCH_TIMES]  # the table has no times
        extent = _extent_notes(own, candidate) + ([_EARLY] if id in early else [])
        values = {column: float(found[id]) for column, found in means.items()}
        entries[id] = Entry(candidate, values, id in early, notes, extent)
    return entries


def _weights_notes(candidate: Candidate) -> list[str]:
    """A row that bears a published method's name must say so if its weights are any others."""
    if candidate.weights in _WEIGHTS:
        return [_WEIGHTS[candidate.weights]]
    if candidate.weights in ("", OFFICIAL, OWN_WEIGHTS, RANDOM_WEIGHTS):
        return []
    note = f"Own weights: the file {candidate.weights} (SHA-256 {candidate.weights_sha256[:8]})"
    is_built_in = not (candidate.origin.graph or candidate.origin.module)
    return [f"{note}, which may differ from the published ones." if is_built_in else f"{note}."]


def _extent_notes(own: Results, candidate: Candidate) -> list[str]:
    """What of the dataset its means are about."""
    run, states, notes = own.runs[candidate.run], own.values[FAILED][candidate.id], []
    if run.request.framing:
        sizes = sorted({sequence.size(None) for sequence in own.sequences.values()})
        notes.append(f"Frames were {run.request.framing}.")
        if sizes != [run.request.crop or run.request.resize]:
            notes[-1] += f" They were scored at {first_few(list(map(size_text, sizes)))}."
    if run.request.overlays:
        notes.append(f"Burnt into the footage: {', '.join(run.request.overlays)}.")
    # Another run may have had more of the dataset, and the column's heading stands for it all.
    available = max(one.setup.available.get(own.datasets[0], 0) for one in own.runs.values())
    if (scored := int((states == 0).sum())) < available:
        why = "An estimate, from a run that stopped once its ranking was settled"
        notes.append(
            f"{why if run.setup.has_settled else 'Partial'}: {scored:,} of "
            f"{count_of(available, own.noun)} were scored."
        )
    if failed := own.failure_count(candidate.id):
        notes.append(f"It failed on {count_of(failed, own.noun)}, which its means leave out.")
    if exact := int((own.counted.values[PSNR.column][candidate.id] == IDENTICAL_DB).sum()):
        notes.append(f"Frames that equal the truth count as {IDENTICAL_DB:g} dB: {exact:,} here.")
    return notes


def _dataset_notes(part: Results) -> list[str]:
    sequences = part.sequences.values()
    notes = [f"Not the published set: {s.departure}." for s in sequences if s.departure]
    is_ordinary = [s.benchmark in ("", OWN_LIST.name) for s in sequences]
    if any(is_ordinary) and _LIKE_A_BENCHMARK.search(part.datasets[0]):
        notes.append(
            f"{'Read' if all(is_ordinary) else 'Partly read'} as ordinary footage, not as the "
            "benchmark that its name suggests. Do not compare it with published figures."
        )
    if (factors := sorted({s.factor for s in sequences})) != [2]:
        notes.append(f"Interpolated at factor {' and '.join(map(str, factors))}.")
    if flagged := int(part.triplets["unfair"].sum()):
        fate = "Including" if part.include_flagged else "Without"
        kinds = "cuts, repeats, copies or uneven timing"
        notes.append(f"{fate} {count_of(flagged, f'flagged {part.noun}')} ({kinds}).")
    return list(dict.fromkeys(notes))


def _place(part: Results, entries: dict[int, Entry]) -> list[str]:
    """Give places among those with the same inputs and frames, and say why any are withheld."""
    notes = []
    for metric in part.metrics:
        if mixed_code_caveats(part) and _is_users(part, metric):
            continue  # each entry's notes say so
        for rivals in part.by_input():
            if rivals.is_uneven(metric.column):
                notes = [_UNEVEN]
                continue
            scored = (entries[int(id)] for id in rivals.has_value(metric.column).columns)
            own = list({entry.candidate.id: entry for entry in scored}.values())  # each row once
            shown = [round(e.means[metric.column], metric.decimals) * metric.sign for e in own]
            order = sorted(set(shown), reverse=True)
            for entry, value in zip(own, shown, strict=True):
                # A place needs a rival to be ahead of, or level with.
                if (place := order.index(value) + 1) < min(len(own), 3):
                    entry.places[metric.column] = place
    return notes


def _is_users(results: Results, metric: MetricDescription) -> bool:
    own = (user for run in results.runs.values() for user in run.setup.user_metrics)
    return any(user.description.column == metric.column for user in own)


def paper_level(results: Results, baseline: int | None = None) -> pd.DataFrame:
    """The same table with its numbers in full, and each row's footnotes in `notes`."""
    paper, rows = paper_of(results), []
    for row in paper.rows:
        cells: dict[str, object] = {"candidate": row.label}
        names = "method", "weights", "precision", "device", "input"
        cells |= {name: getattr(row.candidate, name) for name in names}
        size = paper.gflop_size if row.gflop > 0 else ""
        cells |= {"parameters": row.parameters, "gflop": row.gflop, "gflop_size": size}
        where: dict[str, list[str]] = {}
        for dataset, metrics in paper.columns.items():
            entry = row.entries.get(dataset)
            for column in (metric.column for metric in metrics):
                cells[f"{column} ({dataset})"] = entry.means[column] if entry else np.nan
            for note in entry.notes + paper.notes[dataset] + entry.extent if entry else ():
                where.setdefault(note, []).append(dataset)
        notes = [
            note if len(datasets) == len(row.entries) else f"On {', '.join(datasets)}: {note}"
            for note, datasets in where.items()
        ]
        rows.append(cells | {"notes": " ".join(notes)})
    return pd.DataFrame(rows)
