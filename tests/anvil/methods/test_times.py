"""Frames at other times than the midpoint."""

import numpy as np
import pytest

from anvil.devices import CPU
from anvil.errors import AnvilError
from anvil.methods import all_methods, parse_method
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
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


@pytest.mark.parametrize("method", all_methods(), ids=lambda method: method.name)
def test_a_method_makes_another_time_only_if_it_says_so(method):
    pair = Pair(*pan(2, (64, 48)))
    if method.makes_any_time:
        assert opened(method.name).make(pair, 0.25).frame.shape == (48, 64, 3)
    else:
        with pytest.raises(AnvilError, match=f"{method.name} can make only the middle frame"):
            opened(method.name).make(pair, 0.25)


@pytest.mark.parametrize("t", [-0.1, 1.5, float("nan")])
def test_a_time_outside_the_span_is_refused(t):
    with pytest.raises(AnvilError, match="must be from 0 to 1"):
        opened("blend").make(Pair(*pan(2, (64, 48))), t)
