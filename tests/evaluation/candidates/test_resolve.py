"""Every command reads `--weights` in the same way."""

import pandas as pd
import pytest
import safetensors.torch

from anvil.methods import parse_method
from anvil.weights import starter_weights
from evaluation.conversion.records import Conversion
from evaluation.profiling.records import LatencyTest
from evaluation.workspace.studies import StudyRecord

SMALL = "--size", "64x48"


@pytest.fixture
def checkpoints(tmp_path):
    state = safetensors.torch.load_file(starter_weights(parse_method("anvil-s").network).path)
    paths = [tmp_path / f"{name}.safetensors" for name in ("first", "second")]
    for scale, path in zip((0.999, 1.001), paths, strict=True):
        scaled = {key: x * scale if x.is_floating_point() else x for key, x in state.items()}
        safetensors.torch.save_file(scaled, path)
    return paths


def commands(clip, method):
    return [
        ["run", clip, "--methods", method, "--metrics", "psnr"],
        ["study", "loss", clip, "--methods", method],
        ["latency", "--methods", method, "--precision", "fp32", "--runs", 1, *SMALL],
        ["audit", "--methods", method, *SMALL],
        ["interpolate", clip, clip.with_name("out.mp4"), "--method", method, "--overwrite"],
    ]


def test_a_file_for_a_variant_and_a_policy_are_taken_everywhere(clip, cli, checkpoints, workspace):
    for weights in ("STARTER", f"Anvil-S:Refined={checkpoints[0]}"):
        for command in commands(clip, "anvil-s:refined"):
            done = cli(*command, "--weights", weights)
            assert done.status == 0, (command, done.err)
    jobs, name = workspace.jobs, checkpoints[0].name
    assert jobs.get(StudyRecord).findings.tables[0].rows[0]["weights"] == name
    assert [test.candidates[0].weights for test in jobs.all(LatencyTest)] == [name, "starter"]
    assert f"{name} weights" in jobs.get(Conversion).candidate


def test_two_checkpoints_are_two_candidates(clip, cli, checkpoints, tmp_path):
    both = [word for path in checkpoints for word in ("--weights", f"anvil-s={path}")]
    *tables, video = commands(clip, "anvil-s")
    for number, command in enumerate(tables):
        assert cli(*command, *both, "--csv", path := tmp_path / f"{number}.csv").status == 0
        assert set(pd.read_csv(path)["weights"]) == {path.name for path in checkpoints}, command
    assert "a video is made with one" in cli(*video, *both).err


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (["rife=x.pkl"], "--weights names rife, which is no network among the methods."),
        (["anvil-s=gone.pt"], "gone.pt: no such weights file."),
        (["best"], "--weights takes auto, official, starter or METHOD=PATH, not 'best'."),
        (["starter", "official"], "--weights is both official and starter"),
    ],
)
def test_bad_weights_get_one_answer_and_make_no_job(weights, cause, clip, cli):
    options = [word for item in weights for word in ("--weights", item)]
    for command in commands(clip, "anvil-s"):
        assert cause in cli(*command, *options).err, command
    assert "has no jobs yet" in cli("jobs").err
