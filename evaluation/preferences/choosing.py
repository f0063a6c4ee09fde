"""Which pair a viewer is shown next.

Note [Choice of pairs]: a pair is drawn in proportion to the share of its difference's variance that
one more vote would remove. A vote with a foregone outcome removes little, so most go to neighbours
in the ranking, and two equal candidates cannot take them all. Favouring the pairs whose order is in
doubt would leave a chance lead unchallenged: between equal candidates, the 95% intervals then cover
only about 90% of the time.
"""

from collections import Counter
from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy.special import expit

from evaluation.preferences.scale import answers_in, fit, gap_variances, information, wins_of
from evaluation.records.vote import Scene, Trial, Vote

REPEAT_EVERY = 10
_REPEAT_GAP = 4
"""How many other pairs come between a pair and its repeat, if there are enough."""
_SCENES_AT_HAND = 3
"""A scene is drawn from the first few, so that loops which are made already get used again."""


def choose_trial(
    votes: list[Vote],
    waiting: list[Trial],
    viewer: str,
    candidates: list[int],
    scenes: list[Scene],
    random: np.random.Generator,
    is_useless: Callable[[Scene, tuple[int, int]], bool] = lambda _scene, _pair: False,
) -> Trial | None:
    """Return the trial to follow those that are `waiting`, or None if each has been shown twice.

    `votes` are everybody's, in order. `is_useless` says which pairs are not to be shown where.
    """
    own = [vote.trial for vote in votes if vote.viewer.casefold() == viewer.casefold()] + waiting
    shown = Counter(trial.question for trial in own)
    unseen = {
        pair: left
        for pair in combinations(sorted(candidates), 2)
        if (left := [s for s in scenes if not shown[s, pair] and not is_useless(s, pair)])
    }
    if not unseen or len(own) % REPEAT_EVERY == REPEAT_EVERY - 1:
        once = [
            trial
            for trial in own
            if shown[trial.question] == 1
            and trial.scene in scenes
            and set(trial.pair) <= set(candidates)
            and not is_useless(*trial.question)
        ]
        if once:
            earlier = once[random.integers(max(len(once) - _REPEAT_GAP, 1))]
            return Trial(earlier.scene, earlier.right, earlier.left)
    if not unseen:
        return None
    pairs = list(unseen)
    weights = _worth(votes, waiting, candidates, pairs)
    pair = pairs[random.choice(len(pairs), p=weights / weights.sum())]
    asked = Counter(vote.trial.scene for vote in votes if vote.trial.pair == pair)
    at_hand = sorted(unseen[pair], key=asked.__getitem__)[:_SCENES_AT_HAND]
    left, right = random.permutation(pair).tolist()
    return Trial(at_hand[random.integers(len(at_hand))], left, right)


def _worth(
    votes: list[Vote], waiting: list[Trial], candidates: list[int], pairs: list[tuple[int, int]]
) -> np.ndarray:
    count = len(candidates)
    # One imagined tie for each candidate, spread over the others, stands for knowing nothing.
    wins = wins_of(answers_in(votes), candidates) + (1 - np.eye(count)) / (2 * (count - 1))
    scores = fit(wins, tolerance=0.01)
    for trial in waiting:  # its vote will come, so it already counts against the variance
        wins[candidates.index(trial.left), candidates.index(trial.right)] += 1
    ones, others = np.array([list(map(candidates.index, pair)) for pair in pairs]).T
    variance = gap_variances(information(wins, scores))[ones, others]
    gap = scores[ones] - scores[others]
    gain = variance * expit(gap) * expit(-gap)
    return gain / (1 + gain)
