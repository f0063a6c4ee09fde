"""Phones, played by the stand-in adb. No physical phone has run this code."""

import os
import subprocess
import sys
import time
from importlib.util import find_spec

import numpy as np
import pytest

from anvil.devices import find_device
from anvil.devices.android import phone, phone_folder
from anvil.methods import parse_method
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from anvil.weights import starter_weights
from evaluation import AnvilError, Run, evaluate
from evaluation.frames.remake import Frames
from evaluation.runs import runner
from tests.helpers import pan, write_video
from tests.stand_in import SERIAL, StandIn

pytestmark = pytest.mark.skipif(
    not (find_spec("onnxruntime_qnn") and find_spec("litert_torch")),
    reason="the htp and apu extras are not installed",
)
SOCS = {"htp": "SM8650", "apu": "MT6989"}
QUICK = {"methods": "anvil-s", "metrics": "psnr", "weights": "starter"}
SIZE = 48, 32
slow = pytest.mark.slow


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    made = StandIn(tmp_path / "stand-in")
    for name, value in made.environment.items():
        monkeypatch.setenv(name, value)
    # Two batches of two are in hand at a time, on any machine, so the third follows a pull.
    monkeypatch.setattr(phone, "_LARGEST_BATCH", 2)
    monkeypatch.setattr(runner, "cpu_workers", lambda size: 1)
    return made


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "pan.mkv", pan(11, SIZE, 1))


def kept(stand_in):
    return stand_in.storage() / "anvil-eval"


def rows_of(run, device):
    return run.frames[run.frames["device"] == device]


def anvil_s(device, precision="int8"):
    method = parse_method("anvil-s")
    return Interpolator(method, starter_weights(method.network), precision, find_device(device))


@pytest.mark.parametrize("kind", SOCS)
@pytest.mark.slow
def test_a_pulled_cable_loses_nothing_and_the_scores_are_the_simulator_s(
    kind, stand_in, clip, cli, workspace
):
    stand_in.attach(SOCS[kind])
    stand_in.play("cable", after_pulls=1)
    run = evaluate(clip, device=f"{kind},{kind}-sim", **QUICK)
    name = f"{kind}:{SERIAL}"
    assert run.problems == [
        f"anvil-s int8 failed. The connection to the phone {SERIAL} was lost. Connect it again."
    ]
    assert 2 <= len(rows_of(run, name)) < 5
    assert "is not connected" in cli("resume").err

    stand_in.play(None)
    resumed = cli("resume")
    assert resumed.status == 0
    assert f"{name} is a stand-in or an emulator, not a phone" in resumed.out
    on_phone, simulated = rows_of(Run(), name), rows_of(Run(), f"{kind}-sim")
    assert on_phone["psnr"].tolist() == simulated["psnr"].tolist()
    assert len(on_phone) == 5
    assert on_phone["time_ms"].between(12.345, 12.346).all()
    assert set(on_phone["soc"]) == {SOCS[kind]}
    assert set(on_phone["arithmetic"]) == {f"{kind.upper()} W8A8 on a stand-in"}

    pushed = [path for call in stand_in.calls("push") for path in call[:-1]]
    assert pushed
    assert all(path.endswith((".raw", "list.txt")) for path in pushed)
    assert sorted(path.name for path in kept(stand_in).iterdir()) == [kind, "models"]

    # With the phone gone, its frames still show and its file can still be exported.
    (stand_in.folder / "unplugged").touch()
    assert len(list((workspace.folder / "kept").rglob("*.png"))) == 5
    candidate = next(c for c in workspace.candidates(1) if c.device == name)
    triplet = workspace.scores.triplet_rows(1)[0][0]
    assert Frames(workspace).image(triplet, candidate.id).shape == (32, 48, 3)
    assert cli("graph", 1, f"anvil-s int8 ({name})", "-o", clip.with_name("file")).status == 0
    (model,) = (kept(stand_in) / "models").iterdir()
    assert clip.with_name("file").read_bytes() == model.read_bytes()


FAULTS = [
    *((kind, "truncated", "is truncated: 4,508 bytes of 4,608") for kind in SOCS),
    *((kind, "full disk", f"The storage of the phone {SERIAL} is full") for kind in SOCS),
    *((kind, "hang", "hung for 10 s") for kind in SOCS),
    ("htp", "nearly full disk", "is full"),
    ("htp", "library", "(the Skel) is missing"),
    ("apu", "library", "A library is missing"),
    ("apu", "partial delegation", "no APU result"),
    ("apu", "unreported partial delegation", "no APU result"),
    ("apu", "cpu delegate", "no APU result"),
]


@slow
@pytest.mark.parametrize(("kind", "fault", "message"), FAULTS)
def test_a_fault_midway_keeps_the_scores_and_resume_completes(
    kind, fault, message, stand_in, clip, cli, monkeypatch
):
    if fault == "hang":
        monkeypatch.setenv("ANVIL_EVAL_PHONE_TIMEOUT", "10")
    stand_in.attach(SOCS[kind])
    stand_in.play(fault, after_pulls=1)
    run = evaluate(clip, device=kind, **QUICK)
    (problem,) = run.problems
    assert message in problem
    before = rows_of(run, f"{kind}:{SERIAL}")
    assert 2 <= len(before) < 5
    assert len(rows_of(run, "cpu")) == 5
    assert not (kept(stand_in) / "work").exists()

    stand_in.play(None)
    assert cli("resume").status == 0
    after = rows_of(Run(), f"{kind}:{SERIAL}")
    assert len(after) == 5
    assert set(before["psnr"]) < set(after["psnr"])


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        ("htp", "layout", "does not match the local graph's"),
        ("htp", "library", "Failed to load skel"),
        ("apu", "layout", "does not match the local graph's"),
        ("apu", "truncated", "is truncated"),
        ("apu", "full disk", "is full"),
        ("apu", "partial delegation", "a partial delegation is no APU result"),
        ("apu", "no apu", r"lists no APU \(mtk-mdla\), only: mtk-gpu_shim, mtk-neuron_shim"),
    ],
)
def test_a_fault_never_passes_for_a_frame(kind, fault, message, stand_in):
    stand_in.attach(SOCS[kind])
    stand_in.play(fault)
    with pytest.raises(AnvilError, match=message):
        anvil_s(kind).make(Pair(*pan(2, SIZE, 3)))
    assert not (kept(stand_in) / "lease").exists()


@pytest.mark.slow
def test_the_apu_compiles_each_model_once(stand_in, clip):
    stand_in.attach(SOCS["apu"])
    run = evaluate(clip, device="apu", precision="fp16,int8", limit=3, **QUICK)
    assert len(rows_of(run, f"apu:{SERIAL}")) == 6
    first, second = stand_in.calls("compile")
    assert first != second


def test_a_flat_first_frame_does_not_vouch_for_the_layout(stand_in):
    stand_in.attach(SOCS["apu"])
    stand_in.play("layout")
    black = np.zeros((32, 48, 3), np.uint8)
    made = anvil_s("apu").make_all([(Pair(black, black), 0.5), (Pair(*pan(2, SIZE, 3)), 0.5)])
    with pytest.raises(AnvilError, match="does not match"):
        list(made)


@slow
def test_a_frozen_link_is_given_up(stand_in, monkeypatch):
    stand_in.attach(SOCS["htp"])
    stand_in.play("frozen")
    monkeypatch.setattr(phone.adb, "QUICK_S", 2)
    with pytest.raises(AnvilError, match=f"The phone {SERIAL} gave no answer in 2 s"):
        find_device("htp")


@slow
@pytest.mark.parametrize(("kind", "method"), [("htp", "rife"), ("apu", "anvil-s")])
def test_fp16_on_a_phone_is_close_to_fp32(kind, method, stand_in, clip):
    stand_in.attach("SM8750" if kind == "htp" else SOCS[kind])
    run = evaluate(clip, device=kind, precision="fp16", limit=2, **QUICK | {"methods": method})
    assert run.problems == []
    scores = rows_of(run, f"{kind}:{SERIAL}")["psnr"], rows_of(run, "cpu")["psnr"]
    np.testing.assert_allclose(*scores, atol=0.1)


@pytest.mark.parametrize(("kind", "times"), [("htp", [12.345, 12.346]), ("apu", [12.345] * 2)])
def test_times_are_the_phone_s_own_without_the_cold_run(kind, times, stand_in):
    stand_in.attach(SOCS[kind])
    interpolator = anvil_s(kind)
    assert interpolator.engine(SIZE).time(interpolator.inputs(Pair(*pan(2, SIZE))), 2) == times


def test_two_runs_never_share_a_phone(stand_in, tmp_path):
    stand_in.attach(SOCS["htp"])
    holding = "from anvil.devices import *\nwith find_device('htp').held(): print(); input()"
    device = find_device("htp")
    for cache, words in ((os.environ["ANVIL_EVAL_CACHE"], r"\.$"), (tmp_path, ", from another")):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = os.environ | {"ANVIL_EVAL_CACHE": str(cache)}
        with subprocess.Popen([sys.executable, "-uc", holding], env=environment, **pipes) as other:
            assert other.stdout.readline()
            with pytest.raises(AnvilError, match=f"is using the phone {SERIAL}{words}"):
                device.held().__enter__()
            other.kill()
        if cache != tmp_path:
            with device.held():  # a dead run of this machine holds nothing up
                pass
    # The other machine's run died without letting go, so its lease has to run out.
    long_ago = time.time() - 60 * (phone_folder.LEASE_MINUTES + 2)
    os.utime(kept(stand_in) / "lease", (long_ago, long_ago))
    with device.held():
        with find_device("htp").held():
            pass
        assert (kept(stand_in) / "lease").exists()
    assert not (kept(stand_in) / "lease").exists()


def test_storage_is_bounded_and_a_damaged_file_is_pushed_again(stand_in, monkeypatch):
    stand_in.attach(SOCS["htp"])
    monkeypatch.setattr(phone_folder, "KEPT_MODELS", 2)
    folder, models = find_device("htp").folder, kept(stand_in) / "models"
    for data in (b"a", b"b", b"c"):
        with folder.held():
            newest = models / folder.install_model(data, ".bin").rpartition("/")[2]
    assert {path.read_bytes() for path in models.iterdir()} == {b"b", b"c"}
    newest.write_bytes(b"damaged")
    with folder.held():
        folder.install_model(b"c", ".bin")
    assert newest.read_bytes() == b"c"


def test_devices_lists_each_phone_with_its_readings_or_its_next_step(stand_in, cli):
    stand_in.attach("SM8650", "Ready")
    stand_in.attach("SM6450", "Modest")
    stand_in.attach("Tensor G4", "Other")
    stand_in.attach("MT6989", "Locked", "unauthorized")
    stand_in.attach("MT6989", "Asleep", "offline")
    stand_in.attach("MT6989", "Barred", "no permissions (missing udev rules?); see [help]")
    out = cli("devices").out
    row = next(line for line in out.splitlines() if line.startswith("htp:Ready")).split()
    assert row[1:3] + row[-3:] == ["ready", "SM8650", "33.5", "69", "12"]
    for step in (
        "htp:Modest: graphs cannot be compiled for the SM6450",
        "Other: its SoC is neither",
        "Locked is unauthorised. Unlock it",
        "Asleep is offline. Plug it in again",
        "Install Android's udev rules",
        "apu: no MediaTek phone is connected",
    ):
        assert step in out


def test_what_is_missing_is_named_with_the_next_step(stand_in, monkeypatch):
    def refused(message, name="htp", soc=None):
        with pytest.raises(AnvilError, match=message):
            find_device(name, soc)

    refused("no Snapdragon phone is connected")
    stand_in.attach("SM8650", "AbC", "unauthorized")
    refused("accept the USB debugging prompt")
    stand_in.attach("SM8650", "AbC")
    assert find_device("HTP").name == find_device("Htp:AbC").name == "htp:AbC"
    refused("has SM8650, which is no MediaTek", "apu:AbC")
    refused("has SM8650, not SM8750", soc="sm8750")
    stand_in.attach("SM8550", "second")
    refused("Choose from: htp:AbC, htp:second")
    refused("the SDK lacks .*libQnnHtpV73Stub.so", "htp:second")
    stand_in.set_sdk_version("2.9.0.240101")
    refused(r"too old: 2\.9\.0 cannot load what 2\.51\.0 compiles", "htp:AbC")
    monkeypatch.setenv("QAIRT_SDK_ROOT", "")
    monkeypatch.delenv("QNN_SDK_ROOT", raising=False)
    refused("there is no SDK.*set QAIRT_SDK_ROOT", "htp:AbC")
    stand_in.attach("MT6991", "third")
    monkeypatch.delenv("ANVIL_EVAL_BENCHMARK_MODEL")
    refused("name it in ANVIL_EVAL_BENCHMARK_MODEL", "apu")
    stand_in.play("no server")
    refused("cannot be reached.*cannot connect to daemon")
    monkeypatch.setenv("ANVIL_EVAL_ADB", str(stand_in.folder / "nothing"))
    refused("adb is not installed")


def test_an_address_is_connected_to_and_a_refusal_with_status_0_is_seen(stand_in, cli):
    stand_in.attach("SM8650", "127.0.0.1:5555", "wifi")
    refused = cli("devices", "--connect", "127.0.0.1:5556")
    assert refused.status == 1
    assert refused.out == ""
    assert "adb cannot connect to 127.0.0.1:5556" in refused.err
    assert find_device("htp:127.0.0.1:5555").name == "htp:127.0.0.1:5555"


@pytest.mark.slow
@pytest.mark.parametrize("kind", SOCS)
def test_a_phone_makes_the_frames_of_any_factor(kind, stand_in, clip):
    stand_in.attach(SOCS[kind])
    choices = QUICK | {"methods": "anvil-s,anvil-s:none", "factor": 5}
    run = evaluate(clip, device=f"{kind},{kind}-sim", **choices)
    on_phone, simulated = rows_of(run, f"{kind}:{SERIAL}"), rows_of(run, f"{kind}-sim")
    assert on_phone["psnr"].tolist() == simulated["psnr"].tolist()
    times = on_phone.groupby("t_rule")["time_ms"]
    assert times.count().to_dict() == {"direct": 8, "nearest": 8}
    assert times.mean().tolist() == pytest.approx([12.345, 12.345 * 13 / 4], abs=0.01)
