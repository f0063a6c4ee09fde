"""A user's own module or function as a method."""

import os
import runpy
import shutil
import subprocess
import sys
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio

from anvil.devices import describe_device
from anvil.errors import AnvilError
from anvil.methods import NETWORKS
from anvil.methods.user import loading, method_reference
from anvil.methods.user.engine import UserEngine
from anvil.system.usercode.references import METHOD_PLUGINS, installed_plugins, lending
from anvil.system.usercode.state import state_of
from anvil.weights import starter_weights
from evaluation import Run, interpolate
from evaluation.candidates.opening import interpolator_of_run
from evaluation.candidates.weights import method_of
from evaluation.frames.remake import Frames
from evaluation.records.request import Request
from evaluation.runs.plan import make_plan
from evaluation.runs.runner import execute, store
from tests.evaluation.runs.test_cluster import nodes  # noqa: F401 (a fixture)
from tests.gpu import needs_gpu
from tests.helpers import COMMAND, ROOT
from tests.ray_nodes import ADDRESS

MIX = "def mix(first, last):\n    return first * {0} + last * (1 - {0})\n"
NET = """
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.down = torch.nn.Conv2d(6, 4, 4, 4)
            self.up = torch.nn.ConvTranspose2d(4, 3, 4, 4)

        def forward(self, first, last):
            return (first + last) / 2 + 0.02 * self.up(self.down(torch.cat([first, last], 1)))
"""


def mixed(frames, share):
    """The mean PSNR of a mix of the inputs, worked out apart from the product."""
    made = [np.rint(frames[i - 1] * share + frames[i + 1] * (1 - share)) for i in (1, 3)]
    scores = [
        peak_signal_noise_ratio(frames[i], x.astype(np.uint8))
        for i, x in zip((1, 3), made, strict=True)
    ]
    return pytest.approx(np.mean(scores), abs=0.005)


def means(run):
    assert run.problems == []
    return run.summary["psnr"].tolist()


class Mixer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.share, self.more = torch.nn.Parameter(torch.tensor(0.2)), 0.0
        self.drop = torch.nn.Dropout(0.5)

    def forward(self, first, last):
        return self.drop(torch.lerp(last, first, self.share + self.more))


def test_our_rife_as_an_outside_module_scores_as_the_built_in_one(score, write):
    source = (ROOT / "anvil" / "models" / "rife.py").read_text()
    copy = write("theirs.py", f"{source}\nRifeHDv3.pad_multiple, RifeHDv3.pad_fill = 32, 'zeros'")
    weights = starter_weights(NETWORKS["rife"]).path
    run = score(
        ["rife", f"RIFE={copy}:RifeHDv3", "anvil.models.rife:RifeHDv3"],
        weights=["starter", f"RIFE={weights}", f"RifeHDv3={weights}"],
    )
    table = run.frames.pivot(index="frame", columns="method", values="psnr")
    assert run.problems == []
    for name in ("RIFE", "RifeHDv3"):
        assert table[name].tolist() == pytest.approx(table["rife"].tolist(), abs=0.01)


def test_repositories_keep_their_packages_apart_and_edits_give_new_scores(score, write, frames):
    for name, share in (("one", 0.2), ("two", 0.7)):
        write(f"{name}/utils/__init__.py", "")
        write(f"{name}/utils/shares.py", f"SHARE = {share}")
        write(f"{name}/evaluation/ops.py", "def lerp(a, b, s): return a * s + b * (1 - s)")
        body = """
            from evaluation.ops import lerp

            def Model(first, last):
                import utils.shares
                return lerp(first, last, utils.shares.SHARE)
        """
        folder = write(f"{name}/model/net.py", body).parents[2]
    words = [f"{name}={folder}/{name}/model/net.py:Model" for name in ("one", "two")]
    path = list(sys.path)
    assert means(score(words)) == [mixed(frames, 0.2), mixed(frames, 0.7)]
    edited = folder / "one" / "utils" / "shares.py"
    status = edited.stat()
    edited.write_text("SHARE = 0.9")
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert means(score(words)) == [mixed(frames, 0.9), mixed(frames, 0.7)]
    assert sys.path == path
    assert not {"utils", "model", "evaluation.ops"} & sys.modules.keys()
    with pytest.raises(AnvilError, match=r"Two methods are called Model.*mine=net\.py:Model"):
        score([word.partition("=")[2] for word in words])


def test_a_key_follows_what_the_trial_does_not_reach(score, write, workspace):
    body = """
        import sys, pathlib
        sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "repository"))

        def mix(first, last):
            if first.shape[2] < 100:
                from small import share
                return first * share + last * (1 - share)
            return (first + last) / 2
    """
    word, hashes = f"{write('wrappers/w.py', body)}:mix", []
    for share in (0.2, 0.2, 0.9):
        write("repository/small.py", f"share = {share}")
        hashes.append(workspace.candidates(score(word).id)[0].origin.module.hashes.key)
    assert hashes[0] == hashes[1] != hashes[2]


def test_an_object_is_left_as_it_was_and_its_changes_give_new_scores(score, frames):
    model = Mixer()
    model.left_by_training = model.share * 2
    assert means(first := score([model])) == [mixed(frames, 0.2)]
    assert first.summary[["method", "weights"]].to_numpy().tolist() == [["Mixer", "own"]]
    assert model.training
    assert torch.is_grad_enabled()
    assert score([model]).frames["time_ms"].tolist() == first.frames["time_ms"].tolist()  # reused
    model.share.data += 0.5
    assert means(score({"Mixer": model})) == [mixed(frames, 0.7)]
    model.more = 0.2
    assert means(score({"mine": model, "repeat": "repeat"})) == [mixed(frames, x) for x in (0.9, 1)]


def test_a_setting_that_only_real_frames_show_gives_new_scores(score, frames):
    settings = {"share": 0.2}

    def mix(first, last):
        return torch.lerp(last, first, settings["share"] if first.shape[2] < 100 else 0.5)

    assert means(score(mix)) == [mixed(frames, 0.2)]
    settings["share"] = 0.7
    assert means(score(mix)) == [mixed(frames, 0.7)]


def test_torch_wrappers_and_late_loading_are_seen_through(score, write, frames, tmp_path):
    body = """
        import functools, pathlib, torch

        @functools.cache
        def shares():
            return torch.load(pathlib.Path(__file__).with_name("shares.pt"))

        @torch.no_grad()
        def late(first, last):
            return torch.lerp(last, first, shares()[int(first.shape[2] < 100)])

        class Timed(torch.nn.Module):
            def forward(self, first, last, t):
                return torch.lerp(last, first, t + 0.2)

        scripted, parallel = torch.jit.script(Timed()), torch.nn.DataParallel(Timed())
    """
    file = write("m.py", body)
    assert means(score(f"{file}:scripted,{file}:parallel")) == [mixed(frames, 0.7)] * 2
    for share in (0.2, 0.9):
        torch.save(torch.tensor([0.5, share]), tmp_path / "shares.pt")
        assert means(score(f"{file}:late")) == [mixed(frames, share)]


def test_a_library_may_import_the_users_modules_by_name(score, write, frames):
    source = "import pkgutil\nmix = pkgutil.resolve_name('model.inner:mix')"
    for share in (0.2, 0.7):
        write(f"{share}/model/inner.py", MIX.format(share))
        assert means(score(f"{write(f'{share}/w.py', source)}:mix")) == [mixed(frames, share)]
        assert "model" not in sys.modules


def test_autocast_rounds_to_half():
    layer = torch.nn.Conv2d(3, 3, 3, padding=1)
    with lending(lambda a, b: a + 0.1 * layer(b), METHOD_PLUGINS) as (word,):
        user = loading.try_module(method_reference(word), None).user
        inputs = loading.hard_inputs((1, 3, 32, 48), False)
        exact, half = (
            UserEngine(user, None, "cpu", name).run(inputs)[0]["frame"] for name in ("fp32", "fp16")
        )
    assert 1e-6 < np.abs(exact - half).max() < 1e-3


def test_a_script_with_bad_habits_disturbs_nothing(cli, write, footage, frames):
    body = """
        import argparse, os, time, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("--share", default=0.2)
        options = parser.parse_args()
        torch.set_grad_enabled(False)
        os.chdir("/")
        print("loading")

        class Untidy(torch.nn.Module):
            def forward(self, first, last, scale=1.0):
                print("working")
                self.kept = first.mul_(options.share * scale)
                time.sleep(0.02)
                return [last[:, :2]], {"x": self.kept.add_(last.mul_(1 - options.share))}
    """
    folder, word = os.getcwd(), f"{write('untidy.py', body)}:Untidy"
    done = cli("run", footage, "--methods", f"{word},repeat", "--metrics", "psnr")
    assert done.status == 0, done.err
    assert means(Run()) == [mixed(frames, 0.2), mixed(frames, 1)]
    assert "working" not in done.out
    assert "loading" in done.err
    assert os.getcwd() == folder
    assert torch.is_grad_enabled()


def test_t_is_given_to_code_that_takes_it(score):
    methods = {
        "blend": "blend",
        "third": lambda a, b, when: torch.lerp(a, b, when),
        "named": lambda a, b, scale=1, timestep=0.5: torch.lerp(a, b, timestep.item() * scale),
        "middle": lambda a, b: (a + b) / 2,
    }
    table = score(methods, factor=4).frames.set_index("method")
    for name in ("third", "named"):
        assert table["psnr"][name].tolist() == pytest.approx(table["psnr"]["blend"], abs=0.03)
        assert set(table["t_rule"][name]) == {"direct"}
    assert table["t_rule"]["middle"].tolist() == ["recursive", "direct", "recursive"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def f(a, b): return 255 * a", r"m\.py:f: its output's range is in 0\.\.255"),
        ("def f(a, b): return a.flip(1)", "its output is BGR"),
        ("def f(a, b): return a[0]", "its output is 3 x 192 x 320 for inputs of 1 x 3 x 192 x 320"),
        ("def f(a, b): return a, b, a + b", r"cannot be told \(result\[0\], result\[1\], res"),
        ("def f(a, b): pass", "its output is NoneType"),
        ("def f(a): return a", r"it takes \(a\), but is called as"),
        ("def f(a, b):\n  return 1 / 0", r"failed at line 2 of m\.py\. ZeroDivisionError"),
        ("import sys\nsys.exit(3)", r"called sys\.exit\(3\) at line 2 of m\.py"),
        ("import not_installed_anywhere", "No module named 'not_installed_anywhere'"),
        ("def f(:", "SyntaxError"),
        ("ff = 1", "has no 'f'. Did you mean 'ff'"),
        ("class f:\n  def __init__(self, depth): pass", r"without arguments \(depth\)"),
        ("class f: pass", "neither a torch module nor a function"),
        ("f = lambda a, b: a\nf.pad_fill = 'red'", "pad_fill one of"),
    ],
)
def test_faulty_code_is_refused_before_a_run_is_made(score, write, workspace, source, cause):
    with pytest.raises(AnvilError, match=cause):
        score(["blend", f"{write('m.py', source)}:f"])
    assert workspace.runs() == []


def test_a_fault_during_the_run_fails_that_candidate_alone(score):
    run = score({"blend": "blend", "mine": lambda a, b: a if a.shape[2] > 100 else sys.exit(1)})
    assert run.summary["scored"].tolist() == [2, 0]
    assert "called sys.exit(1)" in run.problems[0]


def test_checkpoints_are_read_as_training_scripts_save_them(score, write, frames, tmp_path):
    def saved(content):
        torch.save(content, tmp_path / "w.pth")
        return f"mine={tmp_path / 'w.pth'}"

    share, wrapper = torch.tensor(0.7), torch.nn.Module()
    wrapper.net = Mixer()
    wrapper.__class__ = type("Wrap", (torch.nn.Module,), {"forward": lambda s, a, b: s.net(a, b)})
    for model, content in (
        (Mixer(), {"state_dict": {"module.share": share}, "epoch": 3}),
        (Mixer(), {"params": {"generator.share": share}, "optimizer": {"state": {0: share}}}),
        (wrapper, {"_orig_mod.share": share}),
    ):
        run = score({"mine": model}, weights=saved(content))
        assert means(run) == [mixed(frames, 0.7)]
        assert "does not use" not in " ".join(run.notices)
    run = score({"mine": Mixer()}, weights=saved({"share": share, "teacher.w": share}))
    assert "does not use (teacher)" in " ".join(run.notices)
    for content, cause in (
        ({"other": share}, "lacks 1 of the 1 keys, such as 'share'"),
        ({"share": torch.ones(2)}, r"has shape \[2\], not \[\]"),
        ({"model": {"share": share}, "ema": {"share": share}}, "several sets of weights"),
    ):
        with pytest.raises(AnvilError, match=cause):
            score({"mine": Mixer()}, weights=saved(content))
    with pytest.raises(AnvilError, match="is no torch module"):
        score({"mine": lambda a, b: a}, weights=saved({"share": share}))


def test_padding_is_found_and_forgotten_weights_are_named(score, write, workspace):
    run = score(f"{write('net.py', NET)}:Net")
    assert run.summary["weights"].tolist() == ["random"]
    assert "are a random start" in " ".join(run.notices)
    padding = workspace.candidates(run.id)[0].details["padding"]
    assert padding == "replicate, right and bottom, to a multiple of 4"


def test_packages_and_entry_points(score, write, frames, monkeypatch, tmp_path):
    write("site/mixes/__init__.py", "")
    write("site/mixes/plain.py", MIX.format(0.2))
    write("site/mixes-1.dist-info/METADATA", "Name: mixes\nVersion: 1")
    write("site/mixes-1.dist-info/entry_points.txt", "[anvil_eval.methods]\nMy-Mix=mixes.plain:mix")
    write("here/local/net.py", MIX.format(0.7))
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.chdir(tmp_path / "here")
    installed_plugins.cache_clear()
    try:
        run = score("My-Mix,local.net:mix")
        assert run.summary["method"].tolist() == ["My-Mix", "mix"]
        assert means(run) == [mixed(frames, 0.2), mixed(frames, 0.7)]
        write("site/mixes/plain.py", MIX.format(0.9))
        assert means(score("mixes.plain:mix")) == [mixed(frames, 0.9)]
    finally:
        installed_plugins.cache_clear()
    for word, cause in (
        ("no.such:Net", "No module no.such is installed"),
        ("gone.py:Net", "gone.py: no such file"),
        ("local/net.py", "say which class or function"),
        ("local/net.py:blend", "a built-in method's name"),
    ):
        with pytest.raises(AnvilError, match=cause):
            score(word)


def test_other_precisions_run_a_graph_only_if_it_is_true(score):
    layer = torch.nn.Conv2d(6, 3, 1)

    def exact(a, b, t):
        return torch.lerp(a, b, t) + 0.01 * layer(torch.cat([a, b], 1))

    methods = {
        "exact": exact,
        "branching": lambda a, b: 0.2 * a + 0.8 * b if a.shape[2] > 100 else 0.7 * a + 0.3 * b,
        "unknown": lambda a, b: torch.fft.ifft2(torch.fft.fft2(a + b)).real / 2,
    }
    table = score(methods, precision="fp32,fp16").summary.set_index(["method", "precision"])
    assert table["psnr"]["exact", "fp16"] == pytest.approx(table["psnr"]["exact", "fp32"], abs=0.02)
    assert table["scored"].tolist() == [2, 2, 2, 0, 2, 0]
    assert "at 70x50 its graph gives another frame" in table["error"]["branching", "fp16"]
    assert "cannot be exported" in table["error"]["unknown", "fp16"]
    assert "fft" in table["error"]["unknown", "fp16"]
    assert layer.training


def test_a_warp_that_caches_its_grid_is_exported_and_kept_from_the_apu(score, write, workspace):
    body = """
        import torch
        from torch.nn.functional import grid_sample
        grids = {}

        def pan(first, last):
            if (key := str(first.size())) not in grids:
                sides = [torch.linspace(-1, 1, side) for side in first.shape[2:]]
                grids[key] = torch.stack(torch.meshgrid(*sides, indexing="ij")[::-1], -1)[None]
            step = torch.tensor([4.0, 0]) / (first.shape[3] - 1)
            ahead = grid_sample(first, grids[key] + step, "bilinear", "border", True)
            return (ahead + grid_sample(last, grids[key] - step, "bilinear", "border", True)) / 2
    """
    run = score(f"{write('m.py', body)}:pan", precision="fp32,fp16")
    exact, half = means(run)
    assert exact > 25  # the footage moves by two pixels a frame
    assert half == pytest.approx(exact, abs=0.05)
    network = method_of(workspace.candidates(run.id)[0]).network
    assert "GridSample" in describe_device("apu-sim").network_refusal(network)


def test_any_changed_value_changes_the_hash_of_an_object_and_a_copy_does_not():
    random = np.random.default_rng(0)
    for _ in range(20):
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 1), torch.nn.BatchNorm2d(2))
        model.extra = {"a": [np.zeros(3)], "b": partial(max, torch.zeros(2, dtype=torch.bfloat16))}
        before = state_of(model).digest
        assert state_of(deepcopy(model)).digest == before
        arrays = [*model.state_dict().values(), model.extra["a"][0], model.extra["b"].args[0]]
        values = arrays[random.integers(len(arrays))].reshape(-1)
        values[random.integers(len(values))] += 1
        assert state_of(model).digest != before


def test_audit_latency_and_interpolate_take_a_module(cli, write, footage, tmp_path):
    word = f"{write('net.py', NET)}:Net"
    torch.save(runpy.run_path(str(tmp_path / "net.py"))["Net"]().state_dict(), tmp_path / "w.pth")
    weights = f"Net={tmp_path / 'w.pth'}"
    choices = "--methods", word, "--weights", weights, "--size", "64x48"
    assert "ConvTranspose" in cli("audit", *choices).out
    timed = cli("latency", *choices, "--precision", "fp32", "--runs", "2")
    assert timed.status == 0, timed.err
    made = interpolate(footage, tmp_path / "out.mp4", method=word, weights=weights, device="cpu")
    assert made.state == "done"


def test_a_run_outlives_its_code_and_looking_never_runs_it(cli, score, write, workspace, tmp_path):
    source = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{MIX.format(0.2)}"
    code = write("secret/m.py", f"{source}\ndef mae(a, b): return abs(a / 1 - b).mean()")
    run = score(f"{code}:mix", metrics=f"{code}:mae")
    (tmp_path / "ran").unlink()
    loading._kept.clear()
    shutil.rmtree(workspace.frames.cache_folder)
    assert Frames(workspace).image(1, 1).shape == (50, 70, 3)
    with pytest.raises(AnvilError, match="never run just to show"):
        Frames(workspace).remake(1, 1)
    assert not (tmp_path / "ran").exists()
    code.unlink()
    pack = tmp_path / "run.anvilpack"
    assert cli("pack", run.id, "-o", pack).status == 0
    assert b"secret" not in pack.read_bytes()
    assert cli("unpack", pack).status == 0
    assert Run().summary["mae"].tolist() == run.summary["mae"].tolist()
    assert cli("export", run.id, "-o", tmp_path / "report.html").status == 0


def test_another_process_goes_on_only_with_the_same_code(write, workspace, footage, frames):
    source = "import time\nBORN = time.time()\ndef mix(a, b):\n  BORN\n  return {0}*a + (1-{0})*b"
    request = Request(
        [str(footage)], [f"{write('m.py', source.format(0.2))}:mix"], metrics=["psnr"]
    )
    edited, same = (store(workspace, make_plan(request)).id for _ in range(2))
    loading._kept.clear()
    assert execute(workspace, same).problems == []
    write("m.py", source.format(0.7))
    assert "has changed since this job began" in execute(workspace, edited).problems[0]


def test_objects_are_refused_on_a_cluster(score):
    with pytest.raises(AnvilError, match="Mixer is a Python object, which cannot be sent"):
        score([Mixer()], cluster="127.0.0.1:1")


def test_a_time_input_is_calibrated_at_the_times_that_the_run_has(footage, write, workspace):
    source = "def mix(first, last, t):\n    return first * (1 - t) + last * t\n"
    word, times = f"{write('timed.py', source)}:mix", {}
    for factor in (2, 4):
        request = Request([str(footage)], [word], ["int8"], ["cpu"], factor=factor)
        run = store(workspace, make_plan(request))
        (candidate,) = workspace.candidates(run.id)
        samples = interpolator_of_run(candidate, run).samples((64, 48))
        times[factor] = samples.key, {float(feed["t"].max()) for feed in samples.feeds()}
    assert times[2][1] == {0.5}
    assert times[4][1] > {1 / 32, 0.5, 31 / 32}
    assert times[2][0] != times[4][0]


@pytest.mark.slow
def test_int8_the_simulators_and_a_study_take_a_module(cli, score, write, footage):
    pytest.importorskip("onnxruntime_qnn")
    pytest.importorskip("ai_edge_litert")
    word = f"{write('net.py', NET)}:Net"
    run = score(word, precision="fp32,int8", device="cpu,htp-sim,apu-sim", limit=1)
    exact, *quantised = means(run)
    assert quantised == pytest.approx([exact] * 3, abs=0.3)
    assert exact not in quantised
    done = cli("study", "layers", footage, "--methods", word, "--limit", "1")
    assert done.status == 0, done.err


@pytest.mark.slow
def test_a_cluster_runs_the_code_that_its_nodes_can_read(
    nodes,  # noqa: F811
    write,
    footage,
    frames,
    tmp_path_factory,
):
    seen = tmp_path_factory.mktemp("seen") / "m.py"
    seen.write_text(f"{MIX.format(0.2)}\ndef mae(a, b): return abs(a / 1 - b).mean()")
    methods = f"{seen}:mix,hidden={write('hidden.py', MIX.format(0.7))}:mix"
    run = COMMAND, "run", footage, "--methods", methods, "--metrics", f"psnr,{seen}:mae"
    subprocess.run(nodes.inside(*run, "--cluster", ADDRESS), check=False)
    summary = Run().summary
    assert summary["psnr"][0] == mixed(frames, 0.2)
    assert summary["mae"][0] > 0
    assert "hidden.py: no such file" in summary["error"][1]


@needs_gpu
def test_a_module_runs_on_cuda_and_stays_where_it_was(score, frames):
    model = Mixer()
    exact, half = means(score([model], device="cuda", precision="fp32,fp16"))
    assert exact == mixed(frames, 0.2)
    assert half == pytest.approx(exact, abs=0.05)
    assert model.share.device.type == "cpu"
