"""Programs as methods."""

import os
import re
import shlex
import shutil
import sys
import tempfile
import threading
import zipfile

import numpy as np
import psutil
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from evaluation import AnvilError, Run, evaluate
from evaluation.frames.remake import Frames
from evaluation.workspace import Workspace
from tests.helpers import ROOT, ffmpeg, pan, wait_until, write_frames, write_video
from tests.spans import span_frames

TRUTH = pan(21, (48, 32), step=1)
PYTHON = shlex.quote(sys.executable)
PER_FRAME = """
import sys
from PIL import Image
print(*sys.argv[4:], file=open("calls.txt", "a"))
first, last = map(Image.open, sys.argv[1:3])
made = Image.blend(first, last, float((sys.argv[4:] or [0.5])[0]))
# fault
made.save(sys.argv[3])
"""
# As rife-ncnn-vulkan does: twice as many frames unless told, numbered from 1, the last ones copies.
PER_SEQUENCE = """
import os, sys
from PIL import Image
inputs = [Image.open(f"{sys.argv[1]}/{name}") for name in sorted(os.listdir(sys.argv[1]))]
print(len(inputs), file=open("calls.txt", "a"))
factor = int((sys.argv[3:] or [2 * len(inputs)])[0]) // len(inputs)
inputs.append(inputs[-1])
made = [
    Image.blend(a, b, step / factor) for a, b in zip(inputs, inputs[1:]) for step in range(factor)
]
# fault
for number, frame in enumerate(made, 1):
    frame.save(f"{sys.argv[2]}/{number:08}.png")
"""
FRAME, FOLDERS = "{first} {last} {output}", "{inputs} {outputs}"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs in a folder with an awkward name, as do its temporary files."""
    folder = tmp_path / "my $(tool); it's"
    (folder / "scratch").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "scratch"))
    truth = write_video(tmp_path / "truth.mkv", TRUTH)

    def call(words, fault="", **options):
        script = PER_SEQUENCE if "{inputs}" in words else PER_FRAME
        (folder / "tool.py").write_text(script.replace("# fault", fault))
        (folder / "calls.txt").write_text("")
        options = {"metrics": "psnr", "limit": 2} | options
        return evaluate(truth, tools={"mine": f"{PYTHON} tool.py {words}"}, **options)

    yield call
    assert os.listdir(folder / "scratch") == []


def calls():
    with open("calls.txt") as file:
        return file.read().splitlines()


def mine(run):
    return run.frames.query("method == 'mine'")


def blend(first, last, t):
    return np.asarray(Image.blend(Image.fromarray(first), Image.fromarray(last), t))


def halved(first, last, t):
    if t in (0, 1):
        return last if t else first
    middle = blend(first, last, 0.5)
    return halved(first, middle, 2 * t) if t < 0.5 else halved(middle, last, 2 * t - 1)


@pytest.mark.parametrize(
    ("words", "factor", "rules"),
    [
        (FRAME, 2, "direct"),
        (FRAME, 4, "direct recursive"),
        (FRAME + " {t}", 3, "direct"),
        (FOLDERS, 2, "direct"),
        (FOLDERS, 4, "direct recursive"),
        (FOLDERS, 3, "nearest"),
        (FOLDERS + " {count}", 5, "direct"),
    ],
)
def test_each_form_gives_the_scores_of_its_arithmetic(words, factor, rules, run):
    done = run(words, factor=factor)
    assert done.problems == []
    assert done.summary["method"].tolist() == ["blend", "mine"]
    rows, expected = mine(done), []
    for frame in rows["frame"]:
        start, t = frame - frame % factor, frame % factor / factor
        ends = TRUTH[start], TRUTH[start + factor]
        made = blend(*ends, t) if rules == "direct" else halved(*ends, round(32 * t) / 32)
        expected.append(peak_signal_noise_ratio(TRUTH[frame], made))
    assert len(rows) == 2 * (factor - 1)
    assert rows["psnr"].tolist() == pytest.approx(expected)
    assert set(rows["t_rule"]) == set(rules.split())
    assert set(rows["device"]) == {"tool"}


def test_a_sequence_takes_one_call_even_if_its_run_is_long_enough_for_rounds(run, tmp_path):
    write_video(tmp_path / "truth.mkv", pan(81, (48, 32), step=1))
    assert run(FOLDERS, limit=None).problems == []
    assert calls() == ["4", "41"]  # the trial, and all its inputs


def test_a_sequence_takes_one_call_with_only_the_spans_of_the_limit_and_their_neighbours(run):
    whole = mine(run(FOLDERS, limit=None)).set_index("frame")["psnr"]
    assert calls() == ["4", "11"]
    made_only = "made = made[1:-2:2]"
    some = mine(run(FOLDERS, made_only)).set_index("frame")["psnr"]
    assert calls() == ["4", "6"]
    assert some.to_dict() == {1: whole[1], 19: whole[19]}


@pytest.mark.parametrize("words", [FRAME, FOLDERS])
def test_it_gets_cropped_and_compressed_inputs(words, run):
    rounded = (
        "import numpy as np; mix = lambda a, b: Image.fromarray("
        "np.rint(np.asarray(a) / 2 + np.asarray(b) / 2).astype('uint8')); "
    )
    if words == FRAME:
        rounded += "made = mix(first, last)"
    else:
        rounded += "made[1::2] = map(mix, inputs, inputs[1:])"
    done = run(words, rounded, crop="32x24+3+5", compress="none,h264:40")
    scores = done.summary.set_index(["method", "input"])["psnr"]
    assert scores["mine"].to_dict() == pytest.approx(scores["blend"].to_dict(), abs=0.1)
    assert scores["mine", "clean"] > scores["mine", "h264:40"] + 1


def test_the_ffmpeg_command_of_the_manual_beats_the_blend(tmp_path):
    ffmpeg("-version")
    manual = (ROOT / "docs/other-tools.md").read_text()
    (command,) = [line for line in manual.splitlines() if "--tool mci=" in line]
    command = shlex.split(command)[-1].removeprefix("mci=")
    truth = write_video(tmp_path / "truth.mkv", pan(9, step=3))
    done = evaluate(truth, tools={"mci": command}, metrics="psnr")
    assert done.problems == []
    assert done.summary["psnr"][1] > done.summary["psnr"][0] + 1


RIFE = """
import os, sys, torch, numpy as np
from PIL import Image
from safetensors.torch import load_file
from anvil.models.rife import RifeHDv3

model = RifeHDv3().eval()
model.load_state_dict(load_file(sys.argv[1]))
frames = [np.array(Image.open(f"{sys.argv[2]}/{name}")) for name in sorted(os.listdir(sys.argv[2]))]
height, width = frames[0].shape[:2]
tensors = [torch.from_numpy(frame).permute(2, 0, 1)[None] / 255 for frame in frames]
padded = [torch.nn.functional.pad(x, (0, -width % 32, 0, -height % 32)) for x in tensors]
with torch.no_grad():
    for number, pair in enumerate(zip(padded, padded[1:])):
        made = model(*pair)[0][0, :, :height, :width].clamp(0, 1).mul(255).round().byte()
        Image.fromarray(made.permute(1, 2, 0).numpy()).save(f"{sys.argv[3]}/{number}.png")
"""


def test_our_rife_as_a_program_scores_as_the_built_in_one(tmp_path):
    (tmp_path / "rife.py").write_text(RIFE)
    weights = ROOT / "anvil/weights/starter/rife.safetensors"
    command = f"{shlex.join([sys.executable, str(tmp_path / 'rife.py'), str(weights)])} {FOLDERS}"
    truth = write_video(tmp_path / "truth.mkv", pan(7, (90, 60)))
    done = evaluate(
        truth, methods="blend,rife", tools={"mine": command}, weights="starter", metrics="psnr"
    )
    scores = done.frames.pivot(index="frame", columns="method", values="psnr")
    assert done.problems == []
    assert (scores["mine"] - scores["rife"]).abs().max(skipna=False) < 0.01
    assert (scores["mine"] - scores["blend"]).abs().min() > 0.1


AFTER_THE_TRIAL = "if len(open('calls.txt').readlines()) > 1: "


@pytest.mark.parametrize(
    ("words", "fault", "message"),
    [
        (FRAME, "1 / 0", "generated pair.* status 1.* ZeroDivisionError: division by zero"),
        (FRAME, AFTER_THE_TRIAL + "sys.exit('no GPU')", "In truth, at frame 1.* ends: no GPU"),
        (FRAME, "import os; os.kill(os.getpid(), 9)", r"a signal \(Killed\). It printed nothing"),
        (FRAME, "print('\\x1b[31mno model'); sys.exit()", "no picture.* ends: no model$"),
        (FRAME, "made = made.resize((64, 32))", "64x32, for inputs of 48x32"),
        (FRAME, "open(sys.argv[3], 'w').write('x'); sys.exit()", ": made.png: truncated"),
        (FRAME, "made = Image.merge('RGB', made.split()[::-1])", "its output is BGR"),
        (FRAME, "made = made.point(lambda v: v > 127)", "only 0 and 1"),
        (FOLDERS, "made = []", r"no picture into \{outputs\}"),
        (FOLDERS, "made = made[:-3]", "it has 5 frames.* 7 with the inputs, or 3 without"),
        (FOLDERS, "made = made[:1] + made[:-1]", "out of step by 1: they come late"),
    ],
)
def test_a_fault_fails_that_candidate_alone(words, fault, message, run):
    done = run(words, fault)
    (problem,) = done.problems
    assert re.search(f"^mine failed.*{message}", problem), problem
    assert done.frames.dropna(subset="psnr")["method"].tolist() == ["blend", "blend"]


HANG = """
import os, subprocess, time
children = [subprocess.Popen(["sleep", "60"], start_new_session=own) for own in (False, True)]
print("loading", flush=True)
open("pids.tmp", "w").write(" ".join(map(str, [os.getpid(), *(c.pid for c in children)])))
os.rename("pids.tmp", "pids.txt")
time.sleep(60)
"""


def have_ended():
    with open("pids.txt") as file:
        pids = set(map(int, file.read().split()))
    living = {p.pid for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie"}
    return len(pids) == 3 and living.isdisjoint(pids)


def test_a_hang_is_stopped_with_its_children(run, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_TOOL_SECONDS", "3")
    (problem,) = run(FRAME, HANG).problems
    assert "no frame for 3 s" in problem
    assert problem.endswith("loading")
    wait_until(have_ended, 10)


@pytest.mark.slow
def test_a_slow_sequence_is_no_hang_while_frames_arrive(run, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_TOOL_SECONDS", "3")
    slowly = "import time; made = (time.sleep(0.5) or frame for frame in made)"
    assert run(FOLDERS, slowly).problems == []


def test_cancelling_kills_it_and_its_children(run, home):
    def cancel():
        wait_until(lambda: os.path.exists("pids.txt"))
        workspace = Workspace(home)
        workspace.jobs.cancel(workspace.run(1))

    threading.Thread(target=cancel, daemon=True).start()
    assert run(FOLDERS, HANG).state == "cancelled"
    wait_until(have_ended, 10)


def test_an_edit_to_a_file_that_the_command_does_not_name_gives_new_scores(run):
    scores = []
    for t in 0.5, 0.25:
        with open("weights.txt", "w") as file:
            file.write(str(t))
        done = run(FRAME, "made = Image.blend(first, last, float(open('weights.txt').read()))")
        scores.append(mine(done)["psnr"].mean())
    assert scores[0] > scores[1] + 1


def test_one_run_never_mixes_two_versions(run, cli, tmp_path, monkeypatch):
    crash = "if len(open('calls.txt').readlines()) == 3: sys.exit(1)"
    assert len(mine(run(FRAME, crash)).dropna(subset="psnr")) == 1
    script = tmp_path / os.getcwd() / "tool.py"
    before = script.read_text()
    monkeypatch.chdir(tmp_path)
    script.write_text(PER_FRAME)
    assert cli("resume", 1).status
    assert "tool.py has changed since the run began" in Run(1).problems[0]
    script.write_text(before)
    assert cli("resume", 1).status == 0
    assert len(mine(Run(1)).dropna(subset="psnr")) == 2


def test_an_edit_during_the_run_fails_it_but_its_own_log_does_not(run):
    edit = AFTER_THE_TRIAL + "print('# new', file=open('tool.py', 'a'))"
    assert "tool.py has changed" in run(FRAME, edit).problems[0]
    assert run(FRAME + " 0.5 --log=calls.txt").problems == []


def test_a_script_that_crashed_at_once_can_be_mended_and_resumed(run, cli):
    assert run(FRAME, "1 / 0").state == "incomplete"
    with open("tool.py", "w") as file:
        file.write(PER_FRAME)
    assert cli("resume", 1).status == 0


def test_only_a_run_starts_it_and_the_run_outlives_it(run, cli, workspace, tmp_path):
    brighter = "made[::2] = [frame.point(lambda v: min(v + 2, 255)) for frame in made[::2]]"
    run(FOLDERS + " {count} token=secret", brighter)
    count, tool = len(calls()), workspace.candidates(1)[1].id
    shutil.rmtree(workspace.folder / "frames")
    first, made, _ = span_frames(Frames(workspace), 1, tool)
    assert np.array_equal(made, blend(TRUTH[0], TRUTH[2], 0.5))
    assert np.array_equal(first, np.minimum(TRUTH[0], 253) + 2)

    assert cli("pack", 1, "-o", tmp_path / "run.anvilpack").status == 0
    manifest = zipfile.ZipFile(tmp_path / "run.anvilpack").read("run.json").decode()
    assert "secret" not in manifest
    assert str(tmp_path) not in manifest
    shutil.rmtree(workspace.folder / "kept")
    with pytest.raises(AnvilError, match="never run just to show"):
        Frames(workspace).image(1, tool)
    assert len(calls()) == count
    os.remove("tool.py")
    assert cli("export", 1, "-o", tmp_path / "report.html").status == 0
    assert "mine (tool)" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cp {first} {last} {output}", "takes NAME=COMMAND"),
        ("a=cp {first} {output}", r"lacks \{last\}"),
        ("a=cp {inputs} {outputs} {t}", r"cannot use \{t\}"),
        (f"a=cp {FRAME} --at={{time}}", r"\{time\}, which is unknown"),
        (f"a=cp {FRAME} > log", "no shell runs it"),
        (f"a=cp '{FRAME}", "quote that is not closed"),
        (f"a=no-such-program {FRAME}", "no program that can be run"),
        (f"a=GPU=1 cp {FRAME}", "put 'env' before it"),
        (f"blend=cp {FRAME}", "Two candidates are called 'blend'"),
    ],
)
def test_a_bad_command_is_refused_before_the_run(text, message, cli, workspace, tmp_path):
    status, _, err = cli("run", write_frames(tmp_path / "in", TRUTH[:3]), "--tool", text)
    assert status
    assert re.search(message, " ".join(err.split())), err
    assert workspace.runs() == []
