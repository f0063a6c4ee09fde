"""Choosing a device in the app."""

import io
import json
import zipfile

from playwright.sync_api import expect

from evaluation import Run
from tests.anvil.devices.test_simulators import needs_extras
from tests.browser import running_app
from tests.evaluation.ui.test_app import (
    browser,  # noqa: F401 (fixtures)
    choose,
    downloaded,
    new_page,  # noqa: F401 (fixtures)
)
from tests.stand_in import StandIn


@needs_extras
def test_only_what_can_run_is_offered_and_its_file_is_exported(
    new_page,  # noqa: F811
    home,
    clip,
    cli,
    tmp_path,
):
    stand_in = StandIn(tmp_path / "stand-in")
    stand_in.attach("SM8650")
    stand_in.attach("MT6989", "Locked", "unauthorized")
    choices = "--methods", "anvil-s", "--metrics", "psnr", "--limit", 1, "--crop", "48x32"
    assert cli("run", clip, *choices, "--device", "htp-sim").status == 0
    with running_app(home, **stand_in.environment) as url:
        page = new_page()
        page.goto(f"{url}/devices")
        expect(page.get_by_role("row", name="htp:stand-in")).to_contain_text("33.5")
        expect(page.get_by_role("row", name="Locked")).to_contain_text("accept the USB debugging")

        page.goto(f"{url}/evaluate")
        choose(page, "Device", "apu-sim")
        expect(page.get_by_text("No rife, ifrnet: flow networks do not fit")).to_be_visible()
        expect(page.get_by_text("fp16", exact=True)).to_have_count(0)
        choose(page, "Device", "htp-sim")
        page.get_by_role("button", name="Crop to 256x256").click()
        expect(page.get_by_text("A lower “Triplets per sequence” shortens that")).to_be_visible()
        choose(page, "SoC", "SM7475")
        expect(page.get_by_text("No fp16: the HTP of the SM7475 has no FP16")).to_be_visible()

        page.goto(f"{url}/?run={Run().id}")
        page.get_by_role("button", name="Export").click()
        page.get_by_role("combobox", name="The file that a device runs").click()
        page.get_by_role("option", name="htp-sim").click()
        archive = zipfile.ZipFile(io.BytesIO(downloaded(page, "Download the QNN context binary")))
    binary, notes = map(archive.read, archive.namelist())
    assert json.loads(notes)["inputs"][0]["shape"] == [1, 32, 48, 3]
    assert cli("graph", 1, "anvil-s int8", "-o", tmp_path / "a.bin").status == 0
    assert binary == (tmp_path / "a.bin").read_bytes()
