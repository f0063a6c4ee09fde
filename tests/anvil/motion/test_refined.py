"""The kinds of motion that refined prealignment once got wrong, on frames with a known truth."""

import pickle

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio as psnr

from anvil.methods import parse_method
from anvil.methods.baselines import blend
from anvil.motion.bars import inside_bars
from anvil.motion.prealign import PREALIGNMENTS
from anvil.motion.rivals import Rivals
from anvil.motion.vectors import motion_vectors
from anvil.video.scenes import Layer, render

SIZE = 256, 160


def shot(layers, t, size=SIZE):
    return render(layers, size, t - 0.5).clip(0, 255).round().astype(np.uint8)


def pan(velocity, size=SIZE, zoom=1):
    return Layer("coffee.png", (size[0] / 2, size[1] / 2), velocity, zoom)


def with_facade(t, velocity, period, left, size=SIZE):
    """A pan over a photograph with a grid of windows on it."""
    frame = shot([pan(velocity, size)], t, size).astype(float)
    y, x = np.mgrid[: size[1], : size[0]] - np.reshape(velocity[::-1], (2, 1, 1)) * (t - 0.5)
    grid = 128 + 45 * np.sin(2 * np.pi * x / period[0]) + 45 * np.sin(2 * np.pi * y / period[1])
    cover = np.clip(np.min([x - left, left + 80 - x, y - 30, 130 - y], 0) / 2, 0, 0.95)[..., None]
    return (frame * (1 - cover) + grid[..., None] * cover).round().astype(np.uint8)


def score(frame_at, t=0.5, name="refined", vectors=None):
    first, last = frame_at(0), frame_at(1)
    vectors = motion_vectors(first, last) if vectors is None else vectors
    return psnr(frame_at(t), blend(*PREALIGNMENTS[name](first, last, vectors)(t), t))


@pytest.mark.parametrize("t", [0.25, 0.5])
@pytest.mark.parametrize("period", [(3.7, 4.6), (4.4, 3.6), (5.1, 4.3)])
def test_a_fine_repeating_pattern_does_not_slip_by_a_period(period, t):
    def frame_at(t):
        return with_facade(t, (-1.4, 1.2), period, 80)

    assert score(frame_at, t) > score(frame_at, t, "centre")


def test_vectors_that_the_encoder_put_a_period_off_are_outvoted():
    def frame_at(t):
        return with_facade(t, (-2, 1), (6, 7), 190)

    vectors = motion_vectors(frame_at(0), frame_at(1))
    clean = score(frame_at, vectors=vectors)
    x, y = vectors[:, 2], vectors[:, 3]
    vectors[(x > 208) & (y > 48) & (y < 112), 4:6] = (2 - 6) * 4, -4
    assert score(frame_at, vectors=vectors) > clean - 1


@pytest.mark.parametrize("t", [0.25, 0.5, 0.75])
@pytest.mark.parametrize("keeps_vectors", [True, False])
def test_a_pan_beyond_the_encoders_search_is_found(keeps_vectors, t):
    """Without vectors, it is a pair that x264 took for a cut."""

    def frame_at(t):
        return shot([pan((-72, 8))], t)

    vectors = motion_vectors(frame_at(0), frame_at(1))
    assert score(frame_at, t, vectors=vectors if keeps_vectors else vectors[:0]) > 30


@pytest.mark.parametrize("t", [0.25, 0.5, 0.75])
def test_rivals_help_where_an_object_covers_its_background(t, monkeypatch):
    layers = [pan((-6, 0)), Layer("astronaut.png", (128, 80), (22, 4), 1, radii=(45, 40))]
    together = score(lambda t: shot(layers, t), t)
    monkeypatch.setattr(Rivals, "correction", lambda *_: np.zeros((2, 2, 3)))
    assert together > score(lambda t: shot(layers, t), t) + 0.3


@pytest.mark.parametrize("t", [0.25, 0.5])
def test_black_bars_stay_where_they_are_in_a_pan(t):
    def barred(t):
        frame = shot([pan((-30, 12))], t)
        frame[:20] = frame[-20:] = frame[:, -6:] = 0
        frame[:, -7] //= 2
        return frame

    assert score(barred, t) > 33


@pytest.mark.parametrize("seed", range(4))
def test_noise_does_not_set_a_faint_still_scene_moving(seed):
    random = np.random.default_rng(seed)
    scene = np.linspace(40, 80, SIZE[0])[:, None] + np.linspace(0, 25, SIZE[1])[:, None, None]
    first, last = random.normal(scene, 3, (2, *SIZE[::-1], 3)).round().astype(np.uint8)
    made = blend(*PREALIGNMENTS["refined"](first, last, np.zeros((0, 7), np.int32))(0.5))
    assert np.abs(made - scene).mean() < 1.05 * np.abs(blend(first, last) - scene).mean()


def test_the_dark_side_of_a_picture_is_no_bar():
    fading = np.tile(np.arange(160, dtype=np.uint8)[:, None, None], (1, 256, 3))
    assert fading[inside_bars(fading, fading)].shape == fading.shape


@pytest.mark.parametrize("size", [(1280, 720), (1300, 770)])
def test_the_settings_for_large_frames_follow_a_pan(size):
    layers = [pan((-21, 6), size, zoom=2.5)]
    assert score(lambda t: shot(layers, t, size), 0.25) > 40


def test_the_refined_mean_is_no_darker_than_its_inputs():
    first = np.arange(200, dtype=np.uint8).reshape(10, 20)
    means = {name: parse_method(name).blend for name in ("mv-blend", "mv-blend:refined")}
    assert means["mv-blend:refined"](first, first + 1, 0.5).mean() == first.mean() + 0.5
    assert means["mv-blend"](first, first + 1, 0.5).mean() == first.mean()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_a_still_picture_of_any_size_stays_as_it_is(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(2, [12, 90][seed % 2], 2)
    levels = 1 if seed < 4 else 256
    frame = random.integers(levels, size=(height, width, 3), dtype=np.uint8)
    aligner = PREALIGNMENTS["refined"](frame, frame, motion_vectors(frame, frame))
    for aligned in pickle.loads(pickle.dumps(aligner))(random.uniform()):
        assert np.array_equal(aligned, frame)
