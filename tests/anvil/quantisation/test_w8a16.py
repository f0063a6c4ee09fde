"""W8A16 against a plain torch version of its rules, and on each NPU against the CPU."""

import numpy as np
import pytest
import torch

from anvil.devices import CPU, describe_device, placement
from anvil.graphs.program import Program, Samples
from anvil.methods import NETWORKS
from anvil.motion.pair import Pair
from anvil.quantisation.calibration import Calibration
from anvil.quantisation.int8 import Grid
from evaluation import AnvilError
from evaluation.metrics.psnr import psnr
from tests.anvil.devices.test_simulators import needs_extras
from tests.anvil.quantisation.test_precisions import Single, interpolator
from tests.helpers import pan

PANS = Calibration("two small pans", "", 2, lambda: (Pair(*pan(2, (64, 64), n)) for n in (1, 6)))


def rounded(values, bits):
    """Onto evenly spaced levels from the lowest value to the highest, one of which is zero."""
    low, high, top = min(values.min().item(), 0), max(values.max().item(), 0), 2**bits - 1
    step = (high - low) / top
    zero = round(-low / step)
    return (((values / step).round() + zero).clamp(0, top) - zero) * step, step


def error_in_steps(layer, image, precision, expected, step):
    feed = {"image": image.numpy()}
    program = Program(f"{layer} {image.sum()}", lambda: Single(layer), ("image",), ("out",))
    engine = CPU.open(program, precision, Samples(program.key, 1, lambda: iter([feed])))
    return np.abs(engine.run(feed)[0]["out"] - expected.numpy()) / step


@pytest.mark.parametrize("seed", range(3))
def test_convolutions_have_8_bit_kernels_and_16_bit_results(seed):
    torch.manual_seed(seed)
    layer = torch.nn.Conv2d(3, 8, 3).requires_grad_(False)
    image = torch.randint(256, (1, 3, 24, 24)) / 255
    steps = layer.weight.double().abs().amax((1, 2, 3), keepdim=True) / 127
    kernel = (layer.weight / steps).round() * steps
    _, step = rounded(layer(image), 16)
    low, high = layer(image).min(), layer(image).max()  # the ranges are those of FP32
    result = torch.conv2d(image.double(), kernel, layer.bias.double()).clamp(low, high)
    expected = (result / step).round() * step

    errors = error_in_steps(layer, image, "w8a16:minmax", expected, step)
    assert errors.max() < 1.01  # a near tie may go either way
    assert (errors < 0.01).mean() > 0.97
    assert np.median((layer(image) - expected).abs() / step) > 10  # so FP32 would not pass
    assert np.median(error_in_steps(layer, image, "int8:minmax", expected, step)) > 30


def test_a_matrix_product_is_not_fused_into_8_bits():
    torch.manual_seed(0)
    layer = torch.nn.Linear(192, 192, bias=False).requires_grad_(False)
    image = torch.randint(256, (1, 3, 8, 192)) / 255
    _, step = rounded(layer(image), 16)
    result = image.double() @ rounded(layer.weight.double(), 8)[0].T
    expected = result.clamp(layer(image).min(), layer(image).max())
    assert error_in_steps(layer, image, "w8a16:minmax", expected, step).max() < 0.55


def test_pixels_pass_unchanged():
    levels = Grid.covering(0, 1, 16).levels(np.arange(256, dtype=np.float32) / 255)
    assert levels.tolist() == [257 * level for level in range(256)]


@pytest.mark.parametrize("name", ["anvil-s", "rife"])
def test_it_is_nearer_to_fp32_than_int8_is_and_has_no_time_on_the_cpu(name):
    pair = Pair(*pan(2, (64, 64), 3))
    exact, narrow, wide = (
        interpolator(name, precision, PANS).make(pair) for precision in ("fp32", "int8", "w8a16")
    )
    assert psnr(exact.frame, narrow.frame) + 2 < psnr(exact.frame, wide.frame) < 100
    assert wide.time_ms is None
    assert wide.clipped < 0.005


def test_every_scheme_is_named_as_emulated_on_the_cpu():
    for precision in ("w8a16", "w8a16:calm", "w8a16:only-conv", "w8a16:rife-keep-3"):
        arithmetic = CPU.arithmetic(precision)
        assert (arithmetic.qualifier, arithmetic.is_timed) == ("emulated", False)
        assert "W8A16" in arithmetic.label


def test_a_tame_calibration_shows_as_clipping():
    tame = Calibration("tame", "", 1, lambda: iter([Pair(*pan(2, (128, 96), 1, "coffee"))]))
    assert interpolator("rife", "w8a16", tame).make(Pair(*pan(2, (192, 128), 10))).clipped > 0.1


def test_each_device_takes_it_or_says_why_not():
    network = NETWORKS["anvil-s"]
    assert placement(describe_device("cuda"), "w8a16", network).name == "cpu"
    assert placement(describe_device("htp-sim", "SM7475"), "w8a16", network).name == "htp-sim"
    with pytest.raises(AnvilError, match=r"apu cannot run anvil-s in w8a16: .* NNAPI"):
        placement(describe_device("apu"), "w8a16", network)
    with pytest.raises(AnvilError, match="leaves layers in FP32"):
        placement(describe_device("htp"), "w8a16:only-conv", network)


@needs_extras
@pytest.mark.parametrize(
    ("name", "device", "precision"),
    [
        ("anvil-s", "htp-sim", "w8a16"),
        pytest.param("anvil-s", "htp-sim", "w8a16:anvil-s-keep-1-2", marks=pytest.mark.slow),
        pytest.param("anvil-s", "apu-sim", "w8a16", marks=pytest.mark.slow),
        pytest.param("rife", "htp-sim", "w8a16", marks=pytest.mark.slow),
    ],
)
def test_a_simulator_is_nearer_to_the_cpu_s_w8a16_than_int8_is(name, device, precision):
    pair, watched = Pair(*pan(2, (64, 64), 3)), NETWORKS[name].watched
    simulated = interpolator(name, precision, PANS, describe_device(device))
    ours, narrow = (interpolator(name, p, PANS).make(pair).outputs for p in (precision, "int8"))
    theirs = simulated.make(pair).outputs
    gap, int8_gap = (np.abs(x[watched] - ours[watched]).mean() for x in (theirs, narrow))
    assert 0 < gap < int8_gap / 4
    assert "int16 NHWC" in simulated.details["inputs and outputs"][0] or "keep" in precision
