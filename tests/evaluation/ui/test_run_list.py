"""The list of runs and its dialogs, by themselves, in a real browser."""

import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from anvil.images import decode_image
from evaluation import evaluate
from evaluation.workspace import Workspace
from tests.browser import chromium, running_app
from tests.helpers import HOSTILE, ROOT, pan

_APP = """
import streamlit as st
from evaluation.ui import run_list, server
app = st.App(run_list.show, routes=server.ROUTES)
"""


@pytest.fixture
def listed(clip, home, tmp_path):
    evaluate(clip, methods="blend", metrics="psnr")
    (tmp_path / "list.py").write_text(_APP)
    command = sys.executable, "-m", "streamlit", "run", tmp_path / "list.py"
    command += "--server.headless=true", "--server.port"
    with running_app(home, command, cwd=ROOT) as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(url)
        yield page, url
        expect(page.get_by_test_id("stException")).to_have_count(0)


def test_a_run_is_named_packed_deleted_and_opened_again(listed, clip, home, tmp_path):
    page, url = listed

    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    expect(page.locator(".run")).to_contain_text("kB")
    press("Name")
    page.get_by_label("The name of run 1").fill(HOSTILE)
    press("Save")
    expect(page.locator(".run")).to_contain_text(f"Run 1: {HOSTILE} · pan.mkv")

    press("Pack")
    press("Make the pack")
    with page.expect_download() as download:
        press("Download")
    pack = Path(download.value.path())
    press("Close")

    press("Delete")
    press("Keep it")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert len(Workspace(home).runs()) == 1
    press("Delete")
    press("Delete for good")
    expect(page.get_by_text("There are none yet.")).to_be_visible()
    clip.unlink()

    page.get_by_role("button", name="Open a pack").click()
    (tmp_path / "half").write_bytes(pack.read_bytes()[:5000])
    page.get_by_label("Or its path on this machine").fill(str(tmp_path / "half"))
    press("Open")
    expect(page.locator(".message.error")).to_contain_text("Nothing was changed")
    with page.expect_response(lambda reply: "upload_file" in reply.url):
        page.locator("input[type=file]").set_input_files(pack)
    press("Open")
    expect(page.locator(".run")).to_contain_text(f"Run 2: {HOSTILE} · pan.mkv (from a pack)")

    page.get_by_role("button", name="Disk space").click()
    press("Clear the cache")
    expect(page.get_by_text("Freed ").last).to_contain_text("packs made in the app")
    shown = decode_image(httpx.get(f"{url}/api/image/4/truth/picture.png").content)
    assert (shown == pan()[1]).all()
    assert page.locator("img").count() == 0
