"""Qualcomm's simulator and LiteRT, for real, and the rules for runs on NPUs."""

import json
import os
import signal
import sys
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from skimage.metrics import peak_signal_noise_ratio

from anvil.devices import find_device, npu
from anvil.devices.cpu.engines import OnnxEngine
from anvil.devices.deployable import Edge
from anvil.devices.isolation import Isolated
from anvil.devices.qualcomm import warps
from anvil.devices.qualcomm.graph import static_graph
from anvil.graphs.activations import activations
from anvil.methods import DEFAULT_METHODS, parse_method
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from anvil.quantisation.building import calibrated_grids, exact_graph, graph_bytes
from anvil.weights import starter_weights, user_weights
from evaluation import AnvilError, Run, evaluate
from evaluation.records.request import Request
from evaluation.runs.plan import make_plan
from tests import third_party_weights
from tests.helpers import existing, pan, shared, write_video

needs_extras = pytest.mark.skipif(
    not (find_spec("onnxruntime_qnn") and find_spec("litert_torch")),
    reason="the htp and apu extras are not installed",
)
QUICK = {"methods": "anvil-s", "metrics": "psnr", "weights": "starter"}
FRAMES = pan(5, (48, 32), 1)
RIFE4 = third_party_weights.FOLDER / "rife-v4.pkl"
INT8_GAP_DB = {"anvil-s": 0.02, "anvil-m": 0.02, "rife": 0.5, "ifrnet": 0.5, "rife4": 1.5}
"""Over calibrations one level apart, the flow networks' gaps reach 0.31, 0.32 and 0.89 dB."""
LEVELS = {"GridSample": 4, "Concat": 2, "others": 0.75}
"""Perfect rounding gives 0.5, and the HTP up to 3.0, 1.3 (when fused with a warp) and 0.64."""
FUSED = {("Conv", "LeakyRelu"), ("Conv", "PRelu"), ("GridSample", "Concat"), ("PRelu", "Concat")}
"""The compiler does not round between these."""


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "pan.mkv", FRAMES)


def planned(clip, methods, precisions, devices, **others):
    names = [text.split() for text in (methods, precisions, devices)]
    plan = make_plan(Request([str(clip)], *names, **others))
    return [f"{c.method} {c.precision} {c.device}" for c in plan.candidates], plan.setup


@pytest.mark.slow
@needs_extras
def test_the_htp_takes_the_time_of_rife4(clip, tmp_path):
    choices = {"weights": f"rife4={existing(RIFE4)}", "metrics": "psnr", "factor": 4}
    run = evaluate(clip, methods="blend,rife4", device="htp-sim", precision="fp16", **choices)
    assert run.problems == []
    scores = run.frames.pivot(index="t", columns="candidate", values="psnr")
    assert set(run.frames["t_rule"]) == {"direct"}
    assert (scores["rife4 fp16 (htp-sim)"] > scores["blend"] + 1).all()


@needs_extras
def test_both_simulators_score_anvil_s_quietly_and_export_what_they_ran(clip, cli, tmp_path):
    choices = "--methods", "anvil-s", "--metrics", "psnr", "--weights", "starter"
    done = cli("run", clip, *choices, "--device", "htp-sim,apu-sim")
    assert done.status == 0
    assert all(line.startswith("Note: ") or "scores" in line for line in done.err.splitlines())
    assert done.out.startswith("Run 1")
    assert "anvil-s int8 (htp-sim) simulated" in done.out
    assert "LiteRT's CPU" in done.out
    summary = Run().summary.set_index("device")
    assert summary["precision"].tolist() == ["fp32", "int8", "int8"]
    assert summary["time_ms"].isna().tolist() == [False, True, True]
    assert summary["soc"]["htp-sim"] == "SM8650"
    assert summary["psnr_vs_fp32"].iloc[1:].abs().between(1e-4, 0.5).all()

    # A player that knows only the exported notes makes the frame that was scored.
    from ai_edge_litert.interpreter import Interpreter

    assert cli("graph", 1, "anvil-s int8 (apu-sim)", "-o", tmp_path / "a.tflite").status == 0
    notes = json.loads((tmp_path / "a.tflite.json").read_text())
    aligned = Pair(FRAMES[0], FRAMES[2]).prepared(notes["prealignment"])
    pixels = {"first": aligned.first[None] / 255, "last": aligned.last[None] / 255}
    feed = {
        x["name"]: np.round(pixels[x["name"]] / x["scale"] + x["zero_point"]).astype(x["dtype"])
        for x in notes["inputs"]
    }
    levels = Interpreter(str(tmp_path / "a.tflite")).get_signature_runner()(**feed)["residual"]
    (output,) = notes["outputs"]
    residual = (levels.astype(float) - output["zero_point"]) * output["scale"]
    frame = np.round(255 * (sum(pixels.values()) / 2 + residual).clip(0, 1))[0].astype(np.uint8)
    scored = Run().frames.query("device == 'apu-sim' and frame == 1")["psnr"].item()
    assert peak_signal_noise_ratio(FRAMES[1], frame) == pytest.approx(scored, abs=0.01)

    wrong = cli("graph", 1, "anvil-s int8 (htp-sim)", "-o", tmp_path / "h.onnx")
    assert "QNN context binary should end in .bin" in wrong.err
    label = "anvil-s int8 (apu-sim)"
    other = "--device", "htp-sim", "--soc", "sm8750", "--size", "100x60"
    assert cli("graph", 1, label, "-o", tmp_path / "h.bin", *other).status == 0
    notes = json.loads((tmp_path / "h.bin.json").read_text())
    assert notes["made by"].endswith("for SM8750")
    first = notes["inputs"][0]
    assert (first["shape"], first["dtype"], first["scale"]) == ([1, 64, 112, 3], "uint8", 1 / 255)
    assert cli("graph", 1, label, "-o", tmp_path / "c.onnx", "--device", "cpu").status == 0
    assert ort.InferenceSession(tmp_path / "c.onnx").get_outputs()[0].name == "residual"


@needs_extras
def test_fp16_on_the_htp_is_neither_fp32_nor_far_from_it():
    from tests.anvil.devices.test_phones import anvil_s

    pair = Pair(FRAMES[0], FRAMES[2])
    exact = anvil_s("cpu", "fp32").make(pair).outputs["residual"]
    error = anvil_s("htp-sim", "fp16").make(pair).outputs["residual"] - exact
    assert 40 < 20 * np.log10(exact.std() / error.std()) < 80


@needs_extras
@pytest.mark.slow
def test_each_soc_has_scores_of_its_own_and_repeats_with_it(clip, workspace):
    for soc in ("SM8650", "sm7475"):
        run = evaluate(clip, device="htp-sim", soc=soc, limit=1, **QUICK)
        assert run.frames["soc"].dropna().tolist()[-1] == soc.upper()
    keys = workspace.database.query("SELECT DISTINCT key FROM scores")
    assert len(keys) == 3  # FP32 is shared
    assert "--soc SM7475" in workspace.run().request.command()


@needs_extras
@pytest.mark.slow
@pytest.mark.parametrize("method", INT8_GAP_DB)
def test_the_htp_scores_every_network_as_the_cpu_does(method, clip, tmp_path):
    weights = f"rife4={existing(RIFE4)}" if method == "rife4" else "starter"
    choices = {"methods": method, "weights": weights, "metrics": "psnr", "device": "cpu,htp-sim"}

    def scores(footage, precision, limit):
        run = evaluate(footage, precision=precision, limit=limit, **choices)
        assert run.problems == []
        return run.summary.set_index(["precision", "device"])["psnr"]

    half = scores(clip, "fp16", 1)
    assert half["fp16", "htp-sim"] == pytest.approx(half["fp32", "cpu"], abs=0.1)
    # One frame's gap is mostly chance: see Note [INT8 on the HTP].
    int8 = scores(write_video(tmp_path / "long.mkv", pan(13, (64, 64), 1)), "int8", 6)
    assert int8["int8", "htp-sim"] == pytest.approx(int8["int8", "cpu"], abs=INT8_GAP_DB[method])


def on_the_htp(name):
    """The program, its calibration, and a frame's inputs."""
    method = parse_method(name)
    network = method.network
    weights = (
        user_weights(network, existing(RIFE4)) if name == "rife4" else starter_weights(network)
    )
    interpolator = Interpolator(method, weights, "int8", find_device("htp-sim"))
    pair = Pair(FRAMES[0], FRAMES[2])
    return interpolator.program(), interpolator.samples(pair.size), interpolator.inputs(pair)


def opened(program, label="opened"):
    """With each tensor that the HTP stores as an output. See Note [INT8 on the HTP]."""
    model = deepcopy(exact_graph(program))
    makers = {name: node.op_type for node in model.graph.node for name in node.output}
    fused = {
        x for node in model.graph.node for x in node.input if (makers.get(x), node.op_type) in FUSED
    }
    names = [name for name in activations(model) if name in makers and name not in fused]
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return replace(program, key=f"{program.key} {label}", build=lambda: model, outputs=tuple(names))


def layer_errors(program, samples, inputs, stored):
    """By operator, the most levels between the HTP's result and the CPU's before it is rounded.

    Each layer on the CPU reads the HTP's own tensors, so no error is inherited or amplified.
    """
    model = onnx.load_from_string(graph_bytes(program, "int8", samples))
    grids, errors = calibrated_grids(program, samples), defaultdict(float)
    sources = {node.output[0]: node.input[0] for node in model.graph.node}
    # Two nodes back is before the QuantizeLinear and the DequantizeLinear.
    unrounded = {name: sources[sources[name]] for name in grids.keys() - inputs.keys()}
    instead = unrounded | {name: f"HTP {name}" for name in stored}
    for node in model.graph.node:
        node.input[:] = [instead.get(name, name) for name in node.input]
    for item in model.graph.output:
        item.name = unrounded[item.name]
    given = {instead[name]: tensor for name, tensor in stored.items()}
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in given
    )
    exact, _ = OnnxEngine(model.SerializeToString(), [], 1).run(inputs | given)
    for node in exact_graph(program).graph.node:
        for name in stored.keys() & node.output:
            error = np.abs(stored[name] - exact[unrounded[name]].clip(*grids[name].limits)).max()
            errors[node.op_type] = max(errors[node.op_type], error / grids[name].step)
    return errors


def operators_astray(errors):
    return {name: x for name, x in errors.items() if not x <= LEVELS.get(name, LEVELS["others"])}


@needs_extras
@pytest.mark.slow
@pytest.mark.parametrize("method", INT8_GAP_DB)
def test_each_int8_layer_on_the_htp_differs_from_the_cpu_s_by_rounding_alone(method):
    (program, samples, inputs), htp = on_the_htp(method), find_device("htp-sim")
    stored, _ = htp.open(opened(program), "int8", samples).run(inputs)
    assert operators_astray(layer_errors(opened(program), samples, inputs, stored)) == {}
    # So those are the layers of the file that is scored, too.
    for name, scored in htp.open(program, "int8", samples).run(inputs)[0].items():
        np.testing.assert_array_equal(scored, stored[name])


@needs_extras
@pytest.mark.slow
def test_faults_in_what_the_htp_is_given_are_traced_to_their_operators(monkeypatch):
    faults = {
        "GridSample": ("align_corners", 0),
        "LeakyRelu": ("alpha", 0.19),
        "Resize": ("coordinate_transformation_mode", "align_corners"),
    }

    def faulty(*job):
        graph = static_graph(*job)
        for operator, (name, value) in faults.items():
            node = next(x for x in reversed(graph.model.graph.node) if x.op_type == operator)
            setting = next(x for x in node.attribute if x.name == name)
            setting.CopyFrom(onnx.helper.make_attribute(name, value))
        return graph

    monkeypatch.setattr("anvil.devices.qualcomm.htp.static_graph", faulty)
    program, samples, inputs = on_the_htp("rife4")
    program = opened(program, "faulty")
    stored, _ = find_device("htp-sim").open(program, "int8", samples).run(inputs)
    assert operators_astray(layer_errors(program, samples, inputs, stored)).keys() == faults.keys()


@needs_extras
@pytest.mark.slow
def test_real_footage_loses_little_with_schemes_and_its_own_calibration():
    footage = shared("data/xiph/foreman_cif.mp4")
    choices = {"limit": 3, "crop": "96x64", "calibrate": footage, **QUICK}
    run = evaluate(footage, device="htp-sim,apu-sim", precision="int8,int8:minmax", **choices)
    mixed = evaluate(footage, device="htp-sim", precision="int8:anvil-s-keep-1-2", **choices)
    losses = [*run.summary["psnr_vs_fp32"].dropna(), *mixed.summary["psnr_vs_fp32"].dropna()]
    assert len(set(losses)) == 5
    assert max(map(abs, losses)) < 0.2
    assert mixed.frames["arithmetic"].iloc[-1] == "simulated HTP W8A8 + FP16"


def own_graph(path, body):
    images = "float[1,3,h,w] a, float[1,3,h,w] b"
    text = f'<ir_version: 9, opset_import: ["": 19]> mine ({images}) => (float[1,3,h,w] y) {body}'
    onnx.save(onnx.parser.parse_model(text), path)
    return str(path)


@needs_extras
def test_a_user_s_graph_runs_on_the_htp_or_is_refused_with_the_compiler_s_reason(clip, tmp_path):
    halve = "h2 = Constant <value = float {0.5}> () y = Mul (s, h2)"
    mean = own_graph(tmp_path / "mean.onnx", f"{{ s = Add (a, b) {halve} }}")
    odd = own_graph(tmp_path / "odd.onnx", "{ s = Add (a, b) y = Asinh (s) }")
    run = evaluate(clip, methods=[mean, odd], device="htp-sim", precision="fp16", metrics="psnr")
    assert run.problems == [
        "odd fp16 failed. Qualcomm's compiler refused it for the SM8650 at 64x64. "
        "It does not support these nodes: 1 Asinh."
    ]
    scores = run.summary.set_index(["method", "device"])["psnr"]
    assert scores["mean", "htp-sim"] == pytest.approx(scores["mean", "cpu"], abs=0.1)
    with pytest.raises(AnvilError, match="apu-sim cannot run mean: TFLite files are converted"):
        evaluate(clip, methods=mean, device="apu-sim")


@needs_extras
def test_a_default_that_cannot_be_served_is_a_notice_and_a_named_one_a_failure(clip):
    places, setup = planned(clip, " ".join(DEFAULT_METHODS), "", "apu-sim")
    assert places[2:] == [f"anvil-{x} {y}" for x in "sm" for y in ("fp32 cpu", "int8 apu-sim")]
    assert setup.problems == []
    for words in ("has no FP32", "cannot run rife", "cannot run ifrnet", "GridSample", "PReLU"):
        assert words in " ".join(map(str, setup.notices))

    places, setup = planned(clip, "anvil-s rife", "fp32 int8", "apu-sim")
    assert places == ["anvil-s fp32 cpu", "anvil-s int8 apu-sim"]
    assert [line.partition(":")[0] for line in setup.problems] == [
        "apu-sim cannot run fp32",
        "apu-sim cannot run rife",
    ]
    places, setup = planned(clip, "anvil-s", "fp32 int8", "cpu htp-sim")
    assert (len(places), setup.problems) == (3, [])


@needs_extras
@pytest.mark.parametrize(
    ("choices", "soc", "message"),
    [
        (("anvil-s", "fp32", "htp-sim"), None, "an NPU has no FP32"),
        (("anvil-s", "fp32", "cpu htp-sim"), None, "an NPU has no FP32"),
        (("anvil-s", "int8:only-conv", "htp-sim"), None, "leaves layers in FP32"),
        (("anvil-s", "int8:anvil-s-keep-1", "apu-sim"), None, "quantised whole"),
        (("anvil-s", "fp16", "apu-sim"), None, "would compute the float file in FP32"),
        (("anvil-s", "fp16", "htp-sim"), "SM7475", "SM7475 has no FP16"),
        (("rife", "int8", "htp-sim"), "SM7475", "need FP16 coordinates"),
        (("ifrnet", "int8", "apu-sim"), None, "GridSample.*PReLU.*Resize"),
        (("anvil-s", "int8", "htp-sim"), "SM8560", "Unknown SoC 'SM8560'.*SM8650"),
        (("anvil-s", "int8", "cpu"), "SM8650", "use --device htp-sim"),
        (("anvil-s", "int8", "htp-sim:7"), None, "Unknown device"),
    ],
)
def test_what_an_npu_cannot_run_is_refused_and_never_moved(choices, soc, message, clip):
    with pytest.raises(AnvilError, match=message):
        planned(clip, *choices, soc=soc)


@needs_extras
def test_a_slow_run_says_how_long_it_takes_and_offers_a_crop(tmp_path):
    wide = write_video(tmp_path / "wide.mkv", pan(3, (1280, 720)))
    (notice,) = planned(wide, "rife", "int8", "htp-sim")[1].notices
    assert "htp-sim is slow: expect roughly" in str(notice)
    assert "With --crop 256x256" in str(notice)
    assert planned(wide, "rife", "int8", "htp-sim", crop=(256, 256))[1].notices == []


def test_without_the_extras_it_says_what_to_install(clip, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(npu, "find_spec", lambda name: None)
    monkeypatch.setenv("ANVIL_EVAL_ADB", str(tmp_path / "no-adb"))
    listed = cli("devices")
    assert listed.status == 0
    for extra in ("htp", "apu"):
        advice = f"{sys.executable} -m pip install 'anvil-vfi[{extra}]=={version('anvil-vfi')}'"
        refused = cli("run", clip, "--device", f"{extra}-sim")
        assert refused.status == 1
        assert advice in refused.err
        assert advice in listed.out


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        ("time:sleep", 600, "It gave no answer in 3 s"),
        ("signal:raise_signal", signal.SIGTERM, r"It crashed \(Terminated"),
        ("builtins:int", "x", "It failed. ValueError"),
    ],
)
def test_a_library_s_hang_or_crash_is_an_error_and_its_noise_is_kept(
    function, argument, message, capfd
):
    process = Isolated("It")
    pid = process.call("os:getpid", timeout_s=60)
    assert process.call("os:write", 1, b"noise", timeout_s=60) == 5
    with pytest.raises(AnvilError, match=message):
        process.call(function, argument, timeout_s=3)
    process.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("seed", range(10))
def test_an_edge_is_channels_last_and_rounds_to_its_nearest_level(seed):
    random = np.random.default_rng(seed)
    height, width, channels = map(int, random.integers(1, 9, 3))
    dtype, scale = ["uint8", "int8"][seed % 2], random.uniform(0.005, 0.05)
    edge = Edge("x", "x", [1, height, width, channels], dtype, scale, int(random.integers(100)))
    planes = random.normal(0, 2, (1, channels, height, width)).astype(np.float32)
    raw = edge.encode(planes)
    assert np.abs(edge.decode(raw) - planes.clip(*edge.limits)).max() <= 0.501 * scale
    first_pixel = (np.frombuffer(raw, dtype)[:channels].astype(float) - edge.zero_point) * scale
    np.testing.assert_allclose(first_pixel, edge.decode(raw)[0, :, 0, 0], atol=1e-5)


def ifrnet_on_htp(precision):
    method = parse_method("ifrnet")
    return Interpolator(method, starter_weights(method.network), precision, find_device("htp-sim"))


@needs_extras
@pytest.mark.parametrize("precision", ["int8", "w8a16", "fp16"])
def test_split_warps_give_the_same_values(precision, monkeypatch):
    method, size = ifrnet_on_htp(precision), (64, 48)
    whole = static_graph(method.program(), precision, method.samples(size), size)
    monkeypatch.setattr(warps, "SLOW_BYTES", range(1 << 30))
    split = static_graph(method.program(), precision, method.samples(size), size)
    inputs = {}
    for name, tensor in method.inputs(Pair(*pan(2, size))).items():
        grid, pixels = whole.grids.get(name), tensor.transpose(0, 2, 3, 1)
        inputs[name] = grid.levels(pixels).astype(grid.dtype) if grid else pixels
    counts, frames = [], []
    for graph in (whole, split):
        counts.append(sum(node.op_type == "GridSample" for node in graph.model.graph.node))
        engine = OnnxEngine(graph.model.SerializeToString(), [], 1, fuses=False)
        frames.append(engine.run(inputs)[0]["frame"])
    assert counts == [2 * 4, 2 * (5 + 3 + 2 + 1)]
    assert np.array_equal(*frames)


@needs_extras
@pytest.mark.slow
def test_ifrnet_compiles_for_the_htp_at_1080p(monkeypatch):
    monkeypatch.setattr("anvil.devices.qualcomm.htp._COMPILING_S", 400)
    method = ifrnet_on_htp("int8")
    file = method.device.compile(method.program(), "int8", method.samples((64, 48)), (1920, 1088))
    assert tuple(file.inputs[0].shape) == (1, 1088, 1920, 3)
