"""Rounds, and stopping once the ranking is known. The simulated scores are seeded."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

from anvil.video.compressed import VideoFile
from evaluation import AnvilError, Run, evaluate
from evaluation.protocol.rounds import round_ends, sampling_order
from evaluation.protocol.settling import Sample, comparable_means
from tests.helpers import pan, shared, write_video

DESIGNS = {"single triplets": (1,) * 3782, "ten clips": (150,) * 10, "one clip": (2000,)}
order_of = cache(lambda lengths: sampling_order(list(lengths)))


def test_every_round_takes_each_sequence_in_proportion_and_from_end_to_end():
    random = np.random.default_rng(0)
    for _ in range(30):
        lengths = random.integers(1, 400, random.integers(1, 12))
        sequences, places = sampling_order(lengths.tolist())
        assert len(set(zip(sequences, places, strict=True))) == lengths.sum()
        for end in round_ends(lengths.sum()):
            for number, length in enumerate(lengths):
                taken = np.sort(places[:end][sequences[:end] == number])
                assert abs(len(taken) - length * end / lengths.sum()) < 2
                assert np.diff([-1, *taken, length]).max() <= 3 * length / max(len(taken), 1) + 1


def test_a_mean_over_easier_frames_is_made_comparable():
    scores = np.array([[40.0, 39, 38], [30, 29, np.nan], [20, np.nan, np.nan]])
    assert comparable_means(scores).tolist() == [30, 29, 28]


def dataset(random, lengths, means, calm):
    """Heavy tails, frames that follow each other, and a first candidate that fails now and then."""
    clips = np.repeat(np.arange(len(lengths)), lengths)
    shape = len(clips), len(means)
    scores = lfilter([0.09], [1, -0.9], random.standard_t(2.5, shape), axis=0)
    scores = calm * (scores + random.normal(0, 0.4, (len(lengths), len(means)))[clips])
    scores[:, 0] -= (random.random(len(clips)) < 0.02) * random.exponential(8, len(clips))
    return scores - scores.mean(0) + means + random.normal(30, 4, len(lengths))[clips, None]


def settled_ranking(lengths, scores):
    (sequences, places), lengths = order_of(lengths), np.array(lengths)
    gains = scores[(lengths.cumsum() - lengths)[sequences] + places]
    reached, unsettled = np.zeros(scores.shape[1], int), set(range(scores.shape[1]))
    for end in round_ends(len(scores)) + [len(scores)] * len(reached):
        reached[list(unsettled)] = end
        if not (unsettled := Sample(lengths, sequences, gains, reached, 10).unsettled(0.1)):
            break
    seen = np.where(np.arange(len(gains))[:, None] < reached, gains, np.nan)
    return np.argsort(comparable_means(seen)), reached


@pytest.mark.parametrize("trials", [40, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.parametrize("means", [[0, 0.11], [0, 0.05, 0.17, 0.5]])
def test_the_order_is_wrong_in_at_most_one_trial_in_twenty(means, trials):
    random, wrong = np.random.default_rng(1), {}
    for name, lengths in DESIGNS.items():
        for calm in 0.2, 1:
            ranks = (
                settled_ranking(lengths, dataset(random, lengths, means, calm))[0]
                for _ in range(trials)
            )
            # Wrong: a candidate stands above one that is better by more than the margin.
            ranked = np.array([np.array(means)[rank] for rank in ranks])
            wrong[name, calm] = (np.maximum.accumulate(ranked, 1) - ranked > 0.1).any(1).mean()
    assert (max(wrong.values()) if trials > 100 else np.mean(list(wrong.values()))) <= 0.05, wrong


def test_clear_differences_need_few_spans_and_a_clear_loser_the_fewest():
    lengths = DESIGNS["single triplets"]
    scores = dataset(np.random.default_rng(2), lengths, [0, 0.5, 1, -5], 1)
    ranked, reached = settled_ranking(lengths, scores)
    assert ranked.tolist() == [3, 0, 1, 2]
    assert reached[3] == 32 < reached[0] < 378


@pytest.fixture
def clips(tmp_path):
    """The first is calm, and so scores far higher than the second."""
    folder = tmp_path / "clips"
    folder.mkdir()
    for name, step in ("calm", 1), ("fast", 2):
        write_video(folder / f"{name}.mkv", pan(121, (48, 32), step))
    return folder


def test_a_run_stops_says_so_and_is_finished_by_resume(clips, cli, tmp_path):
    choices = "--methods", "repeat,blend,mv-blend", "--metrics", "psnr,ie"
    done = cli("run", clips, *choices, "--until", "settled")
    whole = evaluate(clips, methods=choices[1], metrics="psnr,ie", workspace=tmp_path / "whole")
    summary = Run().summary
    assert done.status == 0
    assert "An estimate, not a benchmark score" in done.out
    assert summary["settled"].all()
    assert summary["partial"].any()
    assert summary["psnr"].rank().tolist() == whole.summary["psnr"].rank().tolist()
    assert Run().frames.groupby(["method", "sequence"]).size().min() >= 15

    assert cli("pack", "--limit", 0, "-o", tmp_path / "settled.anvilpack").status == 0
    assert cli("resume").status == 0
    assert Run().frames["psnr"].tolist() == whole.frames["psnr"].tolist()
    assert not Run().summary[["settled", "partial", "stopped_early"]].any(axis=None)
    assert not any("estimate" in notice for notice in Run().notices)
    assert cli("unpack", tmp_path / "settled.anvilpack").status == 0
    assert Run().summary["settled"].all()


@pytest.mark.slow
def test_a_tenth_of_real_footage_gives_the_ranking_of_all_of_it():
    """On all 1,445 triplets these score 26.09, 30.74, 31.16 and 31.58 dB."""
    methods = "blend,mv-blend,mv-blend:centre,anvil-s"
    choices = {"metrics": "psnr", "weights": "starter", "until": "settled"}
    summary = evaluate(shared("data/xiph"), methods=methods, **choices).summary
    assert summary["psnr"].is_monotonic_increasing
    assert summary["scored"].max() <= summary["available"].max() / 10


def test_a_candidate_whose_place_is_known_stops_and_its_mean_is_marked(clips, cli):
    choices = "--methods", "repeat,mv-blend:none,blend", "--metrics", "psnr", "--margin", 0.001
    done = cli("run", clips, *choices, "--until", "settled")
    summary, scores = (
        Run().summary,
        Run().frames.pivot(index=["sequence", "frame"], columns="method", values="psnr"),
    )
    assert summary["stopped_early"].tolist() == [True, False, False]
    assert summary["scored"][0] < summary["scored"][1]
    rivals = scores.drop(columns="repeat").mean(axis=1)
    assert summary["psnr"][0] == pytest.approx(rivals.mean() + (scores["repeat"] - rivals).mean())
    assert f"≈{summary['psnr'][0]:.2f}" in done.out


def test_half_a_run_has_seen_all_its_clips_and_a_whole_one_reads_each_a_few_times(
    clips, workspace, monkeypatch
):
    passes, read = [], VideoFile.read
    monkeypatch.setattr(
        VideoFile, "read", lambda clip, frames: passes.append(1) or read(clip, frames)
    )

    def stop_early(run):
        if run.progress.done >= 40:
            workspace.jobs.cancel(run)

    frames = evaluate(clips, methods="blend", metrics="psnr", on_progress=stop_early).frames
    assert len(frames) < 120
    assert (frames.groupby("sequence")["frame"].agg(np.ptp) > 100).tolist() == [True, True]
    passes.clear()
    evaluate(clips, methods="blend", metrics="psnr")
    assert len(passes) <= 2 * 3


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"until": "setled"}, "settled"),
        ({"margin": 0.2}, "--margin needs --until settled"),
        ({"until": "settled", "margin": 0}, "must be above 0"),
        ({"until": "settled", "margin": float("nan")}, "must be above 0"),
        ({"until": "settled", "metrics": "ssim,psnr"}, "first metric, SSIM. Say with --margin"),
    ],
)
def test_an_end_that_makes_no_sense_is_refused(choices, message, clip):
    with pytest.raises(AnvilError, match=message):
        evaluate(clip, **choices)
