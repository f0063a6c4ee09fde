"""Scores, intervals and the choice of pairs. All votes come from simulated voters."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import binom, chi2

from evaluation.preferences.choosing import choose_trial
from evaluation.preferences.scale import Scale, answers_in, wins_of
from tests.voters import SCENES, Voter, simulate

CLEARLY_DIFFERENT = [0, 2.2, 4.4, 6.6]
"""Each is preferred to the one below it nine times in ten."""
CASES = {
    "equal": ([0, 0, 0, 0], {}),
    "close": ([0, 0.5, 1, 1.5], {}),
    "clearly different": (CLEARLY_DIFFERENT, {}),
    "ties and remembered repeats": ([0, 1, 2, 3], {"ties": 0.4, "memory": 1}),
    "one-sided": ([0, 9, 9.5, 18], {}),
}


def simulated(truth, seed, count=60, **habits):
    """Return the true scores in a shuffled order, and the scale that the votes give."""
    random = np.random.default_rng(seed)
    truth = random.permutation(truth)
    votes = simulate(Voter(dict(enumerate(truth)), random, **habits), count)
    return truth, Scale(wins_of(answers_in(votes), list(range(len(truth)))))


def covered(truth, scale):
    for one, other in combinations(range(len(truth)), 2):
        low, high = scale.interval(one, other)
        yield low <= truth[one] - truth[other] <= high


@pytest.mark.parametrize("seed", range(3))
def test_scores_and_limits_are_those_of_a_general_optimiser(seed):
    wins = np.random.default_rng(seed).integers(1, 12, (4, 4)) * (1 - np.eye(4))
    wins = np.triu(wins) + np.tril(12 - wins.T, -1)
    # Twelve votes on each of six pairs have a leverage of a half each.
    corrected = wins + 0.25 * (1 - np.eye(4))

    def loss(scores):
        return (corrected * np.log1p(np.exp(scores - scores[:, None]))).sum()

    best, scale = minimize(lambda rest: loss(np.r_[0, rest]), np.zeros(3)), Scale(wins)
    assert [scale.gap(one, 0) for one in (1, 2, 3)] == pytest.approx(best.x, abs=2e-3)
    for limit in scale.interval(1, 0):
        held = minimize(lambda rest, gap: loss(np.r_[0, gap, rest]), np.zeros(2), (limit,))
        assert 2 * (held.fun - best.fun) == pytest.approx(chi2.ppf(0.95, 1), abs=0.01)


def test_one_sided_votes_give_only_a_lower_limit_and_strangers_no_score():
    wins = np.zeros((4, 4))
    wins[0, 1], wins[2, 3] = 10, 3
    scale = Scale(wins)
    low, high = scale.interval(0, 1)
    assert 0 < low < scale.gap(0, 1) < high == np.inf
    assert scale.is_ahead(0, 1)
    assert not scale.is_ahead(2, 3)  # a coin does that one time in four
    assert np.isnan(scale.gap(0, 2))
    assert not scale.is_ahead(0, 3)


@pytest.mark.parametrize("seed", range(20))
def test_any_votes_give_an_interval_around_the_score(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 9)
    wins = random.choice([0, 0, 0, 0.5, 1, 40, 900], (count, count)) * (1 - np.eye(count))
    wins[0, 1] += 1
    scale = Scale(wins)
    low, high = scale.interval(0, 1)
    assert low < scale.gap(0, 1) < high
    assert scale.interval(1, 0) == pytest.approx((-high, -low))


def test_a_repeat_is_no_new_evidence():
    votes = simulate(Voter({0: 0, 1: 1}, np.random.default_rng(0)), 9)
    again = [replace(vote, viewer="SIMULATED") for vote in votes]
    other = [replace(vote, viewer="another") for vote in votes]
    once = wins_of(answers_in(votes), [0, 1])
    assert np.array_equal(wins_of(answers_in(votes + again), [0, 1]), once)
    assert np.array_equal(wins_of(answers_in(votes + other), [0, 1]), 2 * once)


@pytest.mark.parametrize("tests", [20, pytest.param(100, marks=pytest.mark.slow)])
def test_sixty_votes_rank_four_clearly_different_candidates(tests):
    outcomes = [simulated(CLEARLY_DIFFERENT, seed, ties=0.2) for seed in range(tests)]
    right = [scale.order == np.argsort(-truth).tolist() for truth, scale in outcomes]
    assert np.mean(right) >= 0.95


@pytest.mark.parametrize(
    ("case", "tests"),
    [
        *((case, 8) for case in CASES),
        # Equal candidates are where a greedy choice of pairs goes wrong, by a few points.
        pytest.param("equal", 200, marks=pytest.mark.slow),
        pytest.param("ties and remembered repeats", 50, marks=pytest.mark.slow),
    ],
)
def test_intervals_cover_at_their_rate_under_our_choice_of_pairs(case, tests):
    truth, habits = CASES[case]
    hits = [hit for seed in range(tests) for hit in covered(*simulated(truth, seed, **habits))]
    # The six intervals of one test are worth about three independent ones.
    assert np.mean(hits) >= binom.ppf(0.005, 3 * tests, 0.95) / (3 * tests)


def test_votes_go_to_neighbours_with_sides_shuffled_and_every_tenth_repeated():
    voter = Voter(dict(enumerate(CLEARLY_DIFFERENT)), np.random.default_rng(0))
    trials = [vote.trial for vote in simulate(voter, 60)]
    assert sum(abs(trial.left - trial.right) == 1 for trial in trials) > 40  # by chance, 30
    assert 20 < sum(trial.left > trial.right for trial in trials) < 40
    questions = [trial.question for trial in trials]
    repeats = [at for at, question in enumerate(questions) if question in questions[:at]]
    assert repeats == [9, 19, 29, 39, 49, 59]
    for at in repeats:
        first = questions.index(questions[at])
        assert at - first > 4
        assert trials[first].left == trials[at].right


def test_a_short_clip_ends_when_each_pair_has_been_shown_twice():
    voter = Voter({0: 0, 1: 1, 2: 2}, np.random.default_rng(0))
    votes = simulate(voter, 60, SCENES[:1])
    assert list(Counter(vote.trial.pair for vote in votes).values()) == [2, 2, 2]
    assert choose_trial(votes, [], "another", [0, 1, 2], SCENES[:1], voter.random)
