"""A user's ONNX network is checked before it is believed."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from evaluation import AnvilError, evaluate

IMAGE = "float[1,3,h,w]"
MEAN = "s = Add (a, b) half = Constant <value = float {0.5}> () m = Mul (s, half)"


def number(name, value):
    return f"{name} = Constant <value = float {{{value}}}> ()"


def scaled(gain, bias):
    return f"{number('g', gain)} {number('k', bias)} p = Mul (m, g) y = Add (p, k)"


def reversed_along(axis):
    values = {"starts": -1, "ends": -9999, "axes": axis, "steps": -1}
    constants = " ".join(f"{name} = Constant <value_ints = [{x}]> ()" for name, x in values.items())
    return f"{constants} y = Slice (m, {', '.join(values)})"


@pytest.fixture
def score(clip, tmp_path):
    def call(body, outputs="float[n,c,y,x] y", precision="fp32", weights=(), **metadata):
        head = f'<ir_version: 9, opset_import: ["": 19]> mine ({IMAGE} a, {IMAGE} b) => ({outputs})'
        model = onnx.parser.parse_model(f"{head} {{ {MEAN} {body} }}")
        model.graph.initializer.extend(weights)
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, path := tmp_path / "mine.onnx")
        return evaluate(clip, methods=["blend", path], precision=precision, metrics="psnr")

    return call


def assert_scored_as_blend(run, rows=1):
    assert run.problems == []
    blend, *others = run.summary["psnr"]
    assert others == pytest.approx([blend] * rows, abs=0.1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (scaled(255.0, 0.0), "range is in 0..255"),
        (scaled(2.0, -1.0), "range is in -1..1"),
        (scaled(1.0, -0.5), "range is in -0.5..0.5"),
        (scaled(1 / 255, 0.0), "as if its inputs were in 0..255"),
        (scaled(0.01, 127.0), "range is in 0..255 or more"),
        (reversed_along(1), "is BGR"),
        (reversed_along(2), "is mirrored"),
        ("y = Concat <axis = 0> (a, m, b)", "is 3 x 3 x 64 x 128 for inputs of 1 x 3 x 64 x 128"),
        ("y = Concat <axis = 3> (m, m)", "is 1 x 3 x 64 x 256 for inputs"),
        ("y = Concat <axis = 1> (m, m)", "is 1 x 6 x 64 x 128 for inputs"),
        ("y = Transpose <perm = [0, 2, 3, 1]> (m)", "is 1 x 64 x 128 x 3 for inputs"),
    ],
)
def test_an_output_in_another_form_gets_no_score_and_fails_alone(body, message, score):
    run = score(body)
    (problem,) = run.problems
    assert "mine.onnx: its output" in problem
    assert message in problem
    assert run.frames.dropna(subset="psnr")["method"].unique().tolist() == ["blend"]


def test_the_range_is_checked_in_every_precision(score):
    assert len(score(scaled(255.0, 0.0), precision="fp32,fp16,int8").problems) == 3


def test_an_output_of_integers_is_refused(score):
    with pytest.raises(AnvilError, match=r"mine\.onnx: its output must be float32"):
        score("y = Cast <to = 2> (m)", "uint8[1,3,h,w] y")


def kernel(scale, seed=0):
    values = np.random.default_rng(seed).normal(0, scale, (3, 3, 3, 3))
    return [numpy_helper.from_array(values.astype(np.float32), "kernel")]


CONVOLVED = "Conv <pads = [1, 1, 1, 1]> (m, kernel)"


@pytest.mark.parametrize(
    ("body", "scale"),
    [
        (f"y = {CONVOLVED}", 0.01),
        (f"y = {CONVOLVED}", 3),
        (f"r = {CONVOLVED} y = Add (m, r)", 0.1),
        (f"r = {CONVOLVED} t = Add (m, r) y = Sigmoid (t)", 0.01),
        ("y = Identity (a)", 0),
    ],
)
def test_a_poor_or_untrained_network_is_scored(body, scale, score):
    run = score(body, weights=kernel(scale))
    assert run.problems == []
    assert run.summary["psnr"].notna().sum() == 2


def test_the_frame_is_found_among_other_outputs(score):
    outputs = "float[n,c,h,w] flow, float[n,d,h,w] m"
    assert_scored_as_blend(score("flow = Concat <axis = 1> (a, b)", outputs))


def test_of_several_frames_one_has_to_be_named(score):
    warped, outputs = "warped = Identity (a)", f"{IMAGE} warped, {IMAGE} m"
    with pytest.raises(AnvilError, match=r"mine\.onnx: which of its outputs .*\(warped, m\)"):
        score(warped, outputs)
    with pytest.raises(AnvilError, match="names the output 'merged', but it has warped, m"):
        score(warped, outputs, output="merged")
    assert_scored_as_blend(score(warped, outputs, output="m"))
    assert_scored_as_blend(score(f"{warped} frame = Identity (m)", f"{outputs}, {IMAGE} frame"))


def branch(result, then, otherwise):
    return (
        f"{result} = If (is_bright) <then_branch = g{result} () => ({IMAGE} {result}1) {{ {then} }}"
        f", else_branch = h{result} () => ({IMAGE} {result}2) {{ {otherwise} }}>"
    )


TEST = "top = ReduceMax <keepdims = 0> (a) is_bright = Greater (top, half)"


def test_nested_branches_that_read_inputs_and_constants_run_in_every_precision(score):
    inner = branch("y1", "t = Add (a, b) y11 = Mul (t, outer)", "y12 = Identity (m)")
    body = f"{TEST} {number('outer', 0.5)} {branch('y', inner, 'y2 = Mul (s, outer)')}"
    assert_scored_as_blend(score(body, precision="fp32,fp16,int8"), rows=3)


def test_layers_inside_a_branch_do_not_pass_for_int8(score):
    body = branch("y", f"r = {CONVOLVED} y1 = Add (m, r)", "y2 = Identity (m)")
    run = score(f"{TEST} {body}", precision="fp32,int8", weights=kernel(1e-5))
    (problem,) = run.problems
    assert "int8 failed. It has Conv layers inside If" in problem
