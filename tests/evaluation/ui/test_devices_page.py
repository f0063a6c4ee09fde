"""The Devices page, in a real browser."""

import gzip

import pandas as pd
import pytest
from playwright.sync_api import expect

from evaluation.profiling.records import LatencyTest
from evaluation.workspace import Workspace
from tests.browser import running_app
from tests.evaluation.ui.test_app import (
    browser,  # noqa: F401 (fixtures)
    new_page,  # noqa: F401 (fixtures)
)
from tests.helpers import HOSTILE


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("workspace")
    with running_app(home) as url:
        yield url, home


@pytest.fixture
def page(new_page):  # noqa: F811
    return new_page(height=1400)


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    return pd.read_csv(download.value.path())


def test_the_audit_and_a_profile(served, page):
    page.goto(f"{served[0]}/devices?network=rife&size=64x64")
    expect(page.get_by_role("row", name="GridSample 6")).to_contain_text("cannot run")
    page.get_by_role("button", name="Profile on this CPU").click()
    expect(page.get_by_text("ONNX Runtime's profiler on this machine")).to_be_visible()
    assert set(downloaded(page)["table"]) == {"operators", "profile", "profile by group"}


@pytest.mark.slow
def test_a_sustained_test_leaves_the_page_free_and_leads_to_its_log(served, page):
    url, home = served
    page.goto(f"{url}/devices?part=latency&network=anvil-s&size=64x48&budget=5000")
    page.get_by_label("Sustain (minutes)", exact=True).fill("30")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Measure").click()
    expect(page.get_by_text("s of 30 min")).to_be_visible(timeout=90_000)
    expect(page.get_by_text(" 0 s of 30 min")).to_have_count(0)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("has no verdict on cpu")).to_contain_text("end of its 30 min")
    assert downloaded(page)["outcome"].item() == "unfinished"
    measurement = Workspace(home).jobs.all(LatencyTest)[0]
    frames = measurement.candidates[0].figures.frames
    assert (measurement.state, downloaded(page)["frames"].item()) == ("cancelled", frames)
    page.get_by_role("link", name="sustained-").click()
    expect(page.get_by_role("row", name="as logged")).to_contain_text(f"{frames:,}")
    expect(page.get_by_text("the log stops before the end of its test of 30 min")).to_be_visible()
    expect(page.get_by_text("holds 5000 ms")).to_have_count(0)


def test_an_uploaded_log_with_its_telemetry(served, page, tmp_path):
    rows = [f"10:00:{second:02},5;{30 + second},5" for second in (0, 1, 2, 3, 2, 3)]
    log = gzip.compress("\n".join(["timestamp;total_ms", *rows]).encode())
    (tmp_path / "heat.csv").write_text(
        "timestamp,bat_temp,bat_level\n10:00:00,310,69\n10:00:03,325,68"
    )
    page.goto(f"{served[0]}/devices?log=../workspace.json")
    expect(page.get_by_text("has no log called ../workspace.json")).to_be_visible()
    if not page.get_by_label("Made on").is_visible():
        page.get_by_text("Import a log").click()
    upload = {"name": "player.csv.gz", "mimeType": "application/gzip", "buffer": log}
    page.locator("input[type=file]").first.set_input_files(upload)
    expect(page.get_by_label("Or the log's path")).to_be_disabled()
    for label, text in (("Or the telemetry's path", tmp_path / "heat.csv"), ("Made on", HOSTILE)):
        page.get_by_label(label).fill(str(text))
        page.keyboard.press("Enter")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text(f"on {HOSTILE}: 75.00% of 4 frames")).to_be_visible()
    expect(page.get_by_text("peaks at 32.5 °C")).to_be_visible()
    expect(page.get_by_text("Repeated rows: 2")).to_be_visible()
    page.get_by_label("Budget (ms)").fill("31")
    page.keyboard.press("Enter")
    expect(page.get_by_text("25.00% of 4 frames")).to_be_visible()
    page.get_by_text("Count repeated rows").click()
    expect(page.get_by_text("16.67% of 6 frames")).to_be_visible()
    assert list(downloaded(page).query("table == 'figures'")["misses"]) == [5, 3]


@pytest.mark.slow
def test_a_second_import_starts_afresh_and_a_log_can_be_removed(served, page, tmp_path):
    url, home = served
    for name, ms in (("first", 20), ("second", 25)):
        (tmp_path / f"{name}.csv").write_text(f"timestamp,total_ms\n10:00:00,{ms}\n10:00:03,{ms}")
    (tmp_path / "heat.csv").write_text("timestamp,temp_c\n10:00:00,31\n10:00:03,44")

    def open_the_form():
        expect(page.get_by_text("Import a log")).to_be_visible()
        if not page.locator("details[open]", has_text="Import a log").count():
            page.get_by_text("Import a log").click()

    def fill(label, text):
        page.get_by_label(label).fill(str(text))
        page.keyboard.press("Enter")

    page.goto(f"{url}/devices?part=logs")
    open_the_form()
    page.locator("input[type=file]").nth(1).set_input_files(tmp_path / "heat.csv")
    expect(page.get_by_label("Or the telemetry's path")).to_be_disabled()
    fill("Or the log's path", tmp_path / "first.csv")
    fill("Made on", "Pixel")
    page.get_by_label("Is that a phone?").click()
    page.get_by_role("option", name="Yes").click()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("peaks at 44.0 °C")).to_be_visible()
    expect(page.get_by_text("on Pixel")).not_to_contain_text("no verdict")

    expect(page.get_by_label("Made on")).to_be_hidden()  # the form folds after an import
    expect(page.get_by_label("Made on")).to_have_value("")
    open_the_form()
    fill("Or the log's path", tmp_path / "second.csv")
    page.get_by_role("button", name="Import", exact=True).click()
    verdict = page.get_by_text("median 25.0 ms")
    expect(verdict).to_contain_text("a device that the log does not name")
    expect(verdict).to_contain_text("not known to be a phone's time")
    expect(page.get_by_text("peaks at")).to_have_count(0)

    page.get_by_role("button", name="Remove this log").click()
    page.get_by_role("button", name="Remove for good").click()
    expect(page.get_by_text("on Pixel")).to_be_visible()
    assert [len(list(home.glob(f"timings/{name}-*"))) for name in ("first", "second")] == [1, 0]
    assert (tmp_path / "second.csv").exists()


def test_the_form_is_open_for_a_recommendation_and_names_the_candidate(served, page, tmp_path):
    (log := tmp_path / "phone.csv").write_text("total_ms\n" + "21\n" * 100)
    for candidate, size, said in (
        ("", "", "No recommendation uses this log"),
        ("anvil-s int8", "1080p", "take the time of anvil-s int8 on Phone at 1920x1080"),
    ):
        page.goto(f"{served[0]}/devices?part=logs")
        fields = {"Or the log's path": log, "Made on": "Phone", "Candidate": candidate}
        for label, text in (fields | {"Frame size": size}).items():
            page.get_by_label(label).fill(str(text))
            page.keyboard.press("Enter")
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.get_by_text(said)).to_be_visible()
