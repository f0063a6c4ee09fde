"""The expected time, against real runs on a clock that only their work moves."""

import sys
import threading
from dataclasses import replace

import pytest

from anvil.methods.interpolator import Interpolator
from evaluation import evaluate
from evaluation.candidates.assignment import assign
from evaluation.candidates.foresight import foresee
from evaluation.records.request import parse_request
from evaluation.runs import costs, runner, scorer
from evaluation.runs.expectation import Expectation, expect
from evaluation.runs.plan import make_plan, normalised
from evaluation.sources import find_footage
from tests.helpers import pan, write_video

MAKING = {"blend": 1e-4, "repeat": 7e-4}
MEASURING = {"psnr": 2e-4, "ssim": 3e-3}
"""Seconds for a pixel."""


class Clock:
    """Each thread has its own time, so that no figure depends on how they take turns."""

    def __init__(self):
        self.own, self.spent, self.workers = threading.local(), [], 2

    def __call__(self):
        return getattr(self.own, "now", 0.0)

    def spend(self, seconds):
        self.own.now = self() + seconds
        self.spent.append(seconds)

    def time_of(self, *arguments, **options):
        self.spent.clear()
        evaluate(*arguments, **options)
        return sum(self.spent) / self.workers


@pytest.fixture
def clock(monkeypatch):
    clock, make_all, measure = Clock(), Interpolator.make_all, scorer.Scorer._measure

    def slow_making(self, wanted):
        for pair, _ in wanted:
            clock.spend(MAKING[self.method.name] * pair.size[0] * pair.size[1])
        return make_all(self, wanted)

    def slow_measure(self, metric):
        def judge_of(span):
            judge, (width, height) = measure(self, metric)(span), span.pair.size
            seconds = MEASURING[metric.column] * width * height * len(span.hidden)
            return lambda frames: (clock.spend(seconds), judge(frames))[1]

        return judge_of

    monkeypatch.setattr(Interpolator, "make_all", slow_making)
    monkeypatch.setattr(scorer.Scorer, "_measure", slow_measure)
    monkeypatch.setattr(runner, "cpu_workers", lambda size: clock.workers)
    for module in (scorer, costs):
        monkeypatch.setattr(module, "perf_counter", clock)
    return clock


def expected(workspace, source, methods, **options):
    request = normalised(parse_request(source, methods, **options))
    return expect(workspace, request, find_footage(request).sequences, foresee(request).candidates)


@pytest.fixture
def other(tmp_path):
    return write_video(tmp_path / "other.mkv", pan(25, (64, 48), photograph="coffee"))


@pytest.mark.parametrize(
    "options",
    [
        {"methods": "blend,repeat", "metrics": "psnr,ssim"},
        {"methods": "repeat", "metrics": "psnr", "limit": 5},
        {"methods": "blend", "metrics": "ssim", "factor": 4, "crop": "40x32"},
        {"methods": "blend", "metrics": "psnr", "compress": "none,h264:35"},
    ],
)
def test_another_run_takes_what_was_expected(workspace, clock, clip, other, options):
    assert expected(workspace, other, **options) is None
    evaluate(clip, methods="blend,repeat", metrics="psnr,ssim")
    before = expected(workspace, other, **options)
    assert not before.reuses
    assert before.seconds == pytest.approx(clock.time_of(other, **options))


def test_scores_that_will_be_reused_cost_nothing(workspace, clock, clip, other):
    evaluate(clip, methods="blend,repeat", metrics="psnr,ssim")
    evaluate(other, methods="blend", metrics="psnr", limit=4)
    for options in (
        {"methods": "blend", "metrics": "psnr,ssim", "limit": 4},
        {"methods": "blend,repeat", "metrics": "psnr,ssim"},
        {"methods": "repeat", "metrics": "ssim", "limit": 3},
    ):
        before = expected(workspace, other, **options)
        assert before.reuses
        assert before.seconds == pytest.approx(clock.time_of(other, **options))


def test_a_run_that_settles_at_once_takes_its_first_round(workspace, clock, clip, tmp_path):
    evaluate(clip, methods="blend,repeat", metrics="psnr")
    long = write_video(tmp_path / "long.mkv", pan(161, (48, 32), step=1))
    options = {"methods": "blend,repeat", "metrics": "psnr", "until": "settled", "margin": 50}
    before = expected(workspace, long, **options)
    assert before.first_round_seconds == pytest.approx(clock.time_of(long, **options))
    run = workspace.run()
    assert run.progress_text == "settled after 64 of 160 scores"
    going = replace(run, state="running", setup=replace(run.setup, has_settled=False))
    assert going.progress_text.startswith("64 scores so far, until the ranking is settled")
    assert going.share_done is None
    runner.execute(workspace, run.id)
    assert before.seconds == pytest.approx(sum(clock.spent) / clock.workers)
    assert workspace.run().progress_text == "160 of 160 scores"


def test_getting_ready_is_not_multiplied_by_the_frames(workspace, clock, clip, other, monkeypatch):
    make_all, ready = Interpolator.make_all, threading.Semaphore()

    def exporting(self, wanted):
        if ready.acquire(blocking=False):
            clock.spend(100)
        return make_all(self, wanted)

    monkeypatch.setattr(Interpolator, "make_all", exporting)
    clock.workers, options = 1, {"methods": "blend", "metrics": "psnr"}
    evaluate(clip, **options)
    before = expected(workspace, other, **options)
    ready.release()
    assert before.seconds == pytest.approx(clock.time_of(other, **options))


def test_nothing_is_expected_without_a_basis(workspace, clock, other, tmp_path, monkeypatch):
    evaluate(other, methods="blend", metrics="psnr")
    assert expected(workspace, other, "blend", metrics="psnr", crop="32x32")
    large = write_video(tmp_path / "large.mkv", pan(3, (320, 240)))
    assert expected(workspace, large, "blend", metrics="psnr") is None
    assert expected(workspace, other, "blend,repeat", metrics="psnr") is None
    assert expected(workspace, other, "blend", metrics="ssim") is None
    tools = ["mine=cp {first} {last} {output}"]
    assert expected(workspace, other, "blend", metrics="psnr", tools=tools) is None
    monkeypatch.setattr(sys.modules[expect.__module__], "machine", lambda: "another, 64 cores")
    assert expected(workspace, other, "blend", metrics="psnr", crop="32x32") is None


def test_the_command_line_says_it_as_a_run_starts(cli, clock, clip, other):
    choices = "--methods", "blend", "--metrics", "ssim"
    assert "Expect" not in cli("run", clip, *choices).err
    # 12 frames of 3,072 pixels at 3.3 ms, on two workers, are 61 s.
    assert "Expect about 60 s, going by earlier runs" in cli("run", other, *choices).err


def test_it_is_said_no_more_exactly_than_it_is_known():
    said = Expectation(7300, 3.2, False, ["downloading the footage"]).text
    assert said == (
        "Expect a few seconds for the first round, and about 2 h if it needs all, going by "
        "earlier runs on this machine. That leaves out downloading the footage."
    )


def test_the_foreseen_candidates_are_those_of_the_plan(clip):
    def facts(candidates):
        return [(costs.making(c), c.input, c.origin.weights, c.soc) for c in candidates]

    options = {"precision": "fp32,int8,int8:rife-keep-3", "weights": "starter"}
    request = normalised(parse_request(clip, "blend,anvil-s:centre,rife", **options))
    assert facts(foresee(request).candidates) == facts(assign(request).candidates)
    request = replace(request, compress=["none", "h264:35"])
    assert facts(foresee(request).candidates) == facts(make_plan(request).candidates)
