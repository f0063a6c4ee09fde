"""What the Evaluate page asks for and says. Its script runs here, without a browser."""

import base64
import inspect
import re
from dataclasses import MISSING, fields, replace
from html import unescape

import cv2
import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from anvil.messages import as_fields, option
from evaluation import evaluate
from evaluation.records.request import Request
from evaluation.runs.plan import normalised
from evaluation.ui import blocks, previews, services
from evaluation.workspace.records import Plan, RunRecord, Setup
from tests import benchmark_trees
from tests.helpers import ROOT, pan, write_frames, write_video


class Page:
    def __init__(self, monkeypatch):
        self.html, self.started = {}, []
        monkeypatch.setattr(blocks, "mount", lambda _, key, data: self.html.update({key: data}))
        monkeypatch.setattr(services, "start_run", self.started.append)
        self.app = AppTest.from_file(str(ROOT / "pages/evaluate.py"), default_timeout=120)

    def draw(self, **values):
        for key, value in values.items():
            self.app.session_state[key] = value
        self.html.clear()
        assert not self.app.run().exception
        return self

    def on(self, path, **values):
        return self.draw(footage_kind="Path on this machine", footage_paths=str(path), **values)

    def press(self, label):
        button = next(button for button in self.app.button if button.label == label)
        assert not button.disabled, {key: self.says(key) for key in self.html if "error" in key}
        button.click()
        return self.draw()

    def asks(self):
        return self.press("Start").started[-1]

    def says(self, key):
        html = self.html.get(key, {}).get("html", "")
        return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


@pytest.fixture
def page(monkeypatch):
    return Page(monkeypatch)


@pytest.fixture
def long(tmp_path):
    return write_video(tmp_path / "long.mkv", pan(9, (48, 32)) * 45)


def store(workspace, request, **facts):
    run = workspace.add_run(Plan(request, Setup({}, {}), [], []), {})
    workspace.jobs.save(replace(run, state="done", **facts))


def test_every_field_comes_back_and_nothing_is_run(page, workspace, tmp_path):
    (code := tmp_path / "mine.py").write_text("open(__file__ + '.ran', 'w')")
    footage = benchmark_trees.x4k(tmp_path / "set", ["slow/a"])
    request = Request(
        sources=[str(footage), "sample/bikes"],
        methods=["rife", f"{code}:Net", "blend", str(tmp_path / "a b.onnx"), "anvil-s:centre"],
        precisions=["int8", "int8:rife-keep-3", "fp32"],
        devices=["cpu", "htp-sim"],
        metrics=["ssim", f"{code}:edge", "psnr"],
        weights=["starter", f"rife={tmp_path}/a,b.pkl", f"Net={tmp_path}/net.pt"],
        calibrate="synthetic",
        limit=7,
        crop=(16, 16),
        yuv_size=(352, 288),
        imports=[f"theirs={tmp_path}/out.mp4", f"others={tmp_path}/it's.mp4"],
        offset=-1,
        soc="SM7475",
        factor=8,
        resize=(24, 18),
        crop_at=(2, 0),
        benchmark="x4k",
        compress=["none", "h264:35"],
        tools=[f'touch=touch "{code}.ran" {{first}} {{last}} {{output}}'],
        tools_folder=str(tmp_path),
        overlays=["logo", "ticker"],
        until="settled",
        margin=0.0025,
    )
    for field in fields(Request):  # a new field must be added above
        usual = field.default if field.default_factory is MISSING else field.default_factory()
        assert getattr(request, field.name) != usual, field.name
    assert normalised(request) == request
    store(workspace, request)
    page.draw().press("Load")
    assert page.says("not_loaded") == ""
    assert page.asks() == request
    assert not (tmp_path / "mine.py.ran").exists()

    # And nothing of it stays behind when a plainer run is loaded.
    for plain in (
        Request(["sample/bikes"]),
        Request(["sample"], ["blend"], metrics=["psnr", "ssim", "lpips"], weights=["auto"]),
        Request(["sample"], ["anvil-s"], [], ["htp-sim"], ["lpips", "ssim", "psnr"], limit=1),
        Request(["sample"], ["anvil-s"], ["fp16"], ["cuda"]),
    ):
        store(workspace, plain)
        assert page.draw().press("Load").asks() == plain


def test_what_cannot_be_loaded_is_named(page, workspace, clip):
    gone = workspace.folder / "uploads" / ("0a" * 8) / "1" / "holiday.mp4"
    methods, weights = ["blend", "<object 1a2b>:Net"], ["Net=/net.pt"]
    store(workspace, Request([str(gone), str(clip)], methods, weights=weights))
    page.draw().press("Load")
    assert "Net is left out, because it was a Python object" in page.says("not_loaded")
    assert "holiday.mp4 is left out, because that upload was removed" in page.says("not_loaded")
    assert page.asks() == Request([str(clip)], ["blend"])

    store(workspace, Request(["sample"], tools=["x=touch {output}"]), is_unpacked=True)
    page.draw().press("Load")
    assert "Run 2 came from a pack" in page.says("not_loaded")
    assert page.asks() == Request([str(clip)], ["blend"])

    store(workspace, Request([str(clip)], tools=["x=sh -c 'a\nb' {first} {last} {output}"]))
    assert "as the run had them: tools." in page.draw().press("Load").says("not_loaded")


def test_a_large_dataset_settles_until_the_user_chooses_otherwise(page, clip, long):
    def extent():
        request = page.asks()
        return request.until, request.limit

    page.on(clip)
    assert extent() == (None, 10)
    page.on(long)
    assert "ranking in PSNR is settled to within 0.1 dB, on at most 202" in page.says("outlook")
    assert extent() == ("settled", None)
    page.draw(limit=50)
    assert "on 50 triplets. The footage has 202" in page.says("outlook")
    assert extent() == (None, 50)
    page.draw(limit=None, methods=["blend"])
    assert extent() == (None, 10)
    page.draw(methods=["blend", "repeat"], metrics=["ssim", "psnr"])
    assert extent() == (None, 10)

    page.app.toggle(key="until").set_value(True)
    assert "Say with “Margin” how small" in page.draw().says("extent_error")
    assert page.draw(margin=0.002).asks().margin == 0.002
    page.app.toggle(key="until").set_value(False)
    page.draw(metrics=["psnr"])
    assert extent() == (None, 10)
    assert page.asks().margin is None


def test_a_settled_row_and_the_expected_time(page, workspace, long):
    assert "Expect" not in page.on(long, methods=["blend", "repeat"]).says("outlook")
    evaluate(long, methods="blend,repeat", metrics="psnr", until="settled", margin=50)
    assert "for the first round" in page.draw(metrics=["psnr"]).says("outlook")
    assert "settled after 64 of 404 scores" in page.says("run_1")
    assert page.says("run_1").endswith("blend, repeat")
    assert "Resume to score the rest" in [button.label for button in page.app.button]

    run = replace(workspace.jobs.get(RunRecord), state="running")
    run.setup.has_settled = False
    with workspace.jobs.claim(run):
        workspace.jobs.save(run)
        assert "64 scores so far, until the ranking is settled" in page.draw().says("run_1")
        assert "<progress" not in page.html["run_1"]["html"]


@pytest.mark.parametrize(("crop", "left", "top"), [("20x16", 14, 8), ("20x16+3+5", 3, 5)])
def test_the_preview_is_resized_and_cropped(page, clip, crop, left, top, monkeypatch):
    monkeypatch.setattr(previews, "data_uri", lambda image: base64.b64encode(image).decode())
    monkeypatch.setattr(previews, "thumbnail", np.ascontiguousarray)
    assert "20×16 · 3 triplets" in page.on(clip, resize="48x32", crop=crop).says("previews")
    shown = unescape(re.search('src="(.*?)"', page.html["previews"]["html"])[1])
    shrunk = cv2.resize(pan()[1], (48, 32), interpolation=cv2.INTER_AREA)
    assert base64.b64decode(shown) == shrunk[top : top + 16, left : left + 20].tobytes()


def test_a_large_folder_is_read_once(page, tmp_path, monkeypatch):
    (folder := tmp_path / "set").mkdir()
    for number in range(13):
        write_frames(folder / str(number), pan(3, (32, 32)))
    scans, find = [], previews.find_sources
    monkeypatch.setattr(previews, "find_sources", lambda *asked: scans.append(1) or find(*asked))
    assert "on 13 triplets" in page.on(folder).says("outlook")
    write_frames(folder / "late", pan(3, (32, 32)))
    assert "24×24" in page.draw(methods=["blend"], crop="24x24").says("previews")
    assert len(scans) == 1
    assert "on 14 triplets" in page.press("Read again").says("outlook")


def test_messages_call_each_option_by_its_label(page, clip):
    app = page.on(clip, until=True, until_is_chosen=True, device="htp-sim").app
    kinds = "text_input", "text_area", "number_input", "selectbox", "multiselect", "toggle"
    labels = {w.label.partition(",")[0] for kind in (*kinds, "button_group") for w in app.get(kind)}
    names = re.findall(r'\("([a-z-]+)", ', inspect.getsource(Request.command))
    assert len(names) > 15
    assert {as_fields(option(name), blocks.FIELDS).strip("“”") for name in names} <= labels
