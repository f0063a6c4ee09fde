"""Checkpoints, and what a run does while they download."""

import hashlib
import io
import os
import pickle
import shutil
import zipfile
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from anvil.downloads import DownloadError
from anvil.methods import METHODS
from anvil.networks import NETWORKS
from anvil.weights import can_be_had, official_weights, starter_weights, user_weights
from anvil.weights.loading import read_state
from evaluation import AnvilError, evaluate, supplies
from evaluation.metrics import lpips
from tests import third_party_weights
from tests.helpers import existing


def starter_state(name):
    return read_state(starter_weights(NETWORKS[name]).path)


def saved(content):
    torch.save(content, file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def official_anvil(server, monkeypatch):
    """The hub offers ANVIL-S in the author's layout, under a pin that fits."""
    state = {f"_orig_mod.{key}": value for key, value in starter_state("anvil-s").items()}
    data = server.files["best.pt"] = saved({"model_state_dict": state, "epoch": 3, "optimizer": {}})
    network = NETWORKS["anvil-s"]
    network = replace(
        network, official=replace(network.official, sha256=hashlib.sha256(data).hexdigest())
    )
    monkeypatch.setitem(METHODS, "anvil-s", replace(METHODS["anvil-s"], network=network))
    return network


def test_auto_takes_official_weights_from_their_pinned_revision(official_anvil, server, clip):
    run = evaluate(clip, methods="anvil-s", metrics="psnr")
    assert (set(run.frames["weights"]), run.notices) == ({"official"}, [])
    assert server.requests[0][0] == (
        "/NihilDigit/anvil/resolve/fa97e30f6aabe897bd4f6f82d971ad607f5d61fa/checkpoints/D-unet-v3bs-nomv/best.pt"
    )


def test_a_damaged_copy_is_fetched_again(official_anvil, server):
    official_weights(official_anvil).path.write_bytes(b"damaged")
    assert official_weights(official_anvil).path.read_bytes() == server.files["best.pt"]


def test_rife_is_read_out_of_its_archive(server):
    checkpoint = existing(third_party_weights.RIFE_HDV3)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("__MACOSX/train_log/._flownet.pkl", "resource fork")
        archive.writestr("train_log/IFNet_HDv3.py", "raise SystemExit")
        archive.write(checkpoint, "train_log/flownet.pkl")
    server.files["RIFEv3.6_HD_preview.zip"] = file.getvalue()
    assert official_weights(NETWORKS["rife"]).path.read_bytes() == checkpoint.read_bytes()


@pytest.mark.parametrize("name", NETWORKS)
def test_another_file_on_the_hub_is_refused(name, server):
    server.files[NETWORKS[name].official.filename.rpartition("/")[2]] = saved({"a": torch.ones(1)})
    with pytest.raises(DownloadError, match="is not the expected file"):
        official_weights(NETWORKS[name])


def test_ifrnets_unpinned_copy_is_called_a_mirror(server):
    server.files["IFRNet_Vimeo90K.pth"] = saved(starter_state("ifrnet"))
    assert official_weights(NETWORKS["ifrnet"]).label == "mirror"


def test_without_the_hub_auto_falls_back_and_official_fails(server, clip):
    run = evaluate(clip, methods="blend,anvil-s", metrics="psnr")
    assert (run.state, run.summary["weights"].tolist()) == ("done", ["", "starter"])
    assert "answered HTTP 404" in run.notices[0]
    assert any("not the published methods" in notice for notice in run.notices)
    for options in (
        {"methods": "blend,anvil-s", "weights": "official"},
        {"methods": "blend,rife4"},
    ):
        run = evaluate(clip, metrics="psnr", **options)
        assert (run.state, set(run.frames["method"])) == ("incomplete", {"blend"})
        assert "official weights cannot be had" in run.problems[0]


def test_rife4_can_be_had_only_when_the_hub_has_it(server):
    assert not can_be_had(NETWORKS["rife4"])
    server.files["RIFEv4.26_0921.zip"] = b"PK"
    assert can_be_had(NETWORKS["rife4"])


def test_auto_does_not_wait_long_for_a_stalled_download(official_anvil, server, clip, monkeypatch):
    monkeypatch.setattr(supplies, "PATIENCE_SECONDS", 0.2)
    server.gate.clear()
    run = evaluate(clip, methods="anvil-s", metrics="psnr")
    assert (run.state, set(run.frames["weights"])) == ("done", {"starter"})
    assert "still downloading" in run.notices[0]


def test_slow_downloads_hold_up_no_other_score(
    official_anvil, server, clip, workspace, monkeypatch
):
    data = server.files["alexnet.pth"] = existing(third_party_weights.ALEXNET).read_bytes()
    monkeypatch.setattr(lpips, "ALEXNET_SHA256", hashlib.sha256(data).hexdigest())
    server.gate.clear()
    before = []

    def open_gate_when_idle(run):
        if run.progress.activity.startswith("Waiting") and not before:
            before.extend(
                workspace.database.query("SELECT psnr > 0, ssim > 0, lpips_alex FROM scores")
            )
            server.gate.set()

    run = evaluate(
        clip, methods="blend,anvil-s", weights="official", on_progress=open_gate_when_idle
    )
    assert before == [(1, 1, None)] * 3
    assert (run.state, len(run.frames)) == ("done", 6)
    assert run.frames[["psnr", "ssim", "lpips_alex"]].notna().all(axis=None)


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_vgg_stands_in_for_alexnet_from_the_start_of_its_file(
    takes_ranges, server, clip, monkeypatch
):
    state = {
        key: value.contiguous()
        for key, value in torch.load(existing(third_party_weights.VGG)).items()
    }
    data = server.files["model.safetensors"] = safetensors.torch.save(
        state | {"head.fc": torch.ones(1000)}
    )
    monkeypatch.setattr(lpips, "VGG_BYTES", len(data) - 4000)
    monkeypatch.setattr(lpips, "VGG_SHA256", hashlib.sha256(data[:-4000]).hexdigest())
    server.takes_ranges = takes_ranges
    read = lpips.read_vgg(lpips._fetch_vgg())
    assert all(torch.equal(read[key], value) for key, value in state.items())
    if takes_ranges:
        run = evaluate(clip, methods="blend", limit=1)
        assert "lpips_alex" not in run.frames
        assert run.frames["lpips_vgg"][0] > 0
        assert "not the paper's measure" in run.notices[0]


def test_with_no_backbone_lpips_is_empty_and_fails_only_if_named(clip):
    run = evaluate(clip, methods="blend")
    assert (run.state, run.frames["lpips_alex"].isna().all()) == ("done", True)
    assert "LPIPS is left empty" in run.notices[0]
    run = evaluate(clip, methods="blend", metrics="psnr,lpips")
    assert (run.state, run.frames["psnr"].notna().all()) == ("incomplete", True)


def test_a_backbone_with_missing_layers_gives_no_score(clip, alexnet, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    state = torch.load(alexnet)
    del state["features.8.weight"]
    lpips.alexnet_path().parent.mkdir(parents=True)
    torch.save(state, lpips.alexnet_path())
    run = evaluate(clip, methods="blend")
    assert (run.frames["lpips_alex"].isna().all(), run.frames["ssim"].notna().all()) == (True, True)
    assert "not the alex backbone" in run.notices[0]


def test_two_of_the_users_files_stand_side_by_side(clip, tmp_path):
    state = starter_state("anvil-s")
    shutil.copy(starter_weights(NETWORKS["anvil-s"]).path, tmp_path / "official")
    torch.save(state | {"out_conv.bias": state["out_conv.bias"] + 0.1}, tmp_path / "tinted.pt")
    files = [f"anvil-s={tmp_path / name}" for name in ("official", "tinted.pt")]
    summary = evaluate(clip, methods="anvil-s", metrics="psnr", weights=files).summary
    assert summary["weights"].tolist() == ["./official", "tinted.pt"]
    assert summary["psnr"][0] > summary["psnr"][1] + 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: starter_state("rife"), "lacks 202 of the 202 keys.* It fits rife"),
        (lambda state: starter_state("anvil-m"), "has shape.* It fits anvil-m"),
        (lambda state: state | {"extra": torch.ones(1)}, "unknown keys, such as 'extra'"),
        (lambda state: [1, 2], "holds no state dictionary"),
    ],
)
def test_a_checkpoint_that_does_not_fit_names_the_mismatch(change, message, tmp_path):
    torch.save(change(starter_state("anvil-s")), tmp_path / "w.pt")
    with pytest.raises(AnvilError, match=f"w.pt: .*{message}"):
        user_weights(NETWORKS["anvil-s"], tmp_path / "w.pt")


def test_a_checkpoint_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "w.pt").write_bytes(pickle.dumps(Payload(), protocol=2))
    with pytest.raises(AnvilError, match="not a readable checkpoint"):
        user_weights(NETWORKS["rife"], tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()
