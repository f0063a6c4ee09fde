"""Packing a run, and opening packs, sound and otherwise."""

import io
import json
import random
import shutil
import zipfile
from itertools import product

import numpy as np
import pandas as pd
import pytest

from anvil.errors import AnvilError
from anvil.images import encode_png
from anvil.methods import NETWORKS
from anvil.weights import starter_weights
from evaluation import Run, evaluate
from evaluation.analysis.levels import LEVELS
from evaluation.analysis.results import load_results
from evaluation.frames.remake import Frames
from evaluation.frames.views import offered_intermediates, view_png
from evaluation.metrics.psnr import psnr
from evaluation.packs.manifest import MANIFEST, MARKER
from evaluation.packs.opening import open_pack
from evaluation.packs.writing import write_pack
from evaluation.report.export import FORMATS, export
from evaluation.report.runs import draw_everything
from evaluation.workspace import Workspace
from tests.helpers import HOSTILE, pan, write_frames, write_video

BLACK = encode_png(np.zeros((64, 96, 3), np.uint8))


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """A pack and its scores. The footage, the weights and the workspace behind it are gone."""
    folder = tmp_path_factory.mktemp("private")
    clip = write_video(folder / "pan.mkv", pan())
    made = write_frames(folder / "made", [frame ^ 1 for frame in pan()[1::2]])
    weights = shutil.copy(starter_weights(NETWORKS["anvil-s"]).path, folder / "mine.safetensors")
    run = evaluate(
        clip,
        methods="blend,anvil-s",
        weights=f"anvil-s={weights}",
        candidates={"tool": made},
        metrics="psnr,ssim",
        device="cpu",
        workspace=folder / "home",
    )
    workspace = Workspace(folder / "home")
    workspace.jobs.rename(workspace.run(1), "for review")
    shutil.rmtree(folder / "home" / "frames")  # so that they have to be made again
    assert write_pack(workspace, 1, folder / "pack").frames == 3 * 6
    data = (folder / "pack").read_bytes()
    shutil.rmtree(folder)
    assert str(folder).encode() not in data
    return data, run.frames


def edited(data, change=None, members=None, compression=zipfile.ZIP_STORED):
    """`change` alters the manifest in place. A member that is None is left out."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    if change:
        change(manifest := json.loads(contents[MANIFEST]))
        contents[MANIFEST] = json.dumps(manifest)
    with zipfile.ZipFile(result := io.BytesIO(), "w", compression) as archive:
        for name, content in (contents | (members or {})).items():
            if content is not None:
                archive.writestr(name, content)
    return result.getvalue()


def setting(*path, to):
    def change(manifest):
        for key in path[:-1]:
            manifest = manifest[key]
        manifest[path[-1]] = to

    return change


def renaming_ssim(column, **description):
    def change(manifest):
        manifest["metrics"][1] |= {"column": column, **description}
        manifest["plan"]["setup"]["metrics"] = {"psnr": "psnr", column: column}
        for triplet in manifest["triplets"]:
            for score in triplet["scores"].values():
                score["values"][column] = score["values"].pop("ssim")

    return change


def opened(workspace, data):
    return open_pack(workspace, io.BytesIO(data), "sent.anvilpack", draw_everything)


def without_frames(data):
    names = zipfile.ZipFile(io.BytesIO(data)).namelist()
    return dict.fromkeys(name for name in names if name.startswith("frames/"))


def snapshot(workspace):
    with workspace.database.transaction(writing=False) as connection:
        rows = list(connection.iterdump())
    return rows, sorted(workspace.folder.parent.rglob("*.png")), list(workspace.folder.glob(".*"))


def test_a_pack_opens_whole_without_its_footage_or_weights(sent, workspace, cli, tmp_path, clip):
    evaluate(clip, methods="mv-blend", metrics="psnr")  # so that every id differs
    (tmp_path / "p").write_bytes(sent[0])
    for _ in range(2):
        said = cli("unpack", tmp_path / "p").out
        assert said == "It is run 2: for review · pan.mkv (from a pack)\n"
    cli("clear-cache")
    pd.testing.assert_frame_equal(Run(2).frames.assign(run=1), sent[1])
    assert "measured on another machine" in Run(2).notices[0]

    frames, results = Frames(workspace), load_results(workspace, [2])
    for triplet, hidden in results.triplets["frame"].items():
        for offset, which in enumerate(("first", "truth", "last"), -1):
            assert np.array_equal(frames.image(triplet, which), pan()[hidden + offset])
        for id, candidate in results.candidates.items():
            stored = results.values["psnr"][id][triplet]
            assert psnr(pan()[hidden], frames.image(triplet, id)) == pytest.approx(stored)
            assert view_png(frames, triplet, id, "error")
            assert offered_intermediates(candidate) == []
    assert len(load_results(workspace, [1, 2]).triplets) == 3  # the same pixels are paired
    assert "came from a pack" in cli("resume", 2).err

    assert cli("pack", 2, "-o", tmp_path / "again").status == 0
    for run in (1, 2):
        cli("delete", run, "--yes")
    assert list(workspace.folder.rglob("*.png")) == []
    cli("unpack", tmp_path / "again")
    pd.testing.assert_frame_equal(Run(3).frames.assign(run=1), sent[1])


def test_packing_replaces_nothing_and_says_what_is_missing(clip, cli, tmp_path, workspace):
    evaluate(clip, methods="blend", metrics="psnr")
    pack = tmp_path / "run.anvilpack"
    assert "with every score and 4 frames" in cli("pack", "-o", pack, "--limit", 1).out
    assert "add --overwrite" in cli("pack", "-o", pack).err
    assert "is not overwritten" in cli("pack", "-o", clip, "--overwrite").err
    assert "no single frames" in cli("pack", "-o", pack, "--limit", 0, "--overwrite").out
    clip.unlink()
    outcome = cli("pack", "-o", pack, "--overwrite")
    assert outcome.status == 1
    assert "lacks 6 of 12 frames" in outcome.err

    cli("unpack", pack)
    assert np.array_equal(Frames(workspace).image(4, "truth"), pan()[1])
    with pytest.raises(AnvilError, match="did not hold this picture"):
        Frames(workspace).image(4, "first")
    workspace.jobs.reopen(workspace.run(1))
    assert "still running" in cli("pack", 1, "-o", tmp_path / "other").err


def test_a_run_that_stopped_before_its_first_score_can_be_packed(clip, workspace, tmp_path, cli):
    evaluate(
        clip, methods="blend", metrics="psnr", on_progress=lambda run: workspace.jobs.cancel(run)
    )
    cli("pack", "-o", tmp_path / "p")
    assert cli("unpack", tmp_path / "p").status == 0
    assert workspace.run(2).state == "cancelled"


SCORE = "triplets", 0, "scores", "0"
REFUSED = {
    "empty": (lambda data: b"", "not a pack"),
    "truncated": (lambda data: data[: len(data) // 2], "or a truncated one"),
    "foreign": (lambda data: edited(data, members={MARKER: None}), "a zip archive, but not a pack"),
    "newer": (lambda data: edited(data, members={MARKER: '{"format": 4}'}), "format 4"),
    "no format": (lambda data: edited(data, members={MARKER: "[]"}), "gives no format"),
    "deflated": (lambda data: edited(data, compression=zipfile.ZIP_DEFLATED), "zipped again"),
    "no manifest": (lambda data: edited(data, members={MANIFEST: None}), "lacks run.json"),
    "stray": (lambda data: edited(data, members={"../../x.png": BLACK}), "belongs to nothing"),
    "no image": (lambda data: edited(data, members={"frames/2/1.png": "<html>"}), "not a PNG"),
    "other size": (
        lambda data: edited(data, members={"frames/2/1.png": encode_png(pan(1, (32, 32))[0])}),
        "not a PNG file of 96x64",
    ),
    "other frame": (lambda data: edited(data, members={"frames/2/1.png": BLACK}), "stated PSNR"),
    "other input": (lambda data: edited(data, members={"frames/2/last.png": BLACK}), "not those"),
}
EDITS = {
    "new field": (setting("plan", "candidates", 0, "glow", to=1), "newer release"),
    "column": (setting(*SCORE, "values", "x REAL; --", to=1.0), "does not describe the metric"),
    "text score": (setting(*SCORE, "values", "ssim", to="high"), "valid number"),
    "infinite": (setting(*SCORE, "time_ms", to=float("inf")), "finite"),
    "device": (
        lambda m: m["plan"]["candidates"][1].update(device="abacus", arithmetic="beads"),
        "abacus",
    ),
    "flag": (setting("triplets", 0, "flags", to=["odd"]), "does not fit"),
    "sequence": (setting("triplets", 0, "sequence", to=7), "does not fit"),
    "twice": (setting("triplets", 1, "frame", to=1), "damaged"),
    "endless": (setting("plan", "sequences", 0, "available", to=10**12), "over the limit"),
    "huge": (setting("plan", "sequences", 0, "width", to=10**9), "above the largest size"),
    "date": (setting("created", to=1e30), "damaged"),
    "running": (setting("state", to="running"), "no run that has ended"),
    "name": (setting("name", to="\x1b[2J"), "printable"),
    "factor": (setting("plan", "sequences", 0, "factor", to=1), "a factor that no run can have"),
    "other factor": (setting("plan", "sequences", 0, "factor", to=4), "does not fit"),
    "time": (setting("triplets", 0, "t", to=0.25), "does not fit"),
    "input frame": (lambda m: m["triplets"][0].update(frame=2, t=1.0), "does not fit"),
    "vast score": (setting(*SCORE, "values", "ssim", to=1e308), "does not fit"),
    "failed with a frame": (
        lambda m: m["triplets"][0]["scores"]["0"].update(error="No.", values={}),
        "a score that failed",
    ),
    "metric name": (setting("metrics", 1, "column", to="../x"), "cannot be called"),
    "taken name": (renaming_ssim("method"), "cannot be called"),
    "derived name": (renaming_ssim("psnr_delta"), "name of another column"),
    "decimals": (setting("metrics", 1, "decimals", to=10**6), "decimals"),
    "notice": (setting("progress", "notices", to=["text"]), "progress.notices"),
    "topic": (setting("progress", "notices", to=[{"text": "", "topic": "x"}]), "topic"),
    "qualifier": (setting("plan", "candidates", 1, "qualifier", to="<b>"), "kind of arithmetic"),
    "origin": (setting("plan", "candidates", 1, "origin", "weights", to=[]), "origin.weights"),
    "progress": (setting("progress", "done", to=10**400), "a count that no run can have"),
    "available": (setting("plan", "setup", "available", "footage", to=-1), "a count"),
    "address": (setting("plan", "sequences", 0, "address", "kind", to="pipe"), "address.kind"),
}


@pytest.mark.parametrize("case", [*REFUSED, *EDITS])
def test_a_bad_pack_is_refused_and_changes_nothing(case, sent, workspace):
    change, message = (REFUSED | EDITS)[case]
    data, before = (
        change(sent[0]) if case in REFUSED else edited(sent[0], change),
        snapshot(workspace),
    )
    with pytest.raises(AnvilError, match=rf"sent.anvilpack: .*{message}.* Nothing was changed"):
        opened(workspace, data)
    assert snapshot(workspace) == before


def with_odd_text(manifest):
    renaming_ssim("glow", label=HOSTILE, unit=HOSTILE, description=HOSTILE)(manifest)
    manifest["progress"] |= {"unit": HOSTILE, "activity": HOSTILE, "per_second": -1.0}
    manifest["progress"] |= {"notices": [{"text": HOSTILE}], "problems": [HOSTILE]}


def at_factor_4(manifest):
    manifest["plan"]["sequences"][0] |= {"factor": 4, "available": 1}
    for frame, triplet in enumerate(manifest["triplets"], 1):
        triplet |= {"frame": frame, "t": frame / 4}


def test_the_frames_of_one_span_must_share_their_inputs(sent, workspace):
    with pytest.raises(AnvilError, match="frame 2 are not those that were scored"):
        opened(workspace, edited(sent[0], at_factor_4))


def test_an_unusual_pack_can_be_exported_and_packed_again(sent, workspace, cli, tmp_path):
    results = load_results(workspace, [opened(workspace, edited(sent[0], with_odd_text))])
    for level, format_name in product(LEVELS, FORMATS.keys() - {"html"}):
        assert export(workspace, results, level, format_name)
    assert HOSTILE not in export(workspace, results, "summary", "html").decode()
    assert cli("jobs").status == 0
    assert cli("pack", "-o", tmp_path / "again").status == 0
    assert cli("unpack", tmp_path / "again").status == 0
    assert "came from a pack" in cli("graph", 1, "anvil-s", "-o", tmp_path / "g.onnx").err


def test_a_pack_cannot_redefine_a_known_metric(sent, workspace):
    change = setting("metrics", 0, "higher_is_better", to=False)
    results = load_results(workspace, [opened(workspace, edited(sent[0], change))])
    assert results.metrics[0].higher_is_better
    assert {metric.code for metric in workspace.scores.descriptions().values()} == {""}


def test_a_flipped_bit_is_refused_or_harmless(sent, tmp_path):
    data, generator, refused = sent[0], random.Random(0), 0
    workspace = Workspace(tmp_path / "other")
    # Most of a pack is pixels, so half of the flips aim at the directory at its end.
    places = generator.sample(range(len(data)), 15) + generator.sample(range(-1200, 0), 15)
    for place in places:
        flipped = bytearray(data)
        flipped[place] ^= 1 << generator.randrange(8)
        try:
            run = Run(opened(workspace, flipped), workspace.folder)
        except AnvilError:
            refused += 1
        else:
            pd.testing.assert_frame_equal(run.frames.assign(run=1), sent[1])
    assert refused >= 15


def test_a_full_disk_leaves_no_part_of_a_pack(sent, workspace, monkeypatch):
    moves, move, before = iter(range(5)), shutil.move, snapshot(workspace)

    def until_full(source, target):
        if next(moves, None) is None:
            raise OSError(28, "No space left on device")
        move(source, target)

    monkeypatch.setattr(shutil, "move", until_full)
    with pytest.raises(AnvilError, match="The disk is full"):
        opened(workspace, sent[0])
    assert snapshot(workspace) == before


@pytest.mark.parametrize("kind", ["video", "remote"])
def test_nothing_that_a_pack_names_is_read_or_fetched(kind, sent, workspace, clip, server):
    """The clip has the very pixels that were scored, so reading it would succeed."""
    address = {"kind": kind, "path": str(clip), "url": f"{server.url}/clip.y4m"}
    imported = {"address": address, "doubled": True, "offset": 0}

    def change(manifest):
        plan = manifest["plan"]
        plan["sequences"][0]["address"] = address
        plan["request"] |= {"sources": [str(clip)], "weights": [f"rife={clip}"]}
        plan["setup"]["calibration"] = {"description": "", "key": "", "triplets": plan["sequences"]}
        plan["candidates"][1] |= {"origin": {"weights": str(clip), "graph": True}}
        plan["candidates"][2] |= {"origin": {"imported": imported}}
        for candidate in plan["candidates"]:
            candidate["is_unpacked"] = False
        manifest["triplets"][1]["pixels"] = "../../outside"
        manifest["triplets"][1]["scores"]["0"]["key"] = "../../outside"

    opened(workspace, edited(sent[0], change, without_frames(sent[0])))
    for subject in ("truth", 1, 2, 3):
        with pytest.raises(AnvilError, match="did not hold this picture"):
            Frames(workspace).png(1, subject)
    stored = "".join(snapshot(workspace)[0])
    assert not any(text in stored for text in (str(clip.parent), server.url, "outside"))
    assert server.requests == []


def test_a_packs_scores_and_frames_are_never_reused(sent, workspace, clip):
    """Not even where its keys and pixels are those that a run here asks for."""
    members = without_frames(sent[0]) | {"frames/0/truth.png": BLACK}
    opened(workspace, edited(sent[0], setting(*SCORE, "values", "psnr", to=99.0), members))
    run = evaluate(clip, methods="blend", metrics="psnr")
    assert list(run.frames["psnr"]) == list(sent[1].query("method == 'blend'")["psnr"])
    assert np.array_equal(Frames(workspace).image(4, "truth"), pan()[1])


def test_frames_that_have_left_the_cache_are_made_in_one_pass(tmp_path, cli, monkeypatch):
    from anvil.video.compressed import VideoFile

    clip = write_video(tmp_path / "clip.mkv", pan(21))
    made = [a // 2 + b // 2 for a, b in zip(pan(21)[:-2:2], pan(21)[2::2], strict=True)]
    tool = write_video(tmp_path / "tool.mkv", made)
    methods = "blend,mv-blend:stream"
    evaluate(clip, methods=methods, metrics="psnr", candidates={"tool": tool})
    cli("pack", "-o", tmp_path / "before.anvilpack")
    for folder in ("frames", "kept"):
        shutil.rmtree(tmp_path / "workspace" / folder)
    passes, read = [], VideoFile.read
    monkeypatch.setattr(
        VideoFile,
        "read",
        lambda self, indices: passes.append(self.path.name) or read(self, indices),
    )
    assert cli("pack", "-o", tmp_path / "after.anvilpack").status == 0
    assert sorted(passes) == ["clip.mkv", "tool.mkv"]  # the stream of the inputs is cached
    before, after = (zipfile.ZipFile(tmp_path / f"{n}.anvilpack") for n in ("before", "after"))
    assert {n: after.read(n) for n in after.namelist()} == {
        n: before.read(n) for n in before.namelist()
    }
