"""The blind test in a real browser. The votes are a script's, not a person's."""

import base64
import re

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from anvil.images import decode_image
from evaluation import Run, evaluate
from evaluation.frames.remake import Frames
from evaluation.preferences.loops import Loops
from evaluation.preferences.sitting import begin_sitting
from evaluation.workspace import Workspace
from tests.browser import running_app
from tests.evaluation.ui.test_app import browser, new_page, query_of  # noqa: F401
from tests.helpers import HOSTILE, numbered, write_video, write_y4m

NAMES = re.compile("blend|secret|psnr", re.IGNORECASE)
_WATCH = """(canvases) => new Promise((resolve) => {
    const seen = [];
    const look = (now) => {
        const pictures = canvases.map((canvas) => canvas.toDataURL().split(",")[1]);
        if (pictures[0] !== seen.at(-1)?.pictures[0] || pictures[1] !== seen.at(-1)?.pictures[1]) {
            seen.push({ now, pictures });
        }
        if (seen.length < 22) requestAnimationFrame(look);
        else resolve(seen.slice(1));
    };
    requestAnimationFrame(look);
})"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, footage = tmp_path_factory.mktemp("blind"), numbered(21)
    clip = write_y4m(folder / "pan.y4m", footage)
    clip.write_bytes(clip.read_bytes().replace(b" F25:1 ", b" F10:1 ", 1))  # for a busy machine
    tool = write_video(folder / "made.mkv", [frame ^ 1 for frame in footage[1::2]])
    choices = {"methods": "blend,mv-blend", "candidates": {"secret": tool}, "metrics": "psnr"}
    evaluate(clip, **choices, workspace=folder / "home")
    with running_app(folder / "home", ANVIL_EVAL_DEBUG="1") as address:
        yield address, Workspace(folder / "home")


def votes_of(workspace, viewer):
    return [vote for vote in workspace.votes.of_run(1) if vote.viewer == viewer]


def playing(page):
    expect(page.locator('.blocks[data-waiting="3"]')).to_be_visible()
    expect(page.get_by_role("button", name="Left")).to_be_enabled()


def test_a_viewer_votes_blind_and_sees_results_only_on_asking(served, new_page):  # noqa: F811
    (url, workspace), page, traffic = served, new_page(), []

    def note_reply(reply):
        if "/api/blind/" in reply.url:
            is_json = "json" in reply.headers.get("content-type", "")
            traffic.extend([reply.url, str(reply.headers), reply.text() if is_json else ""])

    page.on(
        "websocket", lambda socket: socket.on("framereceived", lambda m: traffic.append(str(m)))
    )
    page.on("response", note_reply)
    page.goto(f"{url}/blind?run=1&method=blend")
    page.get_by_label("Your name").fill(HOSTILE)
    page.get_by_label("Your name").press("Enter")
    assert NAMES.search("".join(traffic))  # so the test would notice them
    page.get_by_role("button", name="Start voting").click()
    playing(page)
    expect(page.get_by_label("Your name")).to_have_count(0)
    traffic.clear()
    page.reload()
    playing(page)

    page.keyboard.down("ArrowLeft")
    page.keyboard.press("ArrowRight")  # too soon for the next pair
    expect(page.locator("h3")).to_contain_text("1 vote")
    playing(page)
    page.keyboard.down("ArrowLeft")  # a key that is held repeats
    page.keyboard.up("ArrowLeft")
    (slip,) = votes_of(workspace, HOSTILE)
    assert slip.choice == "left"
    assert slip.seconds >= max(0.7, (slip.trial.scene.length - 1) / 10)  # scenes differ in length

    page.reload()
    playing(page)
    page.keyboard.press("Backspace")
    expect(page.locator("h3")).to_contain_text("0 votes")
    expect(page.get_by_role("button", name="Left")).to_be_enabled()
    seen = page.locator("canvas").evaluate_all(_WATCH)
    page.keyboard.press("ArrowDown")
    expect(page.locator("h3")).to_contain_text("1 vote")
    (vote,) = votes_of(workspace, HOSTILE)
    assert (vote.trial, vote.choice) == (slip.trial, "same")

    # Both sides showed their candidate's very pixels, in step, in order, and ten times a second.
    trial, loops = vote.trial, Loops(Frames(workspace), 1, [1, 2, 3])
    strips = [decode_image(loops.get(trial.scene, id)[1]) for id in (trial.left, trial.right)]
    expected = np.stack([np.split(strip, trial.scene.length) for strip in strips], axis=1)
    places = []
    for moment in seen:
        shown = [decode_image(base64.b64decode(text)) for text in moment["pictures"]]
        (place,) = np.flatnonzero((expected == shown).all(axis=(1, 2, 3, 4)))
        places.append(place)
    assert set(np.diff(places) % trial.scene.length) == {1}
    assert np.median(np.diff([moment["now"] for moment in seen])) == pytest.approx(100, abs=17)
    assert page.locator("canvas").first.bounding_box()["width"] % 96 == 0

    source = page.content() + "".join(
        page.locator(".blocks").evaluate_all("all => all.map(e => e.innerHTML)")
    )
    assert set(query_of(page)) == {"run", "sitting"}
    assert sum(".png" in text for text in traffic) >= 6
    assert not NAMES.search("".join([*traffic, source, page.url, page.title()]))

    page.get_by_role("link", name="Stop", exact=True).click()
    expect(page.get_by_role("button", name="Start voting")).to_be_visible()
    expect(page.locator(".verdict")).to_have_count(0)
    page.get_by_text("Show the results of").click()
    expect(page.locator(".verdict")).to_contain_text("is still open")
    expect(page.get_by_role("cell", name=HOSTILE)).to_be_visible()
    assert HOSTILE in list(Run(1, workspace.folder).level("votes")["viewer"])


@pytest.mark.slow
def test_voting_goes_on_after_a_restart_until_nothing_is_left(workspace, clip, new_page):  # noqa: F811
    def vote(count):
        expect(page.get_by_role("button", name="Left")).to_be_enabled()
        page.keyboard.press("ArrowLeft")
        expect(page.locator("h3")).to_contain_text(f"{count} vote")

    evaluate(clip, methods="repeat,blend", metrics="psnr")
    token, page = begin_sitting(Frames(workspace), 1, "script", [1, 2]), new_page()
    for count in 1, 2:
        with running_app(workspace.folder) as url:
            page.goto(f"{url}/blind?sitting={token}")
            vote(count)
            if count == 2:
                expect(
                    page.get_by_role("status").filter(has_text="Nothing is left")
                ).to_be_visible()
    assert list(Run(1).level("votes")["repeat"]) == [False, True]


def test_the_routes_take_only_a_sittings_own_pairs(served):
    url, workspace = served
    token = begin_sitting(Frames(workspace), 1, "script", [1, 2])
    base = f"{url}/api/blind/{token}"
    pair = httpx.post(f"{base}/next", json={}, timeout=60).json()["pair"]
    for address, message, status in [
        (f"{url}/api/blind/{'0' * 32}", {"id": pair["id"], "choice": "left"}, 404),
        (base, {"id": "0" * 32, "choice": "left"}, 404),
        (base, {"id": pair["id"], "choice": "both"}, 400),
        (base, {"id": pair["id"], "choice": "left", "seconds": -1}, 400),
    ]:
        reply = httpx.post(f"{address}/vote", json=message)
        assert (reply.status_code, reply.text) == (status, "")
    assert votes_of(workspace, "script") == []
