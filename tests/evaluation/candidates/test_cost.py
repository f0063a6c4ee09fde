import pkgutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from anvil.methods import NETWORKS
from anvil.methods.made import Made
from anvil.methods.times import by_halving, passes_per_frame
from anvil.motion.pair import Pair
from anvil.system.cache import file_sha256
from evaluation import Run, evaluate
from evaluation.analysis.costs import gflop_of
from evaluation.layout import catalogue
from evaluation.profiling.audit import audit
from evaluation.records.candidate import Candidate, Origin
from tests.helpers import ROOT, pan, write_video
from tests.invented import add_run, network

COST = ["parameters", "gflop", "gflop_size"]
SOURCE = """
import torch

class Mine(torch.nn.Module):
    pad_multiple = 1

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(6, 3, 3, padding=1)

    def forward(self, first, last):
        return (first + last) / 2 + 0.001 * self.conv(torch.cat([first, last], 1))

def plain(first, last):
    return (first + last) / 2
"""
PARAMETERS, PER_PIXEL = 6 * 3 * 9 + 3, 2 * 6 * 3 * 9


def audited(method, size, weights="starter"):
    candidate = Candidate(method, origin=Origin(weights))
    if weights != "starter":
        candidate.weights, candidate.weights_sha256 = "own", file_sha256(Path(weights))
    return audit(candidate, size, "fp32").operators["gflop"].sum()


@pytest.mark.parametrize("name", catalogue("costs"))
def test_the_listed_figures_are_those_of_torch_the_audit_and_the_manual(name, tmp_path):
    module = pkgutil.resolve_name(NETWORKS[name].builder)()
    count = sum(weight.numel() for weight in module.parameters())
    assert catalogue("costs")[name]["parameters"] == count
    manual = (ROOT / "docs/methods.md").read_text()
    assert any(f"| `{name}` |" in line and f"{count:,}" in line for line in manual.splitlines())
    weights = "starter"
    if name == "rife4":
        torch.save(module.state_dict(), weights := str(tmp_path / "flownet.pkl"))
    expected = audited(name, (1920, 1080), weights)
    assert gflop_of(network(name), (1920, 1080), 2) == pytest.approx(expected, rel=1e-6)


def test_an_older_run_shows_built_in_networks_and_follows_their_variants(workspace):
    names = "rife", "rife:360p-flow", "anvil-s:adaptive", "anvil-s:concat", "mine"
    add_run(workspace, [*map(network, names)], [[30] * 5], [1])
    summary = Run().summary
    assert summary["parameters"].fillna(0).tolist() == [2277600, 2277600, 854771, 854771, 0]
    assert summary["gflop"][0] == pytest.approx(audited("rife", (640, 360)), rel=1e-6)
    assert summary["gflop_size"].tolist() == ["640x360", "640x360", "", "", ""]
    assert summary["gflop"][2:].isna().all()
    small = gflop_of(network("rife:360p-flow"), (1920, 1080), 2)
    assert small == pytest.approx(audited("rife:360p-flow", (1920, 1080)), rel=1e-6)


@pytest.mark.parametrize("factor", range(2, 33))
def test_a_method_that_halves_pays_for_the_frames_on_the_way(factor):
    frame, asked = np.zeros((2, 2, 3), np.uint8), []

    def middles(pairs):
        asked.extend(pairs)
        return [Made(frame) for _ in pairs]

    pair = Pair(frame, frame)
    by_halving(middles, [(pair, step / factor) for step in range(1, factor)])
    assert passes_per_frame(False, factor) == len(asked) / (factor - 1)
    assert passes_per_frame(True, factor) == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_users_networks_are_counted_and_outlast_their_files(tmp_path, cli):
    (code := tmp_path / "mine.py").write_text(SOURCE)
    exec(SOURCE, scope := {})
    module: nn.Module = scope["Mine"]()
    graph, blank = tmp_path / "graph.onnx", torch.zeros(1, 3, 64, 64)
    axes = {name: {2: "height", 3: "width"} for name in "ab"}
    names = {"input_names": ["a", "b"], "dynamic_axes": axes}
    torch.onnx.export(module, (blank, blank), graph, dynamo=False, **names)
    clips = [write_video(tmp_path / "a.mkv", pan(4, (64, 48)))]
    clips.append(write_video(tmp_path / "b.mkv", pan(7, (128, 64))))
    methods = [f"{code}:Mine", f"{code}:plain", graph, "blend", "anvil-s:concat"]
    run = evaluate(clips, methods=methods, precision="fp32", metrics="psnr", factor=3)
    assert not run.problems
    cost = run.summary.set_index("method")[COST]
    convolution = passes_per_frame(False, 3) * PER_PIXEL * 128 * 64 / 1e9
    assert cost.loc["Mine"].tolist() == [PARAMETERS, pytest.approx(convolution), "128x64"]
    assert cost["parameters"]["graph"] == PARAMETERS
    assert convolution < cost["gflop"]["graph"] < 1.05 * convolution
    assert cost.loc[["plain", "blend"], COST[:2]].isna().all(axis=None)
    assert cost["gflop"]["anvil-s:concat"] == pytest.approx(audited("anvil-s:concat", (128, 64)))

    assert cli("pack", "-o", tmp_path / "run.anvilpack").status == 0
    for file in code, graph:
        Path(file).unlink()
    assert cli("unpack", tmp_path / "run.anvilpack").status == 0
    for id in 1, 2:
        pd.testing.assert_frame_equal(Run(id).summary.set_index("method")[COST], cost)
