"""Tables and sentences about a blind test, for the app and the terminal."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evaluation.analysis.results import Results
from evaluation.preferences.tables import Tally, predictions_table, preferences_table, viewers_table
from evaluation.report.colours import method_colour
from evaluation.report.grid import Cell, Column, Grid, Rows, make_grid, number, numeric
from evaluation.wording import count_of, first_few
from evaluation.workspace import Workspace


@dataclass(frozen=True)
class Outcome:
    verdict: str
    grids: dict[str, Grid]
    """By title."""
    notes: list[str]
    warnings: list[str]
    """These belong beside the verdict."""


def outcome(tally: Tally) -> Outcome:
    """The tally must hold a vote."""
    ranking = preferences_table(tally)
    grids = {
        "Preference": _preferences_grid(tally, ranking),
        "How well each metric predicted the votes": _predictions_grid(tally),
        "Viewers": _viewers_grid(tally),
    }
    warnings = unlike_inputs(tally.results, tally.candidates)
    return Outcome(_verdict(ranking, len(tally.votes)), grids, _notes(tally, ranking), warnings)


def unlike_inputs(results: Results, candidates: list[int]) -> list[str]:
    if len(kinds := results.with_candidates(candidates).inputs) < 2:
        return []
    return [
        f"These candidates had different inputs ({first_few(kinds)}), so votes between them judge "
        "the compression as well as the method."
    ]


def unpacked_text(workspace: Workspace, run_id: int, known: set[tuple[int, str]]) -> str:
    """Say what became of a pack. `known` are the votes' ids from before it was opened."""
    text = f"It is run {run_id}: {workspace.run(run_id).title}"
    votes = workspace.votes.of_run(run_id)
    new = sum((run_id, vote.id) not in known for vote in votes)
    if votes:
        text += f". It has {count_of(len(votes), 'vote')} ({new:,} new)"
    loops = workspace.votes.loops(run_id) if workspace.run(run_id).is_unpacked else []
    if scenes := {loop.scene for loop in loops if workspace.frames.is_kept(loop.key)}:
        amount = count_of(len(scenes), "scene")
        text += f". It has loops of {amount}, to vote on in the app's page Blind test"
    return f"{text}." if votes or scenes else text


def _verdict(ranking: pd.DataFrame, count: int) -> str:
    names, settled = list(ranking["candidate"]), list(ranking["settled"][:-1])
    after = f"After {count_of(count, 'vote')},"
    if all(settled):
        return f"{after} the order is settled: {', then '.join(names)}."
    at = settled.index(False)
    lead = f"{names[0]} is preferred most, but " if at else ""
    others = settled.count(False) - 1
    more = f" So is that of {count_of(others, 'more pair')}." if others else ""
    return f"{after} {lead}the order of {names[at]} and {names[at + 1]} is still open.{more}"


def _preferences_grid(tally: Tally, ranking: pd.DataFrame) -> Grid:
    methods = {tally.label(id): tally.results.candidates[id].method for id in tally.candidates}
    rows: Rows = []
    for row in ranking.to_dict("records"):
        name = Cell(
            row["candidate"], row["caveat"], swatch=method_colour(methods[row["candidate"]])
        )
        order = {True: "settled", False: "open"}.get(row["settled"], "")
        counts = (f"{row[column]:,}" for column in ("won", "same", "lost"))
        rows.append([name, _gap(row, "score"), _gap(row, "lead"), order, *counts])
    score = Column("Score", f"over {tally.label(tally.baseline)}", numeric=True)
    lead = Column("Lead", "over the next", numeric=True)
    return make_grid(["Candidate", score, lead, "Order", *numeric("Won", "Same", "Lost")], rows)


def _gap(row: dict[Any, Any], column: str) -> Cell:
    def signed(value: float) -> str:
        return number(value, 2, signed=True)

    value, low, high = (row[column + end] for end in ("", "_low", "_high"))
    if math.isnan(low):
        return Cell(number(value, 2))
    if math.isinf(low) and math.isinf(high):
        return Cell(signed(value), "(no limits yet)")
    if math.isinf(low) or math.isinf(high):
        limit = f"at most {signed(high)}" if math.isinf(low) else f"at least {signed(low)}"
        return Cell(signed(value), f"({limit})")
    return Cell(signed(value), f"({signed(low)} to {signed(high)})")


def _predictions_grid(tally: Tally) -> Grid:
    labels = {metric.column: metric.label for metric in tally.results.metrics}
    rows = []
    for row in predictions_table(tally).to_dict("records"):
        limits = f"({row['agreement_low']:.0%} to {row['agreement_high']:.0%})"
        count = row["agreed"] + row["differed"] + row["level"]
        share = Cell(f"{row['agreement']:.0%}", limits) if count else Cell("")
        rows.append([Cell(labels[row["metric"]]), share, Cell(f"{count:,}")])
    return make_grid(["Metric", *numeric("Agreement", "Choices")], rows)


def _viewers_grid(tally: Tally) -> Grid:
    rows = []
    for row in viewers_table(tally).to_dict("records"):
        counts = (f"{row[column]:,}" for column in ("votes", "left", "right", "same"))
        alike = Cell(f"{row['consistency']:.0%}", f"({row['alike']} of {row['repeats']})")
        rows.append([row["viewer"], *counts, alike if row["repeats"] else ""])
    titles = "Votes", "Left", "Right", "Same", "Repeats answered alike"
    return make_grid(["Viewer", *numeric(*titles)], rows)


def _notes(tally: Tally, ranking: pd.DataFrame) -> list[str]:
    notes = [
        "Scores are Bradley-Terry log-odds: a lead of 1 wins 73% of the votes, and a lead of 2 "
        "wins 88%. The 95% intervals hold for these viewers on these loops.",
        "A place is settled by a stricter test than the interval, as several pairs are compared.",
        "Agreement is how often a metric favours the side that was chosen, and a coin gets 50%. "
        "Close pairs are shown most, so compare the metrics with each other and not with 100%.",
    ]
    decided = sum(answer.share != 0.5 for answer in tally.answers)
    if decided != len(tally.votes):
        notes.append(
            f"The metrics are judged on {count_of(decided, 'choice')}, out of "
            f"{count_of(len(tally.votes), 'vote')}. A viewer's repeated votes on one pair and "
            "scene are merged into one, which is left out if it favours neither side."
        )
    if ranking["score"].isna().any():
        notes.append(
            "A candidate has no score if no chain of votes joins it to the baseline, and then its "
            "place in the order means nothing."
        )
    crop, sequences = tally.results.runs[tally.run].request.crop, tally.results.originals
    if any(v.window[2:] != sequences[v.trial.scene.sequence].size(crop) for v in tally.votes):
        notes.append("Viewers saw a window of the large frames, while the metrics cover all of it.")
    return notes
