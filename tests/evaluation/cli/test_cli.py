import io
import shlex
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest

from anvil.methods import NETWORKS
from anvil.weights import starter_weights
from evaluation import AnvilError, Run, evaluate, train
from evaluation.report.runs import repeat_command
from tests.helpers import COMMAND, HOSTILE, pan, write_frames, write_video

QUICK = "--methods", "blend,anvil-s", "--metrics", "psnr,ssim"
COLUMNS = (
    "run dataset sequence frame method weights precision device "
    "psnr ssim lpips_alex time_ms prepare_ms soc crop flags"
)


def test_run_prints_a_table_and_writes_the_agreed_columns(cli, clip, tmp_path, alexnet):
    choices = "--methods", " Blend; ANVIL-S:paper,", "--precision", "FP32,int8", "--crop", "64 X 48"
    status, out, err = cli("run", clip, *choices, "--limit", 2, "--csv", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert status == 0
    assert " ".join(table).startswith(COLUMNS)
    assert table["frame"].tolist() == [1, 1, 1, 5, 5, 5]
    assert set(table["crop"]) == {"64x48"}
    assert table["lpips_alex"].notna().all()
    int8_row = next(line for line in out.splitlines() if line.startswith("anvil-s int8"))
    assert f"{table[table['precision'] == 'int8']['psnr'].mean():.2f}" in int8_row
    assert "starter" in int8_row
    assert "not the published methods" in out
    assert "Starter weights stand in" in err


def bad_inputs(folder):
    good = write_video(folder / "good.mp4", pan(9), "libx264", "yuv420p")
    (folder / "empty.mp4").touch()
    (folder / "cut.mp4").write_bytes(good.read_bytes()[:2000])
    (folder / "text.mp4").write_text("These are not the frames.\n" * 50)
    (folder / "bad.zip").write_text("PK")
    (folder / "nothing").mkdir()
    write_video(folder / "two.mkv", pan(2))
    write_frames(folder / "pair", pan(2))
    (write_frames(folder / "torn", pan(3)) / "0.png").write_bytes(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.mp4", "missing.mp4: no such file"),
        ("run empty.mp4", "empty.mp4: the file is empty"),
        ("run cut.mp4", "cut.mp4: truncated"),
        ("run text.mp4", "text.mp4: not a video"),
        ("run good.mp4 two.mkv", "two.mkv: has only two frames"),
        ("run pair", "pair: has only 2 frames"),
        ("run torn", "0.png: truncated, or not an image"),
        ("run pair/0.png", "one image is no sequence"),
        ("run nothing", "nothing: holds no video and no frames"),
        ("run bad.zip", "bad.zip: a truncated or damaged zip"),
        ("run /dev/null", "not a regular file"),
        ("run xiph/tracktor", "Did you mean 'tractor'"),
        ("run good.mp4 --methods anvil", "Unknown method 'anvil'. Did you mean 'anvil-"),
        ("run good.mp4 --methods anvil-s:center", "Did you mean 'centre'"),
        ("run good.mp4 --methods blend:fast", "blend has no variants"),
        ("run good.mp4 --methods ,", "at least one method"),
        ("run good.mp4 --methods mine.onnx", "mine.onnx: no such file"),
        ("run good.mp4 --methods rife --weights rife={anvil}", "not a checkpoint of rife"),
        ("run good.mp4 --methods rife --weights rife=good.mp4", "not a readable checkpoint"),
        ("run good.mp4 --methods rife --weights anvil-s={anvil}", "no network among the methods"),
        ("run good.mp4 --methods rife4 --weights starter", "rife4 has no starter weights"),
        ("run good.mp4 --weights best", "--weights takes auto, official, starter or METHOD=PATH"),
        ("run good.mp4 --precision int4", "Unknown precision 'int4'"),
        ("run good.mp4 --device npu", "Unknown device 'npu'"),
        ("run good.mp4 --metrics mse", "Unknown metric 'mse'"),
        ("run good.mp4 --crop 64", "'64' is not a size"),
        ("run good.mp4 --crop 4x4", "below the smallest size"),
        ("run good.mp4 --limit 0", "must be at least 1"),
        ("run good.mp4 --calibrate sample", "applies to INT8 and W8A16 alone"),
        ("run good.mp4 --csv no/where.csv", "its folder does not exist"),
        ("run good.mp4 --csv good.mp4", "one of the run's inputs"),
        ("resume 7", "has no run 7"),
        ("export", "has no run yet"),
        ("fetch sample", "needs no download"),
    ],
)
def test_bad_input_is_one_clear_line(arguments, message, cli, tmp_path, monkeypatch, workspace):
    bad_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    anvil = starter_weights(NETWORKS["anvil-s"]).path
    status, out, err = cli(*(word.format(anvil=anvil) for word in arguments.split()))
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert message in err
    assert workspace.runs() == []


def test_a_failed_candidate_gives_a_table_and_a_nonzero_status(cli, clip):
    status, out, err = cli("run", clip, "--methods", "rife4,blend", "--metrics", "psnr")
    assert status == 1
    assert "3 / 3" in out
    assert "rife4 fp32 failed" in err
    assert "resume 1" in err


def test_runs_resume_and_export(cli, clip, workspace, tmp_path):
    assert "no runs yet" in cli("runs").err
    for limit in (1, 2):
        cli("run", clip, *QUICK, "--limit", limit)
    workspace.database.query("DELETE FROM scores WHERE candidate = 2")
    assert [line.split()[0] for line in cli("runs").out.splitlines()[2:]] == ["2", "1"]
    assert cli("resume", 1).status == 0
    sizes = [len(pd.read_csv(io.StringIO(cli("export", *runs).out))) for runs in ([], [1], [1, 2])]
    assert sizes == [4, 2, 6]
    assert "end its name with one of .csv" in cli("export", "-o", tmp_path / "x.xlsx").err
    cli("export", "--level", "summary", "--baseline", "anvil-s", "-o", tmp_path / "s.parquet")
    assert pd.read_parquet(tmp_path / "s.parquet")["baseline"].tolist() == ["anvil-s fp32"] * 2


def test_the_report_is_about_the_metric_that_is_named(cli, clip):
    cli("run", clip, "--methods", "blend", "--metrics", "psnr,ssim", "--limit", 2)
    report = partial(cli, "export", "--format", "html")
    assert report().out == report("--metric", "psnr").out != report("--metric", "SSIM").out
    assert "psnr, ssim" in report("--metric", "lpips").err


def test_the_recorded_command_repeats_the_run_from_anywhere(cli, tmp_path, workspace, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / f"it's {HOSTILE}.mkv", pan())
    cli("run", f"it's {HOSTILE}.mkv", *QUICK, "--limit", 2, "--crop", "64x48")
    command = repeat_command(workspace.run(), workspace.candidates(1))
    assert "--weights starter" in command
    monkeypatch.chdir("/")
    assert cli(*shlex.split(command)[1:]).status == 0
    assert Run(2).frames.drop(columns="run").equals(Run(1).frames.drop(columns="run"))


def test_names_cannot_act_on_the_terminal(cli, tmp_path):
    clip = write_video(tmp_path / "[red]a\x1b[2J.mp4", pan(3), "libx264", "yuv420p")
    printed = cli("run", clip, "--methods", "blend").err + cli("runs").out
    assert printed.count("[red]a\\x1b[2J") == 2
    assert "\x1b" not in printed


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", COMMAND, *arguments]
    trace = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in trace.stderr.splitlines()}


@pytest.mark.parametrize("arguments", ["--help", "--version", "run --help", "train --help"])
def test_help_loads_nothing_heavy(arguments):
    loaded = imported_by(*arguments.split())
    assert "typer" in loaded
    assert not loaded & {"torch", "pandas", "onnxruntime", "streamlit", "cv2", "numpy", "rich"}


def test_a_run_loads_only_what_it_uses(clip):
    loaded = imported_by("run", clip, "--methods", "blend", "--metrics", "psnr")
    assert "pandas" in loaded
    assert not loaded & {"torch", "altair", "streamlit"}


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"sources": 5}, "5 is neither a name nor a path"),
        ({"sources": None}, "at least one source"),
        ({"limit": "3"}, "--limit is '3'; it must be a whole number"),
        ({"limit": 1.5}, "whole number"),
        ({"offset": None}, "whole number"),
        ({"methods": []}, "at least one method"),
        ({"methods": 5}, "Unknown method '5'"),
        ({"device": []}, "at least one device"),
        ({"precision": 8}, "Unknown precision '8'"),
        ({"soc": 8}, "8"),
        ({"weights": {"rife": 1}}, "neither a name nor a path"),
        ({"crop": 64}, "'64' is not a size"),
        ({"calibrate": ["a"]}, "neither a name nor a path"),
        ({"candidates": ["a.mp4"]}, "dictionary of names and paths"),
        ({"workspace": 5}, "neither a name nor a path"),
    ],
)
def test_evaluate_refuses_wrong_types(choices, message, clip, workspace):
    with pytest.raises(AnvilError, match=message):
        evaluate(**{"sources": clip, "methods": "blend"} | choices)
    assert workspace.runs() == []


@pytest.mark.parametrize(
    "choices",
    [{"steps": "3"}, {"steps": None}, {"batch": 1.5}, {"learning_rate": "a"}, {"seed": None}],
)
def test_train_refuses_wrong_types(choices, clip):
    with pytest.raises(AnvilError, match="it must be"):
        train("anvil-s", clip, **choices)


def test_a_run_refuses_wrong_names(clip):
    run = evaluate(clip, methods="blend", metrics="psnr")
    with pytest.raises(AnvilError, match="The run is 'x'; it must be a whole number"):
        Run("x")
    assert Run(run.frames["run"][0]).id == run.id
    for name in ("bogus", None, []):
        with pytest.raises(AnvilError, match="Unknown level"):
            run.level(name)
    for baseline in ("bogus", 1):
        with pytest.raises(AnvilError, match="Unknown candidate"):
            run.level("summary", baseline=baseline)
