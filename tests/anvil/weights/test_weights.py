"""Checkpoints, and what a run does while they download."""

import hashlib
import io
import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path
from threading import Timer

import huggingface_hub
import pytest
import safetensors.torch
import torch
from filelock import FileLock
from rich.filesize import decimal

from anvil.methods import METHODS, NETWORKS
from anvil.system import hub
from anvil.system.cache import writable_folder
from anvil.system.cancellation import CancelledError, cancellable
from anvil.system.downloads import DownloadError
from anvil.weights import can_be_had, official_weights, starter_weights, user_weights
from anvil.weights.choosing import choose_weights
from anvil.weights.loading import read_state
from evaluation import AnvilError, Run, evaluate
from evaluation.jobs import JobContext
from evaluation.metrics import lpips
from evaluation.studies import find_study
from evaluation.studies.lab import Lab, plan_study
from tests import third_party_weights
from tests.file_server import use_hub
from tests.helpers import COMMAND, existing, wait_until
from tests.socks_proxy import socks_proxy


def starter_state(name):
    return read_state(starter_weights(NETWORKS[name]).path)


def saved(content):
    torch.save(content, file := io.BytesIO())
    return file.getvalue()


def offer(server, monkeypatch, name):
    """Let the hub offer an ANVIL in the author's layout, under a pin that fits."""
    state = {f"_orig_mod.{key}": value for key, value in starter_state(name).items()}
    data = saved({"model_state_dict": state, "epoch": 3, "optimizer": {}})
    network = NETWORKS[name]
    source = replace(network.official, sha256=hashlib.sha256(data).hexdigest())
    server.files[source.file[2]] = data
    network = replace(network, official=source)
    monkeypatch.setitem(METHODS, name, replace(METHODS[name], network=network))
    return network


@pytest.fixture
def official_anvil(server, monkeypatch):
    return offer(server, monkeypatch, "anvil-s")


def offer_rife(server, checkpoint):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("__MACOSX/train_log/._flownet.pkl", "resource fork")
        archive.writestr("train_log/IFNet_HDv3.py", "raise SystemExit")
        archive.writestr("train_log/flownet.pkl", checkpoint)
    server.files["RIFEv3.6_HD_preview.zip"] = file.getvalue()


def weights_in(run):
    return dict(zip(run.summary["method"], run.summary["weights"], strict=True))


def test_auto_takes_official_weights_from_their_pinned_revision(official_anvil, server, clip):
    run = evaluate(clip, methods="anvil-s", metrics="psnr")
    assert set(run.frames["weights"]) == {"official"}
    assert run.notices == []
    assert server.requests[0][0] == (
        "/NihilDigit/anvil/resolve/fa97e30f6aabe897bd4f6f82d971ad607f5d61fa/checkpoints/D-unet-v3bs-nomv/best.pt"
    )


def test_a_damaged_copy_is_fetched_again(official_anvil, server):
    data = server.files[official_anvil.official.file[2]]
    official_weights(official_anvil).path.write_bytes(b"damaged")
    assert official_weights(official_anvil).path.read_bytes() == data
    assert len(server.requests) == 1  # the hub's cache still had it
    for path in (official_weights(official_anvil).path, *hub_cache().rglob("best.pt")):
        path.chmod(0o644)
        path.write_bytes(b"damaged")
    assert official_weights(official_anvil).path.read_bytes() == data


def hub_cache():
    return Path(os.environ["HF_HOME"], "hub")


def test_rife_is_read_out_of_its_archive(server):
    checkpoint = existing(third_party_weights.RIFE_HDV3).read_bytes()
    offer_rife(server, checkpoint)
    assert official_weights(NETWORKS["rife"]).path.read_bytes() == checkpoint


def test_a_rife_that_loads_strictly_is_accepted_and_its_hash_recorded(server, clip, workspace):
    state = starter_state("rife")
    offer_rife(server, saved(state | {"extra": torch.ones(1)}))
    with pytest.raises(DownloadError, match=r"is not the expected file .*unknown keys"):
        official_weights(NETWORKS["rife"])
    offer_rife(server, checkpoint := saved(state))
    assert weights_in(evaluate(clip, methods="rife", metrics="psnr")) == {"rife": "official"}
    assert workspace.candidates(1)[0].weights_sha256 == hashlib.sha256(checkpoint).hexdigest()


def test_a_users_checkpoint_in_the_cache_folder_is_neither_used_nor_replaced(server):
    mine = writable_folder("weights") / "ifrnet.pt"
    state = starter_state("ifrnet")
    mine.write_bytes(own := saved({"model": state}))
    server.files["IFRNet_Vimeo90K.pth"] = saved(state)
    assert official_weights(NETWORKS["ifrnet"]).path.read_bytes() == saved(state) != own
    assert mine.read_bytes() == own


@pytest.mark.parametrize("name", NETWORKS)
def test_another_file_on_the_hub_is_refused(name, server):
    server.files[NETWORKS[name].official.file[2].rpartition("/")[2]] = saved({"a": torch.ones(1)})
    with pytest.raises(DownloadError, match="is not the expected file"):
        official_weights(NETWORKS[name])


def test_ifrnets_unpinned_copy_is_called_a_mirror(server):
    server.files["IFRNet_Vimeo90K.pth"] = saved(starter_state("ifrnet"))
    assert official_weights(NETWORKS["ifrnet"]).label == "mirror"


def test_without_the_hub_auto_falls_back_and_official_fails(server, clip):
    run = evaluate(clip, methods="blend,anvil-s", metrics="psnr")
    assert run.state == "done"
    assert run.summary["weights"].tolist() == ["", "starter"]
    assert "answered HTTP 404" in run.notices[0]
    assert any("not the published methods" in notice for notice in run.notices)
    for options in (
        {"methods": "blend,anvil-s", "weights": "official"},
        {"methods": "blend,rife4"},
    ):
        run = evaluate(clip, metrics="psnr", **options)
        assert run.state == "incomplete"
        assert set(run.frames["method"]) == {"blend"}
        network = options["methods"].removeprefix("blend,")
        assert f"weights of {network} cannot be had" in run.problems[0]


def test_rife4_can_be_had_only_when_the_hub_has_it(server):
    assert not can_be_had(NETWORKS["rife4"])
    server.files["RIFEv4.26_0921.zip"] = b"PK"
    assert can_be_had(NETWORKS["rife4"])


def test_auto_falls_back_on_a_stalled_download(official_anvil, server, clip, monkeypatch):
    monkeypatch.setattr(hub, "STALL_SECONDS", 1)
    server.gate.clear()
    run = evaluate(clip, methods="anvil-s", metrics="psnr")
    assert run.state == "done"
    assert weights_in(run) == {"anvil-s": "starter"}
    assert "sent nothing for 1 s" in run.notices[0]


def test_cancelling_ends_the_wait_for_another_process_s_download(official_anvil):
    lock = FileLock(writable_folder("weights") / "anvil-s-download.lock")
    with lock, cancellable() as stopping:
        Timer(0.3, stopping.set).start()
        with pytest.raises(CancelledError):
            official_weights(official_anvil)
    # The download goes on alone, and the next caller takes its result.
    assert official_weights(official_anvil).label == "official"


def test_auto_waits_while_bytes_arrive_and_shows_them(official_anvil, server, clip, monkeypatch):
    monkeypatch.setattr(hub, "STALL_SECONDS", 2)
    server.seconds_per_file, shown = 5, set()
    run = evaluate(
        clip,
        methods="anvil-s",
        metrics="psnr",
        on_progress=lambda run: shown.add(run.progress.activity),
    )
    assert weights_in(run) == {"anvil-s": "official"}
    size = re.escape(decimal(server.bytes_sent))
    pattern = f"Waiting for a download: the weights of anvil-s, .+ of {size}"
    assert sum(bool(re.fullmatch(pattern, line)) for line in shown) > 5


def test_auto_decides_once_for_all_networks(official_anvil, server, clip, monkeypatch):
    choices = {"methods": "anvil-s,anvil-m", "metrics": "psnr"}
    run = evaluate(clip, **choices)
    assert weights_in(run) == {"anvil-s": "starter", "anvil-m": "starter"}
    assert "HTTP 404. That was for anvil-m" in run.notices[0]
    offer(server, monkeypatch, "anvil-m")
    assert weights_in(evaluate(clip, **choices)) == {"anvil-s": "official", "anvil-m": "official"}


def test_a_network_without_starter_weights_takes_no_other_down(official_anvil, clip):
    run = evaluate(clip, methods="rife4,anvil-s", metrics="psnr")
    assert set(run.frames["weights"]) == {"official"}
    assert run.problems[0].startswith("rife4 fp32 failed")


def test_a_resume_keeps_to_what_auto_chose(server, clip, workspace, cli, monkeypatch):
    evaluate(clip, methods="anvil-s,anvil-m", metrics="psnr")
    workspace.save_candidate(replace(workspace.candidates(1)[1], weights="", weights_sha256=""))
    offer(server, monkeypatch, "anvil-m")
    assert cli("resume").status == 0
    assert weights_in(Run()) == {"anvil-s": "starter", "anvil-m": "starter"}


def test_the_steps_of_a_study_keep_to_what_auto_chose(server, clip, workspace, monkeypatch):
    record = plan_study(find_study("loss"), clip, "anvil-s")
    lab = Lab(JobContext(workspace, workspace.jobs.add(record), None))
    lab.run(precisions=["fp32"])
    offer(server, monkeypatch, "anvil-m")
    later = lab.run(precisions=["fp32"], methods=["anvil-m"])
    assert [candidate.weights for candidate in later.candidates.values()] == ["starter"]


def test_backbones_are_fetched_after_all_weights(official_anvil, server, clip, monkeypatch):
    offer(server, monkeypatch, "anvil-m")
    server.seconds_per_file = 0.5
    evaluate(clip, methods="anvil-s,anvil-m", limit=1)
    asked = [path.rpartition("/")[2] for path, _ in server.requests]
    assert asked == ["best.pt", "best.pt", "alexnet.pth", "model.safetensors"]


@pytest.mark.parametrize("network", ["refuses", "swallows"])
def test_with_no_network_the_hub_is_not_tried_again(network, server, monkeypatch):
    """The hub's client would sleep between its tries. A full backlog swallows connections."""
    monkeypatch.setattr(hub, "CONNECT_SECONDS", 0.5)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", pytest.fail)
    with socket.socket() as listener, socket.socket() as first:
        listener.bind(("127.0.0.1", 0))
        if network == "swallows":
            listener.listen(0)
            first.connect(listener.getsockname())
        use_hub(monkeypatch, f"http://127.0.0.1:{listener.getsockname()[1]}")
        choice = choose_weights(NETWORKS.values(), "auto", lambda *_: None)
    assert {weights.label for weights in choice.weights.values()} == {"starter"}
    cause = {"refuses": "ConnectError", "swallows": "no connection in 0.5 s"}[network]
    assert cause in choice.notices[0]


@pytest.mark.parametrize("faults", [[503, 503], [None, 503], [None, 429]])
def test_a_busy_hub_is_asked_again(faults, official_anvil, server):
    """The client asks about a file, and then for its bytes."""
    server.faults = list(faults)
    assert official_weights(official_anvil).label == "official"
    assert server.faults == []


@pytest.mark.slow
def test_the_hubs_variables_work(server, clip, tmp_path):
    """In processes of their own, since the hub's client reads its variables once."""
    server.files["IFRNet_Vimeo90K.pth"] = saved(starter_state("ifrnet"))

    def run(cache, **variables):
        environment = os.environ | {"ANVIL_EVAL_CACHE": str(tmp_path / cache)} | variables
        command = COMMAND, "run", clip, "--methods", "ifrnet", "--metrics", "psnr,lpips_vgg"
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert run("a", HF_HUB_OFFLINE="1").stderr.count("as HF_HUB_OFFLINE is set") == 2
    assert server.connections == 0
    server.files["model.safetensors"] = b"not VGG"
    with socks_proxy(server.port) as (address, asked_for):
        assert "mirror" in run("b", HF_TOKEN="hf_test", ALL_PROXY=address).stdout
    assert server.tokens == {"Bearer hf_test"}
    assert len(server.requests) == 2
    assert len(asked_for) == server.connections
    # Another cache of ours takes the file from HF_HOME.
    assert "mirror" in run("c", HF_HUB_OFFLINE="1").stdout
    assert len(server.requests) == 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_download_leaves_nothing_for_good(number, server):
    server.files["IFRNet_Vimeo90K.pth"] = saved(starter_state("ifrnet"))
    server.seconds_per_file = 30
    process = subprocess.Popen([COMMAND, "run", "synthetic", "--methods", "ifrnet"])
    wait_until(lambda: list(hub_cache().rglob("*.incomplete")))
    process.send_signal(number)
    process.wait()
    assert bool(list(hub_cache().rglob("*.incomplete"))) == (number == signal.SIGKILL)
    server.seconds_per_file = 0
    official_weights(NETWORKS["ifrnet"])
    assert list(hub_cache().rglob("*.incomplete")) == []


def test_slow_downloads_hold_up_no_other_score(
    official_anvil, server, clip, workspace, monkeypatch
):
    data = server.files["alexnet.pth"] = existing(third_party_weights.ALEXNET).read_bytes()
    monkeypatch.setattr(lpips, "ALEXNET_SHA256", hashlib.sha256(data).hexdigest())
    server.gate.clear()
    before = []

    def open_gate_when_idle(run):
        if run.progress.activity.startswith("Waiting") and not before:
            before.append(Run(run.id, workspace.folder).frames)
            server.gate.set()

    run = evaluate(
        clip, methods="blend,anvil-s", weights="official", on_progress=open_gate_when_idle
    )
    (early,) = before
    assert list(early["method"]) == ["blend"] * 3
    assert early[["psnr", "ssim", "lpips_alex"]].count().tolist() == [3, 3, 0]
    assert run.state == "done"
    assert len(run.frames) == 6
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
    assert run.state == "done"
    assert run.frames["lpips_alex"].isna().all()
    assert "LPIPS is left empty" in run.notices[0]
    run = evaluate(clip, methods="blend", metrics="psnr,lpips")
    assert run.state == "incomplete"
    assert run.frames["psnr"].notna().all()


def test_a_backbone_with_missing_layers_gives_no_score(clip, alexnet, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    state = torch.load(alexnet)
    del state["features.8.weight"]
    lpips.alexnet_path().parent.mkdir(parents=True)
    torch.save(state, lpips.alexnet_path())
    run = evaluate(clip, methods="blend")
    assert run.frames["lpips_alex"].isna().all()
    assert run.frames["ssim"].notna().all()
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
        user_weights(NETWORKS["anvil-s"], tmp_path / "w.pt", NETWORKS.values())


def test_a_checkpoint_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "w.pt").write_bytes(pickle.dumps(Payload(), protocol=2))
    with pytest.raises(AnvilError, match="not a readable checkpoint"):
        user_weights(NETWORKS["rife"], tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()
