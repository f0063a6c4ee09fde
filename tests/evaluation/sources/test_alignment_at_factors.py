"""The seeded trials of alignment, at other factors than 2."""

import re

import numpy as np
import pytest

from anvil.errors import AnvilError
from evaluation.sources.imported import check_clips
from tests.evaluation.sources.test_alignment import Case, Held, Shoot, shifted


def verdict(shoot, frames, factor, offset=0):
    try:
        return check_clips(Held(shoot.truth), Held(frames), offset, factor)[0]
    except AnvilError as error:
        return str(error)


def made_only(frames, factor):
    return [frame for number, frame in enumerate(frames) if number % factor]


def try_factor(factor, footage, seed):
    random = np.random.default_rng([seed, factor])
    count, tool = 8 * factor + int(random.integers(1, factor + 1)), random.choice([0, 0.5, 0.9])
    case = Case(footage, count, float(tool), bool(random.integers(2)), seed)
    shoot, shift = Shoot(case), int(random.choice([-2, -1, 1, 2]))
    whole = shoot.result(factor, stride=factor)

    def says(pattern, frames):
        said = verdict(shoot, frames, factor)
        assert re.search(pattern, str(said)), (case, factor, shift, said)

    for frames in whole, made_only(whole, factor):
        is_whole = frames is whole
        assert verdict(shoot, frames, factor) is is_whole, (case, factor)
        assert verdict(shoot, shifted(frames, shift), factor, shift) is is_whole, (case, factor)
        if footage in ("slow", "fast"):
            says(f"--offset {shift}\\.", shifted(frames, shift))
            says("slipped", frames[: len(frames) // 2] + frames[len(frames) // 2 + 1 :])
    if footage in ("slow", "fast"):
        says("hidden frames", shoot.result(factor, first=1, stride=factor))
        says("--factor 2", shoot.result(2))
        says("a tool's input", shoot.truth[::factor])
        turned = [n - n % factor + -n % factor for n in range(len(whole))]
        says("reverse order", [whole[number] for number in turned])
        repeated = [whole[number - number % factor] for number in range(len(whole))]
        says("True", repeated)


@pytest.mark.parametrize(
    ("factor", "footage"), [(3, "fast"), (4, "slow"), (4, "frozen"), (5, "slow"), (8, "still")]
)
def test_a_result_is_scored_if_and_only_if_it_is_in_step(factor, footage):
    try_factor(factor, footage, 0)


@pytest.mark.slow
@pytest.mark.parametrize("factor", [3, 4, 6, 8])
@pytest.mark.parametrize("footage", ["slow", "fast"])
def test_the_same_with_other_seeds(factor, footage):
    for seed in range(1, 9):
        try_factor(factor, footage, seed)
