"""Flicker is our own measure, so it is tested by what it must and must not respond to."""

from itertools import islice

import av
import cv2
import numpy as np
import pytest

from anvil.devices import CPU
from evaluation.metrics.flicker import FLICKER
from tests.helpers import pan, shared
from tests.plain_metrics import span_of

SIZE = 160, 128
PATCH = slice(20, 70), slice(40, 100)


def footage(factor, photograph="astronaut"):
    """Its contrast is halved, so that no planted brightness is clipped."""
    return [frame // 2 + 64 for frame in pan(factor + 1, SIZE, 2, photograph)]


def flicker(truths, made):
    return np.mean(FLICKER.measure(CPU)(span_of(truths))(made))


def brighter(frame, levels):
    return np.clip(frame.astype(int) + levels, 0, 255).astype(np.uint8)


def softer(frame, sixteenths):
    share = sixteenths / 16
    return cv2.addWeighted(frame, 1 - share, cv2.GaussianBlur(frame, (0, 0), 2), share, 0)


def shifted(frame, x, y):
    move = np.float32([[1, 0, x], [0, 1, y]])
    return cv2.warpAffine(frame, move, frame.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def planted(frames, change, amount, in_ends=False, area=...):
    result = [frame.copy() for frame in frames]
    for at in (0, -1) if in_ends else range(1, len(frames) - 1):
        result[at][area] = change(frames[at], amount)[area]
    return result


@pytest.mark.parametrize("factor", [2, 4])
@pytest.mark.parametrize("in_ends", [False, True], ids=["made", "passed through"])
@pytest.mark.parametrize("area", [..., PATCH], ids=["global", "local"])
@pytest.mark.parametrize("change", [brighter, softer])
def test_it_rises_steadily_with_planted_pulsing(change, area, in_ends, factor):
    truths = footage(factor)
    values = [flicker(truths, planted(truths, change, x, in_ends, area)) for x in (0, 2, 4, 8, 16)]
    assert values[0] == 0
    assert values[1] > 0
    ratios = np.divide(values[2:], values[1:-1])
    assert ratios.min() > 1.5
    assert ratios.max() < 2.7


@pytest.mark.parametrize("factor", [2, 4])
@pytest.mark.parametrize("levels", [8, -8])
def test_a_pulse_of_brightness_scores_its_levels(levels, factor):
    truths = footage(factor)
    taking_turns = [brighter(x, levels * (at % 2)) for at, x in enumerate(truths)]
    unlike_ends = [brighter(truths[0], levels), *truths[1:-1], brighter(truths[-1], -levels)]
    judge = FLICKER.measure(CPU)(span_of(truths))
    assert judge(planted(truths, brighter, levels)) == pytest.approx([8] * (factor - 1), abs=0.5)
    assert judge(taking_turns) == pytest.approx([8, 0, 8][: factor - 1], abs=0.5)
    assert judge(unlike_ends)[factor // 2 - 1] == pytest.approx(8, abs=0.5)


@pytest.mark.parametrize("factor", [2, 4])
@pytest.mark.parametrize("photograph", ["astronaut", "coffee", "chelsea"])
def test_a_mere_shift_is_near_zero(photograph, factor):
    truths, random = footage(factor, photograph), np.random.default_rng(factor)
    for x, y in random.integers(-4, 5, (4, 2)):
        moved = [shifted(frame, x, y) for frame in truths]
        assert flicker(truths, moved) < 0.3
        assert flicker(truths, [truths[0], *moved[1:-1], truths[-1]]) < 0.3
    assert flicker(truths, [truths[0]] * factor + truths[-1:]) < 0.3  # judder, but no pulsing


@pytest.mark.parametrize("factor", [2, 4])
@pytest.mark.parametrize("change", [brighter, softer])
def test_a_steady_fault_and_the_truths_own_pulsing_do_not_count(change, factor):
    steady = footage(factor)
    pulsing = planted(steady, change, 8)
    assert flicker(steady, [change(x, 8) for x in steady]) < flicker(steady, pulsing) / 20
    assert flicker(pulsing, pulsing) == 0
    assert flicker(pulsing, steady) < 0.1
    assert flicker(pulsing, planted(steady, change, 16)) > 0.8 * flicker(steady, pulsing)


def test_the_map_finds_a_local_pulse():
    truths = footage(2)
    found = FLICKER.error_map.draw(truths, planted(truths, brighter, 8, area=PATCH), 1)
    assert found[35:55, 55:85].mean() == pytest.approx(8, abs=0.5)
    assert found[95:].max() < 0.3


@pytest.mark.parametrize("size", [(11, 11), (11, 900), (2000, 12), (49, 47)])
def test_any_shape_of_frame(size):
    truths = [frame // 2 for frame in pan(3, size, step=0)]
    assert flicker(truths, planted(truths, brighter, 8)) == pytest.approx(8, abs=0.5)


@pytest.mark.parametrize("name", ["foreman_cif", "football_cif", "mobile_cif", "stefan_sif"])
def test_on_real_footage_a_pulse_stands_far_above_a_shift(name):
    with av.open(str(shared(f"data/xiph/{name}.mp4"))) as file:
        truths = [x.to_ndarray(format="rgb24") for x in islice(file.decode(video=0), 10, 13)]
    assert flicker(truths, [truths[0], shifted(truths[1], 4, 2), truths[2]]) < 0.5
    assert flicker(truths, planted(truths, brighter, 8)) > 6.5
    assert flicker(truths, planted(truths, softer, 8)) > 2
