"""The app in Chromium: its first launch, its pages on large workspaces, stepping, and a 4K loop."""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
from playwright.sync_api import Page, expect

from evaluation import evaluate
from evaluation.workspace import Workspace
from tests.browser import chromium, running_app, viewer_ready
from tests.helpers import pan, write_video
from tests.invented import add_run, twelve_networks

SHOWN_WHEN = {
    "Results": ".key",
    "Sequences": ".gallery a",
    "Frames": ".label",
    "Evaluate": ".run",
}
# A step counts as done when its pixels can be read back from the canvas.
HELD_AND_RATE = """({ viewer }) => {
    const bitmaps = [...viewer.loop.reel.films.values()].flatMap((film) => film.bitmaps);
    const bytes = bitmaps.reduce((sum, { width, height }) => sum + 4 * width * height, 0);
    return [bytes / 1e6, viewer.player.rates.shown];
}"""
STEP = """(root, key) => {
    const start = performance.now();
    dispatchEvent(new KeyboardEvent("keydown", { key }));
    if (root.dataset.ready !== "true") throw new Error("the frame was not prefetched");
    root.viewer.stage.context.getImageData(0, 0, 1, 1);
    return performance.now() - start;
}"""


def first_launch(folder: Path, page: Page) -> None:
    start = perf_counter()
    caches = {name: str(folder / name) for name in ("ANVIL_EVAL_CACHE", "NUMBA_CACHE_DIR")}
    with running_app(folder / "home", **caches) as url:
        page.goto(f"{url}/?table=full")
        rows = page.locator("table.summary tbody tr")
        expect(rows).to_have_count(18, timeout=600_000)
        print(f"first rows after {perf_counter() - start:.0f} s")
        expect(rows.filter(has_text="18 / 18")).to_have_count(18, timeout=600_000)
        expect(page.locator(".run")).to_have_count(0, timeout=600_000)
        print(f"whole sample after {perf_counter() - start:.0f} s")
        print("metrics:", Workspace(folder / "home").run().setup.metrics)


def pages(folder: Path, page: Page) -> None:
    for rows, sequences in ((100_000, 12), (100_000, 3782), (1_000_000, 12), (1_000_000, 3782)):
        workspace = Workspace(folder / f"{rows}-{sequences}")
        lengths = [len(part) for part in np.array_split(range(rows // 12 + 1), sequences)]
        scores = np.random.default_rng(0).normal(33, 2, (sum(lengths), 12))
        add_run(workspace, twelve_networks(), scores[:1], [1])
        add_run(workspace, twelve_networks(), scores, lengths)
        with running_app(workspace.folder) as url:
            # The small run loads all the code, but none of the large one's scores.
            page.goto(f"{url}/evaluate?run=1")
            for name in SHOWN_WHEN:
                _visit(page, name)
            page.locator(".run a").first.wait_for()
            timings = [("Results, first read", _visit(page, "Results", ".run a"))]
            timings += [(name, _visit(page, name)) for name in [*list(SHOWN_WHEN)[1:], "Results"]]
            timings += _groups(page)
        print(
            f"{rows:,} rows, {sequences:,} sequences:",
            "; ".join(f"{n} {s:.2f} s" for n, s in timings),
        )


def _groups(page: Page) -> list[tuple[str, float]]:
    _visit(page, "Sequences")
    page.get_by_role("combobox", name="Group by").click()
    steps = {
        "groups": (page.get_by_role("option", name="Motion"), "table.heat >> text=20-40 px"),
        "one group": (page.locator("table.heat").get_by_text("20-40 px"), "text=All groups"),
    }
    timings = []
    for name, (target, shown) in steps.items():
        page.wait_for_timeout(1000)
        start = perf_counter()
        target.click()
        page.locator(shown).wait_for()
        timings.append((name, perf_counter() - start))
    return timings


def _visit(page: Page, name: str, link: str = "") -> float:
    page.wait_for_timeout(1000)
    start = perf_counter()
    (page.locator(link).first if link else page.locator("nav").get_by_text(name)).dispatch_event(
        "click"
    )
    page.locator(f'nav [aria-current]:text("{name}")').wait_for()
    page.locator({"Results": ".verdict", "Sequences": "table.heat"}.get(name, "nav")).wait_for()
    page.locator(SHOWN_WHEN[name]).first.wait_for()
    return perf_counter() - start


def stepping(folder: Path, page: Page) -> None:
    clip = write_video(folder / "clip.mkv", pan(9, (1920, 1080)))
    methods = "blend,mv-blend,mv-blend:centre,anvil-s,anvil-s:centre"
    evaluate(clip, methods=methods, metrics="psnr", weights="starter", workspace=folder / "home")
    page.set_viewport_size({"width": 1920, "height": 1080})
    with running_app(folder / "home") as url:
        for view in (
            "layout=grid",
            "layout=grid&zoom=1",
            "layout=flip",
            "layout=wipe",
            "view=error",
        ):
            page.goto(f"{url}/frames?{view}")
            viewer = viewer_ready(page)
            page.wait_for_timeout(12_000 if "error" in view else 5000)
            times = []
            for key in ["ArrowRight", "ArrowRight", "ArrowLeft", "ArrowLeft"] * 5:
                times.append(viewer.evaluate(STEP, key))
                page.wait_for_timeout(200)
            print(f"{view}: median {median(times):.1f} ms, worst {max(times):.1f} ms")


def looping(folder: Path, page: Page, size: tuple[int, int] = (3840, 2160)) -> None:
    clip = write_video(folder / "clip.mkv", pan(13, size))
    evaluate(clip, methods="repeat,blend", metrics="psnr", limit=1, workspace=folder / "home")
    with running_app(folder / "home") as url:
        for name, view in {"made": "", "stored": "", "stored, zoomed": "&zoom=1"}.items():
            start = perf_counter()
            page.goto(f"{url}/frames?mode=loop{view}")
            page.locator('.blocks[data-ready="true"]').wait_for(timeout=300_000)
            seconds = perf_counter() - start
            page.wait_for_timeout(3000)
            megabytes, rate = viewer_ready(page).evaluate(HELD_AND_RATE)
            print(f"{name}: ready in {seconds:.1f} s, holds {megabytes:.0f} MB, {rate:.1f} fps")


def main() -> None:
    parts = {"first-launch": first_launch, "pages": pages, "stepping": stepping, "looping": looping}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--online", action="store_true", help="allow downloads")
    options = parser.parse_args()
    os.environ["ANVIL_EVAL_OFFLINE"] = "" if options.online else "1"
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        parts[options.part](
            Path(scratch), browser.new_page(viewport={"width": 1280, "height": 800})
        )


if __name__ == "__main__":
    main()
