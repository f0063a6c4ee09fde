"""Simulated voters. No test holds a person's vote."""

from dataclasses import dataclass

import numpy as np

from evaluation.frames.remake import Frames
from evaluation.preferences.choosing import choose_trial
from evaluation.preferences.sitting import Sitting, begin_sitting
from evaluation.records.vote import Scene, Vote

SCENES = [Scene(sequence, 0, 24) for sequence in range(24)]
AHEAD = 2
"""The page holds this many pairs beside the one on show, and they are chosen without its vote."""


@dataclass
class Voter:
    """Votes as the Bradley-Terry model says, with "same" as half a win."""

    scores: dict[int, float]
    random: np.random.Generator
    ties: float = 0
    """The share of "same" between equal candidates. It falls as they grow apart."""
    memory: float = 0
    """The chance that a repeated pair simply gets its first answer again."""

    def __post_init__(self):
        self._winners = {}

    def choose(self, trial):
        if trial.question not in self._winners or self.random.random() >= self.memory:
            chance = 1 / (1 + np.exp(self.scores[trial.right] - self.scores[trial.left]))
            same, drawn = 2 * self.ties * min(chance, 1 - chance), self.random.random()
            side = trial.left if drawn < chance + same / 2 else trial.right
            self._winners[trial.question] = None if drawn < same else side
        return {trial.left: "left", trial.right: "right", None: "same"}[
            self._winners[trial.question]
        ]


def simulate(voter, count, scenes=SCENES):
    """Return that voter's votes on the pairs that the product chooses, without any frames."""
    votes, waiting, candidates = [], [], list(voter.scores)
    while len(votes) < count:
        while len(waiting) <= AHEAD and (
            trial := choose_trial(votes, waiting, "simulated", candidates, scenes, voter.random)
        ):
            waiting.append(trial)
        if not waiting:
            break
        trial, number = waiting.pop(0), len(votes)
        choice = voter.choose(trial)
        votes.append(Vote(f"{number:032x}", number, "simulated", trial, (0, 0, 16, 16), choice, 1))
    return votes


def sit(workspace, run, name="simulated", candidates=None):
    frames = Frames(workspace)
    chosen = candidates or [candidate.id for candidate in workspace.candidates(run)]
    return Sitting(frames, begin_sitting(frames, run, name, chosen), seed=0)


def cast(sitting, count, choose=lambda trial: "left" if trial.left > trial.right else "right"):
    """Vote up to `count` times, by default for the later candidate. Return what was shown."""
    shown = []
    while len(shown) < count and (showing := sitting.next()):
        sitting.vote(showing.id, choose(showing.trial), 1.5)
        shown.append(showing)
    return shown
