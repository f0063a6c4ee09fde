"""A result is scored only if it is in step: seeded trials of shifts, parities and rates."""

import re
import tracemalloc
from collections import namedtuple
from fractions import Fraction
from functools import cache

import cv2
import numpy as np
import pytest
import skimage.data

from anvil.errors import AnvilError
from anvil.video.clip import Clip, ClipInfo
from evaluation.sources.alignment import Comparison
from evaluation.sources.imported import check_clips

SIZE = 48, 32
SPEEDS = {"frozen": 0, "still": 0, "slow": 0.3, "fast": 5}
"""Pixels a frame. Still footage has a camera's grain, and frozen footage is one picture."""
RATES = [*range(3, 9), Fraction(5, 2)]
Case = namedtuple("Case", "footage count tool is_lossy seed")


class Held(Clip):
    def __init__(self, frames, fps=None):
        self.frames, self.info = frames, ClipInfo(len(frames), *SIZE, fps)

    def read(self, indices):
        return (self.frames[index] for index in indices)

    def identity(self, index):
        return str(index)


@cache
def photograph():
    return cv2.resize(skimage.data.astronaut(), (160, 160), interpolation=cv2.INTER_AREA)


def rounded(image):
    return np.clip(image, 0, 255).round().astype(np.uint8)


class Shoot:
    """A camera that can film any moment, and a tool that is given some of its frames."""

    def __init__(self, case):
        self.case, self.random = case, np.random.default_rng(case.seed)
        self.start = self.random.uniform(0, 100, 2)
        grain = 0 if case.footage == "frozen" else 1.5
        times = range(case.count)
        self.truth = [rounded(self.random.normal(self.view(t), grain)) for t in times]

    def view(self, time):
        x, y = self.start + SPEEDS[self.case.footage] * time * np.array([0.9, 0.37])
        placement = np.array([[1, 0, -x], [0, 1, -y]])
        return cv2.warpAffine(photograph(), placement, SIZE, borderMode=cv2.BORDER_WRAP) * 1.0

    def result(self, rate, first=0, stride=2):
        inputs, frames = self.truth[first::stride], []
        for index in range(int((len(inputs) - 1) * rate) + 1):
            whole, t = divmod(Fraction(index) / rate, 1)
            frame = inputs[whole] * 1.0
            if t:
                blend = float(1 - t) * frame + float(t) * inputs[whole + 1]
                right = self.view(first + stride * float(whole + t))
                frame = self.case.tool * right + (1 - self.case.tool) * blend
            frames.append(rounded(self.random.normal(frame, 0.7 * self.case.is_lossy)))
        return frames

    def verdict(self, frames, offset=0, fps=None):
        """Whether it is read as doubled, or why it is refused."""
        try:
            return check_clips(Held(self.truth, 48), Held(frames, fps), offset)[0]
        except AnvilError as error:
            return str(error)


def shifted(frames, shift):
    return [frames[0]] * shift + frames[max(-shift, 0) :]


def random_case(random, footage):
    count, tool = int(random.integers(33, 50)), float(random.choice([0, 0.5, 0.9]))
    return Case(footage, count, tool, bool(random.integers(2)), int(random.integers(1 << 30)))


def try_shift(case, shift):
    shoot = Shoot(case)
    can_show = case.footage != "frozen"  # one picture is in step at any shift
    doubled = shoot.result(2)
    for frames in doubled, doubled[1::2]:
        late, is_doubled = shifted(frames, shift), frames is doubled
        where = case, shift, is_doubled
        assert shoot.verdict(late, shift) is is_doubled, where
        # Without the inputs' grain, a still's frames are all alike too, and only its length tells.
        is_plain = can_show and (is_doubled or case.footage != "still")
        if shift and (is_plain or abs(shift) > 4):
            said = shoot.verdict(late)
            assert isinstance(said, str), where
            assert f"--offset {shift}." in said or not is_plain, (where, said)
    if can_show:
        odd = shifted(shoot.result(2, first=1), shift)
        for offset in 0, shift - 1:
            assert "odd frames" in str(shoot.verdict(odd, offset)), (case, shift, offset)


def try_rate(case, rate, shift, first):
    shoot, name = Shoot(case), f"{float(rate):g}x"
    where, frames = (case, rate, shift, first), shoot.result(rate, first)
    if case.footage == "frozen":  # only the length and the frame rate can tell
        assert name in str(shoot.verdict(frames, fps=float(24 * rate))), where
        return
    for offset in 0, shift:
        assert name in str(shoot.verdict(shifted(frames, shift), offset)), where
    if rate in range(3, 9):  # as long as the truth, from fewer of its frames
        restored = shifted(shoot.result(rate, first, stride=rate), shift)
        if case.footage != "fast" and case.is_lossy:  # noise blurs one high rate into another
            name = "x result"
        assert name in str(shoot.verdict(restored, shift - first)), (where, "restored")


def try_all(footage, seed):
    random = np.random.default_rng([seed, list(SPEEDS).index(footage)])
    for shift in range(-8, 9):
        try_shift(random_case(random, footage), shift)
    for rate in RATES:
        for first in 0, 1:
            try_rate(random_case(random, footage), rate, int(random.integers(-8, 9)), first)


@pytest.mark.parametrize("footage", SPEEDS)
def test_a_result_is_scored_if_and_only_if_it_is_in_step(footage):
    try_all(footage, 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 13))
@pytest.mark.parametrize("footage", SPEEDS)
def test_the_same_with_many_seeds(footage, seed):
    try_all(footage, seed)


@pytest.fixture(scope="module")
def long():
    shoot = Shoot(Case("slow", 301, 0.5, False, 1))
    return shoot, shoot.result(2)


@pytest.mark.parametrize("shift", [-100, 37, 400])
def test_a_shift_of_any_size_is_named(shift, long):
    shoot, frames = long
    assert f"--offset {shift}." in shoot.verdict(shifted(frames, shift))
    assert shoot.verdict(shifted(frames, shift), shift) is True


def test_a_slip_that_mends_itself_at_once_is_found(long):
    shoot, frames = long
    said = shoot.verdict(frames[:101] + frames[102:105] + frames[104:])
    assert re.search("frame 102 it has slipped.* dropped", said)


def test_interpolated_frames_must_be_in_step_as_well_as_the_inputs(long):
    shoot, frames = long
    late = [frames[max(i - 2, 1)] if i % 2 else frames[i] for i in range(len(frames))]
    assert "interpolated frames are out of step" in shoot.verdict(late)


def test_inputs_that_do_not_match_are_refused(long):
    shoot, frames = long
    moved = [np.roll(frame, 2, axis=0) for frame in frames]
    for result in moved, frames[:200] + moved[200:201] + frames[201:]:
        assert "should pass through do not match" in shoot.verdict(result)


def test_work_and_memory_grow_no_faster_than_the_clip(monkeypatch):
    rows, compared = Comparison._rows, []
    monkeypatch.setattr(
        Comparison, "_rows", lambda self, x: compared.append(len(x)) or rows(self, x)
    )

    def cost(count):
        frames = np.random.default_rng(0).integers(0, 255, (count, 12, 12, 3), np.uint8)
        compared.clear()
        tracemalloc.start()
        try:
            check_clips(Held(frames), Held(frames), 0)
            return np.array([sum(compared), tracemalloc.get_traced_memory()[1]])
        finally:
            tracemalloc.stop()

    assert (cost(2001) < 4.2 * cost(501)).all()
