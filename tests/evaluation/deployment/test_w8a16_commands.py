"""W8A16 through each command."""

import json

import numpy as np
import onnxruntime as ort
import pandas as pd
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio

from anvil.images import to_image, to_tensor
from evaluation import Run, evaluate
from evaluation.analysis.results import load_results
from evaluation.deployment.advice import advise_all
from evaluation.deployment.completing import mixed_search
from evaluation.deployment.targets import find_target
from evaluation.profiling.audit import audit
from evaluation.profiling.plan import networks_to_profile
from evaluation.profiling.records import LatencyTest
from tests.anvil.devices.test_simulators import needs_extras
from tests.helpers import pan, write_video
from tests.stand_in import StandIn

FRAMES = pan(9, (64, 48), 1)
MODULE = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = torch.nn.Conv2d(6, 8, 3, padding=1), torch.nn.Conv2d(8, 3, 1)

    def forward(self, a, b, t):
        hidden = torch.nn.functional.leaky_relu(self.first(torch.cat([a, b], 1)))
        return a * (1 - t) + b * t + 0.02 * self.second(hidden)
"""


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "pan.mkv", FRAMES)


@pytest.fixture
def module(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    return f"{tmp_path / 'mine.py'}:Net"


class Mean(torch.nn.Module):
    def forward(self, a, b):
        return torch.conv2d(torch.cat([a, b], 1), torch.eye(3).repeat(1, 2)[..., None, None] * 0.49)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_onnx_file_is_scored_exported_and_used_on_a_video(clip, cli, tmp_path):
    axes = {name: {2: "height", 3: "width"} for name in "ab"}
    example, file = (torch.zeros(1, 3, 32, 32),) * 2, tmp_path / "mean.onnx"
    torch.onnx.export(
        Mean(), example, file, dynamo=False, input_names=["a", "b"], dynamic_axes=axes
    )
    choices = "--methods", file, "--metrics", "psnr", "--limit", 1, "--calibrate", clip
    assert cli("run", clip, *choices, "--precision", "w8a16").status == 0
    (scored,) = Run().frames.to_dict("records")
    assert np.isnan(scored["time_ms"])
    assert cli("graph", 1, "mean w8a16", "-o", tmp_path / "out.onnx").status == 0
    first, truth, last = FRAMES[scored["frame"] - 1 : scored["frame"] + 2]
    feed = {"first": to_tensor(first), "last": to_tensor(last)}
    frame = to_image(ort.InferenceSession(tmp_path / "out.onnx").run(None, feed)[0][0])
    assert peak_signal_noise_ratio(truth, frame) == pytest.approx(scored["psnr"], abs=0.01)

    video = tmp_path / "out.mp4", "--method", file, "--precision", "w8a16"
    done = cli("interpolate", clip, *video)
    assert done.status == 0, done.err
    assert "emulated" in done.out + done.err


def test_a_module_with_a_time_input_keeps_its_scores_at_every_time(clip, module):
    run = evaluate(clip, methods=module, precision="fp32,w8a16", factor=4, metrics="psnr")
    assert run.problems == []
    assert set(run.frames["t_rule"]) == {"direct"}
    scores = run.frames.pivot(index="frame", columns="precision", values="psnr")
    assert (scores["w8a16"] - scores["fp32"]).abs().between(1e-9, 0.05).all()


@pytest.mark.parametrize("name", ["loss", "operators", "layers", "calibration", "mixed"])
def test_each_quantisation_study_takes_it(name, clip, module, cli, tmp_path, workspace):
    choices = "--methods", module, "--limit", 1, "--csv", tmp_path / "study.csv"
    other = write_video(tmp_path / "other.mkv", pan(71, (64, 48), 1, "coffee"))
    done = cli("study", name, clip, *choices, "--calibrate", other, "--precision", "w8a16")
    assert done.status == 0, done.err
    used = {
        c.precision.partition(":")[0] for r in workspace.runs() for c in workspace.candidates(r.id)
    }
    assert used == {"fp32", "w8a16"}
    assert "int8" not in done.out.lower()
    assert pd.read_csv(tmp_path / "study.csv")["change_db"].notna().any()


def test_the_search_for_a_mix_takes_that_network_alone(clip, module, workspace):
    evaluate(clip, methods=["blend", module], metrics="psnr", crop="32x32+4+0", device="cpu")
    (advice,) = advise_all(workspace, load_results(workspace, [1]), None, find_target("htp"), 0.2)
    study = mixed_search(advice)
    assert (study.study, study.budget_db, study.request.methods) == ("mixed", 0.2, [module])
    assert study.request.crop_text == "32x32+4+0"


def test_other_studies_and_precisions_are_refused(cli):
    assert "does not take --precision" in cli("study", "codec", "--precision", "w8a16").err
    assert "w8a16" in cli("study", "loss", "--precision", "fp16").err


def test_the_audit_counts_one_byte_for_a_weight_and_two_for_the_rest(module):
    (network,) = networks_to_profile([module], [])
    table = audit(network, (64, 64), "w8a16").operators.set_index("operator")
    weights, others = 8 * 6 * 9 + 3 * 8, 64 * 64 * (6 + 8 + 8 + 3) + 8 + 3
    assert table["traffic_mb"]["Conv"] * 1e6 == pytest.approx(weights + 2 * others)
    assert table["share_of_traffic"].sum() == pytest.approx(1)


def test_the_cpu_gives_no_latency(cli):
    done = cli("latency", "--methods", "anvil-s", "--precision", "w8a16", "--device", "cpu")
    assert "It cannot be timed. W8A16 on a CPU is emulated" in done.err


@needs_extras
@pytest.mark.slow
def test_a_phone_scores_as_the_simulator_does_and_is_timed(
    clip, module, cli, workspace, tmp_path, monkeypatch
):
    phone = StandIn(tmp_path / "stand-in")
    for name, value in phone.environment.items():
        monkeypatch.setenv(name, value)
    phone.attach("SM8650")
    choices = {"methods": module, "metrics": "psnr", "factor": 4, "limit": 1}
    run = evaluate(clip, device="htp,htp-sim", precision="w8a16", **choices)
    assert run.problems == []
    exact, on_the_phone, simulated = run.summary["psnr"]
    assert on_the_phone == simulated == pytest.approx(exact, abs=0.05)

    timing = "--size", "64x48", "--device", "htp", "--runs", 2, "--warm-up", 0
    assert cli("latency", "--methods", module, "--precision", "w8a16", *timing).status == 0
    assert workspace.jobs.get(LatencyTest, 1).candidates[0].times_ms == [12.345] * 2  # made up
    assert run.precisions()["median_ms"].isna().all()  # so they decide nothing

    assert cli("graph", 1, "Net w8a16 (htp-sim)", "-o", tmp_path / "a.bin").status == 0
    first = json.loads((tmp_path / "a.bin.json").read_text())["inputs"][0]
    assert (first["dtype"], first["scale"]) == ("uint16", 1 / 65535)
