"""From a run in FP32 and INT8 to the phone's file."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from anvil.devices.npu import Npu
from evaluation import Run, evaluate
from evaluation.ui import blocks
from tests.anvil.devices.test_simulators import needs_extras
from tests.browser import running_app
from tests.evaluation.ui.test_app import (
    browser,  # noqa: F401 (fixtures)
    choose,
    downloaded,
    new_page,  # noqa: F401 (fixtures)
)
from tests.invented import add_run, network

_ADVICE = """
from evaluation.ui.precisions import show_advice
from evaluation.ui.selection import select_results
show_advice(select_results())
"""


@pytest.fixture
def advised(workspace, monkeypatch):
    """The page, and its verdicts. INT8 loses too much only with clean inputs."""
    kinds = [(m, k) for m in ("anvil-s", "rife") for k in ("clean", "h264:35")]
    candidates = [replace(network(m, p), input=k) for m, k in kinds for p in ("fp32", "int8")]
    add_run(workspace, candidates, np.tile([30, 29, 28, 27.95], (4, 2)), [4])
    said = {}
    monkeypatch.setattr(blocks, "say", lambda key, lines, *_: said.update({key: lines}))
    return AppTest.from_string(_ADVICE, default_timeout=60), said


def test_the_chosen_inputs_carry_over_and_are_named(advised):
    app, said = advised
    app.query_params.update(inputs="h264:35", ship="5")
    app.run()
    assert "with h264:35 inputs, run rife in INT8" in said["advice"][0]
    app.selectbox("address_inputs").select("clean").run()
    assert said["advice"][0].startswith("No scored precision of rife")
    assert "with clean inputs" in said["advice"][0]


def test_without_the_compiler_the_button_is_off_and_says_why(advised, monkeypatch):
    monkeypatch.setattr(Npu, "compiler_refusal", lambda _: "the htp extra is not installed")
    app = advised[0].run()
    assert next(button for button in app.button if button.label.startswith("Make")).disabled
    assert "extra is not installed" in app.caption[0].value


@needs_extras
@pytest.mark.slow
def test_the_rest_is_scored_and_the_file_is_the_command_s(new_page, home, clip, cli, tmp_path):  # noqa: F811
    choices = {"metrics": "psnr", "limit": 1, "crop": "48x32", "calibrate": clip, "device": "cpu"}
    evaluate(clip, methods="blend,anvil-s", precision="fp32,int8", **choices)
    with running_app(home) as url:
        page = new_page()
        page.goto(f"{url}/quantisation?run=1&max_loss=3&size=64x64")
        row = page.locator("table.precisions tr", has_text="W8A16")
        expect(row).to_contain_text("not scored")
        page.get_by_role("button", name="Score W8A16, FP16").click()
        expect(row).to_contain_text("emulated", timeout=120_000)
        expect(page.get_by_role("button", name="Search for a mixed precision")).to_be_visible()
        expect(page.get_by_label("Frame size", exact=True)).to_have_value("64x64")
        assert "run=1" in page.url
        assert Run().summary["precision"].tolist() == ["fp32", "int8", "w8a16", "fp16"]
        expect(page.get_by_text("On a Snapdragon SM8650, run anvil-s in INT8")).to_be_visible()

        choose(page, "SoC", "SM7475")
        expect(page.get_by_text("FP16 cannot run there")).to_be_visible()
        choose(page, "File in", "w8a16")
        size, make = page.get_by_label("Frame size", exact=True), "Make the QNN context binary"
        size.fill("2x2")
        size.press("Enter")
        page.wait_for_url("**size=2x2**")
        page.get_by_role("button", name=make).click()
        expect(page.get_by_text("No file of anvil-s w8a16")).to_be_visible()
        size.fill("64x32")
        size.press("Enter")
        expect(page.get_by_text("No file of anvil-s w8a16")).to_have_count(0)
        page.get_by_role("button", name=make).click()
        title = "Download the file and its JSON"
        expect(page.get_by_role("button", name=title)).to_be_visible(timeout=120_000)
        archive = zipfile.ZipFile(io.BytesIO(downloaded(page, title)))

        choose(page, "SoC", "SM8650")
        page.get_by_role("button", name="Search for a mixed precision").click()
        expect(page.get_by_text("Study 1: mixed on pan.mkv with anvil-s")).to_be_visible()
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("button", name="Resume")).to_be_visible()

        page.goto(f"{url}/evaluate")
        page.get_by_text("Schemes, calibration and more devices").click()
        page.get_by_label("Schemes", exact=True).fill("w8a16:calm, int8:best")
        page.get_by_role("button", name="Start", exact=True).click()
        expect(page.get_by_text("Unknown precision 'int8:best'")).to_be_visible()
    binary, notes = map(archive.read, archive.namelist())
    target = "--device", "htp", "--soc", "SM7475", "--size", "64x32"
    assert cli("graph", 2, "anvil-s w8a16", *target, "-o", tmp_path / "a.bin").status == 0
    assert binary == (tmp_path / "a.bin").read_bytes()
    assert notes == (tmp_path / "a.bin.json").read_bytes()
    assert json.loads(notes)["made by"].endswith("for SM7475")
