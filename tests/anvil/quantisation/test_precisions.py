import tracemalloc
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch

from anvil.devices import CPU, describe_device, placement
from anvil.devices.cpu.engines import OnnxEngine
from anvil.devices.cpu.saturation import signed_kernels_saturate
from anvil.devices.torch_engine import TorchEngine
from anvil.graphs.export import plain_graph
from anvil.graphs.prelu import without_prelu
from anvil.graphs.program import Program, Samples
from anvil.images import to_image, to_tensor
from anvil.methods import NETWORKS, parse_method
from anvil.methods.interpolator import Interpolator, network_program
from anvil.methods.made import BadFrameError
from anvil.motion.pair import Pair
from anvil.quantisation.building import exact_graph, graph_bytes
from anvil.quantisation.calibration import Calibration
from anvil.quantisation.ranges import observe_ranges
from anvil.system.machine import processor
from anvil.weights import starter_weights, user_weights
from anvil.weights.loading import load_network
from evaluation.metrics.psnr import psnr
from tests import third_party_weights
from tests.gpu import needs_gpu
from tests.helpers import existing, pan

NAMES = list(NETWORKS)
LAYERS = {"Conv", "ConvTranspose", "PRelu", "LeakyRelu", "Resize", "Sigmoid", "GridSample"}


def weights_of(name):
    if name == "rife4":
        return user_weights(NETWORKS[name], existing(third_party_weights.RIFE_V4))
    return starter_weights(NETWORKS[name])


def interpolator(name, precision, calibration=None, device=CPU):
    return Interpolator(parse_method(name), weights_of(name), precision, device, calibration)


def feed_of(first, last):
    return {"first": to_tensor(first), "last": to_tensor(last)}


def int8_graph(name):
    feeds = [feed_of(*pan(2, (128, 64), step, "coffee")) for step in (1, 4, 10)]
    samples = Samples("three pans", len(feeds), lambda: iter(feeds))
    return graph_bytes(network_program(NETWORKS[name], weights_of(name)), "int8", samples)


@pytest.mark.parametrize("name", NAMES)
def test_lower_precisions_differ_from_fp32_but_still_interpolate(name):
    first, truth, last = pan(3, (192, 128), step=3)
    made = {p: interpolator(name, p).make(Pair(first, last)) for p in ("fp32", "fp16", "int8")}
    half, int8 = (psnr(made["fp32"].frame, made[p].frame) for p in ("fp16", "int8"))
    assert 50 < half < 100
    assert 28 < int8 < half
    assert psnr(truth, made["int8"].frame) > psnr(truth, first // 2 + last // 2) + 3
    assert made["fp16"].time_ms is None
    assert min(made["fp32"].time_ms, made["int8"].time_ms) > 0


@pytest.mark.parametrize("name", NAMES)
def test_int8_quantises_all_but_sampling_coordinates(name):
    graph = onnx.load_from_string(int8_graph(name)).graph
    producers = {output: node for node in graph.node for output in node.output}
    constants = {item.name: item for item in graph.initializer}
    layers = [node for node in graph.node if node.op_type in LAYERS]
    # A first stage resizes constant planes (zero flow, the time), which no precision changes.
    from_pixels = {"first", "last"}
    for node in graph.node:
        if node.op_type != "Shape" and from_pixels.intersection(node.input):
            from_pixels.update(node.output)
    for node in (node for node in layers if node.output[0] in from_pixels):
        rounded = (
            node.input if node.op_type in ("Conv", "ConvTranspose", "PRelu") else node.input[:1]
        )
        assert {producers[name].op_type for name in rounded} == {"DequantizeLinear"}, node.name
        if node.op_type == "GridSample":
            assert producers[node.input[1]].op_type != "DequantizeLinear"
        if node.op_type == "Conv":
            levels, steps = (constants[name] for name in producers[node.input[1]].input[:2])
            assert levels.data_type == onnx.TensorProto.UINT8
            assert list(steps.dims) == [levels.dims[0]]
    assert len(layers) > 30
    assert {producers[item.name].op_type for item in graph.output} == {"DequantizeLinear"}
    if "flow" in NETWORKS[name].outputs:  # the last flow addition reads and writes 8 bits
        addition = producers[producers[producers["flow"].input[0]].input[0]]
        assert addition.op_type == "Add"
        assert {producers[name].op_type for name in addition.input} == {"DequantizeLinear"}


@pytest.mark.parametrize("name", ["anvil-s", "rife", "ifrnet"])
def test_integer_kernels_add_no_error_of_their_own(name):
    """Unoptimised, the same graph computes in floating point between its roundings."""
    first, truth, last = pan(3, (192, 128), step=1)
    literal = ort.SessionOptions()
    literal.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    scores = []
    for options in (literal, None):
        feed = feed_of(first, last)
        output = ort.InferenceSession(int8_graph(name), options).run(None, feed)[0]
        frame = output + sum(feed.values()) / 2 if name == "anvil-s" else output
        scores.append(psnr(truth, to_image(frame[0])))
    assert scores[0] == pytest.approx(scores[1], abs=0.1)


class Single(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, image):
        return (self.layer(image),)


def test_extreme_weights_and_inputs_do_not_saturate():
    convolution = torch.nn.Conv2d(3, 32, 3, bias=False).requires_grad_(False)
    convolution.weight.fill_(1)  # level 127 against pixels of 255: two products overflow 16 bits
    program = Program("extreme", lambda: Single(convolution), ("image",), ("sum",))
    white = {"image": np.ones((1, 3, 32, 32), np.float32)}
    engine = CPU.open(program, "int8", Samples("white", 1, lambda: iter([white])))
    assert engine.run(white)[0]["sum"] == pytest.approx(27, abs=1e-4)


def test_a_cpu_with_vnni_is_found_exact_and_one_with_only_avx2_is_not():
    if "avx2" not in processor():
        pytest.skip("only x86 CPUs are known to differ")
    assert signed_kernels_saturate() == ("vnni" not in processor())


def test_prelu_from_other_operators_equals_torchs_to_the_last_bit():
    torch.manual_seed(0)
    layer = torch.nn.PReLU(3).requires_grad_(False)
    layer.weight[:] = torch.tensor([-0.3, 0.25, 1.7])
    program, image = (
        Program("prelu", lambda: Single(layer), ("image",), ("out",)),
        torch.randn(1, 3, 9, 7),
    )
    model = without_prelu(exact_graph(program))
    assert "PRelu" not in {node.op_type for node in model.graph.node}
    found = OnnxEngine(model.SerializeToString(), [], 1).run({"image": image.numpy()})[0]["out"]
    assert np.array_equal(found, layer(image).numpy())


def test_emulated_fp16_rounds_weights_and_activations():
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 1), torch.nn.Conv2d(4, 4, 1))
    layers.requires_grad_(False)
    image = torch.rand(1, 3, 16, 16)
    program = Program("two layers", lambda: Single(layers), ("image",), ("out",))
    ours = CPU.open(program, "fp16").run({"image": image.numpy()})[0]["out"]
    expected = image.half()
    for layer in layers:
        weights = (value.half().double() for value in (layer.weight, layer.bias))
        expected = torch.conv2d(expected.double(), *weights).half()
    assert (ours == expected.float().numpy()).mean() > 0.99
    assert (layers(image).half() == expected).float().mean() < 0.9


def test_fp16_is_as_good_at_the_far_end_of_a_wide_frame():
    first, last = (np.tile(image, (1, 30, 1)) for image in pan(2, (128, 64), step=3))
    exact, half = (interpolator("rife", p).make(Pair(first, last)).frame for p in ("fp32", "fp16"))
    left, right = (psnr(exact[:, part], half[:, part]) for part in (slice(1920), slice(1920, None)))
    assert right > left - 1 > 50


@pytest.mark.parametrize("name", ["anvil-s", "rife", "rife4", "ifrnet"])
def test_torchs_half_precision_keeps_coordinates_exact(name):
    """The engine of the CUDA device, run on the CPU."""
    program = network_program(NETWORKS[name], weights_of(name))
    feed = feed_of(*pan(2, (64, 64), step=3))
    exact, half = (TorchEngine(program, "cpu", p).run(feed)[0] for p in ("fp32", "fp16"))
    first_output = program.outputs[0]
    assert 0 < np.abs(exact[first_output] - half[first_output]).mean() < 1e-3


@needs_gpu
@pytest.mark.parametrize("name", NAMES)
def test_cuda_agrees_with_the_cpu(name):
    pair = Pair(*pan(2, (192, 128), step=4))
    on_cpu = interpolator(name, "fp32").make(pair).frame
    for precision, decibels in (("fp32", 70), ("fp16", 45)):
        made = interpolator(name, precision, device=describe_device("cuda")).make(pair)
        assert psnr(on_cpu, made.frame) > decibels
        assert made.time_ms > 0


def test_int8_asked_of_a_gpu_runs_on_the_cpu():
    cuda, network = describe_device("cuda"), NETWORKS["rife"]
    assert [placement(cuda, p, network).name for p in ("fp16", "int8")] == ["cuda", "cpu"]
    assert placement(cuda, "fp32", replace(network, builder=None)).name == "cpu"


def test_a_tame_calibration_shows_as_clipping():
    still = Pair(*pan(2, (128, 96), step=1, photograph="coffee"))
    tame = Calibration("tame", "a slow pan", 1, lambda: iter([still]))
    fast = Pair(*pan(2, (192, 128), step=10))
    assert interpolator("rife", "int8", tame).make(fast).clipped > 0.1
    assert interpolator("rife", "int8").make(fast).clipped < 0.005


def test_ranges_are_percentiles_and_memory_stays_flat():
    graph = plain_graph(
        Program("leaky", lambda: Single(torch.nn.LeakyReLU(0.5)), ("image",), ("out",))
    )

    def observe(count):
        random = np.random.default_rng(0)
        feeds = ({"image": random.standard_normal((1, 3, 300, 300), "f")} for _ in range(count))
        tracemalloc.start()
        ranges = observe_ranges(graph, feeds, count)[0]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return ranges["out"], peak

    (_, few), (limits, many) = observe(4), observe(40)
    assert limits == pytest.approx((-3.719 / 2, 3.719), rel=0.02)  # the normal's 99.99% point
    assert many < few * 1.1


def test_an_overflow_is_a_failed_frame_not_a_black_one(tmp_path):
    network = NETWORKS["anvil-s"]
    state = load_network(network, starter_weights(network).path).state_dict()
    state["intro.0.bias"] += 1e5
    torch.save(state, tmp_path / "loud.pt")
    weights, pair = user_weights(network, tmp_path / "loud.pt"), Pair(*pan(2))
    Interpolator(parse_method("anvil-s"), weights, "fp32", CPU).make(pair)
    with pytest.raises(BadFrameError, match="NaN or infinity"):
        Interpolator(parse_method("anvil-s"), weights, "fp16", CPU).make(pair)
