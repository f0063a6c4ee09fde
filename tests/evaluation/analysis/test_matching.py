"""Side by side, things are the same when their content is."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch

from anvil.methods import NETWORKS
from anvil.weights import starter_weights
from evaluation import Run, evaluate
from evaluation.analysis.caveats import caveats
from evaluation.analysis.comparisons import verdict
from evaluation.analysis.levels import LEVELS, level_table, summarise
from evaluation.analysis.losses import changes_from_fp32
from evaluation.analysis.results import load_results
from evaluation.metrics.psnr import PSNR
from evaluation.report import charts
from evaluation.report.export import export
from evaluation.report.heat import heat_grid
from evaluation.report.tables import loss_grid, no_link, summary_grid
from tests.helpers import pan, write_video
from tests.invented import add_run, network


def clip_in(folder, frames, name="clip.mkv"):
    folder.mkdir(exist_ok=True)
    return write_video(folder / name, frames)


def score(source, method="blend", **options):
    return evaluate(source, methods=method, metrics="psnr", **options)


def change_of(results, row):
    """The cell with that row's difference from the first candidate."""
    return summary_grid(results, summarise(results, 1), PSNR).rows[row][4]


def styles(grid):
    return {cell.style for row in grid.rows for cell in row}


def test_namesakes_stay_apart(tmp_path, workspace):
    black = [np.zeros((64, 96, 3), np.uint8)] * 3
    score(clip_in(tmp_path / "a", black + pan(6)))
    score(clip_in(tmp_path / "b", black + pan(8, photograph="coffee")), "mv-blend", limit=1)
    score(clip_in(tmp_path / "c", pan(9, photograph="chelsea")), "mv-blend")
    results = load_results(workspace, [1, 2, 3])
    table = level_table("sequences", results, None).query("scored > 0")
    assert table[["run", "sequence", "available"]].to_numpy().tolist() == [
        [1, "clip (run 1)", 4],
        [2, "clip (run 2)", 5],
        [3, "clip (run 3)", 4],
    ]
    assert change_of(results, 2).text == "no triplet in common"
    assert "best" not in styles(summary_grid(results, summarise(results, 1)))


@pytest.mark.parametrize("place", ["renamed", "in a folder", "encoded anew"])
def test_a_copy_pairs_with_its_original(place, tmp_path, workspace):
    original = clip_in(tmp_path / "a", pan(11))
    first = score(original).frames.set_index("frame")["psnr"]
    source = shutil.copy(original, tmp_path / "other.mkv")
    if place == "in a folder":
        source = clip_in(tmp_path / "many", pan(5, photograph="coffee"), "else.mkv").parent
        shutil.copy(original, source / "other.mkv")
    elif place == "encoded anew":
        source = write_video(tmp_path / "other.avi", pan(11), "rawvideo", "bgr24")
    alone = score(source, "mv-blend", limit=2)
    second = alone.frames.query("sequence == 'other'").set_index("frame")["psnr"]

    results = load_results(workspace, [1, 2])
    assert results.datasets == ["footage + many" if place == "in a folder" else "footage"]
    summary = summarise(results, 1)
    assert summary["psnr_delta"][2] == pytest.approx((second - first).dropna().mean())
    assert summary["psnr"].tolist() == pytest.approx([first.mean(), alone.summary["psnr"][0]])
    assert summary["available"].tolist() == [5, alone.summary["available"][0]]
    assert change_of(results, 1).detail.endswith("2 triplets")
    assert "best" not in styles(heat_grid(results, PSNR, list(results.sequences)))


def test_a_copy_within_a_run_is_no_further_evidence(tmp_path, workspace):
    clips = [clip_in(tmp_path / name, pan(9, photograph=name)) for name in ("coffee", "chelsea")]
    copy = shutil.copy(clips[0], tmp_path / "copy.mkv")
    once, twice = (score(sources, "blend,mv-blend") for sources in (clips, [*clips, copy]))
    columns = ["psnr", "psnr_delta", "psnr_delta_low", "psnr_delta_high"]
    assert twice.summary[columns].equals(once.summary[columns])
    assert set(twice.frames.query("flags == 'copy'")["sequence"]) == {"copy"}
    notes = list(map(str, caveats(load_results(workspace, [2]))))
    assert "4 of 12 triplets are left out of the means: 4 in a copy of another sequence." in notes

    alone = score(copy).summary["psnr"][0]
    for order in ([2, 3], [3, 2]):
        beside = level_table("summary", load_results(workspace, order), None).set_index("run")
        assert beside["psnr"][3] == pytest.approx(alone)
        assert beside["psnr"][2].tolist() == pytest.approx(once.summary["psnr"].tolist())


def test_runs_on_different_footage_get_a_verdict_each(tmp_path, workspace):
    for name in ("coffee", "chelsea"):
        score(clip_in(tmp_path / name, pan(9, photograph=name)), "blend,mv-blend")
    text = verdict(load_results(workspace, [1, 2]), PSNR)
    assert text.startswith("These were scored on different footage, so none leads overall.")
    for run in (1, 2):
        assert verdict(load_results(workspace, [run]), PSNR) in text.replace(f" · run {run}", "")


def test_a_crop_that_is_too_large_is_not_taken_for_the_size(tmp_path, workspace):
    clip = clip_in(tmp_path, pan(3))
    for run, (crop, count) in enumerate([("1080p", 1), ("96x48", 0)], 1):
        score(clip, crop=crop)
        notes = map(str, caveats(load_results(workspace, [run])))
        assert sum(note.endswith("times are for 96x64.") for note in notes) == count


def test_a_filter_changes_no_time_and_claims_no_lack_of_rivals(workspace):
    add_run(workspace, [network("rife"), network("rife", "int8")], np.full((4, 2), 30.0), [4])
    workspace.database.query("UPDATE scores SET time_ms = triplet * candidate")
    workspace.database.query("UPDATE scores SET time_ms = NULL WHERE candidate = 1 AND triplet > 2")
    results = load_results(workspace, [1])
    int8 = results.with_candidates([2])
    assert summarise(int8, 2)["time_ms"][2] == summarise(results, 1)["time_ms"][2] == 3
    assert verdict(int8, PSNR) == "rife int8 is the only candidate shown."


def test_a_gap_that_rounds_away_does_not_fill_the_chart(workspace):
    scores = np.tile([33.572, 33.569], (4, 1))
    add_run(workspace, [network("rife"), network("rife", "int8")], scores, [4])
    results = load_results(workspace, [1])
    chart = charts.quality_against_time(results, summarise(results, 1), PSNR)
    assert "'domain': [33.47" in str(chart.spec)


def test_two_datasets_of_one_run_are_never_pooled_by_another_run(tmp_path, workspace):
    clips = [clip_in(tmp_path / name, pan(5, photograph=name)) for name in ("coffee", "chelsea")]
    score(clips)
    alone = score([clip.parent for clip in clips], "mv-blend").summary
    beside = level_table("summary", load_results(workspace, [1, 2]), None).query("run == 2")
    assert beside["psnr"].tolist() == pytest.approx(alone["psnr"].tolist())


def test_two_checkpoints_of_one_name_can_be_told_apart(clip, tmp_path, workspace, cli):
    state = safetensors.torch.load_file(starter_weights(NETWORKS["anvil-s"]).path)
    weights = []
    for folder, shift in (("old", 0.0), ("new", 0.01)):
        (tmp_path / folder).mkdir()
        changed = state | {"out_conv.bias": state["out_conv.bias"] + shift}
        safetensors.torch.save_file(changed, tmp_path / folder / "flownet.pkl")
        weights.append(f"anvil-s={tmp_path / folder / 'flownet.pkl'}")
    score(clip, "anvil-s", weights=weights)
    labels = {"anvil-s fp32 old/flownet.pkl", "anvil-s fp32 new/flownet.pkl"}
    for level in LEVELS:
        assert set(Run().level(level)["candidate"]) == labels
    assert Run().level("summary", "anvil-s fp32 new/flownet.pkl")["psnr_delta"][0] > 0
    audited = cli(
        "audit", "--methods", "anvil-s", "--size", "64x48", *(f"--weights={w}" for w in weights)
    )
    assert "anvil-s (old/flownet.pkl) takes" in audited.out


def test_a_label_is_unique_in_its_run_whatever_stands_beside_it(workspace):
    for _ in range(2):
        add_run(workspace, [network("rife"), network("rife")], np.full((4, 2), 30.0), [4])
    results = load_results(workspace, [1, 2])
    assert summarise(results, 1)["candidate"].tolist() == ["rife fp32", "rife fp32 #2"] * 2
    assert r"rife fp32 \#2" in export(workspace, results, "summary", "markdown").decode()


def test_a_filter_does_not_hide_what_int8_costs(workspace):
    exact = np.linspace(30, 34, 12)
    loss = np.tile([0.25, 0.5, 1.5], 4)
    candidates = [network("rife"), network("rife", "int8")]
    add_run(workspace, candidates, np.column_stack([exact, exact - loss]), [12])
    int8 = load_results(workspace, [1]).with_candidates([2])
    summary = summarise(int8, 2)
    assert summary["psnr_vs_fp32"][2] == pytest.approx(-0.75)
    assert summary["share_losing_1db"][2] == pytest.approx(1 / 3)
    assert changes_from_fp32(int8)[2].tolist() == pytest.approx(-loss)
    assert charts.precision_cost(int8, summary, PSNR).data["score"].tolist() == [
        pytest.approx(-0.75)
    ]
    assert len(loss_grid(int8, summary, PSNR, no_link).rows) == 1


@pytest.mark.parametrize("seed", range(30))
def test_rounding_never_contradicts_a_verdict(seed, workspace):
    chance = np.random.default_rng(seed)
    noise = chance.normal(0, 0.2, 240)
    add_run(
        workspace,
        [network("a"), network("b")],
        np.column_stack([30 + noise, np.full(240, 30)]),
        [240],
    )
    results = load_results(workspace, [1])
    # Move the interval's lower end to just beside 0, where rounding would hide its side.
    shift = summarise(results, 2)["psnr_delta_low"][1] + chance.uniform(-0.004, 0.004)
    scores = results.values["psnr"].copy()
    scores[1] -= shift
    sentence = verdict(replace(results, values=results.values | {"psnr": scores}), PSNR)
    low = float(sentence.partition("95% interval ")[2].split()[0])
    assert low < 0 if sentence.startswith("Too close") else low > 0, sentence


def test_only_times_that_were_measured_together_are_compared(tmp_path, workspace):
    clip = write_video(tmp_path / "clip.mkv", pan(25))
    score(clip, "anvil-s")
    workspace.database.query("UPDATE scores SET time_ms = 1e6")  # as on a busy machine, long ago
    mixed = score(clip, "anvil-s,anvil-m")
    times = mixed.frames.pivot(index="frame", columns="method", values="time_ms")
    assert times["anvil-s"].dropna().index.tolist() == [1, 3, 5, 19]
    assert times["anvil-s"].max() < 1e6
    together = times.dropna().median()
    assert mixed.summary["time_ms"].tolist() == [together["anvil-s"], together["anvil-m"]]

    again = score(clip, "anvil-s,anvil-m").frames.set_index(["frame", "method"])["time_ms"]
    assert again[1].to_dict() == times.loc[1].to_dict()

    results = load_results(workspace, [1, 2])
    drawn = charts.quality_against_time(results, summarise(results, 1), PSNR)
    assert sorted(drawn.data["label"]) == ["anvil-m fp32 · run 2", "anvil-s fp32 · run 2"]
    assert any("only within a run" in notice.text for notice in caveats(results))


def test_a_metric_that_lacks_values_is_named(workspace, clip):
    evaluate(clip, methods="repeat,blend", metrics="psnr,ie")
    results = load_results(workspace, [1])
    results.values["ie"].iloc[0, 0] = float("nan")
    (note,) = caveats(results)
    assert str(note).startswith("IE lacks values for repeat on triplets")


@pytest.mark.parametrize(("losing", "shown"), [(0, "0%"), (1, "0.4%"), (249, "99.6%")])
def test_a_share_of_losing_frames_is_not_rounded_to_none_or_all(losing, shown, workspace):
    exact = np.full(250, 30.0)
    rounded = exact - 2 * (np.arange(250) < losing)
    candidates = [network("rife"), network("rife", "int8")]
    add_run(workspace, candidates, np.column_stack([exact, rounded]), [250])
    results = load_results(workspace, [1])
    (row,) = loss_grid(results, summarise(results, 1), PSNR, no_link).rows
    assert [cell.text for cell in row[-3:]] == [shown, "0%", ""]
