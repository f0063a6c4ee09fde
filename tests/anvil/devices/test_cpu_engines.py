"""ncnn's translation of a graph against ONNX Runtime on the graph itself."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from anvil.devices import CPU
from anvil.devices.cpu import engines
from anvil.devices.cpu.engines import OnnxEngine
from anvil.devices.cpu.ncnn import lowering, segments
from anvil.devices.cpu.ncnn.kernels import transposed_as_plain
from anvil.devices.cpu.ncnn.lowering import lower
from anvil.graphs.export import disabled_optimizers, sized_graph
from anvil.graphs.program import Program
from anvil.methods import NETWORKS
from anvil.methods.interpolator import network_program
from anvil.models.layers import warp
from anvil.quantisation.building import graph_bytes
from anvil.weights import starter_weights


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, first, last):
        if isinstance(self.function, torch.nn.Module):
            return (self.function(first + last),)
        return (self.function(first, last),)


def program_of(name, function):
    return Program(f"test {name}", lambda: Function(function), ("first", "last"), ("frame",))


def noise(width, height, seed=0):
    first, last = np.random.default_rng(seed).random((2, 1, 3, height, width), np.float32)
    return {"first": first, "last": last}


def assert_agrees(program, inputs, runtime, tolerance=1e-5):
    engine, untouched = CPU.open(program, "fp32"), {name: x.copy() for name, x in inputs.items()}
    reference = OnnxEngine(graph_bytes(program, "fp32"), disabled_optimizers(program), 1)
    ours, theirs = engine.run(inputs)[0], reference.run(inputs)[0]
    assert engine.details["computed by"] == runtime
    for name, expected in theirs.items():
        assert ours[name].shape == expected.shape
        assert np.abs(ours[name] - expected).max() < tolerance * max(1, np.abs(expected).max())
    assert all(np.array_equal(inputs[name], untouched[name]) for name in inputs)
    return engine.details


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("anvil-s", None),
        ("anvil-s", "unfolded"),
        ("anvil-s", "concat"),
        ("rife", None),
        ("ifrnet", None),
    ],
)
def test_every_network_runs_in_ncnn_and_agrees_at_any_size(name, form):
    network, random = NETWORKS[name], np.random.default_rng(1)
    program = network_program(network, starter_weights(network), form)
    for width, height in [*random.integers(1, 6, (2, 2)) * 32, (32, 800)]:
        assert_agrees(program, noise(width, height), "ncnn", 5e-4)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(segments, "_LEAST_PIXELS", 100)
    monkeypatch.setattr(segments, "_TILE_PIXELS", 60)


def most_tiles(program, inputs):
    lowered = lower(sized_graph(graph_bytes(program, "fp32"), inputs["first"].shape, []))
    return max(
        len(x.tiles) for x in segments.in_segments(lowered.file, [*lowered.outputs.values()])
    )


@pytest.mark.parametrize("name", ["anvil-s", "anvil-m", "rife", "ifrnet"])
def test_tiles_change_no_result(name, small_tiles):
    program = network_program(NETWORKS[name], starter_weights(NETWORKS[name]))
    inputs = noise(160, 96)
    assert most_tiles(program, inputs) >= 9
    assert_agrees(program, inputs, "ncnn", 5e-4)


class Residual(torch.nn.Sequential):
    def forward(self, x):
        return super().forward(x) + x


def random_layers(random):
    nn, layers, channels = torch.nn, [], 3
    for _ in range(6):
        made = int(random.choice([3, 8, 20, 32]))
        same = nn.Conv2d(made, made, 3, padding=1)
        layers += [
            [nn.Conv2d(channels, made, 3, padding=1), Residual(same, nn.PReLU(made))],
            [nn.Conv2d(channels, made, 3), nn.Sigmoid()],
            [nn.Conv2d(channels, made, 3, 2, 1), nn.ReLU()],
            [nn.Conv2d(channels, made, 2, padding=1)],
            [nn.Conv2d(channels, made, 1, padding=1), same],
            [nn.Conv2d(channels, made, 1), nn.Conv2d(made, made, 3, 1, 1, groups=made)],
            [nn.ConvTranspose2d(channels, made, 2, 2), same],
            [nn.ConvTranspose2d(channels, made, 4, 2, 1), nn.PReLU(made)],
        ][random.integers(8)]
        channels = made
    return nn.Sequential(*layers)


@pytest.mark.parametrize("seed", range(16))
def test_any_chain_of_layers_agrees_in_tiles_at_any_size(seed, small_tiles):
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    program = program_of(f"chain {seed}", random_layers(random))
    inputs = noise(*random.integers(45, 80, 2))
    assert most_tiles(program, inputs) > 1
    assert_agrees(program, inputs, "ncnn", 1e-4)


def test_tiles_give_the_same_bits_on_any_number_of_threads(small_tiles):
    torch.manual_seed(0)
    program = program_of("threads", torch.nn.Conv2d(3, 16, 3, padding=1))
    one, many = (engines.Fp32Engine(program, n).run(noise(90, 70))[0]["frame"] for n in (1, 5))
    assert np.array_equal(one, many)


@pytest.mark.parametrize(
    ("name", "function", "runtime"),
    [
        ("in place", lambda a, b: (1 - a * 2) / (b + 1), "ncnn"),
        (
            "broadcast",
            lambda a, b: a * b[:, 1:2] - torch.tensor([1.0, 2, 3])[:, None, None],
            "ncnn",
        ),
        ("far warp", lambda a, b: warp(a, (b[:, :2] - 0.5) * 1e6) + b, "ncnn"),
        ("unknown operator", lambda a, b: torch.tanh(a + b), "ONNX Runtime"),
        ("spatial slice", lambda a, b: torch.cat([a[:, :, :5], b[:, :, 5:]], 2), "ONNX Runtime"),
        ("transposed output", lambda a, b: (a + b).permute(0, 2, 3, 1), "ONNX Runtime"),
    ],
)
def test_other_graphs_are_translated_rightly_or_not_at_all(name, function, runtime):
    assert_agrees(program_of(name, function), noise(23, 17), runtime)


@pytest.mark.parametrize(("side", "stride", "pad"), [(5, 1, 2), (11, 4, 2), (7, 2, 0), (6, 3, 4)])
def test_large_kernels_agree_at_every_remainder_of_their_stride(side, stride, pad):
    torch.manual_seed(0)
    program = program_of(f"kernel {side}", torch.nn.Conv2d(3, 10, side, stride, pad))
    for extra in range(4):
        assert_agrees(program, noise(20 + extra, 33 - extra), "ncnn")


@pytest.mark.parametrize(("groups", "runtime"), [(16, "ncnn"), (4, "ONNX Runtime")])
def test_of_grouped_convolutions_only_the_depthwise_are_translated(groups, runtime):
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 16, 1), torch.nn.Conv2d(16, 16, 3, 2, 1, groups=groups)
    assert_agrees(
        program_of(f"{groups} groups", torch.nn.Sequential(*layers)), noise(23, 18), runtime
    )


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_warp_survives_a_flow_that_is_not_finite(value):
    inputs = noise(37, 17)
    inputs["last"][:] = value
    engine = CPU.open(program_of("warp", lambda a, b: warp(a, b[:, :2]) + b), "fp32")
    assert not np.isfinite(engine.run(inputs)[0]["frame"]).any()
    assert engine.details["computed by"] == "ncnn"


@pytest.mark.parametrize("folded", [1, 2])
def test_a_transposed_convolution_equals_its_plain_form(folded):
    functions, random = torch.nn.functional, torch.Generator().manual_seed(0)
    kernel, image = (
        torch.randn(*shape, generator=random) for shape in ((5, 3, 4, 4), (1, 5, 6, 8))
    )
    plain = torch.from_numpy(transposed_as_plain(kernel.numpy(), folded))
    ours = functions.conv2d(functions.pixel_unshuffle(image, folded), plain, padding=1)
    expected = functions.conv_transpose2d(image, kernel, stride=2, padding=1)
    assert (functions.pixel_shuffle(ours, 2 * folded) - expected).abs().max() < 1e-5


def with_wrong_sigmoid(monkeypatch):
    monkeypatch.setitem(lowering._RULES, "Sigmoid", lowering._RULES["Relu"])


def reference_sizes(monkeypatch):
    """The height and width of each frame that ONNX Runtime is given from now on."""
    sizes, run = [], OnnxEngine.run

    def noted(self, inputs):
        sizes.append(inputs["first"].shape[2:])
        return run(self, inputs)

    monkeypatch.setattr(OnnxEngine, "run", noted)
    return sizes


def test_a_setting_that_ncnn_cannot_read_falls_back_and_says_why():
    program = program_of("no ceiling", lambda a, b: (a - b).clamp(0, np.inf))
    details = assert_agrees(program, noise(23, 17), "ONNX Runtime")
    assert "Clip has the setting inf" in details["not by ncnn because"]


def test_any_error_in_the_translation_falls_back(monkeypatch):
    monkeypatch.setitem(lowering._RULES, "Neg", lambda *_: {}["absent"])
    details = assert_agrees(program_of("error", lambda a, b: -a * b), noise(23, 17), "ONNX Runtime")
    assert "absent" in details["not by ncnn because"]


def test_a_failure_of_ncnn_on_a_later_frame_falls_back(monkeypatch):
    engine, inputs = CPU.open(program_of("later", lambda a, b: a * b), "fp32"), noise(23, 17)
    engine.run(inputs)
    monkeypatch.setattr(engines._NcnnEngine, "run", lambda *_: lowering._require(False))
    assert np.array_equal(engine.run(inputs)[0]["frame"], inputs["first"] * inputs["last"])
    assert engine.details["computed by"] == "ONNX Runtime"


def test_a_wrong_translation_is_caught_and_stays_refused(monkeypatch):
    program = program_of("wrong", lambda a, b: torch.sigmoid(a + b))
    with monkeypatch.context() as patched:
        with_wrong_sigmoid(patched)
        details = assert_agrees(program, noise(23, 17), "ONNX Runtime")
    assert "'frame' differed" in details["not by ncnn because"]
    assert_agrees(program, noise(23, 17), "ONNX Runtime")


def test_a_black_first_frame_cannot_vouch_for_a_translation(monkeypatch):
    with_wrong_sigmoid(monkeypatch)
    black = {name: 0 * x for name, x in noise(40, 30).items()}
    assert_agrees(program_of("black", lambda a, b: a * torch.sigmoid(b)), black, "ONNX Runtime")


@pytest.mark.parametrize(
    ("is_foreign", "compared"), [(False, [(128, 192)]), (True, [(200, 300), (201, 333)])]
)
def test_a_users_graph_is_compared_whole_and_ours_in_part_but_each_once(
    is_foreign, compared, monkeypatch
):
    program = replace(program_of(f"once {is_foreign}", lambda a, b: a * b), is_foreign=is_foreign)
    sizes = reference_sizes(monkeypatch)
    for size in [(300, 200), (333, 201)] * 2:
        CPU.open(program, "fp32").run(noise(*size))
    assert sizes == compared


def test_the_check_is_no_part_of_the_networks_time(monkeypatch):
    clock, run = [0.0], OnnxEngine.run

    def slow(self, inputs):
        clock[0] += 60
        return run(self, inputs)

    monkeypatch.setattr(engines, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(engines, "ms_since", lambda start: 1000 * (clock[0] - start))
    monkeypatch.setattr(OnnxEngine, "run", slow)
    _, time_ms = CPU.open(program_of("timed", lambda a, b: a * b), "fp32").run(noise(23, 17))
    assert clock == [60]
    assert time_ms == 0
