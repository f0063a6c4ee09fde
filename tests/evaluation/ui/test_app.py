"""The app, in a real browser."""

import base64
import io
import re
import shutil
import socket
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from anvil.images import decode_image
from evaluation import Run, evaluate
from evaluation.frames.remake import Frames
from evaluation.metrics.psnr import psnr
from evaluation.sources.locations import set_location
from evaluation.workspace import Workspace
from tests.browser import chromium, running_app, settle, viewer_ready
from tests.helpers import HOSTILE, ROOT, pan, wait_until, write_frames, write_video, write_y4m
from tests.invented import add_run, network, twelve_networks

SMALL = pan(9, (192, 128), step=3)
SMALL[5] = np.clip(SMALL[5].astype(int) + 6, 0, 255).astype(np.uint8)  # makes frame 5 the worst
WIDE = pan(3, (1920, 1080), step=4)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def new_page(browser):
    """Any script error, traceback or request to another host fails the test."""
    faults, pages = [], []

    def note_request(request):
        address = urlsplit(request.url)
        if (
            address.scheme.startswith("http") and address.hostname != "127.0.0.1"
        ) or address.path.endswith(("/x", "/b")):
            faults.append(request.url)

    def create(width=1280, height=800, **options):
        pages.append(browser.new_page(viewport={"width": width, "height": height}, **options))
        pages[-1].on("pageerror", lambda error: faults.append(error))
        pages[-1].on("request", note_request)
        return pages[-1]

    yield create
    for page in pages:
        faults += page.get_by_test_id("stException").all_inner_texts()
        page.close()
    assert faults == []


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """An app over run 1 (two small clips) and run 2 (1080p). Yields its address and workspace."""
    folder = tmp_path_factory.mktemp("scored")
    clips = [
        write_video(folder / "easy.mkv", pan(5, (192, 128), 1)),
        write_video(folder / f"{HOSTILE}.mkv", SMALL),
    ]
    options = {"metrics": "psnr,ssim", "workspace": folder / "home", "device": "cpu"}
    evaluate(clips, methods="blend,anvil-s,rife", precision="fp32,int8", **options)
    evaluate(write_video(folder / "wide.mkv", WIDE), methods="blend,mv-blend", **options)
    with running_app(folder / "home", ANVIL_EVAL_DEBUG="1") as url:
        yield url, Workspace(folder / "home")


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    return Path(download.value.path()).read_bytes()


def on_canvas(viewer, pane):
    """The pixels of a pane, and the part of the image and the scale that it claims to show."""
    found = viewer.evaluate(
        """(root, pane) => {
            const { canvas, rectangles, origin, scale } = root.viewer.stage;
            return { png: canvas.toDataURL(), ...rectangles[pane], origin, scale };
        }""",
        pane,
    )
    canvas = decode_image(base64.b64decode(found["png"].partition(",")[2]))
    pixels = canvas[found["y"] :][: found["h"], found["x"] :][:, : found["w"]]
    return pixels, found["origin"], found["scale"]


def assert_shows(viewer, pane, image, columns=slice(None)):
    pixels, origin, scale = on_canvas(viewer, pane)
    rows = (np.arange(pixels.shape[0]) - origin["y"]) // scale
    across = (np.arange(pixels.shape[1]) - origin["x"]) // scale
    assert np.array_equal(pixels[:, columns], image[rows][:, across][:, columns])


def query_of(page):
    return {name: values[0] for name, values in parse_qs(urlsplit(page.url).query).items()}


def test_from_first_launch_to_a_downloaded_csv(home, new_page):
    with running_app(home) as url:
        page = new_page()
        page.goto(url)
        expect(page.locator(".words")).to_contain_text("To choose for 33.3 ms", timeout=90_000)
        page.get_by_role("radio", name="Every candidate").click()
        rows = page.locator("table.summary tbody tr")
        expect(rows).to_have_count(18, timeout=90_000)
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        expect(rows.filter(has_text="18 / 18")).to_have_count(18, timeout=400_000)
        expect(page.locator(".message.warning").last).to_contain_text("not the published methods")
        table = pd.read_csv(io.BytesIO(downloaded(page, "Download CSV")))
        assert table.groupby(["method", "precision"]).size().tolist() == [18] * 18
        int8 = table.query("method == 'rife' and precision == 'int8'")
        expect(rows.filter(has_text="rife int8")).to_contain_text(f"{int8['psnr'].mean():.2f}")
    assert len(Workspace(home).runs()) == 1


def test_three_clicks_from_a_number_to_its_pixels_and_the_address_keeps_the_view(scored, new_page):
    (url, workspace), page = scored, new_page()
    page.goto(f"{url}/?run=1")
    page.locator('table.methods td[title^="rife int8"]').click()
    page.locator("table.heat").get_by_role("link", name=HOSTILE).click()
    expect(page.locator(".profile h3")).to_contain_text(HOSTILE)
    expect(page.locator("h3", has_text="Worst frames")).to_contain_text(
        "rife int8, starter weights"
    )
    page.locator(".gallery a").first.click()
    viewer = viewer_ready(page)
    frames = Run(1, workspace.folder).frames.query("method == 'rife' and precision == 'int8'")
    worst = frames[frames["sequence"] == HOSTILE].sort_values("psnr").iloc[0]
    expect(page.locator(".position")).to_contain_text(f"Frame {worst['frame']} ")
    expect(page.locator(".label").nth(1)).to_contain_text(
        f"rife int8starter weightsPSNR {worst['psnr']:.2f}"
    )

    page.keyboard.press("w")
    page.wait_for_url(re.compile("zoom="))
    page.keyboard.press("0")
    page.wait_for_url(re.compile("view=error"))
    viewer_ready(page)
    other = new_page()
    other.goto(page.url)
    assert np.array_equal(on_canvas(viewer_ready(other), 1)[0], on_canvas(viewer, 1)[0])
    page.go_back()
    expect(page.locator("table.heat")).to_be_visible()


@pytest.mark.parametrize("ratio", [1, 1.5, 2])
@pytest.mark.slow
def test_the_canvas_holds_exactly_the_scored_pixels_at_1080p(ratio, scored, new_page):
    (url, workspace), page = scored, new_page(device_scale_factor=ratio)
    page.goto(f"{url}/frames?run=2&show=7")
    viewer = viewer_ready(page)
    made = decode_image(downloaded(page, "Save pane"))
    assert psnr(WIDE[1], made) == Run(2, workspace.folder).frames["psnr"][1]
    for key, scale in (("o", 1), ("+", 2), ("+", 3)):
        page.keyboard.press(key)
        page.mouse.move(300, 400)
        page.mouse.down()
        page.mouse.move(237, 371)
        page.mouse.up()
        assert on_canvas(viewer, 0)[2] == scale
        assert_shows(viewer, 0, WIDE[1])
        assert_shows(viewer, 1, made)


def test_the_viewers_keys_work_without_a_rerun(scored, new_page):
    (url, workspace), page, sent = scored, new_page(), []
    page.on("websocket", lambda channel: channel.on("framesent", lambda frame: sent.append(frame)))
    page.goto(f"{url}/frames?run=1&sequence=2&show=2-4&zoom=8&x=90&y=60")
    viewer, frames = viewer_ready(page), Frames(workspace)
    sent.clear()

    page.keyboard.press("ArrowRight")
    page.keyboard.press("2")
    triplet = workspace.scores.triplet_at(2, 3).id
    assert_shows(viewer_ready(page), 0, frames.image(triplet, 4))
    page.keyboard.down("Shift")
    assert_shows(viewer_ready(page), 0, SMALL[3])
    page.keyboard.up("Shift")
    page.get_by_role("button", name="Wipe").click()
    assert_shows(viewer_ready(page), 0, frames.image(triplet, 4), slice(500))
    assert_shows(viewer, 1, frames.image(triplet, 2), slice(700, None))
    assert on_canvas(viewer, 0)[2] == 8

    page.mouse.move(300, 400)
    x, y = map(int, re.findall(r"\d+", page.locator(".readout").inner_text()))
    expect(page.locator(".label .scores").first).to_have_text(
        "R {} G {} B {}".format(*frames.image(triplet, 4)[y, x])
    )
    before = on_canvas(viewer, 0)[0]
    page.keyboard.press("z")
    assert not np.array_equal(on_canvas(viewer, 0)[0], before)

    strip = page.locator(".strip").bounding_box()
    page.mouse.click(strip["x"] + strip["width"] - 12, strip["y"] + 20)
    expect(page.locator(".position")).to_contain_text("Frame 7 · 4 of 4")
    page.get_by_label("Speed").select_option("0.1")
    page.keyboard.press("Space")
    page.wait_for_function("root => root.viewer.phase === 'last'", arg=viewer.element_handle())
    expect(page.locator(".position")).to_contain_text("Frame 1 ")
    page.keyboard.press("r")
    page.keyboard.press("?")
    expect(page.locator(".help")).to_contain_text("Magnifier")
    assert sent == []


def test_every_view_draws_and_a_figure_is_saved(scored, new_page):
    page = new_page()
    page.goto(f"{scored[0]}/frames?run=1&sequence=2&candidate=5")
    viewer, seen = viewer_ready(page), set()
    menu = page.get_by_label("View", exact=True)
    names = [option.get_attribute("value") for option in menu.locator("option").all()]
    assert {"error", "ssim", "difference", "inputs", "vectors", "residual", "flow", "mask"} < set(
        names
    )
    for name in names:
        menu.select_option(name)
        viewer_ready(page)
        expect(page.locator(".status")).to_have_count(0)
        seen.add(viewer.evaluate("root => root.viewer.stage.canvas.toDataURL()"))
        if name == "difference":
            expect(page.locator(".label").last).to_contain_text("rife int8 against rife fp32")
    assert len(seen) == len(names)
    menu.select_option("picture")
    viewer_ready(page)
    figure = decode_image(downloaded(page, "Save figure"))
    assert np.array_equal(figure[58:, 8:][:384:3, :576:3], SMALL[1])


@pytest.mark.slow
def test_browsing_runs_no_network_and_an_evicted_frame_is_remade(tmp_path, clip, home, new_page):
    evaluate(clip, methods="blend,anvil-s", metrics="psnr,ssim", device="cpu")
    cache = tmp_path / "no graphs yet"  # any inference in the app would leave one here
    with running_app(home, ANVIL_EVAL_CACHE=str(cache)) as url:
        page = new_page()
        page.goto(url)
        page.get_by_role("radio", name="SSIM").click()
        expect(page.locator(".answer")).to_contain_text("SSIM")
        downloaded(page, "Download CSV")
        page.get_by_role("link", name="Sequences").click()
        expect(page.locator(".gallery a").first).to_contain_text("SSIM")
        page.get_by_role("link", name="Frames", exact=True).click()
        before = on_canvas(viewer_ready(page), 1)[0]
        assert not (cache / "graphs").exists()

        shutil.rmtree(home / "frames")
        page.reload()
        expect(page.locator(".status", has_text="Making this picture")).to_be_visible()
        assert np.array_equal(on_canvas(viewer_ready(page), 1)[0], before)
    shutil.rmtree(home / "frames")
    clip.unlink()
    with running_app(home) as url:
        page.goto(f"{url}/frames?frame=5&view=inputs")
        expect(page.locator(".status").first).to_contain_text("pan.mkv: no such file")


def choose(page, label, option):
    settle(page)  # a redraw closes an open list
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()
    page.keyboard.press("Escape")


def test_filters_baseline_and_exports_agree_with_the_command_line(
    scored, new_page, cli, monkeypatch
):
    (url, workspace), page = scored, new_page()
    page.goto(f"{url}/?run=1&table=full")
    choose(page, "Baseline", "rife fp32")
    expect(page.locator("table.summary th").nth(5)).to_contain_text("against rife fp32")
    page.get_by_role("button", name="Export").click()
    monkeypatch.setenv("ANVIL_EVAL_HOME", str(workspace.folder))
    for title in ("Markdown", "LaTeX"):
        printed = cli(
            "export", 1, "--level", "summary", "--format", title, "--baseline", "rife fp32"
        ).out
        assert downloaded(page, title).decode() == printed
    assert b"<h1>anvil-eval" in downloaded(page, "Report")
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Filter").click()
    choose(page, "Precision", "int8")
    expect(page.locator("table.summary tbody tr")).to_have_count(2)
    assert query_of(page) == {"run": "1", "baseline": "4", "precision": "int8", "table": "full"}
    page.goto(f"{url}/?table=full&run=1&run=2&method=blend&baseline=nonsense")
    expect(page.locator("table.summary tbody tr")).to_have_text(
        [re.compile("run 1"), re.compile("run 2")]
    )


def test_a_point_on_a_curve_leads_to_its_frame(scored, new_page):
    page = new_page(height=1100)
    page.goto(f"{scored[0]}/sequences?run=1&sequence=2&method=blend")
    page.locator(".mark-symbol path").nth(2).click()
    viewer_ready(page)
    expect(page.locator(".position")).to_contain_text("Frame 5 ")


@pytest.mark.slow
def test_thousands_of_sequences_are_paged_and_searched(workspace, new_page):
    psnr = np.random.default_rng(0).normal(33, 2, (3782, 12))
    psnr[3000] = 10
    add_run(workspace, twelve_networks(), psnr, [1] * 3782)
    with running_app(workspace.folder) as url:
        page = new_page()
        page.goto(f"{url}/sequences")
        rows = page.locator("table.heat tbody tr")
        expect(rows).to_have_count(12)
        expect(rows.first).to_contain_text("clip 3000")
        page.get_by_role("link", name="Next").click()
        expect(page.locator(".links")).to_contain_text("13 to 24 of 3,782")
        page.get_by_label("Find a sequence").fill("CLIP 3781")
        page.keyboard.press("Enter")
        expect(rows).to_have_count(1)


def test_runs_with_nothing_to_show_say_what_to_do(workspace, new_page):
    add_run(workspace, [network("rife")], [[np.nan]], [1])
    run = workspace.run()
    run.state, run.progress.problems = "incomplete", [f"{HOSTILE}: no such file."]
    workspace.jobs.save(run)
    with running_app(workspace.folder) as url:
        page = new_page()
        for path in ("", "sequences", "frames"):
            page.goto(f"{url}/{path}")
            expect(page.locator(".message.error")).to_have_text(f"{HOSTILE}: no such file.")
            expect(page.get_by_text("stopped before its first score")).to_be_visible()
            expect(page.get_by_role("button", name="Resume")).to_be_visible()


@pytest.mark.slow
def test_evaluate_takes_a_path_cancels_resumes_and_outlives_the_app(
    tmp_path, workspace, clip, new_page
):
    evaluate(clip, methods="blend", metrics="psnr")
    long = write_video(tmp_path / f"{HOSTILE}.mkv", pan(81, (320, 240)))
    with running_app(workspace.folder) as url:
        page = new_page()
        page.goto(f"{url}/evaluate")
        page.get_by_role("radio", name="Path on this machine").click()
        page.get_by_role("textbox", name="Paths").fill(str(tmp_path / "absent.mp4"))
        page.keyboard.press("Control+Enter")
        expect(page.locator(".message.error")).to_contain_text("absent.mp4: no such file")
        expect(page.get_by_role("button", name="Start")).to_be_disabled()
        page.get_by_role("textbox", name="Paths").fill(f'"{long}"')
        page.keyboard.press("Control+Enter")
        expect(page.locator(".gallery")).to_contain_text(f"{HOSTILE}320×240 · 40 triplets")
        page.get_by_role("button", name="Start").click()
        expect(page.locator(".run").first).to_contain_text(
            re.compile(r"running\s+[1-9]\d* of 100 scores")
        )
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name="Resume").click()
        expect(page.locator(".run").first).to_contain_text("running")
        page.goto("about:blank")
    wait_until(lambda: workspace.run().state == "done", 180)
    assert len(Run().frames) == 100


def test_evaluate_takes_uploads_and_another_tools_result(tmp_path, workspace, clip, new_page):
    evaluate(clip, methods="blend", metrics="psnr")
    folder = write_frames(tmp_path / "frames", pan(5))
    one_level_off = [frame ^ (index % 2) for index, frame in enumerate(pan(5))]
    result = write_video(tmp_path / "r.mkv", one_level_off)
    with running_app(workspace.folder) as url:
        page = new_page()
        page.goto(f"{url}/evaluate")
        page.get_by_role("radio", name="Upload").click()
        expect(page.locator("input[type=file]")).to_have_count(2)
        page.locator("input[type=file]").first.set_input_files(sorted(folder.iterdir()))
        expect(page.locator(".gallery")).to_contain_text("96×64 · 2 triplets")
        page.get_by_text("Score another tool's result").click()
        page.locator("input[type=file]").last.set_input_files(result)
        expect(page.get_by_role("button", name="Remove r.mkv")).to_be_visible()
        page.get_by_role("button", name="Start").click()
        expect(page.locator(".run").first).to_contain_text(
            re.compile(r"done\s+22 of 22"), timeout=120_000
        )
        page.get_by_role("button", name="Uploads").click()
        dialog = page.get_by_role("dialog")
        expect(
            dialog.get_by_text(re.compile(r"0.png, 1.png and 3 more .* by run 2"))
        ).to_be_visible()
        ticks, remove = (
            dialog.get_by_test_id("stCheckbox"),
            dialog.get_by_role("button", name="Remove"),
        )
        for left in (1, 0):
            ticks.first.locator("label").click()
            remove.click()
            expect(ticks).to_have_count(left)
            assert len(list((workspace.folder / "uploads").iterdir())) == left
        expect(dialog.get_by_text("Removed 0.png")).to_be_visible()
    assert list((workspace.folder / "uploads").iterdir()) == []
    scores = Run().frames.query("method == 'uploaded'")["psnr"]
    assert scores.tolist() == pytest.approx([48.1308] * 2, abs=1e-4)  # 20 log10(255)


def test_refused_uploads_are_not_kept(tmp_path, workspace, clip, new_page):
    evaluate(clip, methods="blend", metrics="psnr")
    (bad := tmp_path / "notes.mp4").write_text("no video")
    with running_app(workspace.folder) as url:
        page = new_page()
        for name, button in (("evaluate", None), ("watch", "Start")):
            page.goto(f"{url}/{name}")
            page.get_by_role("radio", name="Upload").click()
            expect(page.locator("input[type=file]")).to_have_count(1 if button else 2)
            expect(
                page.get_by_role("button", name="Start")
            ).to_be_disabled()  # the sample's is gone
            page.locator("input[type=file]").first.set_input_files(bad)
            if button:
                page.get_by_role("button", name=button).click()
            expect(page.get_by_text(re.compile("^notes.mp4: not a video file"))).to_be_visible()
            assert list(workspace.folder.glob("uploads/*")) == []


@pytest.mark.parametrize("trouble", ["a silent server", "an unusable proxy"])
@pytest.mark.slow
def test_evaluate_does_not_depend_on_downloads(
    trouble, workspace, clip, server, new_page, tmp_path
):
    evaluate(clip, methods="blend", metrics="psnr")
    server.files["tractor_1080p25.y4m"] = write_y4m(tmp_path / "t.y4m", pan(5)).read_bytes()
    set_location("xiph", server.url)
    server.gate.clear()
    proxy = {"ALL_PROXY": f"socks4://127.0.0.1:{server.port}"} if "proxy" in trouble else {}
    with running_app(workspace.folder, **proxy) as url:
        page = new_page()
        page.goto(f"{url}/evaluate")
        start = page.get_by_role("button", name="Start")
        expect(start).to_be_enabled()
        page.get_by_role("combobox", name="Datasets").fill("xiph/tractor")
        page.get_by_role("option", name="xiph/tractor").click()
        page.keyboard.press("Escape")
        expect(start).to_be_disabled(timeout=10_000)  # sooner than a download's time-out
        if proxy:
            expect(page.get_by_text("y4m cannot be reached")).to_be_visible()
        else:
            server.gate.set()
            expect(start).to_be_enabled()


def test_evaluate_downloads_vimeo_once_its_terms_are_accepted(
    workspace, clip, server, new_page, tmp_path
):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr("tri_testlist.txt", "00001/0001\n")
        for path in write_frames(
            tmp_path / "t", pan(3), ["im1.png", "im2.png", "im3.png"]
        ).iterdir():
            packed.write(path, f"target/00001/0001/{path.name}")
    server.files["vimeo_interp_test.zip"] = archive.getvalue()
    evaluate(clip, methods="blend", metrics="psnr")
    with running_app(workspace.folder) as url:
        page = new_page()
        page.goto(f"{url}/evaluate")
        page.get_by_role("combobox", name="Datasets").fill("vimeo90k")
        page.get_by_role("option", name="vimeo90k").click()
        page.keyboard.press("Escape")
        expect(page.get_by_text("non-commercial use only")).to_be_visible()
        expect(page.get_by_role("button", name="Download")).to_be_disabled()
        page.get_by_role("textbox", name="Take Vimeo90K from").fill(server.url)
        page.keyboard.press("Enter")
        wait_until(lambda: (workspace.folder / "locations.json").exists())
        page.get_by_text("I accept these terms").click()
        page.get_by_role("button", name="Download").click()
        expect(page.locator(".gallery")).to_contain_text("00001/0001")


@pytest.mark.parametrize("how", ["anvil-eval app", "streamlit run"])
def test_however_it_is_started_it_is_private(how, scored, tmp_path):
    with ExitStack() as stack:
        url = scored[0]
        if how == "streamlit run":
            command = (
                sys.executable,
                "-m",
                "streamlit",
                "run",
                ROOT / "app.py",
                "--server.headless=true",
                "--server.port",
            )
            url = stack.enter_context(running_app(scored[1].folder, command, cwd=tmp_path))
        for path in ("/", "/api/image/1/truth/picture.png", "/api/assets/viewer/main.js"):
            assert httpx.get(url + path).status_code == 200
            assert httpx.get(url + path, headers={"Host": "rebound.example"}).status_code == 400
        if (
            sys.platform == "linux"
        ):  # all of 127/8 is loopback there, and reaches a wildcard listener
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.2", urlsplit(url).port), 2)


@pytest.mark.parametrize(
    "path",
    ["99/truth/picture", "1/99/picture", "1/2/flow", "1/nobody/error", f"{'9' * 30}/1/error"],
)
def test_a_route_that_names_nothing_says_so(path, scored):
    reply = httpx.get(f"{scored[0]}/api/image/{path}.png")
    assert (reply.status_code, len(reply.text.splitlines())) == (404, 1)


def test_keys_work_after_choosing_a_sequence_and_the_zoom_survives(scored, new_page):
    page = new_page()
    page.goto(f"{scored[0]}/frames?run=1&zoom=4&x=90&y=60")
    viewer = viewer_ready(page)
    page.get_by_role("combobox", name="Sequence").click()
    page.get_by_role("option", name=HOSTILE).click()
    expect(page.locator(".position")).to_contain_text("1 of 4")
    page.keyboard.press("d")
    expect(page.locator(".position")).to_contain_text("2 of 4")
    assert on_canvas(viewer, 0)[2] == 4


def test_the_largest_int8_loss_is_one_click_from_the_viewer(scored, new_page):
    (url, workspace), page = scored, new_page()
    page.goto(f"{url}/quantisation?run=1")
    summary = Run(1, workspace.folder).summary
    row = page.locator("table.summary tr", has_text="rife int8")
    expect(row).to_contain_text(f"{summary['psnr_vs_fp32'].iloc[-1]:+.2f}")
    page.locator(".gallery a").first.click()
    viewer_ready(page)
    expect(page.locator(".label").last).to_contain_text("rife int8 against rife fp32")


def test_a_study_runs_from_its_page_and_leads_to_its_frames(workspace, clip, new_page):
    evaluate(clip, methods="blend", metrics="psnr")
    with running_app(workspace.folder, ANVIL_EVAL_DEBUG="1") as url:
        page = new_page()
        page.goto(f"{url}/studies")
        page.get_by_role("textbox", name="Footage", exact=True).fill(str(clip))
        page.get_by_role("button", name="Start the study").click()
        expect(page.locator(".verdict").first).to_contain_text("refined a further", timeout=90_000)
        assert len(pd.read_csv(io.BytesIO(downloaded(page, "Download CSV")))) == 12
        page.locator("table.findings tr", has_text="refined").first.locator("a").first.click()
        expect(page.locator("h3", has_text="Worst frames")).to_contain_text("mv-blend:refined")
        page.goto(url)
        expect(page.locator("table.summary tbody tr")).to_have_count(1)  # not the study's run
