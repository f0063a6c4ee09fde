"""Bradley-Terry scores with intervals. choix fits the model.

Note [Scale]: a difference of `d` between two scores means that the one is preferred with odds of
`exp(d)`. Only differences mean anything. A vote of "same" is half a win for each side.

Clearly different candidates give one-sided votes, for which the plain estimate is infinite and the
usual "estimate ± 2 standard errors" is wrong. So three things are done:

- Each compared pair gets up to half a win each way, as in Firth's correction of the bias.
- An interval holds the differences that the likelihood does not reject (its profile).
- If no chain of wins and ties leads from B to A, the votes set no upper limit to A's lead over B,
  and that end of the interval is infinite.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.csgraph import shortest_path
from scipy.special import expit, log_expit, ndtri

from anvil.images import Floats
from evaluation.records.vote import Scene, Vote

CONFIDENCE = 0.95
_LINK = 1e-3
"""Wins that join candidates which were never compared, so that there is one finite solution."""
_MOST_STEPS = 1000
_FARTHEST = 200


@dataclass(frozen=True)
class Answer:
    """All of one viewer's votes on one pair and scene. A repeat is no new evidence."""

    viewer: str
    scene: Scene
    pair: tuple[int, int]
    winners: list[int | None]

    @property
    def share(self) -> float:
        """The share of the pair's first candidate, from 0 to 1."""
        shares = [0.5 if winner is None else winner == self.pair[0] for winner in self.winners]
        return sum(shares) / len(shares)


def answers_in(votes: Iterable[Vote]) -> list[Answer]:
    """A viewer's name is compared without regard to case, and shown as it was first typed."""
    names: dict[str, str] = {}
    winners = defaultdict(list)
    for vote in votes:
        viewer = names.setdefault(vote.viewer.casefold(), vote.viewer)
        winners[viewer, *vote.trial.question].append(vote.winner)
    return [Answer(*question, own) for question, own in winners.items()]


def wins_of(answers: Iterable[Answer], candidates: list[int]) -> Floats:
    """Return how often each candidate (a row) was preferred to each other one."""
    position = {id: at for at, id in enumerate(candidates)}
    wins = np.zeros((len(candidates), len(candidates)))
    for answer in answers:
        if all(id in position for id in answer.pair):
            one, other = (position[id] for id in answer.pair)
            wins[one, other] += answer.share
            wins[other, one] += 1 - answer.share
    return wins


def fit(wins: Floats, tolerance: float = 1e-8) -> Floats:
    """Return the most likely scores. Chains of wins must lead from every candidate to all."""
    import choix  # it is slow to import, and most commands have no votes

    return choix.ilsr_pairwise_dense(wins, max_iter=_MOST_STEPS, tol=tolerance)


def information(wins: Floats, scores: Floats) -> Floats:
    """Return Fisher's information about the scores."""
    chances = expit(scores[:, None] - scores)
    return _laplacian((wins + wins.T) * chances * chances.T)


def gap_variances(information: Floats) -> Floats:
    """Return the variance of each difference of two scores."""
    covariance = np.linalg.pinv(information, hermitian=True)
    variances = np.diag(covariance)
    return variances[:, None] + variances - 2 * covariance


class Scale:
    """The scores of two or more candidates, by their positions in `wins`. See Note [Scale]."""

    def __init__(self, wins: Floats) -> None:
        counts = wins + wins.T
        leverage = counts * gap_variances(_laplacian(counts))
        self._wins = wins + leverage / 2 + _LINK * (1 - np.eye(len(wins)))
        self._leads_to = np.isfinite(shortest_path(wins > 0, unweighted=True))
        self._is_linked = np.isfinite(shortest_path(counts > 0, unweighted=True))
        self.scores = fit(self._wins)

    @cached_property
    def order(self) -> list[int]:
        """From the most preferred to the least."""
        return np.argsort(-self.scores.round(6), kind="stable").tolist()

    def gap(self, one: int, other: int) -> float:
        """Return the lead of one over the other, or NaN if no chain of votes joins them."""
        return self.scores[one] - self.scores[other] if self._is_linked[one, other] else np.nan

    def interval(self, one: int, other: int, confidence: float = CONFIDENCE) -> tuple[float, float]:
        """Return the limits of that lead. Either may be infinite."""
        if one == other or not self._is_linked[one, other]:
            return np.nan, np.nan
        return -self._most(other, one, confidence), self._most(one, other, confidence)

    def is_ahead(self, one: int, other: int, confidence: float = CONFIDENCE) -> bool:
        """Return whether the whole interval of that lead is above zero."""
        has_limit = self._leads_to[one, other] and self.gap(one, other) > 0
        return bool(has_limit and self._excess(0, one, other, confidence) > 0)

    def _most(self, one: int, other: int, confidence: float) -> float:
        if not self._leads_to[other, one]:
            return np.inf
        gap, step = self.gap(one, other), 2.0
        while self._excess(gap + step, one, other, confidence) < 0:
            if (step := 2 * step) > _FARTHEST:
                return np.inf
        return brentq(self._excess, gap, gap + step, (one, other, confidence), xtol=1e-4)

    def _excess(self, gap: float, one: int, other: int, confidence: float) -> float:
        """Above zero if the likelihood-ratio test rejects this gap."""
        loss = self._likelihood(self.scores) - self._best_with(gap, one, other)
        return np.sqrt(2 * max(loss, 0)) - ndtri((1 + confidence) / 2)

    def _best_with(self, gap: float, one: int, other: int) -> float:
        """Return the highest log-likelihood with two scores held this far apart, by Newton."""
        wins, scores = self._wins, self.scores.copy()
        scores[one] = scores[other] + gap
        free = np.delete(np.arange(len(scores)), [one, other])
        best = self._likelihood(scores)
        for _ in range(_MOST_STEPS if len(free) else 0):
            slope = (wins - (wins + wins.T) * expit(scores[:, None] - scores)).sum(axis=1)[free]
            step = np.zeros_like(scores)
            step[free] = np.linalg.solve(information(wins, scores)[np.ix_(free, free)], slope)
            if step[free] @ slope < 1e-9:
                break
            step /= max(np.abs(step).max() / 2, 1)
            while (reached := self._likelihood(scores + step)) < best:
                step /= 2
            scores, best = scores + step, reached
        return best

    def _likelihood(self, scores: Floats) -> float:
        return (self._wins * log_expit(scores[:, None] - scores)).sum()


def _laplacian(weights: Floats) -> Floats:
    return np.diag(weights.sum(axis=1)) - weights
