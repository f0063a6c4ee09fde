"""`check`, `figure`, `Run.image` and JSON."""

import io
import json
import re
import shlex
import xml.etree.ElementTree as ElementTree

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from safetensors.numpy import load_file, save_file
from skimage.metrics import peak_signal_noise_ratio

from anvil.methods import NETWORKS
from anvil.weights import starter_weights
from evaluation import AnvilError, Run, evaluate
from tests.helpers import ROOT, pan, write_frames, write_video

FRAMES = pan(25, step=1)


@pytest.fixture
def run(tmp_path):
    clip = write_video(tmp_path / "a <b> & é.mkv", FRAMES)
    return evaluate(clip, methods="repeat,blend,mv-blend:refined", metrics="psnr,ie")


def losses(run, candidate, baseline, column="psnr"):
    scores = run.frames.pivot(index="frame", columns="method", values=column)
    return scores[baseline] - scores[candidate]


def test_the_three_outcomes(run, cli):
    def check(limit, *more):
        words = "--candidate", "repeat", "--baseline", "blend", "--max-loss", limit, "--json", *more
        done = cli("check", *words)
        return done.status, json.loads(done.out)["datasets"][0]

    loss = losses(run, "repeat", "blend")
    status, found = check(loss.max())
    assert (status, found["outcome"], found["frames"]) == (0, "pass", 12)
    assert found["loss"] == pytest.approx(loss.mean())
    assert found["worst_frame"]["frame"] == loss.idxmax()
    assert check(loss.min() / 2)[0] == 3
    status, unsure = check((found["loss"] + found["loss_high"]) / 2)
    assert (status, unsure["frames_needed"]) == (
        4,
        48,
    )  # half the interval takes four times the frames
    assert "About 4 times the footage" in unsure["message"]
    assert "would not tell" in check(found["loss"])[1]["message"]

    second_worst = loss.nlargest(2).iloc[1]
    assert check(99, "--max-frame-loss", second_worst)[0] == 3
    assert check(99, "--max-frame-loss", second_worst, "--frames-allowed", 10)[0] == 0


def test_a_rise_is_a_loss_where_lower_is_better(run):
    found = run.check("repeat", "blend", 0, metric="IE")
    assert found.outcome == "fail"
    assert found.datasets[0].loss == pytest.approx(-losses(run, "repeat", "blend", "ie").mean())
    assert run.check("blend", "repeat", 0, metric="ie").outcome == "pass"


def test_two_runs_are_compared_on_the_same_pixels_only(run, cli, tmp_path):
    words = "--candidate", "blend", "--baseline", "blend", "--max-loss", 0
    evaluate(write_video(tmp_path / "copy.mkv", FRAMES), methods="blend", metrics="psnr")
    done = cli("check", 1, 2, *words)
    assert done.status == 0
    assert "Pass: blend · run 2, against blend · run 1" in done.out
    evaluate(tmp_path / "copy.mkv", methods="blend", metrics="psnr", crop="64x48")
    evaluate(tmp_path / "copy.mkv", methods="blend", metrics="psnr", limit=2)
    assert cli("check", 1, 3, *words).status == 1
    assert cli("check", 1, 4, *words).status == 4
    assert "is both the candidate and the baseline" in cli("check", 1, *words).err
    assert cli("check", 1, 2, "--candidate", "repeat", *words[2:]).status == 1


def test_what_is_unfinished_or_ambiguous_never_passes(run, workspace, tmp_path):
    clip = write_video(tmp_path / "other.mkv", pan(25))
    stopped = evaluate(clip, methods="repeat,blend", on_progress=workspace.jobs.cancel)
    with pytest.raises(AnvilError, match="is cancelled"):
        stopped.check("blend", "repeat", 1)
    choices = {"precision": "fp32,fp16", "weights": "starter", "limit": 1, "metrics": "psnr"}
    with pytest.raises(AnvilError, match="'anvil-s fp32', 'anvil-s fp16'"):
        evaluate(clip, methods="blend,anvil-s", **choices).check("anvil-s", "blend", 1)
    with pytest.raises(AnvilError, match="--max-loss is nan"):
        run.check("blend", "repeat", float("nan"))


def test_json_holds_what_csv_does_and_replaces_only_its_own_kind(run, cli, tmp_path):
    for level in "frames", "summary":
        assert cli("export", "--level", level, "-o", tmp_path / "out.json").status == 0
        table = pd.read_csv(io.StringIO(cli("export", "--level", level).out))
        rows = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
        assert [list(row) for row in rows] == [list(table)] * len(table)
        assert [row["psnr"] for row in rows] == pytest.approx(table["psnr"].tolist(), abs=1e-12)
        assert {row["time_ms"] for row in rows} == {None}
    (own := tmp_path / "package.json").write_text('[{"name": "mine"}]')
    assert cli("export", "-o", own).status == 1


def test_an_image_is_the_one_that_was_scored(run, cli):
    cli("clear-cache")
    row = run.frames.query("method == 'mv-blend:refined' and frame == 5").iloc[0]
    image = Run().image(row["candidate"], row["sequence"], row["frame"])
    assert peak_signal_noise_ratio(FRAMES[5], image) == pytest.approx(row["psnr"])
    assert np.array_equal(run.image("last", row["sequence"], 5), FRAMES[6])
    with pytest.raises(AnvilError, match=r"Frame 4 .* was not scored\. The nearest are 1, 3, 5"):
        run.image("blend", row["sequence"], 4)
    with pytest.raises(AnvilError, match="no sequence 'x'"):
        run.image("blend", "x", 5)


def test_a_figure_holds_the_very_pixels_and_their_labels(run, cli, tmp_path):
    choices = "--frame", 5, "--crop", "32x32+10+20", "--candidates", "repeat"
    for name in "f.png", "f.png", "f.pdf", "f.pdf", "f.svg", "f.svg":
        assert cli("figure", "-o", tmp_path / name, *choices).status == 0
    svg, picture = (
        ElementTree.parse(tmp_path / "f.svg"),
        np.array(PIL.Image.open(tmp_path / "f.png")),
    )
    for panel, frame in zip(svg.findall("{*}image")[1:], (FRAMES[5], FRAMES[4]), strict=True):
        x, y = int(panel.get("x")), int(panel.get("y"))
        assert np.array_equal(picture[y : y + 288 : 9, x : x + 288 : 9], frame[20:52, 10:42])
    score = peak_signal_noise_ratio(FRAMES[5], FRAMES[4])
    assert {"a <b> & é", "Truth", "repeat", f"{score:.2f} dB"} <= {
        x.text for x in svg.findall("{*}text")
    }


def test_a_figure_needs_no_choices_and_refuses_bad_ones(run, cli, tmp_path):
    assert cli("figure", "-o", tmp_path / "f.svg").status == 0
    assert len(ElementTree.parse(tmp_path / "f.svg").findall("{*}image")) == 5
    PIL.Image.fromarray(FRAMES[0]).save(tmp_path / "photo.png")
    assert cli("figure", "-o", tmp_path / "photo.png").status == 1
    assert "end its name with" in cli("figure", "-o", tmp_path / "f.jpg").err
    for crop in "32x32+80+0", "200x20", "0x0":
        assert "not within the frame" in cli("figure", "-o", tmp_path / "f.svg", "--crop", crop).err


def test_the_manuals_job_fails_for_a_worse_checkpoint_only(cli, tmp_path, monkeypatch):
    job = (ROOT / "docs" / "check.md").read_text().partition("```yaml")[2]
    score, gate = (
        shlex.split(x) for x in re.findall(r"anvil-eval ((?:run|check) (?:.|\n {10})+)", job)
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clips").mkdir()
    write_video(tmp_path / "clips" / "pan.mkv", pan(13, (48, 32), 1))
    weights = load_file(starter_weights(NETWORKS["anvil-s"]).path)
    save_file(weights, "released.safetensors")
    for shift, status in (1e-6, 0), (0.05, 3):
        save_file(weights | {"out_conv.bias": weights["out_conv.bias"] + shift}, "new.safetensors")
        assert cli(*score).status == 0
        assert cli(*gate).status == status


def test_a_dataset_that_only_one_has_is_not_passed_over(run, cli, tmp_path):
    write_frames(tmp_path / "more", pan(5, photograph="coffee"))
    footage = write_video(tmp_path / "copy.mkv", FRAMES), tmp_path / "more"
    found = evaluate(footage, methods="blend", metrics="psnr").check(
        "blend", "blend", 1, baseline_run=1
    )
    assert [one.outcome for one in found.datasets] == ["pass", "cannot tell"]
    assert found.exit_status == 4


def test_a_settled_run_passes_no_limit_on_frames_and_is_not_spoilt_by_edited_code(tmp_path, cli):
    (code := tmp_path / "mine.py").write_text("def mine(a, b): return (a + b) / 2")
    clip = write_video(tmp_path / "long.mkv", pan(121, (48, 32), 1))
    run = evaluate(clip, methods=["repeat", f"{code}:mine"], metrics="psnr", until="settled")
    (found,) = run.check("mine", "repeat", 1).datasets
    assert found.outcome == "pass"
    assert "32 of its 60 triplets" in found.message
    assert run.check("mine", "repeat", 1, max_frame_loss=50).outcome == "cannot tell"

    original = code.read_text()
    code.write_text("def mine(a, b): return a")
    assert "mine has changed" in cli("resume").err
    assert (Run().state, len(Run().frames)) == ("done", 64)
    code.write_text(original)
    assert cli("resume").status == 0
    assert Run().check("mine", "repeat", 1, max_frame_loss=50).outcome == "pass"
