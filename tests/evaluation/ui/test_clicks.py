"""On the pages of results, a click leads to what it named, and a link shows what it says."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from evaluation.records.candidate import Candidate
from evaluation.workspace import Workspace
from tests.browser import running_app
from tests.evaluation.ui.test_app import (
    browser,  # noqa: F401
    choose,
    downloaded,
    new_page,  # noqa: F401
    query_of,
)
from tests.invented import add_run, network, twelve_networks

SMALL, VIMEO_SIZED, WIDE, WIDE_AGAIN = 1, 2, 3, 4
LONG_NAME = "holiday_footage_from_the_mountains_2026.mp4"

# Three clips of frames 1, 3 and 5. The columns are blend, rife fp32, rife int8 and ifrnet fp32.
# Rife's lowest mean is on clip 0, but its worst frame, which is also its biggest win over blend,
# is frame 3 of clip 1. Its largest loss to blend is frame 5 of clip 2.
SCORES = [
    [24, 28, 28, 28],
    [24, 29, 29, 29],
    [24, 28, 27, 33],
    [36, 40, 39, 41],
    [10, 20, 20, 21],
    [36, 40, 39, 41],
    [35, 36, 33, 37],
    [35, 36, 35, 37],
    [44, 38, 37, 39],
]

_CUT_OFF = """() => {
    const all = (root) => [...root.querySelectorAll("*")].flatMap(
        (node) => [node, ...(node.shadowRoot ? all(node.shadowRoot) : [])]);
    const overflows = (node) => node.clientWidth > 2 && node.scrollWidth > node.clientWidth + 1
        && (getComputedStyle(node).overflowX !== "visible" || node.matches(".bar"));
    const sticksOut = (node) => node.matches(".bar button") && node.offsetWidth
        && node.getBoundingClientRect().left < node.closest(".bar").getBoundingClientRect().left;
    return all(document).filter((node) => overflows(node) || sticksOut(node))
        .map((node) => (node.value || node.textContent).slice(0, 60));
}"""


def baseline(method):
    return Candidate(method, "fp32", "cpu")


def like_the_sample():
    refined = [network("anvil-s:refined", precision) for precision in ("fp32", "fp16", "int8")]
    baselines = map(baseline, ("blend", "mv-blend", "mv-blend:refined"))
    return [*baselines, *twelve_networks(), *refined]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    workspace, random = Workspace(tmp_path_factory.mktemp("clicks")), np.random.default_rng(0)
    four = [baseline("blend"), network("rife"), network("rife", "int8"), network("ifrnet")]
    add_run(workspace, four, np.array(SCORES, float), [3] * 3)
    two = [baseline("blend"), network("rife")]
    add_run(workspace, two, random.normal(33, 2, (3782, 2)), [1] * 3782, "triplets")
    for _ in (WIDE, WIDE_AGAIN):
        add_run(workspace, like_the_sample(), random.normal(33, 2, (4, 18)), [2] * 2, LONG_NAME)
    with workspace.database.transaction() as connection:
        connection.execute(
            "UPDATE sequences SET sequence = replace(sequence, 'clip 1', ?) WHERE run >= ?",
            (LONG_NAME, WIDE),
        )
    with running_app(workspace.folder, ANVIL_EVAL_DEBUG="1") as address:
        yield address


@pytest.fixture
def page(new_page):  # noqa: F811
    return new_page(height=1300)


def worst_cards(page):
    return page.locator(".gallery").first.locator("a")


def expect_viewer(page, sequence, frame, panes):
    expect(page.locator(".position")).to_contain_text(f"Frame {frame} ")
    expect(page.get_by_role("combobox", name="Sequence")).to_have_value(sequence)
    expect(page.locator(".label b")).to_have_text(["Truth", *panes])


def click_mark(page, *words):
    """Click where that mark is, as a user would, whatever may lie on top of it."""
    mark = page.locator(".mark-symbol path" + "".join(f'[aria-label*="{w}"]' for w in words))
    mark.click(force=True)


def test_a_score_leads_to_the_worst_frames_of_the_whole_dataset(url, page):
    page.goto(f"{url}/?run={SMALL}&sequence=3")  # as after a visit to the viewer
    page.locator("table.summary tr", has_text="rife").get_by_text("32.78").click()
    expect(page.locator("h3", has_text="Worst frames")).to_contain_text("in all 3 sequences")
    expect(worst_cards(page).first).to_have_text(re.compile("clip 1, frame 3.*PSNR 20.00"))
    page.locator("table.heat").get_by_role("link", name="clip 2").click()
    expect(worst_cards(page).first).to_have_text(re.compile("Frame 1.*PSNR 36.00"))
    page.get_by_role("link", name="Look in all sequences").click()
    worst_cards(page).filter(has_text="clip 1, frame 3").click()
    expect_viewer(page, "clip 1", 3, ["rife fp32", "ifrnet fp32", "blend"])


def test_a_difference_leads_to_the_largest_losses_beside_the_baseline(url, page):
    page.goto(f"{url}/?run={SMALL}")
    page.locator("table.summary tr", has_text="rife").get_by_text("+3.00").click()
    expect(worst_cards(page).first).to_have_text(re.compile("clip 2, frame 5.*-6.00 dB"))
    expect(worst_cards(page).filter(has_text="clip 1, frame 3")).to_have_count(0)
    worst_cards(page).first.click()
    expect_viewer(page, "clip 2", 5, ["rife fp32", "blend"])


def test_a_cost_leads_to_the_losses_from_fp32(url, page):
    page.goto(f"{url}/?run={SMALL}")
    click_mark(page, "from FP32", "rife int8")
    expect(page.locator("h3", has_text="Worst frames")).to_contain_text("against rife fp32")
    worst_cards(page).first.click()
    expect_viewer(page, "clip 2", 1, ["rife int8", "rife fp32"])


def test_of_overlapping_marks_the_one_in_focus_is_opened(url, page):
    page.goto(f"{url}/sequences?run={SMALL}&sequence=1&candidate=3")
    click_mark(page, "Frame: 3;", "rife int8")
    expect_viewer(page, "clip 0", 3, ["rife int8", "rife fp32", "ifrnet fp32"])
    page.go_back()
    click_mark(page, "Frame: 5;", "ifrnet fp32")  # a mark that stands alone is the one meant
    expect(page.locator(".label b").nth(1)).to_have_text("ifrnet fp32")


def test_a_mark_of_the_motion_chart_opens_what_lies_under_it_and_the_baseline(url, page):
    page.goto(f"{url}/?run={SMALL}&method=blend&method=rife")
    click_mark(page, "5-10", "rife int8")
    expect_viewer(page, "clip 0", 1, ["rife fp32", "blend", "rife int8"])


def test_the_viewer_steps_past_the_ends_of_a_sequence(url, page):
    page.goto(f"{url}/frames?run={SMALL}&sequence=1&frame=5&show=4")
    expect_viewer(page, "clip 0", 5, ["ifrnet fp32"])
    for key, sequence, frame in (("ArrowRight", 1, 1), ("ArrowLeft", 0, 5), ("PageDown", 1, 1)):
        page.keyboard.press(key)
        expect_viewer(page, f"clip {sequence}", frame, ["ifrnet fp32"])
    page.get_by_title("Next sequence").click()
    expect_viewer(page, "clip 2", 1, ["ifrnet fp32"])
    expect(page.get_by_title("Next sequence")).to_be_disabled()
    expect(page.locator(".notice")).to_be_hidden()


def test_no_step_is_lost_among_thousands_of_sequences(url, page):
    page.goto(f"{url}/frames?run={VIMEO_SIZED}&sequence=3004&layout=flip")
    expect(page.locator(".sequence")).to_have_text("Sequence 3,001 of 3,782")
    for key in ["ArrowRight"] * 12 + ["ArrowLeft"] * 2:
        page.keyboard.press(key)
    expect(page.locator(".sequence")).to_have_text("Sequence 3,011 of 3,782")
    for key in ("ArrowRight", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator(".sequence")).to_have_text("Sequence 3,010 of 3,782")
    page.reload()
    expect(page.get_by_role("combobox", name="Sequence")).to_have_value("clip 3009")
    assert query_of(page)["layout"] == "flip"


def test_the_report_is_about_the_metric_on_screen(url, page):
    page.goto(f"{url}/?run={SMALL}&metric=lpips_alex")
    verdict = page.locator(".answer").inner_text()
    page.get_by_role("button", name="Export").click()
    report = downloaded(page, "Report").decode()
    assert "LPIPS" in verdict
    assert verdict in report
    assert re.search(r"By sequence <small>LPIPS", report)


def test_the_list_its_worst_frames_and_its_csv_follow_the_search(url, page):
    page.goto(f"{url}/sequences?run={VIMEO_SIZED}&part=2")
    page.get_by_label("Find a sequence").fill("clip 12")
    page.keyboard.press("Enter")
    expect(page.locator(".links")).to_contain_text("1 to 12 of 111")
    expect(worst_cards(page)).to_contain_text(["clip 12"] * 4)
    names = pd.read_csv(io.BytesIO(downloaded(page, "Download CSV")))["sequence"]
    assert names.str.startswith("clip 12").all()
    assert names.nunique() == 111
    page.get_by_label("Find a sequence").fill("no such clip")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Download CSV")).to_be_disabled()
    expect(page.locator(".gallery")).to_have_count(0)


def test_filtering_to_int8_keeps_its_cost_in_the_chart_and_the_csv(url, page):
    page.goto(f"{url}/?run={SMALL}&precision=int8")
    expect(page.get_by_text("What a lower precision costs")).to_be_visible()
    expect(page.locator(".st-key-cost")).to_be_visible()
    expect(page.get_by_text("Run a network in FP32")).to_have_count(0)
    page.goto(f"{url}/quantisation?run={SMALL}&precision=int8")
    table = pd.read_csv(io.BytesIO(downloaded(page, "Download CSV")))
    cost = np.mean([int8 - fp32 for _, fp32, int8, _ in SCORES])
    assert table["psnr_vs_fp32"].tolist() == pytest.approx([cost])


def test_a_link_to_a_run_that_is_gone_shows_no_other(url, page):
    for path in ("", "sequences", "frames", "quantisation"):
        page.goto(f"{url}/{path}?run=99")
        expect(page.locator(".message.error")).to_contain_text("Run 99 is not in this workspace")
        expect(page.get_by_role("link", name="Show the newest run")).to_be_visible()
        expect(page.locator("table, .viewer")).to_have_count(0)
    page.get_by_role("link", name="Show the newest run").click()
    expect(page.locator("table.summary tbody tr")).to_have_count(8)
    page.goto(f"{url}/?run={SMALL}&run=99")
    expect(page.locator("table.summary tbody tr")).to_have_count(3)
    expect(page.locator(".message.error")).to_contain_text("Run 99 is not in this workspace")


def test_a_link_says_which_of_its_parts_name_nothing(url, page):
    names = "dataset", "metric", "sequence", "candidate", "baseline", "precision"
    page.goto(f"{url}/sequences?run={SMALL}&" + "&".join(f"{name}=99" for name in names))
    expect(page.locator(".message.error")).to_contain_text([f"{name} “99”" for name in names])
    page.goto(f"{url}/frames?run={SMALL}&frame=40&show=2-99")
    expect(page.locator(".notice")).to_contain_text("candidate “99”")
    expect(page.locator(".notice")).to_contain_text("Frame 40 of clip 0 has not been scored")
    page.goto(f"{url}/?run={SMALL}&baseline=1&method=rife")
    expect(page.locator(".message.error")).to_contain_text("hides blend, so the baseline is rife")


def test_what_a_control_leaves_behind_is_not_blamed_on_a_link(url, page):
    page.goto(f"{url}/frames?run={SMALL}&sequence=2&frame=5&candidate=4&show=4-2")
    expect_viewer(page, "clip 1", 5, ["ifrnet fp32", "rife fp32"])
    page.get_by_role("button", name="Filter").click()
    choose(page, "Method", "rife")
    expect_viewer(page, "clip 1", 5, ["rife fp32"])
    expect(page.locator(".message.error")).to_have_count(0)
    expect(page.locator(".notice")).to_be_hidden()
    assert "candidate" not in query_of(page)


@pytest.mark.parametrize("path", ["?", "?table=full&", "sequences?", "frames?", "quantisation?"])
@pytest.mark.slow
def test_nothing_is_cut_off_at_1280_px(path, url, page):
    runs = f"run={WIDE}&run={WIDE_AGAIN}"
    page.goto(f"{url}/{path}{runs}&metric=lpips_alex&heat=change&layout=wipe&sequence=3787")
    expect(page.locator(".mark-symbol, .label").first).to_be_attached()
    expect(page.locator("table, .chips").first).to_be_visible()
    expect(page.locator(".message.error")).to_have_count(0)
    assert page.evaluate(_CUT_OFF) == []
