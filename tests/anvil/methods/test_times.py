"""Frames at other times than the midpoint."""

import numpy as np
import pytest

from anvil.devices import CPU
from anvil.errors import AnvilError
from anvil.methods import parse_method
from anvil.methods.interpolator import Interpolator
from anvil.methods.made import BadFrameError, Made
from anvil.methods.times import by_halving, t_rule
from anvil.motion.pair import Pair
from anvil.motion.prealign import PREALIGNMENTS
from tests.helpers import mean_error, pan


def opened(name):
    return Interpolator(parse_method(name), None, "fp32", CPU)


def test_blend_weighs_the_inputs_by_time():
    pair = Pair(np.full((16, 16, 3), 40, np.uint8), np.full((16, 16, 3), 200, np.uint8))
    made = opened("blend").make_all([(pair, t) for t in (0, 0.25, 0.5, 0.9, 1)])
    assert [item.frame.mean() for item in made] == [40, 80, 120, 184, 200]


def test_each_blend_rounds_every_pair_of_levels_as_its_published_form_does():
    first, last = np.indices((256, 256), np.uint8)
    total = first.astype(int) + last
    assert np.array_equal(parse_method("blend").blend(first, last, 0.5), np.round(total / 2))
    assert np.array_equal(parse_method("mv-blend").blend(first, last, 0.5), total // 2)


@pytest.mark.parametrize("name", ["mv-blend:centre", "mv-blend:refined"])
def test_prealignment_moves_the_inputs_to_the_time_that_is_asked_for(name):
    frames = pan(5, (160, 96), step=2)
    pair, inside = Pair(frames[0], frames[4]), np.s_[:, 16:-16]
    for number in (1, 2, 3):
        made = opened(name).make(pair, number / 4).frame
        assert mean_error(made[inside], frames[number][inside]) < 1


def test_repeat_shows_the_earlier_frame_at_every_time():
    pair = Pair(*pan(2, (64, 48)))
    for made in opened("repeat").make_all([(pair, t) for t in (0.2, 0.5, 0.8)]):
        assert np.array_equal(made.frame, pair.first)


def test_motion_is_found_once_for_all_times(monkeypatch):
    fits, fit = [], PREALIGNMENTS["refined"]
    monkeypatch.setitem(PREALIGNMENTS, "refined", lambda *given: fits.append(1) or fit(*given))
    pair = Pair(*pan(2, (64, 48)))
    made = list(opened("mv-blend:refined").make_all([(pair, k / 8) for k in range(1, 8)]))
    assert (len(made), len(fits)) == (7, 1)


class Averaging:
    """A method for the midpoint alone, on flat frames whose level is their time."""

    def __init__(self, fails_at=None):
        self.made, self.fails_at = [], fails_at
        self.pair = Pair(np.zeros((1, 1, 3)), np.ones((1, 1, 3)))

    def __call__(self, pairs):
        for pair in pairs:
            frame = (pair.first + pair.last) / 2
            self.made.append(frame.mean())
            yield BadFrameError("NaN") if self.made[-1] == self.fails_at else Made(frame, time_ms=1)

    def at(self, times):
        return by_halving(self, [(self.pair, t) for t in times])


@pytest.mark.parametrize("factor", range(2, 33))
def test_halving_reaches_the_nearest_thirty_second_and_makes_no_frame_twice(factor):
    method, times = Averaging(), [k / factor for k in range(1, factor)]
    made = method.at(times)
    reached = [item.frame.mean() for item in made]
    assert reached == [min(np.arange(33) / 32, key=lambda s: abs(s - t)) for t in times]
    assert len(set(reached)) == len(times)
    assert len(set(method.made)) == len(method.made)
    assert sum(item.time_ms for item in made) == pytest.approx(len(method.made))
    for t, found in zip(times, reached, strict=True):
        rule = "direct" if t == 0.5 else "recursive" if t == found else "nearest"
        assert (t_rule(False, t), t_rule(True, t)) == (rule, "direct")
    if factor in (2, 4, 8, 16, 32):
        assert len(method.made) == len(times)


def test_a_bad_frame_spoils_only_those_that_are_made_from_it():
    made = Averaging(fails_at=0.25).at([k / 8 for k in range(1, 8)])
    assert [isinstance(item, Made) for item in made] == [False] * 3 + [True] * 4


def test_a_method_for_the_midpoint_halves():
    pair, method = Pair(*pan(2, (64, 48), step=8)), opened("minterpolate")
    middle = method.make(pair).frame
    assert np.array_equal(method.make(pair, 0.75).frame, method.make(Pair(middle, pair.last)).frame)


@pytest.mark.parametrize("t", [-0.1, 1.5, float("nan")])
def test_a_time_outside_the_span_is_refused(t):
    with pytest.raises(AnvilError, match="must be from 0 to 1"):
        opened("blend").make(Pair(*pan(2, (64, 48))), t)
