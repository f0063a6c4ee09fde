"""Texture and occlusion, on scenes in which the answer is planted."""

from itertools import pairwise

import numpy as np
import pytest
from skimage import data

from anvil.video.clip import ClipInfo
from evaluation.protocol.content import texture
from evaluation.protocol.flags import screen_span
from tests.helpers import pan

WIDTH, HEIGHT, SIDE = 320, 192, 96


def seen(frames):
    return screen_span(frames, ClipInfo(WIDTH, HEIGHT, len(frames), None), 0)


def crossing(step, count=3):
    """A square of gravel crosses still grass. It covers and uncovers `step` columns a frame."""
    frames = np.repeat(data.grass()[None, :HEIGHT, :WIDTH], count, 0)
    for at, frame in enumerate(frames):
        frame[48 : 48 + SIDE, 100 + at * step :][:, :SIDE] = data.gravel()[:SIDE, :SIDE]
    return [np.dstack([frame] * 3) for frame in frames]


def test_texture_is_the_mean_step_between_neighbours():
    stripes = np.zeros((48, 64, 3), np.uint8)
    assert texture(stripes) == 0
    stripes[:, ::2] = 40
    assert texture(stripes) == texture(stripes.transpose(1, 0, 2).copy()) == 20
    grey = np.random.default_rng(0).integers(0, 256, (31, 45))
    expected = np.mean([np.abs(np.diff(grey, axis=axis)).mean() for axis in (0, 1)])
    assert texture(np.dstack([grey.astype(np.uint8)] * 3)) == pytest.approx(expected)


def test_occlusion_rises_with_the_planted_area_and_stays_below_it():
    steps = 0, 2, 4, 8, 12
    found = [seen(crossing(step)).occlusion for step in steps]
    assert all(less < more for less, more in pairwise(found))
    for step, share in zip(steps, found, strict=True):
        planted = 2 * step * SIDE / (WIDTH * HEIGHT)
        assert planted / 5 <= share <= planted


def test_a_longer_span_hides_more():
    assert seen(crossing(4, 5)).occlusion == pytest.approx(2 * seen(crossing(4)).occlusion, rel=0.3)


def test_neither_a_pan_nor_noise_is_an_occlusion():
    assert seen(pan(3, (WIDTH, HEIGHT), 10)).occlusion < 0.001
    noise = np.random.default_rng(0).normal(0, 10, (3, HEIGHT, WIDTH, 3))
    noisy = np.clip(pan(3, (WIDTH, HEIGHT), 0) + noise, 0, 255).astype(np.uint8)
    assert seen(list(noisy)).occlusion < 0.001
