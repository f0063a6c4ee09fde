"""Spans, loops and slices through time in the viewer, against videos that are worked out here."""

import base64
import re

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from anvil.images import decode_image
from evaluation import evaluate
from tests.browser import running_app, viewer_ready
from tests.evaluation.ui.test_app import (  # noqa: F401 (two are fixtures)
    assert_shows,
    browser,
    downloaded,
    new_page,
    query_of,
)
from tests.helpers import pan, write_frames, write_video

CLIP = np.array(pan(25, (96, 64), step=2))
REPEATED = CLIP[np.arange(25) // 4 * 4]
"""What `repeat` makes of it at factor 4."""
ZOOMED = "zoom=16&x=40&y=30"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Run 1 scores two of six spans at factor 4. Run 2 has compressed inputs, and no frame rate."""
    folder = tmp_path_factory.mktemp("motion")
    options = {"metrics": "psnr", "workspace": folder / "home", "device": "cpu"}
    clip = write_video(folder / "pan.mkv", CLIP)
    evaluate(clip, methods="repeat,blend", factor=4, limit=2, **options)
    write_frames(folder / "stills", CLIP[:5])
    evaluate(folder / "stills", methods="repeat", compress="h264:45", **options)
    with running_app(folder / "home", ANVIL_EVAL_DEBUG="1") as address:
        yield address


def opened(page, address):
    page.goto(address)
    return viewer_ready(page)


def recorded(viewer, expression, count):
    """The values of an expression in the viewer `v`, each time that it next draws the stage."""
    return viewer.evaluate(
        f"""(root) => new Promise((resolve) => {{
            const [v, seen] = [root.viewer, []];
            const {{ show }} = v.player;
            v.player.show = (step) => {{
                show(step);
                if (seen.length < {count} && seen.push({expression}) === {count}) resolve(seen);
            }};
        }})"""
    )


def test_spans_are_stepped_through_and_played_whole(url, new_page):  # noqa: F811
    page = new_page()
    viewer = opened(page, f"{url}/frames?run=1&show=1&frame=22&{ZOOMED}")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".position")).to_have_text("Frame 23 · t = 0.75 · 6 of 6")
    expect(page.locator(".label").nth(1)).to_contain_text("t = 0.75 (direct)")
    assert_shows(viewer_ready(page), 0, CLIP[23])
    assert_shows(viewer, 1, CLIP[20])
    page.get_by_label("View", exact=True).select_option("inputs")
    for pane, number in enumerate((20, 23, 24)):
        assert_shows(viewer_ready(page), pane, CLIP[number])
        expect(page.locator(".label .scores").nth(pane)).to_have_text(f"frame {number}")
    page.get_by_label("View", exact=True).select_option("picture")
    page.keyboard.press("Space")
    played = recorded(viewer, "Number(v.shownPanes[0].scores.split(' ')[1])", 10)
    assert np.roll(played, -played.index(0)).tolist() == [0, 1, 2, 3, 4, 20, 21, 22, 23, 24]


def test_a_loop_plays_every_frame_of_a_limited_run_in_order(url, new_page):  # noqa: F811
    page = new_page()
    viewer = opened(page, f"{url}/frames?run=1&show=1&{ZOOMED}")
    page.keyboard.press("p")
    page.wait_for_url(re.compile("mode=loop"))
    viewer_ready(page)
    numbers, times = np.transpose(recorded(viewer, "[v.loop.number, performance.now()]", 26))
    assert set(np.diff(numbers) % 25) == {1}
    assert times[-1] - times[0] > 900  # never faster than its 25 fps; a busy machine is slower
    expect(page.locator(".legend")).to_contain_text("The true rate is 25 fps.")

    page.keyboard.press("Space")
    while (number := viewer.evaluate("root => root.viewer.loop.number")) not in (10, 11):
        page.keyboard.press("ArrowRight")
    assert_shows(viewer, 0, CLIP[number])
    assert_shows(viewer, 1, REPEATED[number])
    expect(page.locator(".label").nth(1)).to_contain_text(f"made, t = {number % 4 / 4}")
    assert np.array_equal(decode_image(downloaded(page, "Save pane")), REPEATED[number])


def test_space_is_for_a_button_only_if_the_keyboard_led_there(url, new_page):  # noqa: F811
    page = new_page()
    viewer = opened(page, f"{url}/frames?run=1&show=1&length=13")
    page.get_by_role("button", name="Loop", exact=True).click()
    page.wait_for_url(re.compile("mode=loop"))
    viewer_ready(page)
    for is_paused in True, False:
        page.get_by_role("button", name="Wipe", exact=True).click()
        page.keyboard.press("Space")
        assert viewer.evaluate("root => root.viewer.loop.isPaused") is is_paused
    page.get_by_role("button", name="Wipe", exact=True).click()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    page.wait_for_url(re.compile("layout=flip"))


def test_a_loop_without_pictures_does_not_claim_to_play(url, new_page):  # noqa: F811
    page = new_page()
    page.route(re.compile("until="), lambda route: route.fulfill(status=404, body="It is gone."))
    opened(page, f"{url}/frames?run=1&show=1&mode=loop&length=13")
    expect(page.locator(".legend")).to_contain_text("The loop cannot play")


def test_a_loop_says_when_the_rate_is_not_kept(url, new_page):  # noqa: F811
    page = new_page()
    viewer = opened(page, f"{url}/frames?run=1&show=1&mode=loop&length=13")
    viewer.evaluate("root => root.viewer.player.setSpeed(40)")  # 1000 fps
    expect(page.locator(".legend")).to_contain_text(re.compile(r"only \d+ of 1000 fps"))
    assert set(np.diff(recorded(viewer, "v.loop.number", 14)) % 13) == {1}


@pytest.mark.slow
def test_a_loop_that_outgrows_its_memory_keeps_only_what_is_in_view(url, new_page):  # noqa: F811
    page = new_page()
    viewer = opened(page, f"{url}/frames?run=1&show=1&{ZOOMED}")
    held = """root => [...root.viewer.loop.reel.films.values()].flatMap((film) => film.bitmaps)
        .reduce((sum, bitmap) => sum + 4 * bitmap.width * bitmap.height, 0)"""
    whole = 2 * CLIP[..., 0].size * 4
    viewer.evaluate("(root, most) => (root.viewer.loop.reel.maxBytes = most)", whole // 3)
    page.keyboard.press("p")
    expect(page.locator(".position")).to_contain_text("loop 0 to 24")
    viewer_ready(page)
    page.keyboard.press("Space")
    assert 0 < viewer.evaluate(held) <= whole // 3
    assert_shows(viewer, 1, REPEATED[viewer.evaluate("root => root.viewer.loop.number")])
    page.keyboard.press("f")
    expect(page.locator(".legend")).to_contain_text("coarser than the screen")
    assert 0 < viewer_ready(page).evaluate(held) <= whole // 3


def shown_slice(viewer, index, rows, columns):
    """The middle of each cell of a slice, as it is on the screen."""
    found = viewer.evaluate(
        "({ viewer: { slices } }, at) => ({ png: slices.canvas.toDataURL(), ...slices.plots[at] })",
        index,
    )
    assert (found["h"] % rows, found["w"] % columns) == (0, 0)
    canvas = decode_image(base64.b64decode(found["png"].partition(",")[2]))
    down = found["y"] + ((np.arange(rows) + 0.5) * found["h"] / rows).astype(int)
    across = found["x"] + ((np.arange(columns) + 0.5) * found["w"] / columns).astype(int)
    return canvas[down][:, across]


def test_a_slice_follows_the_line_by_mouse_keys_and_address(url, new_page):  # noqa: F811
    page = new_page()
    opened(page, f"{url}/frames?run=1&show=1")
    page.get_by_role("button", name="Slice").click()
    viewer = viewer_ready(page)
    box = page.locator(".pictures canvas").bounding_box()
    stage = viewer.evaluate(
        "({ viewer: { stage } }) => ({ ...stage.origin, top: stage.label, scale: stage.scale })"
    )
    corner = np.array([box["x"] + stage["x"], box["y"] + stage["top"] + stage["y"]])
    page.mouse.move(*corner + stage["scale"] * np.array([10.5, 8.5]))
    page.mouse.down()
    page.mouse.move(*corner + stage["scale"] * np.array([60.5, 9.5]))  # nearly level is level
    page.mouse.up()
    page.wait_for_url(re.compile("line=10-8-60-8"))
    assert np.array_equal(shown_slice(viewer_ready(page), 0, 25, 51), CLIP[:, 8, 10:61])
    assert np.array_equal(shown_slice(viewer, 1, 25, 51), REPEATED[:, 8, 10:61])

    for key in ("Shift+ArrowDown", "Shift+ArrowRight"):
        page.keyboard.press(key)
    page.wait_for_url(re.compile("line=11-9-61-9"))
    viewer_ready(page)
    assert np.array_equal(decode_image(downloaded(page, "Save pane")), CLIP[1])  # it was dragged on
    page.locator(".slices canvas").click(position={"x": 100, "y": 100})
    assert np.array_equal(decode_image(downloaded(page, "Save pane")), CLIP[:, 9, 11:62])
    assert decode_image(downloaded(page, "Save figure")).shape[1] > 2000

    other = new_page()
    again = opened(other, page.url.replace("11-9-61-9", "40-50-40-10"))
    assert np.array_equal(shown_slice(again, 1, 25, 41), REPEATED[:, 50:9:-1, 40])
    for _ in range(6):
        other.keyboard.press(".")
    other.wait_for_url(re.compile(r"line=\d+-30-\d+-30"))
    assert query_of(other)["mode"] == "slice"


def test_a_slice_of_the_error_and_bad_requests(url):
    def get(path, query):
        return httpx.get(f"{url}/api/{path}?{query}")

    def waited(path, query):
        while (reply := get(path, query)).status_code == 202:
            pass
        return reply

    error = decode_image(waited("slice/1/1/error.png", "first=4&last=12&line=3-5-33-45").content)
    steps = np.arange(51)
    xs, ys = 3 + (steps * 6 + 5) // 10, 5 + (steps * 8 + 5) // 10  # a 3-4-5 triangle
    assert np.array_equal(error[..., 0], np.abs(CLIP - REPEATED.astype(int)).max(3)[4:13, ys, xs])
    for query, cause in {
        "first=0&last=4&line=0-0-96-0": "leaves the frame, which is 96x64",
        "first=0&last=4&line=left": "X-Y-X-Y",
        "first=0&last=9999&line=0-0-9-0": "from 1 to 200 frames",
        "first=20&last=30&line=0-0-9-0": "has no frame 25",
    }.items():
        reply = waited("slice/1/1/picture.png", query)
        assert reply.status_code == 404
        assert cause in reply.text


def test_the_inputs_shown_are_the_compressed_ones(url, new_page):  # noqa: F811
    page = new_page()
    viewer = opened(page, f"{url}/frames?run=2&{ZOOMED}")
    repeated = decode_image(downloaded(page, "Save pane"))  # a copy of the input that it had
    assert np.abs(repeated - CLIP[0].astype(int)).mean() > 2
    page.get_by_label("View", exact=True).select_option("inputs")
    assert_shows(viewer_ready(page), 0, repeated)
    assert_shows(viewer, 1, CLIP[1])
    expect(page.locator(".label").first).to_contain_text("decoded from h264:45")
    page.keyboard.press("p")
    expect(page.locator(".legend")).to_contain_text("states no frame rate, so 25 fps is assumed")
