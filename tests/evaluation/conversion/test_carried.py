"""Tags, subtitles and chapters are carried over, or a notice says that they are not."""

import struct

import av
import pytest

from evaluation import AnvilError, interpolate
from tests.helpers import ffmpeg
from tests.videos import probe, track

PICTURE = "-f", "lavfi", "-i", "testsrc2=64x48:r=5:d=3"
HEVC = "-c:v", "libx265", "-x265-params", "log-level=none"
SUFFIXES = ".mp4", ".mov", ".mkv"
CUES = """\
1
00:00:00,200 --> 00:00:00,600
Één

2
00:00:01,400 --> 00:00:02,000
two, <i>and</i> more
"""
CHAPTERS = """\
;FFMETADATA1
title=Film
mood=calm
[CHAPTER]
TIMEBASE=1/1000
START=0
END=1200
title=Één
[CHAPTER]
TIMEBASE=1/1000
START=1200
END=3000
title=Two
"""


def box(kind, *parts):
    return struct.pack(">I", sum(map(len, parts)) + 8) + kind + b"".join(parts)


def with_box(path, extra):
    """An HEVC file with one more box in its sample entry. The index is last, so nothing moves."""
    ffmpeg(*PICTURE, "-frames:v", 2, *HEVC, path)
    data = bytearray(path.read_bytes())
    at = data.rindex(b"moov")
    for kind in b"moov trak mdia minf stbl stsd hev1".split():
        at = data.index(kind, at)
        (size,) = struct.unpack_from(">I", data, at - 4)
        struct.pack_into(">I", data, at - 4, size + len(extra))
    data[at - 4 + size : at - 4 + size] = extra
    path.write_bytes(data)
    return path


def side_data(path, kind):
    found = track(path).get("side_data_list", [])
    return next((item for item in found if item["side_data_type"] == kind), None)


def shown(path):
    return ffmpeg("-i", path, "-map", "0:s", "-f", "srt", "-").decode().replace("\r", "").strip()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "shape",
    [
        box(b"equi", bytes(20)),
        box(b"equi", struct.pack(">5I", 0, 1 << 28, 1 << 27, 1 << 30, 1 << 29)),
        box(b"cbmp", struct.pack(">3I", 0, 0, 2)),
    ],
    ids=["whole", "part", "cube"],
)
def test_a_projection(shape, suffix, tmp_path, doubled):
    pose = box(b"prhd", struct.pack(">4i", 0, 90 << 16, -10 << 16, 5 << 16))
    sphere = box(b"sv3d", box(b"svhd", bytes(4), b"x\0"), box(b"proj", pose, shape))
    source = with_box(tmp_path / "in.mp4", sphere)
    out, notes = doubled(source, suffix)
    assert side_data(source, "Spherical Mapping")["yaw"] == 90
    is_kept = side_data(out, "Spherical Mapping") == side_data(source, "Spherical Mapping")
    assert is_kept == (suffix != ".mov")
    # FFmpeg adds Apple's box for a whole sphere. It has no direction, and is read in preference.
    is_apples = suffix != ".mkv" and shape == box(b"equi", bytes(20))
    assert ("360°" not in notes) == (is_kept or is_apples)
    assert ("direction" not in notes) == (is_kept and not is_apples)


@pytest.mark.parametrize(
    ("mode", "suffix", "is_kept"),
    [
        ("left_right", ".mp4", True),
        ("top_bottom", ".mp4", True),
        ("right_left", ".mkv", True),
        ("bottom_top", ".mkv", True),
        ("right_left", ".mp4", False),
        ("row_interleaved_lr", ".mkv", False),
    ],
)
def test_a_3d_layout(mode, suffix, is_kept, tmp_path, doubled):
    tag = "-metadata:s:v", f"stereo_mode={mode}"
    ffmpeg(*PICTURE, "-frames:v", 2, "-c:v", "ffv1", *tag, source := tmp_path / "in.mkv")
    out, notes = doubled(source, suffix)
    assert side_data(out, "Stereo 3D") == (side_data(source, "Stereo 3D") if is_kept else None)
    assert ("3D" not in notes) == is_kept
    assert track(out)["r_frame_rate"] == "10/1"
    if is_kept:
        assert track(out)["sample_aspect_ratio"] == track(source)["sample_aspect_ratio"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_crop(suffix, tmp_path, doubled):
    aperture = box(b"clap", struct.pack(">8i", 48, 1, 32, 1, 2, 1, -4, 1))
    out, notes = doubled(with_box(tmp_path / "in.mp4", aperture), suffix)
    with av.open(out) as container:  # older ffprobes do not show it
        video = container.streams.video[0]
        crop = video.codec_context.coded_side_data["frame_cropping"]
        assert (struct.unpack("<4I", crop), video.sample_aspect_ratio) == ((4, 12, 10, 6), 1)
    assert "crop" not in notes


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("turn", [(-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0)])
def test_mirroring(turn, suffix, tmp_path, doubled):
    source = with_box(tmp_path / "in.mp4", b"")
    data = bytearray(source.read_bytes())
    a, b, c, d = (value << 16 for value in turn)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    source.write_bytes(data)
    out, notes = doubled(source, suffix)
    assert side_data(out, "Display Matrix") == side_data(source, "Display Matrix") is not None
    assert "mirroring" not in notes


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("name", "codec"), [("in.mkv", "subrip"), ("in.mkv", "ass"), ("in.mp4", "mov_text")]
)
def test_subtitles_chapters_and_tags(name, codec, suffix, tmp_path, doubled):
    (cues := tmp_path / "cues.srt").write_text(CUES, "utf-8")
    (chapters := tmp_path / "chapters.txt").write_text(CHAPTERS, "utf-8")
    options = "-map_metadata", 2, "-c:s", codec, "-metadata:s:s", "language=spa"
    ffmpeg(*PICTURE, "-i", cues, "-i", chapters, *options, source := tmp_path / name)
    out, notes = doubled(source, suffix)
    assert shown(out) == CUES.strip()
    assert track(out, "s")["tags"]["language"] == "spa"
    found = probe(out, "-show_chapters", "-show_format")
    starts = [(float(it["start_time"]), it["tags"]["title"]) for it in found["chapters"]]
    assert starts == [(0, "Één"), (1.2, "Two")]
    assert found["format"]["tags"]["title"] == "Film"
    is_lost = name == "in.mkv" and suffix != ".mkv"
    assert ("left out: mood." in notes) == ("left out" in notes) == is_lost


def test_overlapping_subtitles_move_with_the_picture(tmp_path, doubled):
    (cues := tmp_path / "cues.srt").write_text(CUES.replace("00,600", "01,600"), "utf-8")
    ffmpeg(*PICTURE, "-i", cues, "-output_ts_offset", 5, source := tmp_path / "in.mkv")
    text = shown(doubled(source)[0])
    assert "00:00:00,200 --> 00:00:01,400\nÉén\n\n" in text
    assert "00:00:01,400 --> 00:00:01,600\nÉén\ntwo" in text


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_picture_subtitles_and_fonts_need_matroska(suffix, tmp_path, doubled):
    def segment(seconds, kind, data):
        return b"PG" + struct.pack(">IIBH", seconds * 90_000, 0, kind, len(data)) + data

    blank = struct.pack(">HHBHBBBB", 64, 48, 16, 0, 128, 0, 0, 0)
    pictures = [segment(at, 0x16, blank) + segment(at, 0x80, b"") for at in (0, 1)]
    (cues := tmp_path / "cues.sup").write_bytes(b"".join(pictures))
    font = "-attach", cues, "-metadata:s:t", "mimetype=font/ttf"
    ffmpeg(*PICTURE, "-i", cues, "-c:s", "copy", *font, source := tmp_path / "in.mkv")
    out, notes = doubled(source, suffix)
    is_kept = suffix == ".mkv"
    assert bool(track(out, "s")) == ("hdmv_pgs_subtitle" not in notes) == is_kept
    assert bool(track(out, "t")) == ("attachments" not in notes) == is_kept


def test_a_timecode_track_is_said_to_be_left_out(tmp_path, doubled):
    ffmpeg(*PICTURE, "-timecode", "01:00:00:00", source := tmp_path / "in.mov")
    assert "data tracks" in doubled(source)[1]


@pytest.mark.parametrize(
    "wrong",
    [
        {"source": None},
        {"output": 3},
        {"method": 5},
        {"method": ["blend", "rife"]},
        {"precision": 8},
        {"device": 0},
        {"soc": 5},
        {"weights": 5},
        {"calibrate": ["a"]},
        {"crf": "high"},
        {"crf": None},
        {"workspace": 5},
    ],
    ids=str,
)
def test_an_argument_of_the_wrong_type_is_refused(wrong, clip, tmp_path):
    arguments = {"source": clip, "output": tmp_path / "out.mp4", "method": "blend"}
    with pytest.raises(AnvilError):
        interpolate(**arguments | wrong)
    assert not (tmp_path / "out.mp4").exists()
