"""The studies of compressed inputs and of overlays."""

import math

import altair as alt
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from evaluation import AnvilError, Run, evaluate
from evaluation.protocol.span import spread
from evaluation.report.charts.studies import table_chart
from evaluation.report.findings import table_grid
from evaluation.sources.overlays import OVERLAYS, Overlays, changing_spans
from evaluation.studies import STUDIES
from evaluation.studies.compression import worth
from evaluation.studies.lab import conduct, plan_study
from tests.evaluation.report.test_charts import with_rows
from tests.helpers import pan, write_video

SIZE = 160, 96


@pytest.fixture
def findings(workspace, tmp_path):
    def call(name, methods, **options):
        clip = write_video(tmp_path / "pan.mkv", pan(17, SIZE))
        record = workspace.jobs.add(plan_study(STUDIES[name], clip, methods, **options))
        conduct(workspace, record)
        assert record.findings, record.problems
        scores = sum(workspace.run(id).progress.done for id in record.runs)
        assert record.progress.done == record.progress.total == scores
        return record.findings

    return call


def test_compression_gives_each_gain_from_the_same_inputs_by_falling_bit_rate(findings):
    found = findings("compression", "mv-blend", compress="h264:51,none,h264:20", budget_db=3)
    means = Run().frames.groupby(["method", "input"])[["psnr", "input_kbps"]].mean()
    for table, rival in zip(found.tables, ("repeat", "blend"), strict=True):
        assert [row["input"] for row in table.rows[-3:]] == ["clean", "h264:20", "h264:51"]
        for row in table.rows:
            own, other = (means.loc[name, row["input"]] for name in (row["method"], rival))
            assert row["change_db"] == pytest.approx(own["psnr"] - other["psnr"])
            assert row["input_kbps"] == pytest.approx(own["input_kbps"], nan_ok=True)
    chart = table_chart(found.tables[1])
    alt.LayerChart.from_dict(with_rows(chart))
    assert list(chart.data["input"]) == ["h264:20", "h264:51"]
    assert "stops being worth its cost between h264:20" in found.conclusion[0]


@pytest.mark.parametrize(
    ("intervals", "words"),
    [
        ([(2, 3), (1, 2), (0.6, 1)], "at every setting tried, down to h264:2 (98 kbit/s)"),
        ([(0, 0.4), (-1, 0)], "at none of the settings"),
        ([(2, 3), (0, 1), (0, 0.4)], "between h264:0 (100 kbit/s) and h264:2 (98 kbit/s)"),
        ([(2, 3), (0, 0.8)], "With h264:1 inputs, this footage cannot tell. Its mean gain is"),
        ([(0, 0.4), (2, 3)], "with h264:1 inputs. It is not worth its cost with h264:0 inputs"),
        ([(math.nan, math.nan)] * 2, "cannot tell whether it is worth its cost at any setting"),
    ],
)
def test_worth_is_concluded_only_where_the_whole_interval_says_so(intervals, words):
    ladder = [
        {"input": f"h264:{crf}", "codec": "h264", "input_kbps": 100 - crf}
        | {"low": low, "high": high, "change_db": (low + high) / 2}
        for crf, (low, high) in enumerate(intervals)
    ]
    assert words in worth(ladder, 0.5)


@pytest.mark.parametrize("size", [(64, 64), (65, 301), (640, 64), (1280, 720)])
@pytest.mark.parametrize("name", OVERLAYS)
def test_a_mask_is_exactly_where_an_overlay_hides_the_footage(name, size):
    drawn, shape = Overlays([name], size, [2, 4, 6]), (*size[::-1], 3)
    for frame in (1, 2, 5, 1000):
        dark, light = (drawn.burn(np.full(shape, level, np.uint8), frame) for level in (0, 255))
        mask = drawn.mask(frame, frame)
        assert np.array_equal((dark == light).all(axis=2), mask)
        assert not dark[~mask].any()
        assert 0 < mask.mean() < 0.15
        assert dark[mask].std() > 20  # there is lettering or a figure in it


def test_overlays_are_scored_in_their_masks_and_lead_to_the_worst_change(findings, workspace):
    found = findings("overlays", "blend")
    whole, inside, around = ({row["overlay"]: row for row in t.rows} for t in found.tables)
    assert inside["logo"]["psnr"] == inside["steady subtitle"]["psnr"] == 100
    assert inside["changing subtitle"]["psnr"] < 20 > inside["ticker"]["psnr"]
    assert [row["change_db"] for row in around.values()] == [0] * 4  # a blend spreads nothing

    changing = whole["changing subtitle"]
    burnt, clean = (Run(id).frames.set_index("frame")["psnr"] for id in (changing["run"], 4))
    losses = (burnt - clean)[[2 * span + 1 for span in changing_spans(8)]]
    assert changing["change_db"] == pytest.approx(losses.mean())
    assert changing["change_db"] < 0 < whole["steady subtitle"]["change_db"]
    assert (changing["frame"], changing["triplets"]) == (losses.idxmin(), 4)
    links = table_grid(found.tables[0], lambda page, **view: f"{page} {view['frame']}")
    assert f"frames {losses.idxmin()}" in [cell.link for row in links.rows for cell in row]
    assert "--overlays subtitles" in workspace.run(changing["run"]).request.command()

    drawn, scores = Overlays(["ticker"], SIZE, []), []
    frames = [drawn.burn(frame, number)[84:93] for number, frame in enumerate(pan(17, SIZE))]
    for first, truth, last in zip(frames[::2], frames[1::2], frames[2::2], strict=False):
        scores.append(peak_signal_noise_ratio(truth, (first / 2 + last / 2).round().astype("u1")))
    assert inside["ticker"]["psnr"] == pytest.approx(np.mean(scores), abs=0.05)


@pytest.mark.parametrize("factor", [2, 4])
def test_a_limit_changes_no_score_under_subtitles(factor, tmp_path):
    clip = write_video(tmp_path / "pan.mkv", pan(29, SIZE))
    options = {"methods": "blend", "metrics": "psnr", "overlays": "subtitles", "factor": factor}
    part, whole = (
        evaluate(clip, **options, limit=limit).frames.set_index("frame")["psnr"]
        for limit in (4, None)
    )
    assert list(part) == list(whole[part.index])


def test_every_limit_meets_both_changing_and_steady_subtitles():
    for count in [*range(2, 80), 149, 150, 301, 1000, 5401]:
        changing = set(changing_spans(count))
        for limit in range(2, min(count, 100) + 1):
            met = len(changing.intersection(spread(list(range(count)), limit)))
            assert limit / 5 <= met <= limit * 4 / 5, (count, limit)


def test_overlays_are_drawn_after_the_crop_and_before_the_codec(tmp_path):
    black = write_video(tmp_path / "black.mkv", [np.zeros((200, 200, 3), np.uint8)] * 5)
    options = {"methods": "repeat", "metrics": "psnr", "crop": "64x64", "compress": "none,h264:40"}
    frames = evaluate(black, **options, overlays="logo").frames
    clean, compressed = frames.groupby("input")["psnr"].mean()
    assert clean == 100
    assert 25 < compressed < 45


def test_bad_choices_are_refused_before_any_run(clip):
    with pytest.raises(AnvilError, match="too small for overlays"):
        evaluate(clip, overlays="logo", crop="96x32")
    with pytest.raises(AnvilError, match="logo, subtitles, ticker"):
        evaluate(clip, overlays="clock")
    with pytest.raises(AnvilError, match="needs a codec"):
        plan_study(STUDIES["compression"], compress="none")
    with pytest.raises(AnvilError, match="does not take"):
        plan_study(STUDIES["loss"], compress="h264:30")
