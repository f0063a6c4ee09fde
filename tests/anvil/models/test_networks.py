"""The networks against the outputs of the published code."""

import zlib

import numpy as np
import pytest
import torch

from anvil.devices import CPU
from anvil.devices.torch_engine import TorchEngine
from anvil.images import to_tensor
from anvil.methods import NETWORKS, all_methods, parse_method
from anvil.methods.interpolator import Interpolator, network_program
from anvil.models.layers import warp
from anvil.models.networks import INPUTS
from anvil.motion.pair import Pair
from anvil.weights import has_starter, starter_weights, user_weights
from anvil.weights.loading import build_network, load_network
from evaluation.metrics.psnr import psnr
from tests import third_party_weights
from tests.golden import golden_arrays, golden_shapes
from tests.helpers import existing, pan

GOLDEN = {
    "anvil-s": ("anvil_s", 1.0),
    "anvil-m": ("anvil_m", 1.0),
    "rife": ("rife_hdv3", 1.1),
    "rife4": ("rife_v4", 1.0),
    "ifrnet": ("ifrnet", 1.3),
}
TOLERANCES = {"frame": 1e-4, "residual": 1e-4, "flow": 1e-3, "mask": 1e-3}


def formula_weight(key, shape, gain):
    u = 2 * np.random.default_rng(zlib.crc32(key.encode())).random(shape) - 1
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if key.endswith("running_var"):
        value = 1 + 0.5 * u
    elif key.endswith(("bias", "running_mean")):
        value = 0.1 * u
    elif key.endswith("beta"):
        value = 0.5 + 0.25 * u
    elif len(shape) == 1:
        value = 1 + 0.25 * u if ".bn" in key else 0.25 + 0.15 * u
    else:
        value = gain * u * np.sqrt(3 / np.prod(shape[1:]))
    if key in ("out_conv.weight", "decoder1.convblock.2.weight"):
        value = value / 8
    return torch.tensor(value, dtype=torch.float32)


def formula_checkpoint(name, folder):
    stem, gain = GOLDEN[name]
    shapes = golden_shapes(stem)
    torch.save({k: formula_weight(k, shape, gain) for k, shape in shapes.items()}, folder / "w.pt")
    return folder / "w.pt"


def assert_matches(network, checkpoint, golden):
    inputs = golden_arrays("inputs")
    program = network_program(network, user_weights(network, checkpoint))
    for engine in (CPU.open(program, "fp32"), TorchEngine(program, "cpu", "fp32")):
        for case in "ab":
            images = inputs[f"{case}_img0"], inputs[f"{case}_img1"]
            height, width = images[0].shape[:2]
            feed = {n: to_tensor(network.pad(x)) for n, x in zip(INPUTS, images, strict=True)}
            for name, output in engine.run(feed)[0].items():
                error = np.abs(output[0, :, :height, :width] - golden[f"{case}_{name}"]).max()
                assert error < TOLERANCES[name], (type(engine).__name__, case, name)


@pytest.mark.parametrize("name", GOLDEN)
def test_matches_the_published_code(name, tmp_path):
    golden = golden_arrays(GOLDEN[name][0])
    assert_matches(NETWORKS[name], formula_checkpoint(name, tmp_path), golden)


@pytest.mark.parametrize(
    ("name", "copy"),
    [("rife", third_party_weights.RIFE_HDV3), ("rife4", third_party_weights.RIFE_V4)],
)
def test_real_weights_match_the_published_code(name, copy):
    golden = golden_arrays(f"{GOLDEN[name][0]}_real")
    assert_matches(NETWORKS[name], existing(copy), golden)


def test_rife4_at_a_quarter_matches_the_published_code(tmp_path):
    method, inputs = parse_method("rife4").for_any_time(), golden_arrays("inputs")
    weights = user_weights(method.network, formula_checkpoint("rife4", tmp_path))
    interpolator = Interpolator(method, weights, "fp32", CPU)
    made = interpolator.make(Pair(inputs["b_img0"], inputs["b_img1"]), 0.25)
    assert np.abs(made.outputs["frame"] - golden_arrays("rife_v4")["b_t025_frame"]).max() < 1e-4
    assert interpolator.details["computed by"] == "Numba"


def test_ifrnet_at_a_quarter_matches_the_published_code(tmp_path):
    network, inputs = NETWORKS["ifrnet"], golden_arrays("inputs")
    model = load_network(network, formula_checkpoint("ifrnet", tmp_path)).for_inference()
    model.t = 0.25
    images = (torch.from_numpy(to_tensor(network.pad(inputs[f"b_img{i}"]))) for i in range(2))
    golden = golden_arrays("ifrnet")["b_t025_frame"]
    assert np.abs(model(*images)[0][0, :, :50, :70].numpy() - golden).max() < 1e-4


def test_anvils_frame_is_its_residual_over_the_mean(tmp_path):
    method = parse_method("anvil-s")
    unaligned = type(method)("unaligned", method.network)
    weights = user_weights(method.network, formula_checkpoint("anvil-s", tmp_path))
    inputs = golden_arrays("inputs")
    made = Interpolator(unaligned, weights, "fp32", CPU).make(
        Pair(inputs["b_img0"], inputs["b_img1"])
    )
    golden = golden_arrays("anvil_s")["b_frame"].transpose(1, 2, 0) * 255
    assert np.abs(made.frame - golden).max() < 0.53


@pytest.mark.parametrize(
    ("name", "parameters"),
    {
        "anvil-s": 854_771,
        "anvil-m": 2_664_851,
        "rife": 2_277_600,
        "rife4": 5_664_776,
        "ifrnet": 4_959_692,
    }.items(),
)
def test_has_the_published_number_of_parameters(name, parameters):
    assert sum(p.numel() for p in build_network(NETWORKS[name]).parameters()) == parameters


def test_folding_batch_norm_changes_nothing():
    network = NETWORKS["anvil-s"]
    model = load_network(network, starter_weights(network).path)
    inputs = torch.rand(2, 1, 3, 32, 48, generator=torch.Generator().manual_seed(0))
    before = model(*inputs)[0].detach()
    folded = model.for_inference()
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    assert (folded(*inputs)[0] - before).abs().max() < 1e-5


def test_warp_moves_by_whole_pixels_and_not_at_all_for_zero_flow():
    image = torch.rand(1, 3, 20, 30, generator=torch.Generator().manual_seed(0))
    flow = torch.zeros(1, 2, 20, 30)
    assert (warp(image, flow) - image).abs().max() < 1e-5
    flow[:, 0], flow[:, 1] = 3, -2
    assert (warp(image, flow)[..., 2:, :-3] - image[..., :-2, 3:]).abs().max() < 1e-5


def runnable_methods():
    return [m for m in all_methods() if m.network is None or has_starter(m.network)]


def interpolator(method):
    return Interpolator(method, method.network and starter_weights(method.network), "fp32", CPU)


@pytest.mark.parametrize("method", runnable_methods(), ids=lambda method: method.name)
def test_any_size_comes_back_and_red_stays_red(method):
    made_by, random = interpolator(method), np.random.default_rng(0)
    for width, height in [(11, 11), (64, 32), *random.integers(11, 150, (4, 2))]:
        red = np.full((height, width, 3), (220, 20, 20), np.uint8)
        frame = made_by.make(Pair(red, red)).frame
        assert (frame.shape, frame.dtype) == (red.shape, np.uint8)
        assert np.abs(frame.mean((0, 1)) - (220, 20, 20)).max() < 25


@pytest.mark.parametrize(
    "method",
    [
        m
        for m in runnable_methods()
        if m.name not in ("blend", "repeat") and m.prealignment != "none"
    ],
    ids=lambda method: method.name,
)
def test_every_method_beats_blending_on_a_pan(method):
    first, truth, last = pan(3, (192, 128), step=3)
    blended, made = (
        interpolator(one).make(Pair(first, last)).frame for one in (parse_method("blend"), method)
    )
    assert psnr(truth, made) > psnr(truth, blended) + 3


def test_padding_follows_each_networks_rule():
    image = pan(1, (50, 40))[0]
    rules = {"anvil-s": (16, "reflect"), "rife": (32, "constant"), "ifrnet": (16, "edge")}
    for name, (multiple, mode) in rules.items():
        padded = np.pad(image, ((0, -40 % multiple), (0, -50 % multiple), (0, 0)), mode)
        assert np.array_equal(NETWORKS[name].pad(image), padded)
        assert np.array_equal(NETWORKS[name].pad(padded), padded)


def test_the_baselines_round_as_the_published_ones_do():
    first, last = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)
    total = first.astype(int) + last
    assert np.array_equal(parse_method("blend").blend(first, last), np.round(total / 2))
    assert np.array_equal(parse_method("mv-blend").blend(first, last), total // 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["anvil-s", "anvil-m", "rife", "ifrnet"])
def test_1080p_comes_back_as_1080p(name):
    first, truth, last = pan(3, (1920, 1080))
    assert psnr(truth, interpolator(parse_method(name)).make(Pair(first, last)).frame) > 35
