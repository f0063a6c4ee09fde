"""Runs spread over Ray."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from anvil.methods import NETWORKS
from anvil.weights import starter_weights
from evaluation import Run, evaluate
from tests.helpers import COMMAND, pan, wait_until, write_video
from tests.ray_nodes import ADDRESS, Nodes

ROW = ["frame", "method", "precision"]


@pytest.fixture
def nodes(tmp_path):
    pytest.importorskip("ray")
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("isolating a cluster needs unshare, nsenter and ip")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # short, for sockets
        started = Nodes(Path(scratch), hidden=tmp_path)
        try:
            if not started.is_up:
                pytest.skip("this system does not allow a network namespace")
            started.start()
            yield started
        finally:
            started.close()


@pytest.mark.slow
def test_a_cluster_gives_the_local_scores_though_a_worker_is_killed(
    nodes, tmp_path, workspace, alexnet, monkeypatch
):
    clip = write_video(tmp_path / "clip.mkv", pan(81))
    other = write_video(tmp_path / "other.mkv", pan(5, photograph="coffee"))
    weights = shutil.copy(starter_weights(NETWORKS["anvil-s"]).path, tmp_path / "mine.safetensors")
    backbone = tmp_path / "torch" / "hub" / "checkpoints" / alexnet.name
    backbone.parent.mkdir(parents=True)
    os.symlink(alexnet, backbone)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    choices = {
        "methods": "mv-blend:stream,anvil-s",
        "precision": "fp32,int8",
        "weights": f"anvil-s={weights}",
        "calibrate": other,
    }
    words = [word for name, value in choices.items() for word in (f"--{name}", value)]
    run = COMMAND, "run", clip, *words, "--cluster", ADDRESS
    without_token = subprocess.run(
        nodes.inside(*run, home=tmp_path), capture_output=True, text=True
    )
    assert without_token.returncode == 1
    assert "this machine lacks its token" in without_token.stderr
    command = subprocess.Popen(nodes.inside(COMMAND, "resume", "--cluster", ADDRESS))
    wait_until(lambda: workspace.run().progress.done >= 6, 240)
    wait_until(nodes.busy_workers)[0].kill()
    assert workspace.run().progress.done < 120
    assert command.wait(240) == 0

    spread = Run().frames.set_index(ROW).sort_index()
    local = evaluate(clip, **choices, workspace=tmp_path / "local").frames.set_index(ROW)
    assert len(spread) == 120
    assert spread.index.is_unique
    assert workspace.run().progress.done == 120
    scores = ["psnr", "ssim", "lpips_alex"]
    pd.testing.assert_frame_equal(spread[scores], local.sort_index()[scores], atol=1e-4, rtol=0)
    assert workspace.candidates(1)[1].details["cluster nodes"]

    choices = {"methods": "mv-blend:refined,minterpolate", "metrics": "psnr", "factor": 4}
    choices["compress"] = "none,h264:35"
    words = [word for name, value in choices.items() for word in (f"--{name}", str(value))]
    subprocess.run(nodes.inside(COMMAND, "run", other, *words, "--cluster", ADDRESS), check=True)
    local = evaluate(other, **choices, workspace=tmp_path / "local").frames
    assert Run().frames["psnr"].tolist() == local["psnr"].tolist()


def test_an_address_where_nothing_listens_is_refused_before_a_run_is_stored(cli, clip, workspace):
    pytest.importorskip("ray")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unused.getsockname()[1]}", "no port", "host:port"):
            outcome = cli("run", clip, "--cluster", address)
            assert outcome.status == 1
            assert "No Ray cluster answers" in outcome.err
    assert workspace.runs() == []
