"""The app runs a user's code only when a button is pressed."""

import pytest
from playwright.sync_api import expect

from evaluation import Run
from tests.evaluation.ui.test_app import browser, new_page  # noqa: F401 (fixtures)
from tests.evaluation.ui.test_forms import (  # noqa: F401 (fixtures)
    button,
    choose_path,
    clear,
    enter,
    go_to,
    home,
    served,
    settle,
    visit,
)
from tests.helpers import wait_until

pytestmark = pytest.mark.slow
SOURCE = """
open(__file__ + ".ran", "w").close()
def Mean(first, last): return (first + last) / 2
def mae(truth, made): return abs(truth / 1 - made).mean()
"""


def test_typing_runs_nothing_and_a_click_does(visit, served, clip, tmp_path):  # noqa: F811
    (code := tmp_path / "mine.py").write_text(SOURCE)
    ran, workspace = tmp_path / "mine.py.ran", served[1]
    page = visit("evaluate")
    choose_path(page, clip)
    for label in ("Methods", "Metrics"):
        clear(page, label)
        page.keyboard.press("Escape")
    page.get_by_text("Your own weights, networks").click()
    enter(page, "Your networks", f"{code}:Mean")
    enter(page, "Your metrics", f"{code}:mae")
    settle(page)
    expect(button(page, "Start")).to_have_count(1)  # the old one stays while the page is drawn
    settle(page)
    assert not ran.exists()
    button(page, "Start").click()
    wait_until(lambda: workspace.run().id > 1 and not workspace.run().is_active, 200)
    summary = Run().summary
    assert summary["method"].tolist() == ["Mean", "Mean"]
    assert (summary["mae"] > 0).all()

    ran.unlink()
    go_to(page, "Frames")
    go_to(page, "Devices")
    page.get_by_role("button", name="Your own").click()
    enter(page, "Your networks", f"{code}:Mean")
    page.keyboard.press("Escape")
    enter(page, "Frame size", "64x48")
    expect(page.get_by_text("An audit has to run your code")).to_be_visible()
    settle(page)
    assert not ran.exists()
    button(page, "Run your code").click()
    expect(page.get_by_text("Mean takes")).to_be_visible(timeout=120_000)
    ran.unlink()
    go_to(page, "Evaluate")
    go_to(page, "Devices")
    assert not ran.exists()
