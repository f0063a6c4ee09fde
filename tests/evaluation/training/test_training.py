"""Fine-tuning, and knowing its footage again."""

import json
import os
import shutil
import signal
import subprocess
import tracemalloc

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
from safetensors import safe_open

from anvil.errors import AnvilError
from anvil.methods import NETWORKS, parse_method
from anvil.motion.pair import Pair
from anvil.weights import starter_weights
from anvil.weights.loading import build_network, read_state
from evaluation import evaluate
from evaluation.candidates.lineage.caveats import (
    TRAINED_ON,
    VALIDATED_ON,
    training_caveats,
    training_words,
)
from evaluation.candidates.lineage.fingerprints import fingerprints
from evaluation.candidates.lineage.record import Settings, read_record
from evaluation.records.request import Request
from evaluation.runs.plan import make_plan
from evaluation.sources import find_sources
from evaluation.training.api import train
from evaluation.training.examples import cut_tiles, tiles_for
from evaluation.training.objective import Perceptual
from evaluation.training.split import split_footage
from tests.gpu import needs_gpu
from tests.helpers import COMMAND, pan, shared, write_frames, write_video

QUICK = {"weights": "starter", "steps": 2, "batch": 1, "patch": 32, "device": "cpu"}


def options(**choices):
    return [f"--{name.replace('_', '-')}={value}" for name, value in (QUICK | choices).items()]


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """Tensors this small are slower on several."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return {
        name: write_video(folder / f"{name}.mkv", pan(7, photograph=name))
        for name in ("astronaut", "coffee", "chelsea")
    }


@pytest.fixture(scope="module")
def tuned(clips, tmp_path_factory):
    """Trained on the astronaut, with the coffee held out. The cat is a stranger."""
    folder = tmp_path_factory.mktemp("tuned")
    footage = clips["astronaut"], clips["coffee"]
    output = folder / "tuned.safetensors"
    return train("anvil-s:refined", footage, output=output, workspace=folder / "home", **QUICK)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.safetensors"


def noted(weights, source, **choices):
    request = Request([str(source)], ["anvil-s"], devices=["cpu"], **choices)
    request.weights.append(f"anvil-s={weights}")
    return make_plan(request).candidates[0]


def stop_at(step):
    def on_progress(training):
        if (training.progress.done, training.progress.unit) == (step, "steps"):
            raise KeyboardInterrupt

    return on_progress


def assert_same_weights(first, second):
    one, other = read_state(first), read_state(second)
    assert all(torch.equal(one[key], other[key]) for key in one)
    assert read_record(first).validations == read_record(second).validations


def test_validation_gives_the_scores_that_a_run_gives(tuned, clips):
    assert tuned.record.held_out == "coffee"
    weights = [
        f"anvil-s={path}" for path in (starter_weights(NETWORKS["anvil-s"]).path, tuned.path)
    ]
    run = evaluate(
        clips["coffee"], methods="anvil-s:refined", weights=weights, metrics="psnr", device="cpu"
    )
    expected = [tuned.record.before.psnr, tuned.record.after.psnr]
    assert list(run.summary["psnr"]) == pytest.approx(expected, abs=0.005)
    assert abs(expected[0] - expected[1]) > 0.02


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_trains_and_its_file_loads(name, clips, output, tmp_path):
    start = tmp_path / "start.pt"
    torch.manual_seed(0)
    torch.save(build_network(NETWORKS[name]).state_dict(), start)
    choices = QUICK | {"weights": start, "steps": 1, "patch": 64}
    train(name, clips["astronaut"], output=output, **choices)
    before, after = read_state(start), read_state(output)
    build_network(NETWORKS[name]).load_state_dict(after)
    kernels = [key for key in before if before[key].ndim == 4]
    assert np.mean([not torch.equal(before[key], after[key]) for key in kernels]) > 0.9
    assert all(torch.equal(before[key], after[key]) for key in before if "running" in key)
    assert "start.pt" in read_record(output).lineage.terms[0]


def test_tiles_are_cut_from_frames_that_were_prealigned_whole(tmp_path):
    frames = pan(3, (160, 96), step=4)
    sequences = find_sources([str(write_video(tmp_path / "a.mkv", frames))]).sequences
    settings = Settings("anvil-s:centre", 100, 4, 32, 1e-4, 0, None, 1, 0)
    tiles = tiles_for(tmp_path / "tiles", sequences, settings)
    cut_tiles(tiles, sequences, settings, lambda *_: None)
    aligned = Pair(frames[0], frames[2]).prepared(parse_method("anvil-s:centre").prealignment)
    whole = np.stack([aligned.first, aligned.last, frames[1]])
    for patch in np.moveaxis(tiles.batch(settings, 0), 1, 0):
        patch = (patch * 255).round().astype(np.uint8).transpose(0, 2, 3, 1)
        x, y = cv2.minMaxLoc(cv2.matchTemplate(frames[1], patch[2], cv2.TM_SQDIFF))[2]
        assert np.array_equal(patch, whole[:, y : y + 32, x : x + 32])


def test_the_examples_stay_within_their_disk_limit_and_skip_cuts(tmp_path):
    clip = write_video(tmp_path / "a.mkv", pan(41))
    sequences = find_sources([str(clip)]).sequences
    settings = Settings("rife", 1000, 8, 32, 1e-4, 0, None, 0.0002, 0)
    tiles = tiles_for(tmp_path / "tiles", sequences, settings)
    cut_tiles(tiles, sequences, settings, lambda *_: None)
    assert 100_000 < tiles.path.stat().st_size <= 200_000

    cut = write_video(tmp_path / "cut.mkv", [*pan(2), *pan(1, photograph="coffee")])
    with pytest.raises(AnvilError, match="is a cut"):
        cut_tiles(tiles, find_sources([str(cut)]).sequences, settings, lambda *_: None)


@pytest.mark.parametrize("count", [7, 8, 11, 30, 61])
def test_a_single_clip_gives_up_its_end_and_shares_no_frame(count, tmp_path):
    split = split_footage([str(write_video(tmp_path / "a.mkv", pan(count, (32, 32))))], [], None)
    (training,), (held_out,) = split.training, split.held_out
    assert training.frames()[-1] + 1 < held_out.frames()[0] - 1
    assert held_out.frames()[-1] + 1 == (count - 1) // 2 * 2
    assert "only one sequence" in split.notices[0].text


def test_whole_sequences_are_held_out(tmp_path):
    for number in range(11):
        write_frames(tmp_path / "all" / f"{number:02}", pan(3, (32, 32)))
    split = split_footage([str(tmp_path / "all")], [], None)
    assert [sequence.name for sequence in split.held_out] == ["00", "05", "10"]
    assert len(split.training) == 8


@pytest.mark.parametrize("zipped", [False, True])
def test_vimeo90k_trains_on_its_training_list_alone(zipped, tmp_path):
    root = tmp_path / "vimeo_triplet"
    for entry in ("00001/0001", "00001/0002", "00002/0001", "00003/0001"):
        write_frames(root / "sequences" / entry, pan(3), ["im1.png", "im2.png", "im3.png"])
    (root / "tri_testlist.txt").write_text("00002/0001\n")
    (root / "tri_trainlist.txt").write_bytes(b"00001/0001\r\n00001/0002\r\n00009/0001\r\n\r\n")
    source = shutil.make_archive(root, "zip", tmp_path, root.name) if zipped else root
    split = split_footage([str(source)], [], None)
    assert [s.name for s in split.training + split.held_out] == ["00001/0001", "00001/0002"]
    assert "2 of its 3 sequences" in split.notices[0].text


def test_training_on_the_test_set_of_vimeo90k_is_said():
    split = split_footage([str(shared("data/vimeo_triplet"))], [], None)
    assert any("its test set is trained on" in notice.text for notice in split.notices)


def test_a_copy_of_training_footage_among_the_held_out_is_said(clips, output, tmp_path):
    copy = write_frames(tmp_path / "copy", pan(7))
    trained = train("anvil-s", [clips["astronaut"], copy], output=output, **QUICK)
    assert any("looks like footage that is trained on (copy)" in n for n in trained.notices)


def test_a_stopped_training_ends_with_the_same_weights(clips, output, tmp_path, home):
    choices = QUICK | {"steps": 10}
    whole = train("anvil-s", clips["coffee"], output=tmp_path / "whole.safetensors", **choices)
    for step in (3, 6):
        with pytest.raises(KeyboardInterrupt):
            train("anvil-s", clips["coffee"], output=output, on_progress=stop_at(step), **choices)
    assert not output.exists()
    resumed = train("anvil-s", clips["coffee"], output=output, **choices)
    assert "Resuming at step 6." in resumed.notices
    assert_same_weights(whole.path, output)
    assert list((home / "trainings").iterdir()) == []


def test_a_checkpoint_serves_only_the_same_training(clips, output, home, tmp_path):
    footage = shutil.copy(clips["coffee"], tmp_path / "mine.mkv")
    with pytest.raises(KeyboardInterrupt):
        train("anvil-s", footage, output=output, on_progress=stop_at(1), **QUICK)
    with pytest.raises(AnvilError, match="at step 1, has steps 2"):
        train("anvil-s", footage, output=output, **QUICK | {"steps": 3})
    shutil.copy(clips["chelsea"], footage)
    with pytest.raises(AnvilError, match="has other footage"):
        train("anvil-s", footage, output=output, **QUICK)
    for name in ("tiles", "checkpoint.pt"):
        (path,) = home.glob(f"trainings/*/{name}")
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)
        with pytest.raises(AnvilError, match=rf"{name}: .* damaged. Add --restart"):
            train("anvil-s", clips["coffee"], output=output, **QUICK)
    assert train("anvil-s", footage, output=output, restart=True, **QUICK).path.exists()


def test_no_file_is_replaced_unasked(clips, output):
    def meddle(training):
        if (training.progress.done, training.progress.unit) == (1, "steps"):
            output.write_text("mine")
            with pytest.raises(AnvilError, match="another training is making this file"):
                train("anvil-s", clips["coffee"], output=output, overwrite=True, **QUICK)

    for on_progress in (meddle, None):  # it appears during the training, or is there before
        with pytest.raises(AnvilError, match="add --overwrite"):
            train("anvil-s", clips["coffee"], output=output, on_progress=on_progress, **QUICK)
        assert output.read_text() == "mine"
    trained = train("anvil-s", clips["coffee"], output=output, overwrite=True, **QUICK)
    assert "Resuming at step 2." in trained.notices
    with pytest.raises(AnvilError, match="is not overwritten"):
        train("anvil-s", clips["coffee"], output=output, overwrite=True, weights=output)


def test_worse_weights_are_called_so_then_and_later(clips, output, cli):
    outcome = cli("train", "anvil-s", clips["coffee"], "-o", output, *options(learning_rate=0.01))
    assert outcome.status == 1
    assert "no better than those that they started from" in outcome.err
    assert "For evaluation only" in outcome.out
    assert any(
        "no better" in line.text for line in training_caveats([noted(output, clips["chelsea"])])
    )


def test_weights_that_make_nan_are_never_written(clips, output):
    with pytest.raises(AnvilError, match=r"NaN or infinity.*No file was written"):
        train("anvil-s", clips["coffee"], output=output, **QUICK | {"learning_rate": 1e30})
    assert not output.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["blend"], "blend has no network"),
        (["rife:360p-flow"], "train rife"),
        (["anvil-s:stream"], "train anvil-s"),
        (["rife", "--patch=48"], "multiple of 32"),
        (["rife", "--patch=128"], "96x64 is smaller than a patch"),
        (["rife", "--steps=0"], "--steps is 0"),
        (["rife", "--learning-rate=nan"], "must be above 0"),
        (["rife", "--perceptual=-1"], "0 or more"),
        (["rife", "--batch=100000"], "over the limit"),
        (["rife", "--device=htp"], "Choose from: auto, cpu, cuda"),
        (["rife", "--weights=official"], "cannot be had"),
        (["rife", "--weights=absent.pt"], "no such weights file"),
        (["rife", "--perceptual=1"], "needs an LPIPS backbone"),
        (["rife", "-o", "weights.pt"], "end its name with .safetensors"),
        (["rife", "-o", "absent/w.safetensors"], "its folder does not exist"),
    ],
)
def test_bad_choices_are_refused(arguments, message, clips, cli, tmp_path, monkeypatch, home):
    monkeypatch.chdir(tmp_path)
    outcome = cli("train", arguments[0], clips["coffee"], *options(), *arguments[1:])
    assert outcome.status == 1
    assert message in outcome.err
    assert not [*tmp_path.glob("*.safetensors"), *home.glob("trainings/*")]


def test_the_perceptual_term_is_lpips_and_changes_the_result(alexnet, clips, output, tmp_path):
    choices = QUICK | {"validate": clips["chelsea"], "patch": 64}
    plain = train("anvil-s", clips["coffee"], output=tmp_path / "plain.safetensors", **choices)
    trained = train("anvil-s", clips["coffee"], output=output, perceptual=1, **choices)
    run = evaluate(clips["chelsea"], methods="anvil-s", weights="starter", metrics="lpips")
    assert trained.record.before.lpips == pytest.approx(run.summary["lpips_alex"][0], rel=0.01)
    assert trained.record.validations[-1].psnr != plain.record.validations[-1].psnr
    black = torch.zeros(1, 3, 32, 32, requires_grad=True)
    Perceptual()(black, torch.rand(1, 3, 32, 32)).sum().backward()
    assert black.grad.isfinite().all()


def test_the_file_records_its_start_and_passes_it_on(tuned, clips, output):
    with safe_open(tuned.path, "numpy") as file:
        stored = json.loads(file.metadata()["anvil-eval.training"])
    assert stored["started_from_sha256"] == starter_weights(NETWORKS["anvil-s"]).sha256
    assert [one["name"] for one in stored["lineage"]["trained_on"]] == ["astronaut"]

    again = train("anvil-s", clips["chelsea"], output=output, **QUICK | {"weights": tuned.path})
    assert again.record.started_from == "tuned.safetensors"
    assert "For evaluation only" in again.record.lineage.terms[0]
    assert TRAINED_ON in noted(output, clips["astronaut"]).details


def test_training_footage_is_known_by_its_content(tuned, clips, tmp_path):
    frames = pan(7)
    larger = [cv2.resize(frame, (192, 128), interpolation=cv2.INTER_CUBIC) for frame in frames]
    copies = [
        shutil.copy(clips["astronaut"], tmp_path / "renamed.mkv"),
        write_frames(tmp_path / "frames", frames),
        write_video(tmp_path / "trimmed.mkv", frames[1:]),
        write_video(tmp_path / "lossy.mp4", larger, "libx264", "yuv420p"),
    ]
    for copy in copies:
        candidate = noted(tuned.path, copy, crop=(32, 32), limit=1)
        assert candidate.details[TRAINED_ON] == copy.stem
        assert (
            f"trained on footage that is scored here ({copy.stem})"
            in training_caveats([candidate])[0].text
        )
        assert "trained on scored footage" in training_words(candidate)

    namesake = shutil.copy(clips["chelsea"], tmp_path / "astronaut.mkv")
    assert {TRAINED_ON, VALIDATED_ON}.isdisjoint(noted(tuned.path, namesake).details)
    held_out = noted(tuned.path, clips["coffee"]).details
    assert VALIDATED_ON in held_out
    assert TRAINED_ON not in held_out
    assert fingerprints([np.zeros((64, 96, 3), np.uint8)]) == []


def test_scores_on_training_footage_are_flagged_wherever_they_show(tuned, clips, cli):
    choices = "--methods=anvil-s", f"--weights=anvil-s={tuned.path}", "--metrics=psnr", "--limit=1"
    shown = [cli("run", clips["astronaut"], *choices).out]
    shown += [cli("export", "--format", name).out for name in ("markdown", "latex", "html")]
    assert all("was trained on footage that is scored here" in text for text in shown)
    assert "trained on scored footage" in shown[-1]  # under the pictures


def test_other_weights_get_no_note_and_a_damaged_record_is_refused(clips, output):
    starter = starter_weights(NETWORKS["anvil-s"]).path
    torch.save(read_state(starter), output.with_suffix(".pt"))
    for path in (starter, output.with_suffix(".pt")):
        assert training_caveats([noted(path, clips["coffee"])]) == []
    safetensors.torch.save_file(read_state(starter), output, {"anvil-eval.training": "{}"})
    with pytest.raises(AnvilError, match="record of what it was trained on is damaged"):
        noted(output, clips["coffee"])


@needs_gpu
def test_a_gpu_trains_as_the_cpu_does(clips, output, tuned):
    footage = clips["astronaut"], clips["coffee"]
    trained = train("anvil-s:refined", footage, output=output, **QUICK | {"device": "cuda"})
    assert trained.record.after.psnr == pytest.approx(tuned.record.after.psnr, abs=0.2)


@pytest.mark.slow
def test_a_killed_training_ends_with_the_same_weights(clips, output, tmp_path):
    def start(path):
        command = [COMMAND, "train", "anvil-s", clips["coffee"], "-o", path, *options(steps=60)]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)

    start(tmp_path / "whole.safetensors").communicate()
    for step in (12, 36):
        with start(output) as process:
            next(line for line in process.stderr if line.startswith(f"Step {step}:"))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert "Resuming at step 36." in start(output).communicate()[1]
    assert_same_weights(tmp_path / "whole.safetensors", output)


@pytest.mark.slow
def test_fine_tuning_improves_footage_that_it_never_saw(output, tmp_path):
    """Grain in every frame is something to learn. The judge is a run, on a third photograph."""
    random, clips = np.random.default_rng(0), []
    for name in ("astronaut", "coffee", "chelsea"):
        frames = np.array(pan(11, (128, 96), photograph=name))
        grainy = np.clip(random.normal(frames, 12), 0, 255).astype(np.uint8)
        clips.append(write_video(tmp_path / f"{name}.mkv", grainy))
    trained = train("anvil-s", clips[:2], output=output, **QUICK | {"steps": 100, "batch": 4})
    assert trained.problems == []
    before, after = (
        evaluate(clips[2], methods="anvil-s", weights=weights, metrics="psnr").frames["psnr"]
        for weights in ("starter", f"anvil-s={output}")
    )
    assert (after > before).all()
    assert (after - before).mean() > 0.05


@pytest.mark.slow
def test_memory_is_flat_over_a_clip_ten_times_as_long(tmp_path):
    """Traced are NumPy's arrays, which is where frames and tiles would pile up."""
    peaks, picture = [], pan(1, (1280, 720))[0]
    settings = Settings("rife", 10_000, 8, 128, 1e-4, 0, None, 2, 0)
    for count in (11, 101):
        frames = [np.roll(picture, 3 * index, 1) for index in range(count)]
        clip = write_video(tmp_path / f"{count}.mp4", frames, "libx264", "yuv420p")
        sequences = find_sources([str(clip)]).sequences
        tiles = tiles_for(tmp_path / "tiles", sequences, settings)
        tracemalloc.start()
        cut_tiles(tiles, sequences, settings, lambda *_: None)
        tiles.batch(settings, 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.15 * peaks[0] < tiles.path.stat().st_size / 5
