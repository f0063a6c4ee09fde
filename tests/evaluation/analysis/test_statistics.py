import numpy as np
import pytest
import scipy.signal
import scipy.stats

from evaluation import Run
from evaluation.analysis.caveats import caveats
from evaluation.analysis.comparisons import verdict
from evaluation.analysis.highlights import disagreements, worst_frames
from evaluation.analysis.levels import summarise
from evaluation.analysis.paired import compare
from evaluation.analysis.published import comparable, figures
from evaluation.analysis.results import load_results
from evaluation.metrics import METRICS
from evaluation.report.charts.scores import MAX_POINTS, frame_curves
from evaluation.report.tables import summary_grid
from tests.invented import add_run, network

PSNR, LPIPS = METRICS["psnr"], METRICS["lpips_alex"]
TRIALS = 1000


def simulate(random, lengths, correlation, between):
    """Differences with a true mean of 0: an offset per sequence, and an autoregressive drift."""
    drifts = (
        scipy.signal.lfilter([1], [1, -correlation], random.normal(size=n + 100))[100:]
        for n in lengths
    )
    return np.concatenate([drift + random.normal(0, between) for drift in drifts])


@pytest.mark.parametrize(
    ("lengths", "correlation", "between"),
    [
        ([249] * 7 + [344, 187, 156, 124, 108], 0.9, 3),  # Xiph
        ([1] * 300, 0, 1),  # Vimeo90K
        ([5] * 7 + [60], 0.8, 2),  # one sequence dwarfs the rest
        ([600], 0.9, 0),
        ([150], 0.7, 0),
        ([200, 100, 40], 0.8, 0),
        ([6, 6, 6], 0.3, 0),  # the sample
        ([10], 0, 0),
    ],
)
def test_intervals_cover_the_truth_95_times_in_100(lengths, correlation, between):
    random, sequences = np.random.default_rng(0), np.repeat(range(len(lengths)), lengths)
    covered = naive = 0
    for _ in range(TRIALS):
        values = simulate(random, lengths, correlation, between)
        covered += not compare(values, np.zeros_like(values), sequences, 1).is_clear
        naive += abs(values.mean()) < 1.96 * values.std(ddof=1) / np.sqrt(len(values))
    assert 0.915 < covered / TRIALS < 0.985
    if correlation >= 0.7:
        assert naive / TRIALS < 0.65


def test_with_one_triplet_per_sequence_it_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).normal(30, 1, (2, 40))
    gap = compare(first, second, np.arange(40), 1)
    assert (gap.low, gap.high) == pytest.approx(
        tuple(scipy.stats.ttest_rel(first, second).confidence_interval())
    )
    assert gap.win_rate == pytest.approx((first > second).mean())
    assert gap.worst5 == pytest.approx(np.quantile(first - second, 0.05))


def test_only_shared_triplets_count_and_direction_is_respected():
    first, second = np.array([1, 2, np.nan, 4, 9]), np.array([2, 2, 5, 6, np.nan])
    gap = compare(first, second, np.zeros(5), -1)
    assert gap.count == 3
    assert gap.mean == pytest.approx(-1)
    assert gap.win_rate == pytest.approx(2.5 / 3)
    assert gap.worst5 == pytest.approx(-0.1)
    assert np.isnan(gap.low)
    assert not gap.is_clear
    assert compare(first[2:3], second[2:3], np.zeros(1), 1) is None


def results_of(workspace, candidates, psnr, lengths, **options):
    return load_results(workspace, [add_run(workspace, candidates, psnr, lengths, **options)])


@pytest.mark.parametrize(
    ("lead", "count", "sentence"),
    [
        (1, 40, "rife fp32 leads in PSNR: it beats anvil-s fp32 by"),
        (0.02, 40, "Too close to call in PSNR: rife fp32 is ahead of anvil-s fp32 by 0.02 dB"),
        (1, 3, "too few to tell"),
    ],
)
def test_the_verdict_sets_the_leader_against_another_method(lead, count, sentence, workspace):
    scene, noise = np.random.default_rng(0).normal(30, [[4], [0.5]], (2, count))
    rife = scene + noise - noise.mean() + lead
    candidates = [network("anvil-s"), network("rife"), network("rife", "fp16")]
    results = results_of(
        workspace, candidates, np.column_stack([scene, rife, rife + 1e-4]), [count]
    )
    assert sentence in verdict(results, PSNR)
    if "leads" in sentence:
        assert verdict(results, LPIPS).startswith("rife fp32 leads in LPIPS")


def test_a_candidate_that_met_only_easy_triplets_is_not_called_best(workspace):
    psnr = [[40, 39]] * 10 + [[20, np.nan]] * 10
    results = results_of(workspace, [network("anvil-s"), network("rife")], psnr, [20])
    assert verdict(results, PSNR).startswith("anvil-s fp32 leads")
    summary = summarise(results, 1)
    expected = {"psnr": 39, "psnr_delta": -1, "psnr_delta_triplets": 10, "partial": True}
    assert summary.loc[2, list(expected)].to_dict() == expected
    assert summary_grid(results, summary).rows[1][3].style != "best"
    assert any("compare them by the paired differences" in note.text for note in caveats(results))


def test_a_datasets_score_is_the_mean_over_triplets_not_over_sequences(workspace):
    add_run(
        workspace, [network("rife"), network("rife", "int8")], [[30, 29]] * 3 + [[40, 35]], [3, 1]
    )
    assert Run().summary[["psnr", "psnr_vs_fp32"]].iloc[1].tolist() == [30.5, -2]
    assert Run().sequences["psnr_delta"].tolist() == [0, -1, 0, -5]
    motion = Run().level("motion").query("precision == 'fp32'")
    assert np.average(motion["psnr"], weights=motion["triplets"]) == 32.5


def test_runs_pair_on_equal_pixels_and_datasets_are_not_pooled(workspace):
    add_run(workspace, [network("anvil-s")], [[30]] * 4, [4])
    add_run(workspace, [network("rife")], [[31]] * 4, [4])
    add_run(workspace, [network("ifrnet")], [[50]] * 4, [4], dataset="other")
    workspace.database.query("DELETE FROM scores WHERE triplet = 8")
    results = load_results(workspace, [1, 2, 3])
    summary = summarise(results.of_dataset("invented"), 1)
    assert summary.index.tolist() == [1, 2]
    assert summary.loc[2, ["psnr_delta", "psnr_delta_triplets"]].tolist() == [1, 3]
    assert results.labels[2] == "rife fp32 · run 2"


def test_runs_with_other_pixels_are_not_ranked_against_each_other(workspace):
    add_run(workspace, [network("anvil-s")], [[40]] * 4, [4], crop=(64, 64))
    add_run(workspace, [network("rife"), network("ifrnet")], [[31, 29]] * 4, [4])
    add_run(workspace, [network("anvil-m")], [[30]] * 4, [4])
    assert load_results(workspace, [1, 2]).datasets == ["invented (64x64)", "invented"]
    workspace.database.query("UPDATE triplets SET pixels = 'other' WHERE id > 8")
    results = load_results(workspace, [2, 3])
    assert "rife fp32 · run 2 is ahead of ifrnet fp32 · run 2" in verdict(results, PSNR)
    assert {row[3].style for row in summary_grid(results, summarise(results, 2)).rows} == {""}


def test_highlights_and_long_curves_keep_the_worst_frame(workspace):
    psnr = np.random.default_rng(0).normal(35, 0.5, (5000, 2))
    psnr[1234], psnr[77, 0] = 20, 25
    results = results_of(workspace, [network("anvil-s"), network("rife")], psnr, [5000])
    for metric in (PSNR, LPIPS):
        assert [found.triplet for found in worst_frames(results, metric, 1, 2)] == [1235, 78]
        assert [(d.triplet, d.candidates) for d in disagreements(results, metric, 1)] == [
            (78, [2, 1])
        ]
        drawn = frame_curves(results, metric, None).data
        assert len(drawn) <= MAX_POINTS
        assert {1235, 78} < set(drawn["triplet"])


@pytest.mark.parametrize(
    ("change", "beside"),
    [
        ({}, ["RIFE HDv3"]),
        ({"candidate": network("rife")}, []),
        ({"candidate": network("rife", "int8", "official")}, []),
        ({"candidate": network("ifrnet", weights="mirror")}, []),
        ({"count": 2661}, []),
        ({"benchmark": ""}, []),
        ({"crop": (64, 64)}, []),
        ({"resize": (64, 64)}, []),
        ({"factor": 4}, []),
    ],
)
def test_a_published_figure_stands_only_beside_the_same_experiment(change, beside, workspace):
    options = {
        "candidate": network("rife", weights="official"),
        "count": 2662,
        "benchmark": "xiph",
    } | change
    candidate, count = options.pop("candidate"), options.pop("count")
    results = results_of(workspace, [candidate], [[30]] * count, [count], dataset="xiph", **options)
    assert [figure.subject for figure in figures() if comparable(figure, results)] == beside
