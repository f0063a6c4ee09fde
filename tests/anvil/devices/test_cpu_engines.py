"""Our translation of a graph against ONNX Runtime on the graph itself."""

import os
import platform
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from anvil.devices import CPU
from anvil.devices.cpu import engines
from anvil.devices.cpu.engines import OnnxEngine, TranslatingEngine
from anvil.devices.cpu.jit import convolutions, lowering, running
from anvil.devices.cpu.jit.moving import round_to_half
from anvil.graphs.export import disabled_optimizers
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
def test_every_network_is_translated_and_agrees_at_any_size(name, form):
    network, random = NETWORKS[name], np.random.default_rng(1)
    program = network_program(network, starter_weights(network), form)
    for width, height in [*random.integers(1, 6, (2, 2)) * 32, (32, 800)]:
        assert_agrees(program, noise(width, height), "Numba", 5e-4)


@pytest.mark.parametrize("name", ["anvil-s", "rife", "ifrnet"])
def test_any_number_of_threads_gives_the_same_bits(name, monkeypatch):
    monkeypatch.setattr(running, "_LEAST_SHARE", 1)
    program = network_program(NETWORKS[name], starter_weights(NETWORKS[name]))
    one, many = (TranslatingEngine(program, n).run(noise(160, 96))[0] for n in (1, 7))
    assert all(np.array_equal(one[key], many[key]) for key in one)


@pytest.mark.parametrize("name", ["anvil-s", "rife", "ifrnet"])
def test_no_result_depends_on_what_the_memory_held_before(name, monkeypatch):
    program = network_program(NETWORKS[name], starter_weights(NETWORKS[name]))
    monkeypatch.setattr(running, "aligned", lambda size: np.full(size, np.nan, np.float32))
    assert_agrees(program, noise(96, 160), "Numba", 5e-4)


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
def test_any_chain_of_layers_agrees_at_any_size_and_stays_inside_its_memory(seed, monkeypatch):
    def between_guards(size):
        guarded.append(np.full(size + 2000, 7, np.float32))
        return guarded[-1][1000:-1000]

    guarded, random = [], np.random.default_rng(seed)
    for module in (running, convolutions):
        monkeypatch.setattr(module, "aligned", between_guards)
    torch.manual_seed(seed)
    program = program_of(f"chain {seed}", random_layers(random))
    assert_agrees(program, noise(*random.integers(45, 80, 2)), "Numba", 1e-4)
    assert guarded
    assert all((array[:1000] == 7).all() and (array[-1000:] == 7).all() for array in guarded)


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (5, 3), (49, 1)])
def test_a_frame_smaller_than_a_tile_agrees(size):
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 20, 3, padding=1), torch.nn.ConvTranspose2d(20, 17, 4, 2, 1)
    assert_agrees(program_of("tiny", torch.nn.Sequential(*layers)), noise(*size), "Numba")


class Wide(torch.nn.Module):
    """Slices, joins, warps and skips that cut across the blocks of 16 channels."""

    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(3, 40, 1), torch.nn.Conv2d(68, 35, 3, padding=1)

    def forward(self, x):
        wide = self.first(x)
        warped = warp(wide, wide[:, 17:19] * 9)[:, 3:], warp(wide[:, 5:9], x[:, :2])
        joined = torch.cat([wide[:, 20:], x, *warped, wide[:, 22:26]], 1)
        return torch.nn.functional.leaky_relu(self.second(joined) + wide[:, 5:], 0.2) + wide[:, :35]


def test_channels_from_anywhere_in_a_block_agree():
    torch.manual_seed(0)
    assert_agrees(program_of("wide", Wide()), noise(23, 17), "Numba")


def test_rounding_to_half_equals_numpys_at_every_value_and_between():
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = np.append((halves[:-2] + halves[1:-1]) / 2, np.float32([65520, 1e30, np.nan]))
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.resize(np.append(values, -values), (1 << 14, 16))
    ours = values.flatten()
    round_to_half(ours, 0, 0, 0, len(values))
    with np.errstate(over="ignore"):
        assert np.array_equal(ours, values.astype(np.float16).ravel(), equal_nan=True)


@pytest.mark.parametrize("seed", range(6))
def test_emulated_half_rounds_where_onnx_runtime_does(seed):
    """Sums in another order tip a few values to their neighbours. A missed rounding moves most."""
    torch.manual_seed(seed)
    nn = torch.nn
    inner = [nn.Conv2d(20, 20, 3, padding=1), *[nn.PReLU(20), nn.ReLU()][: seed % 3]]
    layers = nn.Conv2d(3, 20, 1), Residual(*inner), *[nn.PReLU(20)][: seed // 3]
    program, inputs = program_of(f"half {seed}", nn.Sequential(*layers)), noise(41, 30)
    engine = CPU.open(program, "fp16")
    ours = engine.run(inputs)[0]["frame"]
    theirs = OnnxEngine(graph_bytes(program, "fp16"), [], 1).run(inputs)[0]["frame"]
    assert engine.details["computed by"] == "Numba"
    assert np.mean(ours == theirs) > 0.97
    assert np.abs(ours - theirs).max() <= 2**-9 * np.abs(theirs).max()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it compiles for older x86 CPUs")
@pytest.mark.slow
@pytest.mark.parametrize("processor", ["haswell", "x86-64"])
def test_the_loops_are_right_with_narrower_registers(processor, tmp_path):
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": tmp_path}
    command = [sys.executable, "-m", "pytest", __file__, "-q", "--basetemp", tmp_path / "tests"]
    subprocess.run(command, env=os.environ | settings, check=True)


@pytest.mark.parametrize(
    ("name", "function", "runtime"),
    [
        ("in place", lambda a, b: (1 - a * 2) / (b + 1), "Numba"),
        (
            "broadcast",
            lambda a, b: a * b[:, 1:2] - torch.tensor([1.0, 2, 3])[:, None, None],
            "Numba",
        ),
        ("far warp", lambda a, b: warp(a, (b[:, :2] - 0.5) * 1e6) + b, "Numba"),
        ("no ceiling", lambda a, b: (a - b).clamp(0, np.inf), "Numba"),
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
        assert_agrees(program, noise(20 + extra, 33 - extra), "Numba")


@pytest.mark.parametrize(("groups", "runtime"), [(16, "Numba"), (4, "ONNX Runtime")])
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
    assert engine.details["computed by"] == "Numba"


def with_wrong_sigmoid(monkeypatch):
    monkeypatch.setitem(lowering._RULES, "Sigmoid", lowering._RULES["Neg"])


def reference_sizes(monkeypatch):
    """The height and width of each frame that ONNX Runtime is given from now on."""
    sizes, run = [], OnnxEngine.run

    def noted(self, inputs):
        sizes.append(inputs["first"].shape[2:])
        return run(self, inputs)

    monkeypatch.setattr(OnnxEngine, "run", noted)
    return sizes


def test_an_operator_that_is_not_translated_falls_back_and_says_why():
    program = program_of("cosine", lambda a, b: torch.cos(a - b))
    details = assert_agrees(program, noise(23, 17), "ONNX Runtime")
    assert "the operator Cos is not translated" in details["not by Numba because"]


def test_any_error_in_the_translation_falls_back(monkeypatch):
    monkeypatch.setitem(lowering._RULES, "Neg", lambda *_: {}["absent"])
    details = assert_agrees(program_of("error", lambda a, b: -a * b), noise(23, 17), "ONNX Runtime")
    assert "absent" in details["not by Numba because"]


def test_a_wrong_translation_is_caught_and_stays_refused(monkeypatch):
    program = program_of("wrong", lambda a, b: torch.sigmoid(a + b))
    with monkeypatch.context() as patched:
        with_wrong_sigmoid(patched)
        details = assert_agrees(program, noise(23, 17), "ONNX Runtime")
    assert "'frame' differed" in details["not by Numba because"]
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
