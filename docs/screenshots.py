"""Make every picture in docs/images from a fresh workspace. Run it with `make screenshots`.

It scores the app's sample run with starter weights, and photographs the app in Chromium. The
times in the pictures are this machine's, so leave it otherwise idle.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, expect

from evaluation import evaluate
from evaluation.ui.services import SAMPLE
from evaluation.workspace import Workspace
from tests.browser import chromium, running_app, viewer_ready

IMAGES = Path(__file__).with_name("images")
WIDTH = 1280
SEQUENCE = "bunny"
"""The only footage that the pictures show. Its licence allows that, and app.md gives the credit."""
_TALL, _VIEWER_HEIGHT, _MARGIN = 2000, 800, 8
_DRAWING_MS = 1500


def score_sample(home: Path) -> str:
    """Make the sample run. Return the query that selects it, and `SEQUENCE` within it."""
    run = evaluate(
        SAMPLE.sources,
        methods=SAMPLE.methods,
        precision=SAMPLE.precisions,
        device=SAMPLE.devices,
        weights="starter",
        workspace=home,
    )
    if run.problems:
        sys.exit("\n".join(run.problems))
    ids = {sequence.name: id for id, sequence in Workspace(home).sequences(run.id).items()}
    return f"run={run.id}&sequence={ids[SEQUENCE]}"


def results(page: Page) -> float:
    """Each of these functions waits until its page is drawn, and returns the height to keep."""
    expect(page.locator("table.methods")).to_be_visible()
    expect(page.locator(".leaders img[src]")).to_have_count(3)
    if SEQUENCE not in page.locator(".leaders .caption").inner_text():
        page.locator(".leaders").evaluate("crops => crops.remove()")  # they may not be published
    expect(page.locator(".vega-embed .marks")).to_have_count(3)
    return _bottom_of(page, ".key")


def sequences(page: Page) -> float:
    expect(page.locator(".vega-embed .marks")).to_have_count(1)
    expect(page.locator(".gallery")).to_have_count(2)
    for thumbnail in page.locator(".gallery img, .profile img").all():
        thumbnail.evaluate("image => image.decode()")
    return _bottom_of(page, ".key")


def frames(page: Page) -> float:
    page.set_viewport_size({"width": WIDTH, "height": _VIEWER_HEIGHT})
    viewer_ready(page)
    page.keyboard.press("w")  # zoom to the worst region
    page.wait_for_url(lambda address: "zoom=" in address)
    viewer_ready(page)
    page.wait_for_timeout(_DRAWING_MS)
    return _VIEWER_HEIGHT


def slices(page: Page) -> float:
    page.set_viewport_size({"width": WIDTH, "height": _VIEWER_HEIGHT})
    viewer_ready(page)
    page.keyboard.press("x")
    page.keyboard.press("w")  # put the line through the worst region
    page.wait_for_url(lambda address: "line=" in address)
    viewer_ready(page)
    return _VIEWER_HEIGHT


PICTURES = {
    "results.png": ("", results),
    "sequences.png": ("sequences", sequences),
    "frames.png": ("frames", frames),
    "slices.png": ("frames", slices),
}
"""By the file's name: the page's path in the app, and the function that prepares it."""


def _bottom_of(page: Page, selector: str) -> float:
    last = page.locator(selector).last
    expect(last).to_be_visible()
    page.wait_for_timeout(_DRAWING_MS)  # charts are drawn again once they know their width
    box = last.bounding_box()
    return box["y"] + box["height"] + _MARGIN


def _check_no_path(page: Page, name: str, home: Path) -> None:
    for folder in (home, Path.home(), IMAGES.parents[1], Path(sys.prefix)):
        if page.get_by_text(str(folder)).filter(visible=True).count():
            sys.exit(f"{name} would show the path {folder}.")


def photograph(home: Path, query: str) -> None:
    with running_app(home) as address, chromium() as browser:
        for name, (path, prepare) in PICTURES.items():
            page = browser.new_page(
                viewport={"width": WIDTH, "height": _TALL}, color_scheme="light"
            )
            page.goto(f"{address}/{path}?{query}")
            height = prepare(page)
            _check_no_path(page, name, home)
            area = {"x": 0, "y": 0, "width": WIDTH, "height": height}
            page.screenshot(path=IMAGES / name, clip=area)
            page.close()
            print(f"Wrote docs/images/{name}")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        photograph(Path(folder), score_sample(Path(folder)))
