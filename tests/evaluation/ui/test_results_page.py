"""The Results page answers without a click, and leads to the frames and to what is missing."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from evaluation import Run, evaluate
from evaluation.workspace import Workspace
from tests.browser import running_app, viewer_ready
from tests.evaluation.ui.test_app import (
    SMALL,
    browser,  # noqa: F401
    downloaded,
    new_page,  # noqa: F401
    query_of,
)
from tests.helpers import write_video
from tests.invented import add_latency, add_run, network


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """Run 1 is invented and untimed. Run 2 is real, and anvil-s has a latency at its size."""
    folder = tmp_path_factory.mktemp("results")
    workspace = Workspace(folder / "home")
    networks = [network("rife"), network("rife", "int8"), network("anvil-s:refined")]
    add_run(workspace, networks, np.array([[31.0, 29, 30]]), [1])
    clip, options = write_video(folder / "clip.mkv", SMALL), {"weights": "starter", "device": "cpu"}
    evaluate(clip, methods="blend,anvil-s", metrics="psnr", workspace=workspace.folder, **options)
    add_latency(workspace, [(workspace.candidates(2)[1], 20)], size=(192, 128))
    with running_app(workspace.folder, ANVIL_EVAL_DEBUG="1") as url:
        yield url, Run(2, workspace.folder)


def test_no_click_to_the_recommendation_and_one_to_its_worst_frame(app, new_page):  # noqa: F811
    (url, run), page = app, new_page()
    page.goto(url)
    answer = page.locator(".answer")
    expect(answer).to_contain_text("Choose anvil-s fp32 (starter weights)")
    expect(answer).to_have_text(run.recommendation().splitlines()[0])
    expect(answer).to_be_in_viewport()
    expect(page.locator(".leaders img[src]")).to_have_count(3)
    frames = run.frames.query("method == 'anvil-s' and counted")
    worst = frames.loc[frames["psnr"].idxmin(), "frame"]
    page.locator(".words p", has_text="worst frame").get_by_role("link").first.click()
    viewer_ready(page)
    expect(page.locator(".position")).to_contain_text(f"Frame {worst} ")
    expect(page.locator(".label b")).to_have_text(["Truth", "anvil-s fp32", "blend"])


def test_the_address_holds_the_budget_and_the_report_follows_it(app, new_page):  # noqa: F811
    page = new_page()
    page.goto(app[0])
    page.get_by_label("Budget (ms)").fill("16.7")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("Nothing that was timed holds 16.7 ms")
    assert query_of(page)["budget"] == "16.7"
    page.get_by_role("button", name="Export").click()
    page.set_content(downloaded(page, "Report").decode())
    expect(page.locator(".answer")).to_contain_text("Nothing that was timed holds 16.7 ms")
    page.evaluate("document.querySelectorAll('body > :not(.front)').forEach(x => x.remove())")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) == 1


def test_what_is_not_measured_is_one_click_from_a_filled_form(app, new_page):  # noqa: F811
    page = new_page()
    page.goto(f"{app[0]}/?run=1")
    expect(page.locator(".caption")).to_contain_text("There is no picture")  # it is invented
    page.get_by_role("link", name="Measure on cpu").click()
    expect(page.get_by_role("button", name="Measure", exact=True)).to_be_enabled()
    expect(page.get_by_label("Frame size")).to_have_value("640x360")
    chosen = page.locator(".st-key-latency_precisions").get_by_role("button", pressed=True)
    expect(chosen).to_have_text(["fp32", "int8"])
    expect(page.locator(".st-key-address_network")).to_contain_text(re.compile("rife.*s:refined"))


def test_a_phone_that_is_not_connected_is_not_replaced_by_the_cpu(app, new_page):  # noqa: F811
    page = new_page()
    page.goto(f"{app[0]}/?run=1&target=htp")
    page.get_by_role("link", name="Measure on htp").click()
    expect(page.get_by_text("htp is not connected")).to_be_visible()
    expect(page.get_by_role("button", name="Measure", exact=True)).to_be_disabled()


def test_the_form_takes_a_users_code_from_the_run_and_does_not_run_it(new_page, tmp_path):  # noqa: F811
    code, mark = tmp_path / "mine.py", tmp_path / "imported"
    code.write_text(f"open({str(mark)!r}, 'w').close()\ndef lean(a, b): return 0.6 * a + 0.4 * b")
    clip, home = write_video(tmp_path / "clip.mkv", SMALL), tmp_path / "home"
    evaluate(clip, methods=f"{code}:lean", metrics="psnr", limit=1, device="cpu", workspace=home)
    mark.unlink()
    with running_app(home) as url:
        page = new_page()
        page.goto(url)
        expect(page.locator(".leaders img[src]")).to_have_count(2)
        button = page.get_by_role("link", name="Measure on cpu")
        assert "mine.py" not in button.get_attribute("href")
        button.click()
        expect(page.get_by_text(f"Your own: {code}:lean")).to_be_visible()
        expect(page.get_by_role("button", name="Measure", exact=True)).to_be_enabled()
        assert not mark.exists()


def test_the_table_sorts_and_opens_in_full(app, new_page):  # noqa: F811
    page = new_page()
    page.goto(f"{app[0]}/?run=1")
    names = page.locator("table.summary td:first-child .value")
    expect(names).to_have_text(["rife", "anvil-s:refined"])
    page.get_by_role("link", name="GFLOP").click()
    expect(names).to_have_text(["anvil-s:refined", "rife"])
    page.get_by_role("radio", name="Every candidate").click()
    expect(names).to_have_text(["rife fp32", "rife int8", "anvil-s:refined fp32"])
