"""Other tools' results, and users' own networks."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from evaluation import AnvilError, Run, evaluate
from evaluation.frames.remake import Frames
from evaluation.metrics.psnr import psnr
from tests.helpers import ROOT, ffmpeg, pan, shared, write_frames, write_video

TRUTH = pan(21, (160, 96), step=3)
# A tool that is nearly right: the truth with a little noise.
MADE = [
    np.clip(np.random.default_rng(i).normal(TRUTH[i], 3), 0, 255).astype(np.uint8)
    for i in range(1, 20, 2)
]
DOUBLED = [MADE[i // 2] if i % 2 else TRUTH[i] for i in range(21)]
EXPECTED = [psnr(TRUTH[2 * i + 1], frame) for i, frame in enumerate(MADE)]


def blend(first, last):
    return first // 2 + last // 2


@pytest.fixture
def score(tmp_path):
    truth = write_video(tmp_path / "truth.mkv", TRUTH)

    def call(result, **options):
        path = write_video(tmp_path / "result.mkv", result) if isinstance(result, list) else result
        return evaluate(truth, methods=[], metrics="psnr", candidates={"tool": path}, **options)

    return call


@pytest.mark.parametrize("frames", [DOUBLED, [*DOUBLED, TRUTH[-1]], DOUBLED[:-1], MADE])
@pytest.mark.parametrize("as_folder", [False, True])
def test_a_doubled_video_or_the_made_frames_alone(frames, as_folder, score, tmp_path):
    run = score(write_frames(tmp_path / "out", frames) if as_folder else frames)
    assert run.state == "done"
    assert run.frames["psnr"].tolist() == EXPECTED
    assert run.frames[["method", "device"]].iloc[0].tolist() == ["tool", "imported"]


@pytest.mark.parametrize(
    ("frames", "offset"),
    [
        ([TRUTH[0], *DOUBLED], 1),
        (DOUBLED[1:], -1),
        ([TRUTH[0], *MADE], 1),
        (DOUBLED[:2] + DOUBLED, 2),
    ],
)
def test_a_slip_is_refused_with_the_offset_that_mends_it(frames, offset, score):
    with pytest.raises(AnvilError, match=f"out of step.* --offset {offset}\\."):
        score(frames)
    assert score(frames, offset=offset).frames["psnr"].tolist() == EXPECTED


@pytest.mark.parametrize(
    ("tool", "doubled"),
    [(lambda a, b: a, True), (lambda a, b: b, True), (blend, True), (blend, False)],
)
def test_a_poor_tool_is_not_mistaken_for_a_fault(tool, doubled, score):
    made = [tool(TRUTH[i - 1], TRUTH[i + 1]) if i % 2 else TRUTH[i] for i in range(21)]
    assert score(made if doubled else made[1::2]).state == "done"


def test_a_lossy_result_from_ffmpeg_is_accepted(score, tmp_path):
    halved = write_video(tmp_path / "half.mkv", TRUTH[::2])
    doubling = "tpad=stop_mode=clone:stop=1,minterpolate=fps=50:scd=none"
    ffmpeg("-i", halved, "-vf", doubling, "-pix_fmt", "yuv420p", "-crf", 23, tmp_path / "out.mp4")
    assert score(tmp_path / "out.mp4").summary["psnr"][0] > 25


TO_601 = np.array([[0.914, 0.078, 0.008], [-0.105, 1.172, -0.067], [0.010, 0.032, 0.958]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f * (219 / 255) + 16, "colour-range mismatch.* lower"),
        (lambda f: (f - 16.0) * (255 / 219), "colour-range mismatch.* higher"),
        (lambda f: f @ TO_601.T, "colour matrix"),
        (lambda f: f[::2, ::2], "80x48, but the truth's are 160x96"),
    ],
)
def test_wrong_colours_or_size_get_no_score(change, message, score, workspace):
    with pytest.raises(AnvilError, match=f"result.mkv: .*{message}"):
        score([np.clip(change(frame), 0, 255).round().astype(np.uint8) for frame in DOUBLED])
    assert workspace.runs() == []


def test_doubling_the_whole_truth_is_explained(score):
    with pytest.raises(AnvilError, match=r"2x of the whole truth.* even frames"):
        score([frame for frame in TRUTH for _ in range(2)])


def test_a_short_tail_trims_the_truth_and_is_no_failure(score):
    run = score(DOUBLED[:-2])
    assert run.state == "done"
    assert run.frames["psnr"].tolist() == EXPECTED[:-1]
    assert run.frames["partial"].all()
    assert "only the hidden frames 1 to 17" in run.notices[0]


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (DOUBLED[:12] + DOUBLED[13:], "by the truth's frame 1[24] it has slipped.* dropped"),
        (DOUBLED[:6] + DOUBLED[5:], "by the truth's frame 6 it has slipped.* repeated"),
        (DOUBLED[:18] + DOUBLED[17:], "by the truth's frame 18 it has slipped"),
        (MADE[:5] + MADE[6:], "by the truth's frame 1[13] it has slipped"),
        (TRUTH[::2], "a tool's input, not its result"),
        (pan(21, (160, 96), photograph="rocket"), "not the truth's footage"),
    ],
)
def test_a_slip_midway_the_input_itself_and_other_footage_get_no_score(frames, message, score):
    with pytest.raises(AnvilError, match=message):
        score(frames)


def test_a_result_from_the_odd_frames_is_named_at_any_offset(score):
    result = [TRUTH[i] if i % 2 else blend(TRUTH[i - 1], TRUTH[i + 1]) for i in range(1, 20)]
    for offset in 0, -1:
        with pytest.raises(AnvilError, match="made from the truth's odd frames"):
            score(result, offset=offset)


def test_real_footage_that_ffmpeg_doubled_and_delayed(tmp_path):
    truth, late = tmp_path / "truth.mkv", tmp_path / "late.mkv"
    source = shared("data/xiph/football_cif.mp4")
    ffmpeg("-i", source, "-frames:v", 41, "-vf", "scale=176:144", "-c:v", "ffv1", truth)
    filters = "framestep=2,minterpolate=fps=30,tpad=start=3:start_mode=clone"
    ffmpeg("-i", truth, "-vf", filters, "-c:v", "ffv1", late)
    choices = {"methods": "blend", "metrics": "psnr", "candidates": {"tool": late}}
    with pytest.raises(AnvilError, match=r"by 3: they come late\. Use --offset 3\."):
        evaluate(truth, **choices)
    scores = evaluate(truth, offset=3, **choices).summary.set_index("method")["psnr"]
    assert scores["tool"] - scores["blend"] == pytest.approx(2.15, abs=0.3)


@pytest.fixture
def stopped(score, workspace, tmp_path):
    """A run that has scored only the first three frames of a folder."""
    score(write_frames(tmp_path / "out", MADE))
    later = "SELECT id FROM triplets WHERE frame > 5"
    workspace.database.query(f"DELETE FROM scores WHERE triplet IN ({later})")
    return tmp_path / "out"


def forget_marks(workspace, **changes):
    """As releases before the marks stored it."""
    (candidate,) = workspace.candidates(1)
    imported = replace(candidate.origin.imported, marks="", **changes)
    candidate.origin = replace(candidate.origin, imported=imported)
    workspace.save_candidate(candidate)


@pytest.mark.parametrize("is_old", [False, True])
def test_resume_goes_on_only_with_the_same_result(is_old, stopped, cli, workspace):
    if is_old:
        forget_marks(workspace)
    write_frames(stopped, [frame ^ 1 for frame in MADE])
    status, _, err = cli("resume", 1)
    assert status
    assert "has changed since the run began" in " ".join(err.split())
    write_frames(stopped, MADE)
    assert cli("resume", 1).status == 0
    assert Run(1).frames["psnr"].tolist() == EXPECTED
    assert workspace.candidates(1)[0].origin.imported.count == len(MADE)


def test_resume_checks_what_an_earlier_release_let_through(stopped, cli, workspace):
    forget_marks(workspace, offset=-3)
    assert "out of step" in " ".join(cli("resume", 1).err.split())


def test_a_result_that_changes_during_the_run_fails(score, tmp_path):
    folder, other = write_frames(tmp_path / "out", MADE), [frame ^ 1 for frame in MADE]
    run = score(folder, on_progress=lambda _: write_frames(folder, other))
    assert "it has changed since this run began" in run.problems[0]


def test_a_gap_in_a_folder_is_named(score, tmp_path):
    (write_frames(tmp_path / "out", DOUBLED, "{:04}.png") / "0019.png").unlink()
    with pytest.raises(AnvilError, match="a frame is missing after number 18"):
        score(tmp_path / "out")


def test_imported_frames_are_kept_outside_the_cache(cli, workspace, tmp_path):
    truth, result = write_video(tmp_path / "t.mkv", TRUTH), write_video(tmp_path / "r.mkv", MADE)
    status, out, _ = cli(
        "score", "--truth", truth, "--candidate", f"My tool={result}", "--limit", 3
    )
    assert status == 0
    assert "My tool (imported) is ahead of blend" in out
    result.unlink()
    shutil.rmtree(workspace.folder / "frames")
    assert np.array_equal(Frames(workspace).image(1, 2), MADE[0])


def test_the_documented_onnx_example_runs_in_every_precision(clip, tmp_path):
    (example,) = re.findall(
        r"```python\n(import onnx.*?)```", (ROOT / "docs/other-tools.md").read_text(), re.S
    )
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)
    run = evaluate(
        clip, methods=["blend", tmp_path / "mine.onnx"], precision="fp32,fp16,int8", metrics="psnr"
    )
    assert run.summary["method"].tolist() == ["blend", "mine", "mine", "mine"]
    assert run.summary["psnr"].tolist() == pytest.approx([run.summary["psnr"][0]] * 4, abs=0.01)


class Unusual(torch.nn.Module):
    """Booleans, integers, grouped kernels and a matrix product, none of which our networks have."""

    def __init__(self):
        super().__init__()
        self.up, self.mix = torch.nn.ConvTranspose2d(6, 6, 2, 2, groups=3), torch.nn.Linear(6, 3)

    def forward(self, a, b):
        small = torch.nn.functional.avg_pool2d(torch.cat([a, b], 1), 2)
        extra = self.mix(self.up(small).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return torch.where(a > b, a, b) + 0.01 * extra + 0.001 * a.argmax(1, keepdim=True), small


def export(module, path, *shapes):
    torch.onnx.export(module, tuple(map(torch.zeros, shapes)), path, dynamo=False, opset_version=12)
    return str(path)


@pytest.mark.filterwarnings("ignore")
def test_a_graph_of_fixed_size_and_unusual_operators(clip, tmp_path):
    torch.manual_seed(0)
    path = export(Unusual(), tmp_path / "rife.onnx", (1, 3, 64, 128), (1, 3, 64, 128))
    run = evaluate(clip, methods=path, precision="fp32,fp16,int8", metrics="psnr")
    assert run.problems == []
    assert set(run.frames["method"]) == {"rife.onnx"}
    assert np.ptp(run.summary["psnr"]) < 0.05
    large = write_video(tmp_path / "large.mkv", pan(3, (200, 100)))
    assert "fixed at 128x64: use --crop 128x64" in evaluate(large, methods=path).problems[0]


@pytest.mark.filterwarnings("ignore")
def test_files_that_are_no_such_graph(clip, tmp_path):
    with pytest.raises(AnvilError, match="needs two inputs of 1 x 3 x H x W"):
        evaluate(
            clip, methods=export(torch.nn.Conv2d(5, 3, 1), tmp_path / "one.onnx", (1, 5, 8, 8))
        )
    for content in (b"", b"not a graph"):
        (tmp_path / "bad.onnx").write_bytes(content)
        with pytest.raises(AnvilError, match=r"bad\.onnx: not a usable ONNX file"):
            evaluate(clip, methods=str(tmp_path / "bad.onnx"))


@pytest.mark.parametrize("frames", [TRUTH, TRUTH[1::2]])
def test_the_truth_is_no_result(frames, score):
    with pytest.raises(AnvilError, match="holds the truth's own hidden frames"):
        score(frames)


def test_an_offset_that_suits_only_another_result_is_explained(score):
    with pytest.raises(AnvilError, match=r"with --offset 3, .* --offset 0\. .* separate runs"):
        score(DOUBLED, offset=3)
