"""What the votes show, as exported tables. Users' scripts rely on the names of the columns."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from anvil.errors import AnvilError, unknown_name
from evaluation.analysis.levels import LEVELS, level_table
from evaluation.analysis.results import Results
from evaluation.preferences.scale import CONFIDENCE, Answer, Scale, answers_in, wins_of
from evaluation.records.vote import Choice, Scene, Vote
from evaluation.wording import first_few
from evaluation.workspace import Workspace


@dataclass(frozen=True)
class Tally:
    """The votes on one run."""

    workspace: Workspace
    results: Results
    run: int
    votes: list[Vote]
    wanted_baseline: int | None = None

    @cached_property
    def answers(self) -> list[Answer]:
        return answers_in(self.votes)

    @cached_property
    def candidates(self) -> list[int]:
        """Those that have been voted on."""
        return sorted({id for vote in self.votes for id in vote.trial.pair})

    @property
    def baseline(self) -> int:
        """The candidate whose score is 0: the one asked for, or else the first with votes."""
        if self.wanted_baseline is None:
            return self.candidates[0]
        # Of several runs, each takes its own candidate of that name.
        wanted, voted = (
            self.label(self.wanted_baseline),
            {self.label(i): i for i in self.candidates},
        )
        if wanted not in voted:
            names = first_few([f"'{label}'" for label in voted], 6)
            raise AnvilError(
                f"'{wanted}' has no votes in run {self.run}, so it cannot be the baseline. "
                f"Name one of {names}."
            )
        return voted[wanted]

    @cached_property
    def scale(self) -> Scale:
        return Scale(wins_of(self.answers, self.candidates))

    def label(self, candidate: int) -> str:
        return self.results.label_in_run(candidate)

    def caveat(self, candidate: int) -> str:
        """It names the candidate's kind of input if others in the ranking had another."""
        is_mixed = len(self.results.with_candidates(self.candidates).inputs) > 1
        kind = f"{self.results.candidates[candidate].input} inputs" if is_mixed else ""
        return ", ".join(filter(None, [self.results.caveat(candidate), kind]))


def tally_of(
    workspace: Workspace, results: Results, run_id: int, baseline: int | None = None
) -> Tally:
    """Count a run's votes among the candidates of `results`."""
    votes = workspace.votes.of_run(run_id)
    kept = [vote for vote in votes if all(id in results.candidates for id in vote.trial.pair)]
    return Tally(workspace, results, run_id, kept, baseline)


def votes_table(tally: Tally) -> pd.DataFrame:
    """Return one row per vote."""
    rows, asked = [], Counter[object]()
    for vote in tally.votes:
        trial, scene = vote.trial, vote.trial.scene
        sequence = tally.results.originals[scene.sequence]
        asked[question := (vote.viewer.casefold(), trial.question)] += 1
        cast = datetime.fromtimestamp(vote.created, UTC).isoformat(timespec="seconds")
        window = "{2}x{3}+{0}+{1}".format(*vote.window)
        shown = sequence.dataset, sequence.name, scene.first, scene.last, window
        sides = tally.label(trial.left), tally.label(trial.right)
        winner = "" if vote.winner is None else tally.label(vote.winner)
        answer = vote.choice, winner, asked[question] > 1, vote.seconds
        rows.append((tally.run, vote.id, cast, vote.viewer, *shown, *sides, *answer))
    where = "dataset sequence first_frame last_frame window"
    return _table(rows, f"run vote time viewer {where} left right choice winner repeat seconds")


def preferences_table(tally: Tally) -> pd.DataFrame:
    """Return one row per candidate, from the most preferred to the least."""
    rows = []
    order = tally.scale.order if tally.votes else []
    # An order is a claim about every pair, so each is tested at a share of the risk.
    strict = 1 - (1 - CONFIDENCE) / max(len(order) * (len(order) - 1) // 2, 1)
    for place, at in enumerate(order):
        scale, id, zero = tally.scale, tally.candidates[at], tally.candidates.index(tally.baseline)
        winners = [vote.winner for vote in tally.votes if id in vote.trial.pair]
        won, same = winners.count(id), winners.count(None)
        lead: tuple[Any, ...] = np.nan, np.nan, np.nan, None
        if below := order[place + 1 :]:
            is_settled = all(scale.is_ahead(at, lower, strict) for lower in below)
            lead = scale.gap(at, below[0]), *scale.interval(at, below[0]), is_settled
        who = tally.run, tally.label(id), tally.caveat(id)
        score = scale.gap(at, zero), *scale.interval(at, zero), tally.label(tally.baseline)
        rows.append((*who, *score, *lead, won, same, len(winners) - won - same))
    scores = "score score_low score_high baseline lead lead_low lead_high settled"
    table = _table(rows, f"run candidate caveat {scores} won same lost")
    return table.astype({"settled": "boolean"})


def predictions_table(tally: Tally) -> pd.DataFrame:
    """Return for each metric how often the candidate that it prefers was the viewer's choice."""
    from scipy.stats import binomtest  # it is slow to import

    decided = [answer for answer in tally.answers if answer.share != 0.5]
    questions = {(answer.scene, answer.pair) for answer in decided}
    leads = {question: _metric_leads(tally.workspace, *question) for question in questions}
    rows = []
    for metric in tally.results.metrics if tally.votes else []:
        signs = [
            np.sign(metric.sign * own[metric.column] * (answer.share - 0.5))
            for answer in decided
            if metric.column in (own := leads[answer.scene, answer.pair])
        ]
        right, wrong, level = (signs.count(sign) for sign in (1, -1, 0))
        share = low = high = np.nan
        if signs:  # a metric that sees no difference is as good as a coin
            share = (right + level / 2) / len(signs)
            fewest, most = right + level // 2, right + (level + 1) // 2
            low = binomtest(fewest, len(signs)).proportion_ci(CONFIDENCE).low
            high = binomtest(most, len(signs)).proportion_ci(CONFIDENCE).high
        rows.append((tally.run, metric.column, share, low, high, right, wrong, level))
    table = _table(rows, "run metric agreement agreement_low agreement_high agreed differed level")
    return table.sort_values("agreement", ascending=False, kind="stable", ignore_index=True)


def viewers_table(tally: Tally) -> pd.DataFrame:
    """Return one row per viewer, with the share of repeated pairs that were answered alike."""
    rows = []
    for viewer in dict.fromkeys(answer.viewer for answer in tally.answers):
        own = [answer.winners for answer in tally.answers if answer.viewer == viewer]
        alike = [later == winners[0] for winners in own for later in winners[1:]]
        choices = [v.choice for v in tally.votes if v.viewer.casefold() == viewer.casefold()]
        sides = map(choices.count, get_args(Choice))
        share = sum(alike) / len(alike) if alike else np.nan
        rows.append((tally.run, viewer, len(choices), *sides, len(alike), sum(alike), share))
    return _table(rows, "run viewer votes left right same repeats alike consistency")


def _metric_leads(workspace: Workspace, scene: Scene, pair: tuple[int, int]) -> dict[str, float]:
    """By metric, the mean of the first candidate minus the second, over the scene's scores."""
    sql = """SELECT json_extract(description, '$.column'), avg(one.value - other.value)
             FROM triplets
             JOIN metric_values AS one ON one.triplet = triplets.id AND one.candidate = ?
             JOIN metric_values AS other ON other.triplet = triplets.id AND other.candidate = ?
                  AND other.metric = one.metric
             JOIN metrics ON metrics.id = one.metric
             WHERE sequence = ? AND frame BETWEEN ? AND ? GROUP BY 1"""
    return dict(workspace.database.query(sql, *pair, scene.sequence, scene.first, scene.last))


def _table(rows: list[Any], columns: str) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns.split())


VOTE_LEVELS: dict[str, Callable[[Tally], pd.DataFrame]] = {
    "votes": votes_table,
    "preferences": preferences_table,
    "predictions": predictions_table,
    "viewers": viewers_table,
}


def any_level(
    workspace: Workspace, name: str, results: Results, baseline: int | None
) -> pd.DataFrame:
    """Return a level of the scores or of the votes. The votes of several runs are not pooled."""
    if name in LEVELS:
        return level_table(name, results, baseline)
    if name not in VOTE_LEVELS:
        raise unknown_name("level", name, [*LEVELS, *VOTE_LEVELS])
    tables = [VOTE_LEVELS[name](tally_of(workspace, results, id, baseline)) for id in results.runs]
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
