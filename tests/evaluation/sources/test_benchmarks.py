"""Published layouts, against scripts that read them as the papers' do."""

import os
import shutil
from glob import glob
from unittest.mock import Mock

import cv2
import numpy as np
import PIL.Image
import pytest

from benchmarks.planning import write_tree
from evaluation import AnvilError, evaluate
from evaluation.sources import find_sources
from tests import benchmark_trees as trees
from tests.evaluation.sources.test_sources import vimeo_tree
from tests.helpers import write_frames, write_video


def psnr(first, truth, last, t=0.5, part=np.s_[:]):
    first, truth, last = (
        cv2.imread(str(path))[part].astype(float) for path in (first, truth, last)
    )
    # `repeat` shows which input is the first, and `blend` that `t` is right.
    errors = [np.mean((made - truth) ** 2) for made in (first, np.rint(first + t * (last - first)))]
    return [10 * np.log10(255**2 / error) if error else 100 for error in errors]


def snu_film_script(root):
    for level in trees.SNU_STEPS:
        for line in (root / f"test-{level}.txt").read_text().splitlines():
            paths = [root / path.removeprefix("data/SNU-FILM/") for path in line.split()]
            yield f"snu-film-{level}", psnr(*paths)


def x4k_script(root):
    for scene in sorted(glob(f"{root}/*/*")):
        files = sorted(glob(f"{scene}/*.png"))
        for k in range(1, 8):
            yield "x4k", psnr(files[0], files[4 * k], files[32], k / 8)


def gopro_script(root, part=np.s_[:]):
    for video in sorted(glob(f"{root}/test/*")):
        files = sorted(glob(f"{video}/*.png"))
        for start in range(0, len(files) - 8, 8):
            for k in range(1, 8):
                yield "gopro", psnr(files[start], files[start + k], files[start + 8], k / 8, part)


def ucf101_script(root):
    for folder in sorted(root.iterdir()):
        yield "ucf101", psnr(*(folder / f"frame_{end}.png" for end in ("00", "01_gt", "02")))


def middlebury_script(root):
    for scene in sorted((root / "other-data").iterdir()):
        truth = root / "other-gt-interp" / scene.name / "frame10i11.png"
        yield "middlebury", psnr(scene / "frame10.png", truth, scene / "frame11.png")


SETS = {
    "a": (trees.snu_film, snu_film_script),
    "b": (trees.x4k, x4k_script),
    "c": (trees.gopro, gopro_script),
    "d": (trees.ucf101, ucf101_script),
    "e": (trees.middlebury, middlebury_script),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """All five, in folders whose names give nothing away."""
    root = tmp_path_factory.mktemp("data")
    for name, (make, _) in SETS.items():
        make(root / name)
    return root


def check_scores(run, expected):
    assert run.problems == []
    assert run.frames["counted"].all()
    assert set(run.summary["dataset"]) == {dataset for dataset, _ in expected}
    for at, method in enumerate(["repeat", "blend"]):
        for dataset, rows in run.frames.query("method == @method").groupby("dataset"):
            wanted = [scores[at] for name, scores in expected if name == dataset]
            assert rows["psnr"].tolist() == pytest.approx(wanted)
            mean = run.summary.set_index(["dataset", "method"]).loc[(dataset, method), "psnr"]
            assert mean == pytest.approx(np.mean(wanted))


def score(*sources, **options):
    return evaluate(sources, methods="repeat,blend", metrics="psnr", **options)


def find(*sources, benchmark=None):
    return find_sources(map(str, sources), benchmark=benchmark)


def contents(found):
    return [(s.dataset, s.name, s.factor, s.available) for s in found.sequences]


def files(found):
    return [[os.path.join(s.address.path, n) for n in s.address.names] for s in found.sequences]


def said(found):
    return " ".join(map(str, found.notices))


def test_one_command_gives_the_scores_of_each_benchmarks_own_script(data):
    run = score(*(data / name for name in SETS))
    check_scores(run, [row for name, (_, script) in SETS.items() for row in script(data / name)])
    assert run.summary["partial"].all()
    available = run.summary.groupby("dataset")["available"].first().to_dict()
    assert available == {f"snu-film-{level}": 310 for level in trees.SNU_STEPS} | {
        "x4k": 15 * 7,
        "gopro": (4 + 9) * 7,
        "ucf101": 379,
        "middlebury": 12,
    }
    assert run.frames.query("dataset == 'x4k'")["t"].tolist()[:14:2] == [k / 8 for k in range(1, 8)]


def test_gopro_is_scored_on_its_centre(tmp_path):
    root = trees.gopro(tmp_path, ["GOPR0384_11_00"], (521, 516), count=9)
    check_scores(score(root), list(gopro_script(root, np.s_[2:514, 4:516])))


def test_a_parent_folder_and_its_archive_hold_the_same_benchmarks(data, tmp_path):
    parent = shutil.copytree(data, tmp_path / "all")
    vimeo_tree(parent / "more" / "vimeo_triplet", "00001/0001\n")
    write_frames(parent / "c" / "train" / "GOPR0372_07_00", trees.frames(9))
    write_video(parent / "mine.mkv", trees.frames(3))
    apart = find(*(data / name for name in SETS), parent / "more" / "vimeo_triplet")
    for source in (parent, shutil.make_archive(tmp_path / "all", "zip", parent)):
        found = find(source)
        assert sorted(contents(found)) == sorted(contents(apart))
        assert found.missing == apart.missing
        assert "named by itself: c/train/GOPR0372_07_00, mine.mkv" in said(found)
    assert {s.dataset for s in find(parent, benchmark="x4k").sequences} == {"x4k"}


@pytest.mark.parametrize(
    ("parts", "whole"),
    [
        (["a/test"], "a"),
        (["a/test/GOPRO_test", "a/test/YouTube_test"], "a"),
        ([f"a/test-{level}.txt" for level in trees.SNU_STEPS], "a"),
        (["a", "a/test-hard.txt"], "a"),
        (["b/Type1", "b/Type2"], "b"),
        (["c/test"], "c"),
        (["e/other-data"], "e"),
        (["e/other-gt-interp", "e/other-data"], "e"),
    ],
)
def test_parts_that_are_named_add_up_to_the_whole(parts, whole, data):
    found, expected = find(*(data / part for part in parts)), find(data / whole)
    assert sorted(contents(found)) == sorted(contents(expected))
    assert sorted(files(found)) == sorted(files(expected))
    assert found.missing == expected.missing


@pytest.mark.parametrize(
    ("part", "name"),
    [
        ("a/test/YouTube_test/0000", "snu-film"),
        ("b/Type1/TEST01_003_f0433", "x4k"),
        ("c/test/GOPR0384_11_00", "gopro"),
        ("d/11", "ucf101"),
        ("e/other-data/Venus", "middlebury"),
    ],
)
def test_one_scene_is_ordinary_footage_until_its_benchmark_is_named(part, name, data):
    found = find(data / part)
    assert [s.benchmark for s in found.sequences] == [""]
    assert f"--benchmark {name} reads it" in said(found)
    named = find(data / part, benchmark=name).sequences
    assert {s.benchmark for s in named} == {name}
    assert len({s.name for s in named}) == 1


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda root: trees.x4k(root, ["slow/a", "fast/b"]), "x4k"),
        (lambda root: trees.gopro(root, ["a", "b"]), "gopro"),
        (lambda root: trees.ucf101(root, ["2", "3"]), "ucf101"),
    ],
)
def test_a_layout_that_may_be_a_benchmark_says_so(make, name, tmp_path):
    root = make(tmp_path / "set")
    assert {s.dataset for s in find(root).sequences} == {"set"}
    assert f"--benchmark {name} reads it" in said(find(root))
    assert [s.dataset for s in find(root, benchmark=name).sequences] == [name] * 2
    assert find(root, benchmark="none").notices == []


def test_copies_are_laid_out_in_several_ways(data, tmp_path):
    assert contents(find(trees.snu_film(tmp_path / "flat", ""))) == contents(find(data / "a"))
    renamed = trees.middlebury(tmp_path / "m", "input", "gt")
    shutil.copytree(renamed / "gt", renamed / "a-method")
    assert [paths[1] for paths in files(find(renamed))] == sorted(glob(f"{renamed}/gt/*/*"))
    (renamed / "gt").rename(renamed / "truths")
    with pytest.raises(AnvilError, match="truths could be in any of"):
        find(renamed)
    from_one = write_frames(tmp_path / "Type1" / "a", trees.frames(34), "{:04}.png")
    (from_one / "0000.png").unlink()
    (sequence,) = find(from_one.parent).sequences
    assert sequence.address.names == tuple(f"a/{n:04}.png" for n in range(1, 34, 4))


@pytest.mark.parametrize(
    ("folder", "lost", "name", "hidden"),
    [
        ("a", "test/YouTube_test/0000/000000.png", "YouTube_test/0000/000004", 1),
        ("b", "Type1/TEST01_003_f0433/0008.png", "Type1/TEST01_003_f0433", 7),
        ("c", "test/GOPR0384_11_00/003005.png", "GOPR0384_11_00", 7),
        ("d", "11/frame_02.png", "11", 1),
        ("e", "other-gt-interp/Venus/frame10i11.png", "Venus", 1),
    ],
)
def test_a_missing_frame_is_named_and_shifts_no_others(folder, lost, name, hidden, data, tmp_path):
    root = shutil.copytree(data / folder, tmp_path / folder)
    whole = find(root)
    (root / lost).unlink()
    found = find(root)
    assert f"so this run is partial: {name}." in said(found)
    assert len(found.sequences) == len(whole.sequences) - 1
    assert all(paths in files(whole) for paths in files(found))
    assert sum(found.missing.values()) == sum(whole.missing.values()) + hidden


def test_a_whole_benchmark_is_not_partial(tmp_path):
    scenes = [f"Type{n % 3}/{n}" for n in range(15)]
    write_frames(tmp_path / "one", trees.frames(33))
    for scene in scenes:
        shutil.copytree(tmp_path / "one", tmp_path / "x" / scene)
    assert find(tmp_path / "x").missing == {}


def test_what_conflicts_with_a_protocol_is_refused(data, tmp_path, cli):
    refusals = {
        "x4k is scored at factor 8": [data / "b", "--factor", 2],
        "snu-film-easy is scored at factor 2": [data / "b", data / "a", "--factor", 8],
        "--benchmark x4k needs TYPE/SCENE/": [data / "d", "--benchmark", "x4k"],
        "holds no whole sequence of Middlebury": [data / "d/1", "--benchmark", "middlebury"],
        "snu-film": [data / "a", "--benchmark", "snufilm"],
        "ucf101 is there twice": [data / "d", shutil.copytree(data / "d", tmp_path / "again")],
        "It may be Middlebury": [shutil.copytree(data / "e/other-gt-interp", tmp_path / "gt")],
    }
    for message, arguments in refusals.items():
        status, _, err = cli("run", *arguments, "--methods", "blend")
        assert status != 0
        assert message in " ".join(err.split())
    assert len(score(data / "b", factor=8).frames) == 2 * 14
    plain = score(data / "b", factor=16, benchmark="none", limit=1).frames
    assert (set(plain["dataset"]), len(plain)) == ({"b"}, 2 * 2 * 15)


LINES = "my clip/0.png", "my clip/2.png", "my clip/4.png"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("{} {} {}\n", "utf-8"),
        ("first,truth,last\r\n{},{},{},,\r\n,,\r\n", "utf-8-sig"),
        ('# mine\n"{}";"{}";"{}"  # fast', "utf-8"),
        ("{}\t{}\t{}\r\n", "utf-16"),
        ('"{} {} {}"\r', "utf-8"),
        ("./{}  ../set/{} {root}/{}\n", "utf-8"),
    ],
)
@pytest.mark.parametrize("slash", "/\\")
def test_any_list_of_three_paths_is_a_dataset(text, encoding, slash, tmp_path):
    root = write_frames(tmp_path / "set" / "my clip", trees.frames(5)).parent
    saved = text.format(*LINES, root=root).replace("/", slash)
    (root / "mine.txt").write_bytes(saved.encode(encoding))
    found = find(root / "mine.txt")
    assert files(found) == [[str(root / line) for line in LINES]]
    assert contents(found) == [("mine", "set/my clip/2", 2, 1)]
    assert "To score the triplets in mine.txt" in said(find(root))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0.png 1.png", "line 2: '0.png 1.png' is not three paths"),
        ("0.png 1.png 4.png 0.25", "line 2: .* is not three paths"),
        ("0.png 2.png 1.png", "line 2: frame 2 does not lie between 0 and 1"),
        ("the end", "line 2: 'the end' is not three paths"),
    ],
)
def test_a_line_that_could_be_misread_is_refused(line, message, tmp_path):
    write_frames(tmp_path, trees.frames(5))
    (tmp_path / "list.txt").write_text(f"0.png 1.png 2.png\n{line}\n")
    with pytest.raises(AnvilError, match=message):
        find(tmp_path / "list.txt")


@pytest.mark.parametrize("heading", ["last,truth,first", "img0;img1;Ground truth", "a b gt_path"])
def test_a_heading_that_shows_another_order_is_refused(heading, tmp_path):
    write_frames(tmp_path, trees.frames(3), ["a.png", "b.png", "c.png"])
    (tmp_path / "list.csv").write_text(f"{heading}\na.png,c.png,b.png\n")
    with pytest.raises(AnvilError, match=r"line 1: .* in the order first, truth, last"):
        find(tmp_path / "list.csv")


@pytest.mark.slow
def test_planning_opens_one_image_of_each_sequence_however_large_the_tree(tmp_path, monkeypatch):
    write_tree(tmp_path, 2)
    opened = Mock(wraps=PIL.Image.open)
    monkeypatch.setattr(PIL.Image, "open", opened)
    found = find(tmp_path)
    assert len(found.sequences) == opened.call_count == 2 * (4 * 310 + 15 + 11 + 379 + 12)
    assert found.missing == {}


def test_a_list_counts_every_line_and_names_those_that_are_missing(tmp_path):
    write_frames(tmp_path, trees.frames(5))
    rows = [(0, 2, 4), (1, 2, 3), (1, 1, 2), (4, 5, 6)]
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists" / "a.txt").write_text(
        "".join("{}.png {}.png {}.png\n".format(*row) for row in rows)
    )
    run = score(tmp_path / "lists" / "a.txt")
    check_scores(run, [("a", psnr(*(tmp_path / f"{n}.png" for n in row))) for row in rows[:3]])
    assert run.frames["sequence"].nunique() == 3
    assert run.summary[["scored", "available", "partial"]].iloc[0].tolist() == [3, 4, True]


def test_vimeos_list_may_be_named_itself(tmp_path):
    root = vimeo_tree(tmp_path, "sequence\n00001/0001,\n00001/0002,\n")
    assert contents(find(root / "tri_testlist.txt")) == contents(find(root))
    assert "part of Vimeo90K" in said(find(root / "sequences"))


def test_unevenly_spaced_frame_numbers_get_a_notice(tmp_path):
    write_frames(tmp_path, trees.frames(5))
    (path := tmp_path / "list.txt").write_text(even := "0.png 2.png 4.png\n3.png 2.png 1.png\n")
    assert "unevenly" not in said(find(path))
    path.write_text(f"{even}0.png 1.png 4.png\n")
    assert "unevenly spaced in 1 of its triplets (0-1-4)" in said(find(path))
