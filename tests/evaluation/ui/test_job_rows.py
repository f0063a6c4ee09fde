"""Jobs in a real browser: cancelling, repeating, and what their messages call an option."""

import shutil

import pytest
from playwright.sync_api import expect

from anvil.messages import option
from evaluation import evaluate
from evaluation.conversion.records import Conversion
from evaluation.workspace import Workspace
from tests.browser import chromium, running_app
from tests.helpers import ROOT, wait_until


@pytest.fixture
def app(home):
    """A workspace of the earlier release, in which a video's record is damaged."""
    shutil.copytree(ROOT / "tests/released/format-1/workspace", home)
    (home / "videos/2").mkdir()
    (home / "videos/2/job.json").write_text('{"id": 2, "sour')
    with running_app(home) as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        yield page, url
        expect(page.get_by_test_id("stException")).to_have_count(0)


@pytest.mark.slow
def test_every_kind_of_job_is_shown_and_a_damaged_one_can_be_deleted(app, home):
    page, url = app
    for address, words in (
        ("quantisation?study=loss", "Study 1: loss on"),
        ("devices?part=latency", "Latency test 2: anvil-s"),
        ("evaluate", "Run 6: from a colleague"),
        ("watch", "Its record was damaged"),
    ):
        page.goto(f"{url}/{address}")
        expect(page.get_by_text(words)).to_be_visible()
        assert option("crop")[0] not in page.locator("body").aria_snapshot()
    page.locator(".st-key-row_video_2").get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete this result").click()
    expect(page.locator("video").first).to_be_attached()
    assert [job.id for job in Workspace(home).jobs.all(Conversion)] == [1]


def test_a_run_is_repeated_once_and_shows_that_it_is_cancelling(app, clip, home):
    (page, url), workspace = app, Workspace(home)
    run = workspace.run(evaluate(clip, methods="anvil-s", metrics="psnr", weights="starter").id)
    page.goto(f"{url}/?run={run.id}")
    expect(page.get_by_text("run with “Weights: official” to get those")).to_be_visible()

    page.goto(f"{url}/evaluate")
    page.locator(f".st-key-row_run_{run.id}").get_by_role("button", name="Repeat").dblclick()
    wait_until(lambda: workspace.run().id > run.id and workspace.run().state == "done")
    assert (workspace.run().id, workspace.run().request) == (run.id + 1, run.request)

    run.state = "running"
    with workspace.jobs.claim(run):  # a worker that is slow to stop
        workspace.jobs.save(run)
        page.reload()
        row = page.locator(f".st-key-row_run_{run.id}")
        row.get_by_role("button", name="Cancel").click()
        expect(row.locator(".state")).to_have_text("cancelling", timeout=3000)
        expect(row.get_by_role("button", name="Cancel")).to_be_disabled()
    expect(row.locator(".state")).to_have_text("interrupted")
    row.get_by_role("button", name="Resume").click()
    expect(row.locator(".state")).to_have_text("done")
