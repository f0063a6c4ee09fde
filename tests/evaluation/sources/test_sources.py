"""Folders, archives and the datasets that need no download."""

import shutil
import sys
import zipfile
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from anvil.errors import AnvilError
from anvil.video import stills
from evaluation import evaluate
from evaluation.sources import find_sources
from tests.helpers import (
    all_frames,
    mean_error,
    number_of,
    numbered,
    pan,
    shared,
    write_frames,
    write_video,
)


def find(*sources):
    return find_sources(map(str, sources))


def only(source):
    (sequence,) = find(source).sequences
    return sequence


def test_frames_come_in_natural_order_whatever_their_case_and_company(tmp_path):
    names = [f"{'Shot' if i % 2 else 'shot'}_{i}.{'PNG' if i % 3 else 'png'}" for i in range(13)]
    folder = write_frames(tmp_path / "my frames", numbered(13), names)
    write_frames(folder, pan(2, (20, 20)), ["cover.jpg", "thumb1.png"])
    for stray in ("notes.txt", ".DS_Store", "._shot_1.png", "Thumbs.db"):
        (folder / stray).write_bytes(b"stray")
    (folder / "empty.log").touch()
    found = find(folder)
    assert (found.problems, [s.name for s in found.sequences]) == ([], ["my frames"])
    spans = list(found.sequences[0].spans(found.sequences[0].frames()))
    numbers = [list(map(number_of, span.with_ends(span.truths))) for span in spans]
    assert numbers == [[frame - 1, frame, frame + 1] for frame in (1, 3, 5, 7, 9, 11)]
    assert [span.hidden[0] for span in spans] == [1, 3, 5, 7, 9, 11]


@pytest.mark.parametrize("kind", ["grey", "grey16", "rgb16", "alpha", "palette"])
def test_other_pixel_formats_become_8_bit_rgb(kind, tmp_path):
    rgb = pan(1)[0]
    grey = rgb[..., 1]
    expected = np.dstack([grey] * 3) if "grey" in kind or kind == "palette" else rgb
    for index in range(3):
        path = tmp_path / f"{index}.png"
        if kind == "rgb16":
            write_frames(tmp_path, [rgb.astype(np.uint16) * 257], [path.name])
        else:
            pixels = {"grey16": grey.astype(np.uint16) * 257, "alpha": np.dstack([rgb, grey | 255])}
            image = PIL.Image.fromarray(pixels.get(kind, grey))
            (image.convert("P") if kind == "palette" else image).save(path)
    sequence = only(tmp_path)
    assert np.array_equal(all_frames(sequence.open())[0], expected)
    assert ("Reduced from 16 bits to 8." in sequence.notes) == ("16" in kind)


def test_a_photographs_orientation_is_applied(tmp_path):
    exif, frame = PIL.Image.Exif(), pan(1)[0]
    exif[0x0112] = 6
    for index in range(3):
        PIL.Image.fromarray(frame).save(
            tmp_path / f"{index}.jpg", exif=exif, quality=98, subsampling=0
        )
    assert mean_error(all_frames(only(tmp_path).open())[0], np.rot90(frame, -1)) < 3


@pytest.mark.parametrize(
    "names",
    [
        ["frame10.png", "frame10i11.png", "frame11.png", "frame07.png", "frame08.png"],
        ["frame_00.png", "frame_01_gt.png", "frame_02.png", "frame_01_ours.png"],
        ["frame0.png", "framet.png", "frame1.png", "frame2.png", "frame3.png"],
        ["im1.png", "im2.png", "im3.png"],
        ["a.png", "b.png", "c.png"],
    ],
)
def test_folders_of_triplets(names, tmp_path):
    for folder in ("10", "2"):
        write_frames(tmp_path / "set" / folder, numbered(len(names)), names)
    sequences = find(tmp_path / "set").sequences
    assert [(s.dataset, s.name, s.available) for s in sequences] == [
        ("set", "2", 1),
        ("set", "10", 1),
    ]
    assert list(map(number_of, all_frames(sequences[0].open()))) == [0, 1, 2]


def test_two_runs_in_one_folder_are_two_sequences(tmp_path):
    for camera in ("left", "right"):
        write_frames(tmp_path / "rig", numbered(3), camera + "_{}.png")
    assert [s.name for s in find(tmp_path / "rig").sequences] == ["rig/left_#", "rig/right_#"]


def test_frames_that_are_ambiguous_or_unequal_are_named(tmp_path):
    folder = write_frames(tmp_path / "frames", pan(5))
    write_frames(folder, pan(1, (50, 50)), ["4.png"])
    run = evaluate(folder, methods="blend", metrics="psnr")
    assert run.frames["frame"].tolist() == [1]
    assert run.problems == [f"{folder}/4.png: 50x50, but the first frame is 96x64."]
    write_frames(folder, pan(1), ["1.jpg"])
    with pytest.raises(AnvilError, match="another image has the same name"):
        find(folder)


def test_a_folder_of_videos_goes_on_past_a_broken_one(tmp_path):
    folder = tmp_path / "xiph"
    (folder / "more").mkdir(parents=True)
    for name in ("a.mkv", "more/b.data"):
        write_video(folder / name, pan(3), container="matroska")
    (folder / "broken.MP4").write_bytes(b"nothing")
    (folder / "more" / "loop").symlink_to(folder)
    found = find(folder)
    assert [(s.dataset, s.name, s.benchmark) for s in found.sequences] == [
        ("./xiph", "a", ""),
        ("./xiph", "more/b", ""),
    ]
    assert len(found.problems) == 1
    assert "broken.MP4: not a video" in found.problems[0]


def test_namesakes_stay_apart_and_a_repeat_counts_once(tmp_path):
    paths = [tmp_path / name for name in ("day/clip.mkv", "night/clip.mkv", "night/clip.avi")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        write_video(path, pan(3))
    assert [s.name for s in find(*paths, paths[0]).sequences] == [
        "day/clip.mkv",
        "night/clip.mkv",
        "night/clip.avi",
    ]


def vimeo_tree(root, text, folder="sequences", frames=3):
    for entry in ("00001/0001", "00001/0002"):
        write_frames(
            root / folder / entry, numbered(frames), [f"im{i + 1}.png" for i in range(frames)]
        )
    (root / ("tri_testlist.txt" if frames == 3 else "sep_testlist.txt")).write_bytes(text.encode())
    return root


@pytest.mark.parametrize(
    "text",
    [
        "00001/0001\n00001/0002\n\n",
        "00001/0001\r\n00001/0002\r\n\r\n",
        "\ufeff00001/0001\r00001/0002",
        "# test\n\n 00001\\0001 \n00001/0002/\n00001/0001\n",
    ],
)
def test_vimeo_lists_as_people_save_them(text, tmp_path):
    found = find(vimeo_tree(tmp_path, text))
    assert [s.name for s in found.sequences] == ["00001/0001", "00001/0002"]
    assert found.notices == []


def test_a_vimeo_list_that_makes_no_sense_names_its_line(tmp_path):
    with pytest.raises(AnvilError, match=r"tri_testlist.txt, line 2: '../../secret'"):
        find(vimeo_tree(tmp_path, "00001/0001\n../../secret\n"))


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(("folder", "frames"), [("sequences", 3), ("target", 3), ("sequences", 7)])
def test_vimeo_layouts_go_on_without_missing_triplets(folder, frames, zipped, tmp_path):
    root = vimeo_tree(
        tmp_path / "outer" / "vimeo", "00001/0001\n00009/0009\n00001/0002\n", folder, frames
    )
    source = shutil.make_archive(tmp_path / "v", "zip", root.parent) if zipped else root
    run = evaluate(source, methods="blend", metrics="psnr")
    each = frames // 2
    expected = {"scored": 2 * each, "available": 3 * each, "partial": True}
    assert run.summary[list(expected)].to_dict("records") == [expected]
    assert run.frames["partial"].all()
    assert any("00009/0009" in notice for notice in run.notices)


def test_an_archive_cannot_expand_without_bound(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for index in range(3):
            archive.writestr(f"{index}.png", bytes(2_000_000))
    monkeypatch.setattr(stills, "MAX_MEMBER_BYTES", 1_000_000)
    with pytest.raises(AnvilError, match="the limit for one archived file"):
        find(tmp_path / "bomb.zip")


@pytest.mark.parametrize(
    ("folder", "present", "missing"),
    [("vimeo_triplet", 4, 3778), ("vimeo_septuplet", 6, 7822 * 3), ("middlebury", 3, 0)],
)
def test_real_datasets(folder, present, missing):
    found = find(shared(f"data/{folder}"))
    assert sum(s.available for s in found.sequences) == present
    assert sum(found.missing.values()) == missing


def test_the_sample_is_three_fair_clips_and_scikit_video_is_not_imported():
    frames = evaluate("sample", methods="blend", metrics="psnr").frames
    assert frames.groupby("sequence").size().to_dict() == {"bikes": 6, "bunny": 6, "carphone": 6}
    assert set(frames["flags"]) == {""}
    assert "skvideo" not in sys.modules


def test_synthetic_middle_frames_are_exactly_halfway():
    sequence = only("synthetic/speed-sweep")
    for span, speed in zip(sequence.spans([5, 9, 15]), (1, 4, 32), strict=True):
        assert mean_error(span.truths[0][:, speed:], span.pair.first[:, :-speed]) < 0.01
        assert mean_error(span.truths[0][:, :-speed], span.pair.last[:, speed:]) < 0.01
    run = evaluate("synthetic", methods="blend", metrics="psnr", limit=2)
    assert set(run.frames["dataset"]) == {"synthetic"}
    assert run.frames["counted"].tolist() == [True] * 8


@pytest.mark.parametrize("seed", range(5))
def test_a_limit_spreads_from_the_first_triplet_to_the_last(seed, clip):
    available, limit = np.random.default_rng(seed).integers(2, 300, 2).tolist()
    frames = replace(only(clip), available=available).frames(limit)
    assert len(set(frames)) == min(limit, available)
    assert frames[0] == 1
    assert frames[-1] == 2 * available - 1
    assert np.ptp(np.diff(frames)) <= 2
