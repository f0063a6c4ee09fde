"""The Watch page, in a real browser, and the jobs behind it."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from evaluation import AnvilError, evaluate
from evaluation.conversion.convert import convert, store_conversion
from evaluation.conversion.records import Choices, Conversion
from evaluation.workspace import Workspace
from tests.browser import chromium, running_app, settle
from tests.helpers import HOSTILE, pan, write_video
from tests.videos import times


def test_from_a_path_to_two_videos_in_step_and_a_download(tmp_path, home, clip):
    evaluate(clip, methods="blend", metrics="psnr")  # or the app would start the sample
    source = write_video(tmp_path / f"{HOSTILE}.mkv", pan(50, step=1))
    with running_app(home) as url, chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda it: it.url.endswith(("/x", "/b")) and faults.append(it.url))
        page.goto(f"{url}/watch")
        expect(page.get_by_role("combobox", name="Precision")).to_be_disabled()
        page.get_by_text("Path on this machine").click()
        for path, shown in (tmp_path / "absent.mp4", "no such file"), (source, "became 100"):
            page.get_by_label("Path", exact=True).fill(str(path))
            page.keyboard.press("Enter")
            page.get_by_role("button", name="Start").click()
            expect(page.get_by_text(shown)).to_be_visible(timeout=120_000)

        expect(page.get_by_text("with mv-blend:refined on cpu")).to_be_visible()

        def clocks():
            return page.locator("video").evaluate_all("both => both.map(v => v.currentTime)")

        page.get_by_role("button", name="Play", exact=True).click()
        expect(page.locator("output")).to_have_text(re.compile(r"1\.[0-4]"))
        before, after = clocks()
        assert before == pytest.approx(after, abs=0.1)
        page.get_by_role("button", name="Pause").click()
        page.get_by_label("Position").fill("0.51")
        page.get_by_label("One frame on").click()
        assert clocks() == pytest.approx([0.53, 0.53], abs=1e-3)

        with page.expect_download() as download:
            page.get_by_text("Download", exact=True).click()
        assert len(times(download.value.path())) == 100
        assert len(times(home / "videos" / "1" / "before.mp4")) == 50
        assert httpx.get(f"{url}/api/video/2/after.mp4").status_code == 404

        page.get_by_text("Raise a video's frame rate").click()
        settle(page)  # the list would close as its section unfolds
        page.get_by_role("combobox", name="Change").click()
        page.get_by_role("option", name="Slow motion").click()
        expect(page.get_by_role("spinbutton", name="Times as long")).to_have_value("4")
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_text("became 200 at 25 fps, 4 times")).to_be_visible(timeout=120_000)
        expect(page.locator("figcaption")).to_have_text(["Before · 6.25 fps", "After · 25 fps"])
        expect(page.get_by_label("Position")).to_have_attribute("max", "8")
        page.get_by_label("Position").fill("6.01")
        page.get_by_label("One frame on").click()
        assert clocks() == pytest.approx([6.06, 6.06], abs=1e-3)

        workspace, choices = Workspace(home), Choices("mv-blend", fps="59.94")
        stopped = store_conversion(workspace, Conversion(str(clip), choices))
        with pytest.raises(AnvilError, match="cancelled"):
            convert(workspace, stopped, lambda it: it.progress.done and workspace.jobs.cancel(it))
        page.goto(f"{url}/watch?video={stopped.id}")
        page.get_by_role("button", name="Resume").click()
        expect(page.get_by_text("became 17 at 59.94 fps")).to_be_visible(timeout=120_000)
        expect(page.get_by_text("Resuming after")).to_be_visible()
        page.get_by_text("Time per stage").click()
        expect(page.get_by_text("align").first).to_be_visible()
        assert faults == []


def test_a_method_without_a_network_has_no_precision_and_says_so(workspace, clip):
    asked = Conversion(str(clip), Choices("blend", "int8"))
    done = convert(workspace, store_conversion(workspace, asked))
    assert done.candidate == "blend on cpu"
    assert "blend has no network, so these have no effect: --precision." in map(str, done.notices)
