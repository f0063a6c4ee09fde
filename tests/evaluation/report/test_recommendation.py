"""The recommendation rests on measured latency of the same thing, or says what to measure."""

import re
import shlex
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from anvil.errors import AnvilError
from evaluation import Run, evaluate
from evaluation.analysis.caveats import caveats, split_by_urgency, starter_caveats
from evaluation.analysis.levels import summarise
from evaluation.analysis.results import load_results
from evaluation.metrics.psnr import PSNR
from evaluation.profiling.measured import measurements
from evaluation.profiling.naming import Named, name_networks
from evaluation.profiling.records import LatencyTest
from evaluation.profiling.timing.library import import_log
from evaluation.profiling.timing.subject import Subject
from evaluation.records.candidate import Candidate
from evaluation.report import charts
from evaluation.report.charts.frontier import on_frontier
from evaluation.report.charts.labels import place_labels
from evaluation.report.choosing import Target, choose
from evaluation.report.export import export
from evaluation.report.grid import number
from evaluation.report.latency import conditions, joint_verdict
from evaluation.report.leaders import leaders
from evaluation.report.methods import method_grid
from evaluation.report.recommendation import recommend, recommendation_lines, telling_frame
from tests.helpers import pan, write_frames
from tests.invented import add_latency, add_run, network

BLEND, SMALL, RIFE = Candidate("blend", "fp32", "cpu"), network("anvil-s"), network("rife")
RIFE_INT8 = network("rife", "int8")
# Two clips of frames 1, 3 and 5, for blend, anvil-s, rife and rife in INT8.
SCORES = np.array(
    [
        [25, 30, 31, 29],
        [25, 28, 31, 29],
        [25, 30, 31, 29],
        [26, 33, 33, 31],
        [26, 27, 28, 26],
        [26, 33, 33, 31],
    ],
    float,
)


@pytest.fixture
def run(workspace):
    return add_run(workspace, [BLEND, SMALL, RIFE, RIFE_INT8], SCORES, [3, 3])


def choice_of(workspace, run, **target):
    return choose(load_results(workspace, [run]), PSNR, measurements(workspace), Target(**target))


def said(workspace, run, **target):
    return recommend(choice_of(workspace, run, **target)).lines


@pytest.mark.parametrize(("brightness", "is_said"), [(1, False), (0.01, True)])
def test_footage_too_dark_to_tell_methods_apart_is_said_to_be(brightness, is_said, tmp_path):
    frames = [(frame * brightness).round().astype(np.uint8) for frame in pan(7, step=3)]
    write_frames(tmp_path / "clip", frames)
    options = {"methods": "blend,mv-blend", "metrics": "psnr", "workspace": tmp_path / "home"}
    text = evaluate(tmp_path / "clip", **options).recommendation()
    assert "the worst frame is" in text
    assert ("error is under one level in 255" in text) == is_said


def test_a_runs_own_times_choose_nothing(workspace, run):
    verdict, weakness, lack, command = said(workspace, run, budget_ms=1000)
    assert lack == (
        "There is no latency test of these on cpu at 640x360 yet. To choose for 1000 ms, measure "
        "rife, anvil-s."
    )
    assert "rife fp32" in verdict
    assert "the worst frame is clip 1, frame 3, at 28.00 dB" in weakness
    assert command.endswith("rife,anvil-s --precision fp32,int8 --device cpu --size 640x360")


def test_the_best_that_fits_is_chosen_with_its_cost_and_weakness(workspace, run):
    add_latency(workspace, [(SMALL, 10), (RIFE, 50), (RIFE_INT8, 20)])
    answer, cost, weakness, basis = said(workspace, run)
    assert answer.startswith("Choose anvil-s fp32 (starter weights): it holds 33.3 ms on cpu at")
    assert cost.startswith(f"That costs {np.mean(SCORES[:, 2] - SCORES[:, 1]):.2f} dB in PSNR")
    assert cost.endswith("rife fp32 (starter weights), which takes 50.0 ms.")
    assert "clip 1, frame 3, at 27.00 dB; it trails rife fp32 most on clip 0, by 1.67" in weakness
    assert "no verdict on a phone" in basis
    triplet, _ = telling_frame(choice := choice_of(workspace, run))
    assert choice.results.values["psnr"].loc[triplet].tolist() == SCORES[1].tolist()
    assert said(workspace, run, budget_ms=50)[0].startswith("Choose rife fp32")
    assert said(workspace, run, budget_ms=9)[0].startswith("Nothing that was timed holds 9 ms")


@pytest.mark.parametrize(
    "other",
    [
        {"size": (1920, 1080)},
        {"device": "cuda"},
        {"precision": "fp16"},
        {"method": "rife:half"},
        {"weights": "mine.pt", "weights_sha256": "other"},
        {"is_local": False},  # a stand-in
        {"is_finished": False},
        {"error": "It failed."},
    ],
)
def test_a_time_of_anything_else_does_not_count(other, workspace, run):
    add_latency(workspace, [(RIFE, 1)], **other)
    assert choice_of(workspace, run, device="cpu").latencies == {}


def test_starter_weights_time_the_official_graph_but_not_a_users_checkpoint(workspace):
    both = [replace(RIFE, weights=name, weights_sha256=name) for name in ("mine.pt", "official")]
    run = add_run(workspace, both, [[31, 30]], [1])
    add_latency(workspace, [(RIFE, 1)])
    answer, _, _, basis, _ = said(workspace, run)
    assert answer.startswith("Choose rife fp32 official")
    assert "taken with starter weights" in basis


def test_what_to_measure_has_the_runs_own_checkpoint_unless_it_is_a_packs(workspace):
    mine = replace(network("rife", weights="/nets/mine.pt"), weights="mine.pt")
    run = add_run(workspace, [mine, SMALL], [[31, 30]], [1])
    assert said(workspace, run)[-1].endswith("--weights rife=/nets/mine.pt")
    assert name_networks([replace(mine, is_unpacked=True)]) == Named([], [], [], ["rife (mine.pt)"])


def test_a_latency_tests_page_says_each_fact_once(workspace):
    about = {"hardware": "Some CPU, code 12ab", "leaves_out": "display"}
    add_latency(workspace, [(SMALL, 10), (RIFE, 50), (RIFE_INT8, 20)], **about)
    (test,) = workspace.jobs.all(LatencyTest)
    assert re.fullmatch(
        "Each of anvil-s fp32.* rife int8 holds 33.3 ms on cpu. rife fp32 does not hold 33.3 ms on "
        "cpu. That leaves out [a-z ]*. A time on cpu is no verdict on a phone.",
        joint_verdict(test),
    )
    assert conditions(test) == ["The time leaves out display.", "cpu is Some CPU."]


def test_the_tail_and_the_newest_test_decide(workspace, run):
    add_latency(workspace, [(RIFE, 1), (SMALL, 1)])
    add_latency(workspace, [(RIFE, [10] * 95 + [40] * 5)])
    assert said(workspace, run)[0].startswith("Choose anvil-s")
    add_latency(workspace, [(SMALL, 99)])
    assert re.match("Choose rife fp32.*mostly holds.*95.00%", said(workspace, run)[0])


def test_prealignment_is_added_or_made_a_condition(workspace, run):
    stage = "motion vectors and prealignment"
    add_latency(workspace, [(SMALL, 10)], leaves_out=stage, prepare_ms=30)
    assert "the fastest, anvil-s fp32 (starter weights), takes 40.0 ms" in said(workspace, run)[0]
    phone = {"device": "htp:A1", "is_local": False, "is_phone": True}
    add_latency(workspace, [(SMALL, 10)], leaves_out=stage, **phone)
    lines = said(workspace, run)
    assert lines == said(workspace, run, device="htp")
    assert lines[0].endswith("provided that prealignment, which was not timed, fits in 23.3 ms.")
    assert "The scores are from cpu, not from htp:A1." in lines[3]


def test_a_phones_verdict_is_of_the_precisions_that_it_runs(workspace):
    networks = [RIFE, SMALL, RIFE_INT8, network("anvil-s", "int8"), network("ifrnet")]
    run = add_run(workspace, networks, [[33, 31, 28, 30, 35]], [1])
    verdict, weakness, _, basis, _ = said(workspace, run, device="htp")
    assert verdict.startswith("anvil-s int8 is ahead of rife int8 by 2.00 dB")
    assert "fp32" not in weakness
    assert "fp32 are left out, because htp cannot run that. Score ifrnet again" in basis
    assert re.search("apu cannot run ifrnet[^:]*rife:", said(workspace, run, device="apu")[3])
    only_fp32 = add_run(workspace, [BLEND, RIFE], [[25, 30]], [1])
    (line,) = said(workspace, only_fp32, device="htp")
    assert re.match("Nothing can be chosen for htp yet.*Score rife again with .*int8", line)


def test_nothing_is_chosen_over_a_plain_baseline_that_beats_it(workspace):
    aligned = replace(BLEND, method="mv-blend")
    run = add_run(workspace, [BLEND, aligned, RIFE], [[28, 30, 27]], [1])
    add_latency(workspace, [(RIFE, 0.03)])
    answer, cost, _, basis = said(workspace, run)
    assert re.match("Choose blend, .*rife fp32.* trails it by 1.00 dB", answer)
    assert cost.startswith("That costs 2.00 dB")
    assert "import a timing log from your player whose candidate is “mv-blend at 640x360”" in basis
    answer, *_, basis = said(workspace, add_run(workspace, [RIFE], [[27]], [1]))
    assert answer.endswith("median of 0.03 ms.")
    assert "not compared with plain blend" in basis


def test_a_failed_candidates_time_is_not_given_as_a_miss(workspace):
    run = add_run(workspace, [replace(RIFE, error="It broke."), SMALL], [[31, 30]], [1])
    add_latency(workspace, [(RIFE, 1)])
    assert re.match("Nothing can be chosen.*rife fp32.*failed", said(workspace, run)[0])
    add_latency(workspace, [(SMALL, 50)])
    assert re.match("Apart from rife fp32, .*anvil-s.* 50.0 ms", said(workspace, run)[0])


@pytest.mark.parametrize(("step", "words"), [("crop", "cropped"), ("resize", "resized")])
def test_it_says_that_the_frames_were_not_whole(step, words, workspace):
    run = add_run(workspace, [SMALL, RIFE], [[30, 31]], [1], **{step: (128, 96)})
    assert f"The frames were {words} to 128x96" in said(workspace, run)[3]
    caption = leaders(choice_of(workspace, run), lambda *_: ["", "", ""]).caption
    assert caption.endswith(f"PSNR is of the frame as {words} to 128x96.")


def test_a_time_at_the_size_of_the_crop_chooses_nothing(workspace):
    run = add_run(workspace, [SMALL, RIFE], [[30, 31]], [1], crop=(128, 96))
    add_latency(workspace, [(SMALL, 1)], size=(128, 96))
    assert choice_of(workspace, run).chosen is None
    assert said(workspace, run)[-1].endswith("--size 640x360")
    assert said(workspace, run, size=(128, 96))[0].startswith("Choose anvil-s")


@pytest.mark.parametrize("crop", ["32x32", "32x32+8+8"])
def test_the_default_size_undoes_a_crop_but_not_a_resize(crop, workspace, clip):
    def size(**framing):
        run = evaluate(clip, methods="blend", metrics="psnr", limit=1, **framing)
        return choice_of(workspace, run.id).size

    assert size(crop=crop) == size()
    assert size(crop=crop, resize="60x40") == size(resize="60x40") != size()


def test_a_phones_own_score_stands_for_it(workspace):
    on_phone = replace(RIFE_INT8, device="htp:A1")
    run = add_run(workspace, [RIFE_INT8, on_phone, SMALL], [[33, 20, 30]], [1])
    add_latency(workspace, [(on_phone, 5), (SMALL, 5)], device="htp:A1", is_phone=True)
    assert said(workspace, run)[0].startswith("Choose anvil-s")


@pytest.mark.parametrize(("factor", "any_time", "passes"), [(4, 1, 3), (4, 0, 3), (3, 0, 9)])
def test_a_span_needs_all_its_frames(factor, any_time, passes, workspace):
    """Thirds are 11/32 and 21/32, reached through 16, 8, 12 and 10, and 24, 20 and 22."""
    rife = replace(RIFE, makes_any_time=bool(any_time))
    results = load_results(workspace, [add_run(workspace, [rife], [[30]], [1])])
    sequences = {id: replace(s, factor=factor) for id, s in results.sequences.items()}
    add_latency(workspace, [(RIFE, 12)])
    choice = choose(replace(results, sequences=sequences), PSNR, measurements(workspace), Target())
    assert choice.chosen is None
    assert f"takes {12 * passes}.0 ms for the {passes} frames" in recommend(choice).lines[0]


def test_an_imported_log_counts_if_it_names_what_it_timed(workspace, run, tmp_path):
    for at, name in enumerate(["rife fp32", "rife int8 at 640x360"]):
        (log := tmp_path / f"{at}.csv").write_text("total_ms\n" + "12.5\n" * 100)
        import_log(workspace.folder, log, None, Subject("Pixel", name, True, "display"))
    answer, cost, _, basis = said(workspace, run)
    assert re.match("Choose rife int8.*on Pixel at 640x360, with a median of 12.5 ms", answer)
    assert "fp32" not in cost
    assert "It leaves out display." in basis


def test_a_phone_known_from_a_log_has_fp32_only_where_a_log_times_it(workspace, tmp_path):
    run = add_run(
        workspace, [RIFE, SMALL, RIFE_INT8, network("anvil-s", "int8")], [[33, 31, 28, 30]], [1]
    )

    def advice(device, name, is_phone):
        (log := tmp_path / f"{device} {name}.csv").write_text("total_ms\n" + "12.5\n" * 100)
        import_log(workspace.folder, log, None, Subject(device, f"{name} at 640x360", is_phone))
        return recommend(choice_of(workspace, run, device=device))

    phone = advice("Pixel", "anvil-s int8", True)
    assert phone.lines[1] == said(workspace, run, device="htp")[0]
    assert "Scores in fp32 are left out" in phone.basis
    assert phone.measure is None
    desktop = advice("Desktop", "anvil-s int8", False)
    assert desktop.lines[1].endswith("rife fp32 (starter weights), which is not timed there.")
    assert desktop.measure.text == "Import a log of rife fp32, anvil-s fp32 at 640x360 from Desktop"
    assert advice("Pixel", "rife fp32", True).lines[0].startswith("Choose rife fp32")
    only_fp32 = add_run(workspace, [BLEND, SMALL], [[25, 30]], [1])
    assert re.search(
        "Score anvil-s again with .*int8", said(workspace, only_fp32, device="Pixel")[0]
    )


def test_each_kind_of_input_has_its_own_answer(workspace):
    compressed = [replace(one, input="h264:35") for one in (SMALL, RIFE)]
    run = add_run(workspace, [SMALL, RIFE, *compressed], [[30, 31, 26, 25]], [1])
    add_latency(workspace, [(SMALL, 10), (RIFE, 10)])
    results = load_results(workspace, [run])
    text = "\n".join(recommendation_lines(results, PSNR, measurements(workspace), Target()))
    assert "From clean inputs: Choose rife fp32 (" in text
    assert "From h264:35 inputs: Choose anvil-s fp32 h264:35 (" in text


def test_scores_of_other_frames_choose_nothing(workspace):
    run = add_run(workspace, [SMALL, RIFE], [[40, np.nan], [np.nan, 30]], [1, 1])
    add_latency(workspace, [(SMALL, 10), (RIFE, 10)])
    (line,) = said(workspace, run)
    assert line.startswith("These were scored on different footage")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({"device": "htp-sim"}, "simulator"),
        ({"device": "cpo"}, "cpu"),
        ({"budget_ms": 0}, "over 0"),
    ],
)
def test_a_bad_target_is_refused(target, words, workspace, run):
    with pytest.raises(AnvilError, match=words):
        choice_of(workspace, run, **target)


def test_methods_come_best_first_with_their_precisions_across(workspace, run):
    choice = choice_of(workspace, run)
    summary = summarise(choice.results, 1)

    def table(sort):
        return [[c.text for c in row[:3]] for row in method_grid(choice, summary, sort=sort).rows]

    blend, small, rife, int8 = (f"{mean:.2f}" for mean in SCORES.mean(axis=0))
    assert table("") == [["rife", rife, int8], ["anvil-s", small, ""], ["blend", blend, ""]]
    assert table("-fp32") == table("")[::-1]
    assert table("nonsense") == table("")
    assert [row[0] for row in table("gflop")] == ["anvil-s", "rife", "blend"]
    assert [row[0] for row in table("-gflop")] == ["rife", "anvil-s", "blend"]


@pytest.mark.parametrize("seed", range(10))
def test_the_frontier_is_undominated_and_no_labels_collide(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"time_ms": random.uniform(1, 700, 18), "score": random.uniform(0, 200, 18)}
    )
    points = list(data.itertuples(index=False))
    expected = [not any(t < time and s >= score for t, s in points) for time, score in points]
    assert on_frontier(data, PSNR).tolist() == expected
    placed = place_labels(points, ["ten letter"] * 18, 700, 200)
    corners = [(x if align == "left" else x - 60, y) for x, y, align in placed]
    assert all(0 <= x <= 640 and 0 <= y <= 200 for x, y in corners)
    assert all(abs(a[0] - b[0]) >= 60 or abs(a[1] - b[1]) > 12 for a, b in combinations(corners, 2))


def test_the_advised_command_leads_to_one_answer_everywhere(workspace, clip, cli):
    words = "run", clip, "--methods", "blend,anvil-s", "--metrics", "psnr", "--limit", 2
    printed = cli(*words, "--weights", "starter", "--device", "cpu").out
    command = shlex.split(re.search("To measure: anvil-eval (.*)", printed)[1])
    assert cli(*command, "--runs", 2, "--warm-up", 0).status == 0
    (timed,) = workspace.jobs.all(LatencyTest)[0].candidates
    answer = Run().recommendation(budget=60_000).splitlines()[0]
    assert timed.prepare_ms > 0
    median = np.median(timed.times_ms) + timed.prepare_ms
    assert "it seems to hold" in answer
    assert answer.endswith(f"median of {median:,.1f} ms over only 2 frames.")
    report = cli("export", "--format", "html", "--budget", 60_000, "--device", "cpu").out
    assert answer in re.sub("<[^>]*>", "", report)
    assert "A filter was applied" not in report


def test_the_report_says_what_a_filter_left_out(workspace, clip):
    evaluate(clip, methods="blend,repeat", metrics="psnr", limit=1)
    results = load_results(workspace, [1]).with_candidates([1])
    report = export(workspace, results, "summary", "html").decode()
    assert "A filter was applied. Left out of this report are the candidates repeat." in report


def test_a_row_that_another_run_holds_in_full_is_left_out(workspace):
    rife = [network("rife"), network("rife", "int8")]
    add_run(workspace, [network("anvil-s"), rife[0]], [[29, 30]], [1])
    add_run(workspace, rife, [[30, 28]], [1])
    results = load_results(workspace, [1, 2])
    choice = replace(choice_of(workspace, 1), results=results)
    rows = method_grid(choice, summarise(results, 1)).rows
    assert [row[0].text for row in rows] == ["rife · run 2", "anvil-s · run 1"]


def test_a_change_that_rounds_to_zero_has_no_sign():
    shown = [number(value, 2, signed=True) for value in (-0.004, 0.004, -0.006, 0.006, np.nan)]
    assert shown == ["0.00", "0.00", "-0.01", "+0.01", ""]


def test_random_weights_get_the_banner_of_starter_weights(workspace):
    results = load_results(
        workspace, [add_run(workspace, [replace(RIFE, weights="random")], [[9]], [1])]
    )
    (warning,), _ = split_by_urgency(notices := caveats(results))
    assert "The weights of rife are a random start" in warning.text
    assert notices.count(warning) == 1
    assert starter_caveats(results) == [warning]


@pytest.mark.parametrize(("factor", "ending"), [(None, ""), (2, ""), (4, " at factor 4")])
def test_a_runs_title_has_its_factor(factor, ending, workspace):
    run = add_run(workspace, [BLEND], [[30]], [1], factor=factor)
    assert workspace.run(run).title == f"invented{ending}"


def test_a_small_network_is_not_shown_as_having_nothing(workspace):
    small = replace(RIFE, parameters=900, flops={"640x360": 10**6})
    choice = choice_of(workspace, add_run(workspace, [small], [[30]], [1]))
    (row,) = method_grid(choice, summarise(choice.results, 1)).rows
    assert [cell.text for cell in row[-3:-1]] == ["<0.01", "<0.1"]


def test_checkpoints_of_one_method_share_a_colour_and_are_numbered(workspace):
    both = [replace(RIFE, weights=name, weights_sha256=name) for name in ("best.pt", "early.pt")]
    results = load_results(
        workspace, [add_run(workspace, [BLEND, *both], [[25, 31, 27]] * 40, [40])]
    )
    _, rife, *numbered, _ = charts.legend(results)
    assert numbered == [("1", rife[1], "rife best.pt"), ("2", rife[1], "rife early.pt")]
    for chart in charts.quality_by_motion(results, PSNR, 1), charts.frame_curves(results, PSNR, 1):
        marks = chart.data.query("checkpoint != ''").groupby(["label", "checkpoint"]).size()
        assert list(marks.index) == [("rife fp32 best.pt", "1"), ("rife fp32 early.pt", "2")]
        assert marks.max() <= 8
        assert "text" in [layer["mark"]["type"] for layer in chart.spec["layer"]]


def test_a_label_crosses_the_frontier_rather_than_go_missing():
    points = [(107, 183), (200, 108), (593, 17)]
    placed = place_labels(points, ["Net fp32 early.pth"] * 3, 700, 200, [*points, (700, 17)])
    assert not np.isnan([x for x, _, _ in placed]).any()
    assert abs(placed[0][1] - 183) > 7  # the line does not strike it through


def test_a_partial_run_names_the_users_clip(workspace, clip):
    run = evaluate(clip, methods="blend", metrics="psnr", limit=1)
    assert f"Partial: not every triplet of {clip.stem} is scored." in run.notices
