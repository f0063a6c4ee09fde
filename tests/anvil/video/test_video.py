"""Decoding, against the ffmpeg command."""

import gc
import weakref

import av
import numpy as np
import pytest

from anvil.errors import AnvilError
from anvil.video import compressed
from anvil.video.files import open_file
from anvil.video.filters import run_filters
from evaluation import evaluate
from tests.helpers import (
    all_frames,
    ffmpeg,
    mean_error,
    number_of,
    numbered,
    pan,
    shared,
    write_frames,
    write_video,
    write_y4m,
)

X264 = "-c:v libx264 -pix_fmt yuv420p -crf 12 -g 12 -bf 3"
ENCODINGS = {
    "h264.mp4": X264,
    "h264.mov": X264,
    "h264.mkv": X264,
    "h264.ts": X264,
    "h264.mts": X264,
    "h264.avi": X264,
    "bare.h264": X264,
    "open-gop.mp4": X264 + " -x264-params open-gop=1",
    "hevc.mp4": "-c:v libx265 -pix_fmt yuv420p -x265-params keyint=12:log-level=none",
    "vp9.webm": "-c:v libvpx-vp9 -pix_fmt yuv420p -g 12",
    "av1.mkv": "-c:v libaom-av1 -pix_fmt yuv420p -cpu-used 8 -g 12",
    "mjpeg.avi": "-c:v mjpeg -pix_fmt yuvj422p -q:v 2",
    "prores.mov": "-c:v prores_ks -pix_fmt yuv422p10le",
    "plain.y4m": "-pix_fmt yuv420p",
    "full-chroma.y4m": "-pix_fmt yuv444p",
    "grey.y4m": "-pix_fmt gray",
    "ten-bit.y4m": "-pix_fmt yuv420p10le -strict -1",
    "matroska-in-disguise.avi": X264 + " -f matroska",
    "no-ending": X264 + " -f mp4",
    "y4m-in-disguise.mp4": "-pix_fmt yuv420p -f yuv4mpegpipe",
}


def encode(folder, name, options, frames=None):
    source = write_frames(folder / "source", frames or numbered(40))
    ffmpeg("-i", source / "%d.png", *options.split(), folder / name)
    return folder / name


def as_ffmpeg_decodes(path, clip):
    raw = ffmpeg("-i", path, "-vsync", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, clip.info.height, clip.info.width, 3)


@pytest.mark.parametrize("name", ENCODINGS)
def test_frames_are_ffmpegs_and_seeking_finds_the_same_ones(name, tmp_path):
    path = encode(tmp_path, name, ENCODINGS[name])
    clip = open_file(path)
    frames = all_frames(clip)
    assert list(map(number_of, frames)) == list(range(40))
    assert mean_error(frames, as_ffmpeg_decodes(path, clip)) < 0.6
    random = np.random.default_rng(0)
    for _ in range(4):
        wanted = sorted(random.choice(40, 4, replace=False).tolist())
        assert np.array_equal(list(clip.read(wanted)), [frames[index] for index in wanted])


def test_ordinary_video_decodes_to_exactly_ffmpegs_pixels(tmp_path):
    path = encode(tmp_path, "clip.mp4", X264)
    assert np.array_equal(all_frames(open_file(path)), as_ffmpeg_decodes(path, open_file(path)))


@pytest.mark.parametrize("colour_range", ["tv", "pc"])
@pytest.mark.parametrize(
    ("matrix", "tag"), [("bt601", "smpte170m"), ("bt709", "bt709"), ("bt601", "unknown")]
)
def test_colour_bars_survive_every_matrix_and_range(matrix, tag, colour_range, tmp_path):
    colours = [
        (200, 30, 30),
        (30, 200, 30),
        (30, 30, 200),
        (250, 250, 250),
        (5, 5, 5),
        (200, 200, 30),
    ]
    bars = np.repeat(np.array([colours] * 32, np.uint8), 16, axis=1)
    options = (
        f"-vf scale=out_color_matrix={matrix}:out_range={colour_range},format=yuv444p "
        f"-colorspace {tag} -color_range {colour_range} -c:v libx264 -qp 0"
    )
    clip = open_file(encode(tmp_path, "bars.mp4", options, [bars] * 3))
    assert np.abs(all_frames(clip)[0].astype(int) - bars).max() <= 2
    assert any("BT.601" in note for note in clip.info.notes) == (tag == "unknown")


@pytest.mark.parametrize("name", ["tagged.avi", "tagged.mkv", "tagged.mp4"])
def test_tags_that_are_not_utf8_are_no_obstacle(name, tmp_path):
    tags = "-metadata title=cafXXX -metadata:s:v title=cafXXX"
    path = encode(tmp_path, name, f"{X264} {tags}", pan())
    assert b"cafXXX" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafXXX", "café ü".encode("latin-1")))
    clip = open_file(path)
    assert mean_error(all_frames(clip), as_ffmpeg_decodes(path, clip)) < 0.6


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_is_applied(degrees, tmp_path):
    plain, turned = encode(tmp_path, "plain.mp4", X264, pan()), tmp_path / "turned.mp4"
    with av.open(str(plain)) as source, av.open(str(turned), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees)
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    clip = open_file(turned)
    assert (clip.info.width, clip.info.height) == ((96, 64) if degrees == 180 else (64, 96))
    assert mean_error(all_frames(clip), as_ffmpeg_decodes(turned, clip)) < 0.6


def test_ten_bit_hdr_is_reduced_and_says_so(tmp_path):
    ramp = np.tile(np.linspace(64, 940, 256).round().astype("<u2"), (32, 1))
    (tmp_path / "ramp.raw").write_bytes(
        (ramp.tobytes() + np.full(32 * 128, 512, "<u2").tobytes()) * 3
    )
    source = (
        "-f",
        "rawvideo",
        "-pix_fmt",
        "yuv420p10le",
        "-s",
        "256x32",
        "-i",
        tmp_path / "ramp.raw",
    )
    ffmpeg(*source, "-c:v", "ffv1", "-color_trc", "smpte2084", tmp_path / "ramp.mkv")
    clip = open_file(tmp_path / "ramp.mkv")
    assert np.abs(all_frames(clip)[0].astype(int) - np.arange(256)[:, None]).max() <= 2
    notes = " ".join(clip.info.notes)
    assert "Reduced from 10 bits" in notes
    assert "HDR (PQ)" in notes


@pytest.mark.parametrize(
    ("name", "options"), [("i.mp4", X264 + " -flags +ildct+ilme"), ("i.y4m", "-pix_fmt yuv420p")]
)
def test_interlaced_video_loses_its_combing_and_says_so(name, options, tmp_path):
    fields = pan(12, step=4)
    clip = open_file(
        encode(tmp_path, name, "-vf tinterlace=interleave_top,setfield=tff " + options, fields)
    )
    woven = fields[2].copy()
    woven[1::2] = fields[3][1::2]
    assert mean_error(all_frames(clip)[1], fields[2]) < 0.5 * mean_error(woven, fields[2])
    assert any("Interlaced" in note for note in clip.info.notes)


def test_an_edit_list_hides_frames(tmp_path):
    ffmpeg(
        "-ss", 0.2, "-i", encode(tmp_path, "whole.mp4", X264), "-c", "copy", tmp_path / "cut.mp4"
    )
    assert list(map(number_of, all_frames(open_file(tmp_path / "cut.mp4")))) == list(range(5, 40))


def test_the_main_track_is_chosen_over_cover_art_and_others(tmp_path):
    small = encode(tmp_path / "small", "a.mp4", X264, pan(9, (32, 32)))
    large = encode(tmp_path, "b.mp4", X264, numbered(9))
    cover = write_frames(tmp_path / "cover", pan(1, (300, 300))) / "0.png"
    inputs = "-i", cover, "-i", small, "-i", large, "-map", 0, "-map", 1, "-map", 2, "-c", "copy"
    marks = "-disposition:0", "attached_pic", "-disposition:1", 0, "-disposition:2", "default"
    ffmpeg(*inputs, *marks, tmp_path / "all.mp4")
    clip = open_file(tmp_path / "all.mp4")
    assert list(map(number_of, all_frames(clip))) == list(range(9))
    assert any("2 video tracks" in note for note in clip.info.notes)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.mov"])
def test_sound_that_outlasts_the_picture_is_no_truncation(name, tmp_path):
    video = encode(tmp_path, "video.mp4", X264)
    ffmpeg("-i", video, "-f", "lavfi", "-i", "sine=d=4", "-c:v", "copy", tmp_path / name)
    assert open_file(tmp_path / name).info.frame_count == 40


@pytest.mark.parametrize("share", [0.02, 0.5, 0.99])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        (name, ENCODINGS[name])
        for name in ("h264.mp4", "h264.mkv", "mjpeg.avi", "vp9.webm", "plain.y4m")
    ]
    + [("indexed-first.mp4", X264 + " -movflags +faststart")],
)
def test_a_truncated_file_is_refused(name, options, share, tmp_path):
    path = encode(tmp_path, name, options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(AnvilError, match=f"{name}: truncated"):
        open_file(path)


@pytest.mark.parametrize(
    ("name", "pixels", "size"),
    [
        ("clip_96x64.yuv", "yuv420p", None),
        ("CLIP_96X64_25fps_444_10bit.YUV", "yuv444p10le", None),
        ("clip_96x64_yuv422p10le.yuv", "yuv422p10le", None),
        ("clip.yuv", "yuv420p", (96, 64)),
    ],
)
def test_raw_yuv(name, pixels, size, tmp_path):
    path = encode(tmp_path, name, f"-f rawvideo -pix_fmt {pixels}", numbered(5))
    assert list(map(number_of, all_frames(open_file(path, size)))) == list(range(5))


def test_raw_yuv_needs_a_size_that_fits(tmp_path):
    (tmp_path / "foreman_qcif.yuv").write_bytes(bytes(176 * 144 * 3 // 2 * 3))
    assert open_file(tmp_path / "foreman_qcif.yuv").info.frame_count == 3
    with pytest.raises(AnvilError, match="not 100x100"):
        open_file(tmp_path / "foreman_qcif.yuv", (100, 100))
    with pytest.raises(AnvilError, match="--yuv-size"):
        open_file((tmp_path / "foreman_qcif.yuv").rename(tmp_path / "foreman.yuv"))


def test_odd_sized_y4m(tmp_path):
    frames = pan(3, (33, 21))
    assert mean_error(all_frames(open_file(write_y4m(tmp_path / "odd.y4m", frames))), frames) < 6


@pytest.mark.parametrize("ending", ["mp4", "m3u8", "txt"])
def test_a_playlist_opens_nothing_else(ending, tmp_path, server):
    encode(tmp_path, "secret.ts", X264)
    scripts = [
        "ffconcat version 1.0\nfile secret.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nsecret.ts\n#EXT-X-ENDLIST\n",
        f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{server.url}/a.ts\n#EXT-X-ENDLIST\n",
    ]
    for script in scripts:
        (tmp_path / f"list.{ending}").write_text(script)
        with pytest.raises(AnvilError, match="not a video"):
            open_file(tmp_path / f"list.{ending}")
    assert server.requests == []


def test_sizes_beyond_the_limits_are_refused(tmp_path):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W20000 H20000 F25:1\nFRAME\n")
    with pytest.raises(AnvilError, match="above the largest size"):
        open_file(tmp_path / "huge.y4m")
    with pytest.raises(AnvilError, match="below the smallest size"):
        open_file(write_video(tmp_path / "tiny.mkv", pan(3, (10, 30))))


def test_a_limit_converts_only_the_frames_that_it_scores(tmp_path, monkeypatch):
    converted, convert = [], compressed.to_picture
    monkeypatch.setattr(
        compressed, "to_picture", lambda *args: converted.append(1) or convert(*args)
    )
    path = write_video(tmp_path / "long.mp4", numbered(201), "libx264", "yuv420p")
    run = evaluate(path, methods="blend", metrics="psnr", limit=5)
    assert run.frames["frame"].tolist() == [1, 51, 101, 149, 199]
    assert len(converted) == 15


ODD = {
    "iphone6_h264_rot90.mov": (320, 568, 120),
    "iphone14_dolbyvision_hlg_rot90.mov": (720, 1280, 4),
    "pixel7_h264_fullrange_rot180.mp4": (1920, 1080, 36),
    "flir_h264_strong_vfr.mp4": (1080, 1440, 84),
    "h264_bframes_bt601.mov": (640, 428, 30),
    "vp9_odd_161x121.webm": (161, 121, 30),
    "sony_avchd_1080i.mts": (1920, 1080, 13),
    "av1_pq10_portrait.mp4": (720, 1280, 127),
    "camera_mjpeg_422_fullrange.avi": (320, 240, 41),
}


@pytest.mark.parametrize("name", ODD)
def test_files_straight_from_cameras(name):
    path, (width, height, count) = shared(f"data/odd/{name}"), ODD[name]
    run = evaluate(path, methods="mv-blend", metrics="psnr", limit=2)
    last = count - 2 - (count % 2 == 0)
    assert run.problems == []
    assert run.frames["frame"].tolist() == sorted({1, last})
    assert run.sequences[["width", "height"]].to_numpy().tolist() == [[width, height]]
    choose = "-vf", f"select=eq(n\\,{last})", "-frames:v", 1
    raw = ffmpeg("-i", path, *choose, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    (ours,) = open_file(path).read([last])
    assert mean_error(ours, np.frombuffer(raw, np.uint8).reshape(ours.shape)) < (
        6 if "1080i" in name else 0.5
    )


def test_a_filter_graph_is_freed_at_once(monkeypatch):
    """One for `minterpolate` holds 225 MB at 720p, so it must not wait for the collector."""
    graphs, real = [], av.filter.Graph

    def watched():
        graph = real()
        graphs.append(weakref.ref(graph))
        return graph

    monkeypatch.setattr(av.filter, "Graph", watched)
    gc.disable()
    try:
        made = run_filters([("hflip", {})], [av.VideoFrame.from_ndarray(pan(1)[0], format="rgb24")])
        assert [graph() for graph in graphs] == [None]
    finally:
        gc.enable()
    assert np.array_equal(made[0].to_ndarray(), pan(1)[0][:, ::-1])
