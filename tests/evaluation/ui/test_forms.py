"""The forms do what the click said. All tests share one app, in a real browser."""

import os
import re
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from anvil.errors import AnvilError
from evaluation import evaluate
from evaluation.candidates.weights import named_path
from evaluation.conversion.records import Choices, Conversion
from evaluation.profiling.plan import plan_latency_test
from evaluation.profiling.records import LatencyRequest, LatencyTest
from evaluation.records.request import Request, parse_size
from evaluation.sources.locations import location, set_location
from evaluation.uploads import by_name
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord
from evaluation.workspace.studies import Findings, Plot, StudyRecord, Table
from tests import benchmark_trees
from tests.browser import running_app, settle
from tests.evaluation.ui.test_app import (
    browser,  # noqa: F401 (fixtures)
    choose,
    new_page,  # noqa: F401 (fixtures)
)
from tests.helpers import HOSTILE, pan, wait_until, write_video, write_y4m

AUDIT = "devices?network=anvil-s&size=64x48"
LATENCY = f"{AUDIT}&part=latency"


def add_ended(workspace, job):
    workspace.jobs.add(job).state = "cancelled"
    workspace.jobs.save(job)
    return job


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The workspace has number 1 of each kind of job. Its name needs escaping in HTML."""
    folder = tmp_path_factory.mktemp("forms")
    clip, home = write_video(folder / "pan.mkv", pan()), folder / "Tom's  work & play"
    evaluate(clip, methods="blend", metrics="psnr", workspace=home)
    workspace = Workspace(home)
    add_ended(workspace, Conversion(str(clip), Choices()))
    study = StudyRecord("prealign", Request([str(clip)]), 0.1)
    row = {"method": "mv-blend", "step": "plus Gaussian (paper)", "prepare_ms": 12.34}
    row |= {"psnr": 31.2, "change_db": 0.123, "low": -0.12, "high": 0.34, "triplets": 18}
    row |= {"weights": "starter", "run": 1, "candidate": 1}
    wide = row | {"weights": "a-checkpoint-of-my-own-2.safetensors (0123abcd)"}
    tables = [Table("Steps", [one], Plot("change_db", "Change", "step")) for one in (row, wide)]
    study.findings = Findings(["Invented."], tables)
    add_ended(workspace, study)
    timed = LatencyRequest("latency", ["anvil-s"], ["fp32"], ["cpu"], (64, 48), 33.3, [])
    add_ended(workspace, plan_latency_test(timed))
    with running_app(home, ANVIL_EVAL_DEBUG="1") as url:
        yield url, workspace


@pytest.fixture
def home(served, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_HOME", str(served[1].folder))
    return served[1].folder


@pytest.fixture
def visit(served, new_page):  # noqa: F811
    def open_page(address):
        page = new_page(height=1100)
        page.goto(f"{served[0]}/{address}")
        return page

    return open_page


def enter(page, label, text):
    field = page.get_by_role("textbox", name=label, exact=True)
    field.fill(str(text))
    field.blur()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def go_to(page, title):
    page.get_by_role("link", name=title, exact=True).click()
    expect(page.locator("nav a[aria-current]")).to_have_text(title)
    settle(page)


def choose_path(page, path, label="Paths"):
    page.get_by_role("radio", name="Path on this machine").click()
    enter(page, label, path)


def clear(page, label):
    field = page.get_by_test_id("stMultiSelect").filter(has_text=label)
    field.get_by_role("button", name="Clear all").click()


def stop(workspace, job):
    workspace.jobs.cancel(job)
    wait_until(lambda: not workspace.jobs.get(type(job), job.id).is_active)


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("watch?video=", "video 99"),
        ("studies?result=", "the prealign study's result 99"),
        (f"{LATENCY}&measurement=", "latency test 99"),
    ],
)
@pytest.mark.slow
def test_a_link_to_what_is_gone_says_so_and_shows_no_other(visit, address, words):
    page = visit(f"{address}99")
    error = page.locator(".message.error")
    expect(error).to_contain_text(f"This link is to {words}, which is not here")
    settle(page)
    if address.startswith("watch"):
        expect(page.locator(".run a")).to_have_count(page.locator(".run").count())
        page.get_by_role("link", name="Video 1:").click()
    else:
        expect(page.locator(".run")).to_have_count(0)
        page.get_by_role("combobox", name="Result").click()
        page.get_by_role("option", name=re.compile("^1: ")).click()
    expect(error).to_have_count(0)
    expect(page.locator(".run").first).to_contain_text(" 1: ")
    if address.startswith("studies"):  # one study's result is not asked of the next
        page.get_by_role("radio", name="Codec").click()
        expect(page.get_by_text("vectors of an ordinary stream")).to_be_visible()
        settle(page)
        expect(error).to_have_count(0)


def test_start_waits_for_every_dataset_and_each_edit_of_a_mirror_counts(visit, tmp_path):
    page, label = visit("evaluate"), "Take Vimeo90K from"
    expect(button(page, "Start")).to_be_enabled()
    page.get_by_role("combobox", name="Datasets").fill("vimeo90k")
    page.get_by_role("option", name="vimeo90k").click()
    page.keyboard.press("Escape")
    expect(page.get_by_text("Vimeo90K is not on this machine yet")).to_be_visible()
    expect(button(page, "Start")).to_be_disabled()

    first, field = location("vimeo90k"), page.get_by_role("textbox", name=label)
    for number in range(4):  # nothing is fetched before Download is pressed
        mirror = f"https://mirror{number}.invalid"
        enter(page, label, mirror)
        wait_until(lambda mirror=mirror: location("vimeo90k") == mirror, 20)
        settle(page)
    enter(page, label, f'"{tmp_path / "absent"}"')
    expect(page.get_by_text("absent: no such file or folder")).to_be_visible()
    enter(page, label, "")
    expect(field).to_have_value(first)
    set_location("vimeo90k", mirror)  # as a command would
    page.get_by_text("I accept these terms").click()
    expect(field).to_have_value(mirror)
    set_location("vimeo90k", "default")


@pytest.mark.parametrize(
    ("address", "name", "kind"),
    [
        ("evaluate", "Start", RunRecord),
        ("watch?video=99", "Start", Conversion),
        ("studies?study=codec", "Start the study", StudyRecord),
        (LATENCY, "Measure", LatencyTest),
        (AUDIT, "Profile on this CPU", LatencyTest),
    ],
)
@pytest.mark.slow
def test_a_double_click_starts_once(visit, workspace, clip, address, name, kind):
    page, before = visit(address), len(workspace.jobs.all(kind))
    if kind is RunRecord:
        choose_path(page, clip)
        expect(page.locator(".gallery")).to_contain_text("96×64")
    elif kind is Conversion:
        page.get_by_text("Raise a video's frame rate").click()
        choose_path(page, clip, "Path")
    elif kind is StudyRecord:
        enter(page, "Footage", clip)
    expect(button(page, name)).to_be_enabled()
    settle(page)
    # A click that comes as the first job is stored is the one that could start a second.
    again = button(page, name).element_handle()
    again.dblclick(delay=40)
    wait_until(lambda: len(workspace.jobs.all(kind)) > before)
    again.evaluate("button => button.click()")
    # Once its worker reports, the page has had the time to take every click.
    wait_until(lambda: workspace.jobs.get(kind).revision)
    settle(page)
    stop(workspace, workspace.jobs.get(kind))
    assert len(workspace.jobs.all(kind)) == before + 1


def test_a_dialog_keeps_its_text_when_another_job_ends(visit, workspace, clip):
    run = workspace.run(evaluate(clip, methods="blend", metrics="psnr").id)
    with workspace.jobs.claim(run):
        workspace.jobs.save(replace(run, state="running"))
        page = visit("evaluate")
        row = page.locator(f".st-key-row_run_{run.id}")
        page.locator(".st-key-row_run_1").get_by_role("button", name="Name").click()
        page.get_by_label("The name of run 1").fill("half a na")
        workspace.jobs.save(run)
    expect(row.locator(".state")).to_have_text("done")
    settle(page)
    expect(page.get_by_label("The name of run 1")).to_have_value("half a na")
    button(page, "Close").click()
    expect(row.get_by_role("button", name="Repeat")).to_be_visible()


def test_a_late_reply_for_the_page_that_was_left_adds_no_step_back(served, new_page):  # noqa: F811
    def relay(socket):
        def pass_on(message):
            if is_late:
                late.append(partial(socket.send, message))
            else:
                socket.send(message)

        socket.connect_to_server().on_message(pass_on)

    page, late, is_late = new_page(), [], False
    page.route_web_socket("**/_stcore/stream", relay)
    page.goto(f"{served[0]}/evaluate")
    expect(page.get_by_role("radio", name="Upload")).to_be_visible()
    settle(page)
    steps, is_late = page.evaluate("history.length"), True
    page.get_by_role("radio", name="Upload").click()
    while not late:
        page.wait_for_timeout(50)
    page.get_by_role("link", name="Watch", exact=True).click()
    while late:
        late.pop(0)()
    is_late = False
    expect(page.locator("nav a[aria-current]")).to_have_text("Watch")
    settle(page)
    assert urlsplit(page.url).path == "/watch"
    assert page.evaluate("history.length") == steps + 1


def test_forms_keep_their_values_on_back_and_start_nothing(visit, workspace, clip):
    def jobs():
        kinds = RunRecord, Conversion, StudyRecord, LatencyTest
        return [len(workspace.jobs.all(kind)) for kind in kinds]

    def value(label, role="textbox"):
        return page.get_by_role(role, name=label, exact=True)

    page, before = visit("evaluate"), jobs()
    page.get_by_role("radio", name="Upload").click()
    expect(page.locator("input[type=file]")).to_have_count(2)
    page.locator("input[type=file]").first.set_input_files(clip)
    expect(page.locator(".gallery")).to_contain_text("96×64")
    settle(page)
    choose(page, "Metrics", "vmaf")
    page.get_by_text("Resize, crop, factor").click()
    enter(page, "Crop", "720p")
    value("Triplets per sequence", "spinbutton").fill("2")
    page.keyboard.press("Enter")
    expect(page.get_by_text("2 triplets.")).to_be_visible()

    go_to(page, "Watch")
    page.get_by_text("Raise a video's frame rate").click()
    choose_path(page, HOSTILE, "Path")
    choose(page, "Method", "blend")
    settle(page)
    value("Weights", "combobox").fill("rife=mine.pkl")
    page.get_by_role("option", name="rife=mine.pkl").click()
    settle(page)
    go_to(page, "Studies")
    page.get_by_text("Run it again").click()
    enter(page, "Footage", clip)
    enter(page, "Methods", "mv-blend")
    settle(page)
    page.evaluate(
        """to => {
            History.prototype.pushState.call(history, {}, '', to);
            dispatchEvent(new PopStateEvent('popstate'));
        }""",
        LATENCY,
    )
    value("Sustain (minutes)", "spinbutton").fill("7")
    page.keyboard.press("Enter")
    settle(page)
    go_to(page, "Sequences")

    page.go_back()
    expect(value("Sustain (minutes)", "spinbutton")).to_have_value("7")
    expect(value("Frame size")).to_have_value("64x48")
    page.go_back()
    page.get_by_text("Run it again").click()
    expect(value("Footage")).to_have_value(str(clip))
    expect(value("Methods")).to_have_value("mv-blend")
    page.go_back()
    page.get_by_text("Raise a video's frame rate").click()
    expect(value("Path")).to_have_value(HOSTILE)
    expect(value("Method", "combobox")).to_have_value("blend")
    expect(value("Weights", "combobox")).to_have_value("rife=mine.pkl")
    page.go_back()
    expect(value("Crop")).to_have_value("720p")  # and so its expander is open
    expect(page.get_by_test_id("stMultiSelect").last).to_contain_text("vmaf")
    expect(page.get_by_text("Still chosen: pan.mkv")).to_be_visible()
    expect(page.get_by_text("2 triplets.")).to_be_visible()
    button(page, "Clear").click()
    expect(button(page, "Start")).to_be_disabled()
    assert jobs() == before


def test_a_quoted_path_after_a_name_and_a_named_size_reach_the_run(visit, workspace, clip):
    frames = [frame ^ (index % 2) for index, frame in enumerate(pan(7))]
    result = write_video(clip.with_name("it's mine.mkv"), frames)
    page, before = visit("evaluate"), workspace.run().id
    choose_path(page, f"'{clip}'")
    clear(page, "Methods")
    page.get_by_text("Resize, crop, factor").click()
    enter(page, "Size of raw .yuv", "1080p")
    page.get_by_text("Score another tool's result").click()
    enter(page, "Results, as NAME=PATH", f'mine = "{result}"')
    settle(page)
    button(page, "Start").click()
    wait_until(lambda: workspace.run().id > before)
    request = workspace.run().request
    stop(workspace, workspace.run())
    assert (request.imports, request.yuv_size) == ([f"mine={result}"], (1920, 1080))


def test_a_program_runs_only_once_start_is_pressed(visit, workspace, clip):
    script, ran = clip.with_name("my tool.sh"), clip.with_name("ran")
    script.write_text(f'touch "{ran}"; cp "$1" "$3"')
    page, before = visit("evaluate"), workspace.run().id
    choose_path(page, clip)
    clear(page, "Methods")
    page.get_by_text("Run a program as a method").click()
    enter(page, "Tools, as NAME=COMMAND", f'mine=sh "{script}" {{first}} {{last}} {{output}}')
    settle(page)
    assert not ran.exists()
    button(page, "Start").click()
    wait_until(lambda: workspace.run().id > before and not workspace.run().is_active)
    assert (workspace.run().problems, workspace.run().progress.done) == ([], 3)


@pytest.mark.parametrize("typed", ['"/a b/c"', "'/a b/c'", " “/a b/c” ", " /a b/c"])
def test_quotes_are_no_part_of_a_named_path(typed):
    assert named_path(f"rife={typed}", "weights", "METHOD") == ("rife", "/a b/c")
    assert named_path("rife=/the twins'", "weights", "METHOD") == ("rife", "/the twins'")


def test_sizes_have_names():
    names = "720p", "1080P", " Full HD ", "4K", "cif"
    sizes = (1280, 720), (1920, 1080), (1920, 1080), (3840, 2160), (352, 288)
    assert tuple(map(parse_size, names)) == sizes
    with pytest.raises(AnvilError, match="'2K' is not a size"):
        parse_size("2K")


@pytest.mark.slow
def test_a_cleared_field_is_not_filled_with_the_defaults(visit):
    page = visit("evaluate")
    expect(button(page, "Start")).to_be_enabled()
    clear(page, "Metrics")
    expect(page.get_by_text("Choose at least one metric.")).to_be_visible()
    expect(button(page, "Start")).to_be_disabled()

    go_to(page, "Studies")
    page.get_by_text("Run it again").click()
    enter(page, "Methods", "")
    button(page, "Start the study").click()
    expect(page.get_by_text("Name at least one method")).to_be_visible()

    page = visit(LATENCY)
    clear(page, "Networks")
    expect(page.get_by_text("Choose at least one network.")).to_be_visible()
    page.reload()
    expect(button(page, "Measure")).to_be_disabled()
    choose(page, "Networks", "anvil-s")
    enter(page, "Frame size", "huge")
    expect(page.get_by_text("'huge' is not a size")).to_be_visible()
    enter(page, "Frame size", "1080p")
    expect(button(page, "Measure")).to_be_enabled()
    page.goto(page.url.replace("network=anvil-s", "network=rive"))
    expect(page.get_by_text("Unknown network 'rive'")).to_be_visible()


def test_watch_offers_a_method_only_with_weights(visit):
    def offered():
        page.get_by_role("combobox", name="Method").fill("rife4")
        expect(page.get_by_role("option").first).to_be_visible()
        names = page.get_by_role("option").all_inner_texts()
        page.keyboard.press("Escape")
        return names

    page = visit("watch")
    page.get_by_text("Raise a video's frame rate").click()
    assert "rife4" not in offered()
    page.get_by_role("combobox", name="Weights").fill("rife4=flownet.pkl")
    page.keyboard.press("Enter")
    settle(page)
    assert "rife4" in offered()


def test_an_upload_is_called_by_its_name(visit, workspace, clip):
    files = [
        {"name": name, "mimeType": "video/x-matroska", "buffer": clip.read_bytes()[:cut]}
        for name, cut in (("good.mkv", None), ("bad.mkv", 10))
    ]
    page = visit("evaluate")
    page.get_by_role("radio", name="Upload").click()
    expect(page.locator("input[type=file]")).to_have_count(2)
    page.locator("input[type=file]").first.set_input_files(files)
    expect(page.locator(".message.error")).to_have_text(re.compile("^bad.mkv: "))

    place = workspace.folder / "uploads" / ("0a" * 8) / "1" / "my clip.mp4"
    failed = Conversion(str(place), Choices())
    failed.progress.problems.append(" ".join(f"{place}: frame 3 cannot be decoded.".split()))
    add_ended(workspace, failed)
    go_to(page, "Watch")
    expect(page.locator(".message.error")).to_have_text("my clip.mp4: frame 3 cannot be decoded.")
    workspace.jobs.remove(failed)
    packed = rf"Of C:\a\uploads\{'0a' * 8}\2\a.mp4 and /b/uploads/{'0a' * 8}/1/b.mp4, /c/d.mp4"
    assert by_name(packed, "/home") == "Of a.mp4 and b.mp4, /c/d.mp4"


def test_the_preview_follows_a_file_whose_size_and_date_stay(visit, tmp_path):
    path = write_y4m(tmp_path / "clip.y4m", pan(5))
    page, before = visit("evaluate"), path.stat()
    choose_path(page, path)
    expect(page.locator(".gallery")).to_contain_text("96×64")
    first = page.locator(".gallery img").get_attribute("src")
    write_y4m(path, pan(5, (64, 96), photograph="coffee"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    choose(page, "Weights", "starter")
    expect(page.locator(".gallery")).to_contain_text("64×96")
    assert page.locator(".gallery img").get_attribute("src") != first


_CUT_OFF = """() => {
    const all = root => [...root.querySelectorAll("*")].flatMap(
        node => node.shadowRoot ? [node, ...all(node.shadowRoot)] : [node]);
    return all(document.querySelector('[data-testid="stMain"]'))
        .filter(node => node.checkVisibility() && node.clientWidth > 1)
        .filter(node => getComputedStyle(node).overflowX !== "visible")
        .filter(node => node.scrollWidth > node.clientWidth + 1)
        .map(node => node.value || node.textContent);
}"""


@pytest.mark.parametrize(
    "address", ["evaluate", "watch", "studies", f"{AUDIT}&network=rife", "devices?part=latency"]
)
@pytest.mark.slow
def test_nothing_is_cut_off_at_1280_pixels(visit, address):
    page = visit(address)
    expect(page.locator("nav")).to_be_visible()
    expect(page.get_by_test_id("stExpander").first).to_be_visible()
    settle(page)
    if address == "evaluate":
        for name in ("synthetic/large-rigid-motion", "sample/carphone", "sample/bikes"):
            page.get_by_role("combobox", name="Datasets").fill(name)
            page.get_by_role("option", name=name, exact=True).click()
            page.keyboard.press("Escape")
    for closed in page.locator("details:not([open]) > summary").element_handles():
        closed.click()
    settle(page)
    assert page.evaluate(_CUT_OFF) == []


def test_a_benchmark_is_named_resized_and_cropped_in_the_form(served, visit, tmp_path):
    page, workspace = visit("evaluate"), served[1]
    choose_path(page, benchmark_trees.x4k(tmp_path / "set", ["slow/a", "fast/b"]))
    expect(page.get_by_text("It may be X4K1000FPS")).to_contain_text("“Benchmark: x4k”")
    settle(page)
    choose(page, "Benchmark", "x4k")
    expect(page.get_by_text("14 frames.")).to_be_visible()
    page.get_by_text("Resize, crop, factor").click()
    enter(page, "Resize", "24x18")
    enter(page, "Crop", "12x12+13+0")
    expect(page.get_by_text("reaches outside fast/b, which is 24x18")).to_be_visible()
    enter(page, "Crop", "12x12+12+0")
    expect(page.get_by_text("Shrunk from 32x24 to 24x18.")).to_be_visible()
    settle(page)
    button(page, "Start").click()
    run = wait_until(lambda: next((r for r in workspace.runs() if r.request.benchmark), None))
    workspace.jobs.cancel(run)
    assert run.request.framing == "resized to 24x18, cropped to 12x12+12+0"
    assert run.setup.available == {"x4k": 105}


def test_a_loaded_run_is_started_again_as_it_was(served, visit, clip):
    workspace = served[1]
    options = {"metrics": "ssim,psnr", "until": "settled", "margin": 0.0025, "crop": "48x32+2+4"}
    done = evaluate(clip, methods="repeat,blend", workspace=workspace.folder, **options)
    page = visit("evaluate")
    expect(button(page, "Start")).to_be_enabled()
    settle(page)
    page.locator(f".st-key-row_run_{done.id}").get_by_role("button", name="Load").click()
    expect(page.get_by_text(f"The form has the settings of run {done.id}")).to_be_in_viewport()
    expect(page.get_by_role("textbox", name="Crop", exact=True)).to_have_value("48x32+2+4")
    expect(page.get_by_text("going by earlier runs on this machine")).to_be_visible()
    settle(page)
    button(page, "Start").click()
    wait_until(lambda: workspace.run().id > done.id)
    stop(workspace, workspace.run())
    assert workspace.run().request == workspace.run(done.id).request
