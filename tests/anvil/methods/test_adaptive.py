"""The variant that skips the network where the aligned frames agree."""

import numpy as np
import pytest

from anvil.devices import CPU
from anvil.methods import parse_method
from anvil.methods.adaptive import cut_out, disagreeing_tiles, put_together
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from anvil.weights import starter_weights
from evaluation import evaluate
from tests.helpers import mean_error, pan, write_video

SIZE = 450, 330


def make(name, pair):
    method = parse_method(name)
    return Interpolator(method, starter_weights(method.network), "fp32", CPU).make(pair)


@pytest.mark.parametrize("seed", range(20))
def test_tiles_have_one_size_and_put_a_disagreeing_pixel_back_in_its_place(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(11, 500), random.integers(400, 900)
    padded = height + -height % 16, width + -width % 16
    first = np.zeros((height, width, 3), np.uint8)
    last = first.copy()
    columns = slice(-60, None) if seed % 2 else slice(60)
    last[:, columns] = 255
    tiles = disagreeing_tiles(first, last, padded)
    tensor = random.random((1, 3, *padded), np.float32)
    parts = [cut_out({"x": tensor}, tile)["x"] for tile in tiles]
    assert len({part.shape for part in parts}) == 1
    whole = put_together(parts, tiles, tensor.shape)[0, :, :height, :width]
    assert np.array_equal(whole[..., columns], tensor[0, :, :height, :width][..., columns])
    assert not whole[..., 200:-200].any()


def test_a_still_pair_needs_no_network_and_a_noisy_one_all_of_it():
    (still,) = pan(1, SIZE)
    made = make("anvil-s:adaptive", Pair(still, still))
    assert made.skipped == 1
    assert made.time_ms == 0
    assert mean_error(made.frame, still) < 0.2
    noisy = Pair(still, np.random.default_rng(0).integers(0, 256, still.shape, np.uint8))
    made = make("anvil-s:adaptive", noisy)
    assert made.skipped == 0
    assert np.array_equal(made.frame, make("anvil-s:refined", noisy).frame)


def test_where_frames_disagree_it_gives_what_the_whole_network_gives():
    (first,) = pan(1, SIZE)
    last, patch = first.copy(), np.s_[140:190, 200:250]
    last[patch] = pan(1, (50, 50), photograph="coffee")[0]
    pair = Pair(first, last)
    made, whole = make("anvil-s:adaptive", pair), make("anvil-s:refined", pair).frame
    aligned = pair.prepared("refined")
    mean = np.mean([aligned.first, aligned.last], 0)
    assert 0.3 < made.skipped < 1
    assert mean_error(made.frame[patch], whole[patch]) < mean_error(mean[patch], whole[patch]) / 3


def test_it_is_scored_like_any_method(tmp_path):
    clip = write_video(tmp_path / "pan.mkv", pan(3, SIZE))
    run = evaluate(clip, methods="blend,anvil-s:adaptive", metrics="psnr", weights="starter")
    blend, adaptive = run.frames["psnr"]
    assert adaptive > blend + 5
