"""Results that were made elsewhere for a whole dataset, or at another factor."""

import shutil

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from evaluation import AnvilError, Run, evaluate
from evaluation.frames.remake import Frames
from evaluation.records.address import Address
from evaluation.records.request import Request
from evaluation.records.stored import to_json
from evaluation.runs.plan import make_plan
from evaluation.sources import mirrors
from evaluation.sources.sequence import Sequence
from tests import benchmark_trees
from tests.helpers import pan, write_frames, write_video
from tests.spans import span_frames

SIZE = 32, 24
ENTRIES = {"00001/0001": "astronaut", "00001/0002": "coffee", "00002/0001": "chelsea"}
TRIPLETS = {entry: pan(3, SIZE, photograph=name) for entry, name in ENTRIES.items()}
NAMES = ["im1.png", "im2.png", "im3.png"]


def noisy(frame):
    """What a tool that is nearly right makes of a hidden frame."""
    random = np.random.default_rng(int(frame.sum()))
    return np.clip(random.normal(frame, 3), 0, 255).round().astype(np.uint8)


def restored(frames, factor=2):
    whole = frames[: len(frames) - (len(frames) - 1) % factor]
    return [noisy(frame) if number % factor else frame for number, frame in enumerate(whole)]


def hidden(frames, factor=2):
    return [frame for number, frame in enumerate(frames) if number % factor]


def expected(truths):
    return pytest.approx([peak_signal_noise_ratio(truth, noisy(truth)) for truth in truths])


def save(path, frame):
    write_frames(path.parent, [frame], [path.name])


def score(truth, result, **options):
    options = {"methods": "blend", "metrics": "psnr"} | options
    return evaluate(truth, candidates={"mine": result}, **options)


def scores(run):
    return run.frames.query("method == 'mine'")["psnr"].tolist()


@pytest.fixture
def vimeo(tmp_path):
    for entry, frames in TRIPLETS.items():
        write_frames(tmp_path / "vimeo/sequences" / entry, frames, NAMES)
    (tmp_path / "vimeo/tri_testlist.txt").write_text("\n".join(ENTRIES))
    return tmp_path / "vimeo"


def mirror(root, layout, change=noisy):
    """`layout` names each file, after 0 to 2 for a true frame or `m` for the made one."""
    for entry, frames in TRIPLETS.items():
        for item in layout.split():
            which, name = item.split(":")
            frame = change(frames[1]) if which == "m" else frames[int(which)]
            save(root / name.format(entry, flat=entry.replace("/", "_")), frame)
    return root


@pytest.mark.parametrize(
    "layout",
    [
        "m:{}/im2.png",
        "m:sequences/{}/im2.BMP",
        "m:{}/pred.png 1:{}/gt.png",
        "m:{}.tif",
        "m:pred/{flat}.png 1:gt/{flat}.png",
        "m:{flat}_im2_pred.png",
        "0:{}/im1.png m:{}/im2.png 2:{}/im3.png",
        "0:{}/im1.png 1:{}/im2.png 2:{}/im3.png m:{}/im2_ours.png",
        "0:{}/im0.png m:{}/im1.png 2:{}/im2.png",
        "0:{}/00000001.png m:{}/00000002.png 2:{}/00000003.png 2:{}/00000004.png",
    ],
)
def test_triplets_as_people_save_them(layout, vimeo, tmp_path):
    run = score(vimeo, mirror(tmp_path / "out", layout))
    assert run.problems == []
    assert scores(run) == expected(frames[1] for frames in TRIPLETS.values())
    assert not run.frames["partial"].any()


def test_a_zip_archive_of_results(vimeo, tmp_path):
    mirror(tmp_path / "out/results", "m:{}/im2.png")
    run = score(vimeo, shutil.make_archive(tmp_path / "out", "zip", tmp_path / "out"))
    assert scores(run) == expected(frames[1] for frames in TRIPLETS.values())


def test_what_one_result_lacks_is_named_and_left_out_for_all(vimeo, tmp_path):
    one, other = (mirror(tmp_path / name, "m:{}/im2.png") for name in ("one", "other"))
    shutil.rmtree(one / "00001/0001")  # 00002/0001 must not stand in for it
    (other / "00001/0002/im2.png").write_bytes(b"damaged")
    run = evaluate(vimeo, methods="blend", metrics="psnr", candidates={"a": one, "b": other})
    assert run.frames["sequence"].tolist() == ["00002/0001"] * 3
    assert run.summary[["scored", "available"]].to_numpy().tolist() == [[1, 3]] * 3
    assert any("a lacks 1 of 3 sequences" in x and "00001/0001" in x for x in run.notices)
    (problem,) = run.problems
    assert "00001/0002/im2.png: truncated" in problem


def test_a_truth_that_was_not_overwritten_is_not_scored(vimeo, tmp_path):
    out = shutil.copytree(vimeo, tmp_path / "out")
    save(out / "sequences/00001/0002/im2.png", noisy(TRIPLETS["00001/0002"][1]))
    run = score(vimeo, out)
    assert scores(run) == expected([TRIPLETS["00001/0002"][1]])
    assert ["the truth's own hidden frames" in problem for problem in run.problems] == [True] * 2


@pytest.mark.parametrize(
    ("layout", "change", "message"),
    [
        ("m:{}.png", lambda f: f[..., ::-1], "BGR against RGB"),
        ("m:{}.png", lambda f: np.uint8(f * (219 / 255) + 16), "colour-range mismatch"),
        ("m:{}.png", lambda f: f[::-1], "not the truth's footage"),
        ("m:{}.png", lambda f: f[:16], "32x16, but the truth's are 32x24"),
        ("0:{}.png", noisy, "copies of the input frames"),
        ("1:{}.png", noisy, "the truth's own hidden frames"),
        ("0:{}/0.png 2:{}/1.png", noisy, "it has 2 frames.* 3 with the inputs, or 1 without"),
        ("0:{}/0.png 2:{}/1.png m:{}/2.png", noisy, "should be input 1 passed through"),
        ("m:small/{}.png m:large/{}.png", noisy, "several sets of results"),
        ("m:frame.png", noisy, "no result under the name of any sequence"),
    ],
)
def test_a_faulty_set_of_results_gets_no_score(layout, change, message, vimeo, tmp_path, workspace):
    with pytest.raises(AnvilError, match=message):
        score(vimeo, mirror(tmp_path / "out", layout, change))
    assert workspace.runs() == []


def test_a_result_that_changes_before_a_resume_is_not_mixed_in(vimeo, tmp_path, workspace, cli):
    score(vimeo, mirror(tmp_path / "out", "m:{}.png"))
    workspace.database.query("DELETE FROM scores WHERE triplet > 1")
    mirror(tmp_path / "out", "m:{}.png", lambda frame: noisy(frame) ^ 1)
    assert cli("resume", 1).status
    assert "0002.png: it has changed" in Run(1).problems[0]
    mirror(tmp_path / "out", "m:{}.png")
    assert cli("resume", 1).status == 0
    assert scores(Run(1)) == expected(frames[1] for frames in TRIPLETS.values())


def test_a_folder_of_videos_with_results_of_mixed_forms(tmp_path):
    clips = {name: pan(13, (48, 32), photograph=name) for name in ("chelsea", "coffee", "rocket")}
    for folder in "truth", "out":
        (tmp_path / folder).mkdir()
    for name, frames in clips.items():
        write_video(tmp_path / f"truth/{name}.mkv", frames)
    write_video(tmp_path / "out/chelsea_2X_50fps.avi", restored(clips["chelsea"])[:-2])
    write_frames(tmp_path / "out/coffee_2X_60fps", hidden(restored(clips["coffee"])))
    late = restored(clips["rocket"])
    write_video(tmp_path / "out/rocket_2X_50fps.mkv", late[:1] + late)
    run = score(tmp_path / "truth", tmp_path / "out")
    assert scores(run) == expected(hidden(clips["chelsea"])[:-1] + hidden(clips["coffee"]))
    assert "rocket_2X_50fps.mkv: its frames are out of step" in run.problems[0]
    assert any("lacks frames at an end of chelsea" in notice for notice in run.notices)


def test_snu_film_needs_a_folder_for_each_list(tmp_path):
    truth, out = benchmark_trees.snu_film(tmp_path / "snu"), tmp_path / "out"
    wanted = []
    for level, step in benchmark_trees.SNU_STEPS.items():
        for seed, video in enumerate(benchmark_trees.SNU_VIDEOS):
            frame = benchmark_trees.frames(9, seed)[4]
            save(out / level / video / "000004.png", made := noisy(frame) ^ step)
            wanted.append(peak_signal_noise_ratio(frame, made))
    assert scores(score(truth, out)) == pytest.approx(wanted)
    with pytest.raises(AnvilError, match=r"could be the result of .* or of"):
        score(truth, out / "easy")


@pytest.mark.parametrize("numbers", [range(4, 32, 4), range(0, 33, 4), range(1, 32), range(33)])
def test_x4k_with_any_of_its_frames(numbers, tmp_path):
    truth, scene = benchmark_trees.x4k(tmp_path / "x4k"), "Type1/TEST01_003_f0433"
    frames = benchmark_trees.frames(33)
    for number in numbers:
        save(tmp_path / f"out/{scene}/{number:04}.png", restored(frames, 32)[number])
    assert scores(score(truth, tmp_path / "out")) == expected(frames[4:32:4])


def test_middlebury_and_ucf101(tmp_path):
    truths = [benchmark_trees.frames(7, seed)[3] for seed in (0, 1)]
    for scene, frame in zip(("Beanbags", "Venus"), truths, strict=True):
        save(tmp_path / "out" / scene / "frame10i11.png", noisy(frame))
    run = score(benchmark_trees.middlebury(tmp_path / "middlebury"), tmp_path / "out")
    assert scores(run) == expected(truths)

    # Its download has DVF's frames beside the truths.
    ucf = benchmark_trees.ucf101(tmp_path / "ucf101", ("1",))
    benchmark_trees.ucf101(ucf, ("11",))
    frame = benchmark_trees.frames(4)[1]
    for folder in "1", "11":
        save(ucf / folder / "frame_01_ours.png", noisy(frame))
    assert scores(score(ucf, ucf)) == expected([frame] * 2)


TRUTH = pan(27, (48, 32), step=1)


@pytest.mark.parametrize("form", ["video", "made", "numbered"])
@pytest.mark.parametrize("factor", [3, 8])
def test_one_clip_at_another_factor(factor, form, tmp_path):
    whole = restored(TRUTH, factor)
    if form == "numbered":
        names = [f"{number}.png" for number in hidden(range(len(whole)), factor)]
        result = write_frames(tmp_path / "out", hidden(whole, factor), names)
    else:
        frames = whole if form == "video" else hidden(whole, factor)
        result = write_video(tmp_path / "out.mkv", frames)
    run = score(write_video(tmp_path / "truth.mkv", TRUTH), result, factor=factor)
    assert scores(run) == expected(hidden(TRUTH[: len(whole)], factor))
    assert not run.frames["partial"].any()


def test_a_compressed_result_of_two_long_spans_is_refused_if_it_is_a_frame_late(tmp_path):
    frames = [np.uint8(TRUTH[0] * (1 - t) + TRUTH[8] * t) for t in np.linspace(0, 1, 65)]
    truth, whole = write_video(tmp_path / "truth.mkv", frames), list(map(noisy, frames))
    result = write_video(tmp_path / "out.mkv", whole)
    assert scores(score(truth, result, factor=32)) == expected(hidden(frames, 32))
    with pytest.raises(AnvilError, match="out of step by 1: they come late"):
        score(truth, write_video(result, whole[:1] + whole), factor=32)


@pytest.mark.parametrize("is_cropped", [False, True])
def test_a_result_may_have_the_size_of_the_truth_or_of_a_placed_crop(is_cropped, tmp_path):
    frames = [frame[5:29, 3:35] if is_cropped else frame for frame in restored(TRUTH[:11])]
    truth = write_video(tmp_path / "truth.mkv", TRUTH[:11])
    run = score(truth, write_frames(tmp_path / "out", frames), crop="32x24+3+5")
    pairs = ((frame[5:29, 3:35], noisy(frame)[5:29, 3:35]) for frame in hidden(TRUTH[:11]))
    assert scores(run) == pytest.approx([peak_signal_noise_ratio(*pair) for pair in pairs])


def test_passed_through_frames_count_in_temporal_metrics_and_outlive_the_file(tmp_path, workspace):
    truth, steady = write_video(tmp_path / "truth.mkv", TRUTH[:11]), restored(TRUTH[:11])
    pulsing = [x if number % 2 else np.minimum(x, 247) + 8 for number, x in enumerate(steady)]
    results = {"steady": steady, "pulsing": pulsing}
    paths = {name: write_video(tmp_path / f"{name}.mkv", x) for name, x in results.items()}
    summary = evaluate(truth, methods=[], metrics="psnr,flicker", candidates=paths).summary
    assert summary["psnr"][0] == summary["psnr"][1]
    assert summary["flicker"][1] > summary["flicker"][0] + 1
    paths["pulsing"].unlink()
    shutil.rmtree(workspace.folder / "frames")
    assert np.array_equal(span_frames(Frames(workspace), 1, 2), pulsing[:3])


def test_matching_is_linear_and_never_swaps_two_sequences(tmp_path, monkeypatch):
    words, calls = mirrors._words, []
    monkeypatch.setattr(mirrors, "_words", lambda parts: calls.append(0) or words(parts))

    def work(count):
        random = np.random.default_rng(count)
        entries = [f"{number // 40:05}/{number % 40:04}" for number in range(count)]
        addresses = (
            Address("stills", "/v", names=tuple(f"sequences/{e}/{n}" for n in NAMES))
            for e in entries
        )
        sequences = [Sequence("v", e, a, *SIZE, 1) for e, a in zip(entries, addresses, strict=True)]
        wanted = [[f"run/{e}/im2.png"] if random.random() < 0.7 else [] for e in entries]
        calls.clear()
        files = [name for own in wanted for name in own]
        assert mirrors.find_results(tmp_path, files, sequences) == wanted
        return len(calls)

    assert work(3782) < 11 * work(378)


@pytest.mark.slow
def test_the_records_of_a_dataset_as_large_as_vimeo90k_stay_small(tmp_path):
    frames, entries = pan(3, (16, 12)), [f"{n // 50:05}/{n % 50:04}" for n in range(3782)]
    write_frames(tmp_path / "one", [*frames, noisy(frames[1])], [*NAMES, "made.png"])
    for entry in entries:
        (tmp_path / "vimeo/sequences" / entry).mkdir(parents=True)
        (tmp_path / "out" / entry).mkdir(parents=True)
        (tmp_path / "out" / entry / "im2.png").hardlink_to(tmp_path / "one/made.png")
        for name in NAMES:
            (tmp_path / "vimeo/sequences" / entry / name).hardlink_to(tmp_path / "one" / name)
    (tmp_path / "vimeo/tri_testlist.txt").write_text("\n".join(entries))
    plan = make_plan(Request([str(tmp_path / "vimeo")], [], imports=[f"a={tmp_path / 'out'}"]))
    assert len(plan.sequences) == len(entries)
    assert len(to_json(plan.candidates[0])) + len(to_json(plan.setup)) < 2000
    assert max(len(to_json(sequence)) for sequence in plan.sequences) < 1200
