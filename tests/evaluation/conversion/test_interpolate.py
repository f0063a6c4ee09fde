"""Doubling a video. The ffmpeg and ffprobe commands make the inputs and read the outputs."""

import itertools
import re
import resource
import signal
import subprocess
import threading
import time

import cv2
import numpy as np
import pandas as pd
import pytest

from anvil.devices.cpu import Cpu
from anvil.methods.interpolator import Interpolator
from anvil.transcode.overlap import DEPTH, ahead
from evaluation import AnvilError, interpolate
from tests.helpers import (
    COMMAND,
    ffmpeg,
    mean_error,
    pan,
    peak_memory,
    shared,
    wait_until,
    write_video,
    write_y4m,
)
from tests.videos import (
    H264,
    SIMPLE,
    beep_after_first_frame,
    encode,
    probe,
    rgb,
    rotation,
    samples,
    times,
    track,
    yuv,
)

SIZE = 160, 96
HEVC = "-c:v", "libx265", "-pix_fmt", "yuv420p", "-x265-params", "crf=10:log-level=none"
TAGS = "color_range", "color_space", "color_transfer", "color_primaries"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "doubled.mp4"


def blend(source, output, **choices):
    return interpolate(source, output, **{"method": "blend"} | choices)


def halved(moments):
    return np.interp(np.arange(2 * len(moments) - 1) / 2, np.arange(len(moments)), moments)


@pytest.mark.parametrize(
    ("name", "options", "from_stream"),
    [
        ("simple.mp4", SIMPLE, 11),
        ("b-frames.mp4", (*H264, "-x264-params", "bframes=2:b-adapt=0"), 0),
        ("hevc.mkv", (*HEVC, "-c:a", "aac"), 0),
        ("late-start.ts", (*SIMPLE, "-c:a", "mp2"), 11),
        ("b-frames.avi", ("-c:v", "mpeg4", "-bf", 2, "-q:v", 1, "-c:a", "pcm_s16le"), 0),
    ],
)
def test_n_frames_become_2n_that_show_the_true_motion_with_sound_in_step(
    name, options, from_stream, tmp_path, out
):
    truth = pan(23, SIZE)
    source = encode(tmp_path / name, truth[::2], *options, beep_at=0.3)
    doubled = interpolate(source, out, method="mv-blend:refined")
    assert doubled.ways.get("stream", 0) == from_stream
    assert doubled.ways.get("encode", 0) == 11 - from_stream
    frames = rgb(out)
    assert len(frames) == doubled.frames == 24
    for index in range(1, 22):
        errors = [mean_error(frames[index], true) for true in truth]
        assert np.argmin(errors) == index
        assert (
            errors[index]
            < mean_error(np.mean(truth[index - 1 : index + 2 : 2], 0), truth[index]) * 0.7
        )
    assert np.diff(times(out)) == pytest.approx(0.02, abs=1e-4)
    assert beep_after_first_frame(out) == pytest.approx(beep_after_first_frame(source), abs=0.002)


def test_the_default_has_no_network_unless_an_option_needs_one(cli, clip, out):
    outcome = cli("interpolate", clip, out)
    assert "with mv-blend:refined" in outcome.out
    assert "Starter weights" not in outcome.err
    for options, method in ({"device": "cpu"}, "mv-blend"), ({"precision": "fp32"}, "anvil-s"):
        video = interpolate(clip, out, overwrite=True, **options)
        assert video.choices.method == f"{method}:refined"


def test_the_command_uses_anvil_when_given_weights_and_logs_each_stage(cli, tmp_path, out, home):
    source = encode(tmp_path / "in.mp4", pan(9, SIZE)[::2], *SIMPLE)
    outcome = cli("interpolate", source, out, "--weights", "starter")
    assert outcome.status == 0
    assert "5 frames at 25 fps became 10 at 50 fps, with anvil-s:refined fp32" in outcome.out
    assert "4 made with the stream's own vectors" in outcome.out
    assert "Starter weights" in outcome.err
    assert b"crf=16.0" in out.read_bytes()
    assert (track(out)["codec_name"], track(out)["avg_frame_rate"]) == ("h264", "50/1")
    assert mean_error(rgb(out)[3], pan(9, SIZE)[3]) < 5
    (log,) = map(pd.read_csv, (home / "timings").iterdir())
    stages = log[["decode_ms", "align_ms", "transfer_ms", "network_ms", "output_ms"]]
    assert len(log) == 4
    assert (stages > 0).all(axis=None)
    assert log["total_ms"].tolist() == pytest.approx(stages.sum(axis=1).tolist(), abs=0.01)
    assert not log["is_phone"].any()


def test_an_emulated_network_is_not_logged(clip, out, home):
    doubled = interpolate(clip, out, precision="fp16", device="cpu")
    assert (doubled.log, list(home.glob("timings/*"))) == ("", [])
    assert any("No timing log" in notice.text for notice in doubled.notices)


def test_batches_on_a_held_device_give_the_same_video(clip, out, monkeypatch):
    interpolate(clip, out, method="anvil-s", device="cpu")
    sizes, run = [], Interpolator.run
    monkeypatch.setattr(Cpu, "batch_size", lambda *_: 4)
    monkeypatch.setattr(
        Interpolator, "run", lambda it, batch: sizes.append(len(batch)) or run(it, batch)
    )
    interpolate(clip, out.with_stem("batched"), method="anvil-s", device="cpu")
    assert sizes == [4, 2]
    assert np.array_equal(rgb(out), rgb(out.with_stem("batched")))


def test_a_frame_with_nan_is_repeated_and_fails_the_command(cli, clip, out, monkeypatch):
    def broken(_, batch):
        return (({"residual": np.full(item.shape, np.nan, np.float32)}, 1.0) for item in batch)

    monkeypatch.setattr(Interpolator, "run", broken)
    outcome = cli("interpolate", clip, out, "--method", "anvil-s", "--crf", 0)
    assert outcome.status == 1
    assert "NaN or infinity in 6 frames" in outcome.err
    assert np.array_equal(rgb(out)[::2], rgb(out)[1::2])


def test_vectors_that_point_two_frames_back_are_not_trusted(tmp_path, out):
    """With odd frames much darker, x264 takes each frame from the last but one."""
    frames = [frame // (1 + index % 2) for index, frame in enumerate(pan(10, SIZE))]
    settings = "bframes=0:ref=3:weightp=0:scenecut=0"
    source = encode(tmp_path / "in.mp4", frames, *H264, "-x264-params", settings)
    ways = interpolate(source, out, method="mv-blend").ways
    assert ways["encode"] >= 8


@pytest.mark.parametrize("shots", [(4, 4), (1, 5), (5, 1), (3, 1, 3), (1, 1)])
def test_a_cut_repeats_a_frame(shots, tmp_path, out):
    names = "astronaut", "coffee", "chelsea"
    frames = [
        f for n, name in zip(shots, names, strict=False) for f in pan(n, SIZE, photograph=name)
    ]
    doubled = blend(write_video(tmp_path / "in.mkv", frames), out, crf=0)
    made = rgb(out)
    repeats = [i for i in range(len(frames) - 1) if np.array_equal(made[2 * i], made[2 * i + 1])]
    assert repeats == (np.cumsum(shots)[:-1] - 1).tolist()
    assert doubled.ways["cut"] == len(shots) - 1


def test_a_flash_is_no_cut(tmp_path, out):
    frames = pan(6, SIZE)
    frames[3] = cv2.add(frames[3], (40, 40, 40, 0))
    assert blend(write_video(tmp_path / "in.mkv", frames), out).ways == {"none": 5}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "cuts"), [("tennis_sif", 2), ("football_cif", 0)])
def test_real_cuts_and_real_fast_motion(name, cuts, out):
    assert blend(shared(f"data/xiph/{name}.mp4"), out, crf=51).ways.get("cut", 0) == cuts


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".mkv"])
def test_variable_timing_is_kept(suffix, tmp_path, out):
    moments = [0, *np.cumsum(np.random.default_rng(len(suffix)).integers(10, 300, 9)).tolist()]
    source = encode(tmp_path / "in.mp4", pan(10), *H264, times=moments, beep_at=0.5)
    blend(source, out := out.with_suffix(suffix))
    assert times(out)[:-1] - times(out)[0] == pytest.approx(halved(moments) / 1000, abs=0.0011)
    assert beep_after_first_frame(out) == pytest.approx(0.5, abs=0.002)


def test_a_repeated_timestamp_does_not_shift_the_rest(tmp_path, out):
    blend(write_video(tmp_path / "in.mkv", pan(5), times=[0, 40, 40, 500, 540]), out)
    assert times(out)[::2] == pytest.approx([0, 0.04, 0.04, 0.5, 0.54], abs=0.0011)


def test_footage_without_a_container(tmp_path, out):
    for source in (
        write_y4m(tmp_path / "in.y4m", pan(5)),
        encode(tmp_path / "in.h264", pan(5), *H264),
    ):
        blend(source, out, overwrite=True)
        assert times(out) == pytest.approx(np.arange(10) / 50)


@pytest.mark.parametrize(
    ("pixels", "tags"),
    [
        ("yuv420p", ("tv", "bt709", "bt709", "bt709")),
        ("yuvj420p", ("pc", "smpte170m", "smpte170m", "bt470bg")),
        ("yuv420p10le", ("tv", "bt2020nc", "smpte2084", "bt2020")),
    ],
)
@pytest.mark.parametrize("step", [0, 4])
def test_originals_are_untouched_and_made_frames_do_not_flicker(pixels, tags, step, tmp_path, out):
    names = "-color_range", "-colorspace", "-color_trc", "-color_primaries"
    options = [word for pair in zip(names, tags, strict=True) for word in pair]
    beyond_white = "-vf", f"format={pixels},lutyuv=y=val*1.15"
    codec = "-c:v", "libx264", "-qp", 0
    source = encode(tmp_path / "in.mp4", pan(5, SIZE, step), *beyond_white, *codec, *options)
    blend(source, out, crf=0)
    assert tuple(map(track(out).get, TAGS)) == tags
    for before, after in zip(yuv(source), yuv(out), strict=True):
        assert np.array_equal(after[::2], before)
        assert step or np.array_equal(after[1::2], before)
    shown = rgb(out, "-sws_flags", "accurate_rnd+full_chroma_int").mean((1, 2))
    assert shown[1:-1:2] == pytest.approx((shown[:-2:2] + shown[2::2]) / 2, abs=0.3)


def test_rgb_footage_keeps_its_colours(tmp_path, out):
    colours = [np.full((32, 32, 3), (200, 30, 60), np.uint8)] * 3
    blend(write_video(tmp_path / "in.mkv", colours), out)
    assert track(out)["color_space"] == "bt709"
    assert np.abs(rgb(out) - np.array([200, 30, 60])).max() <= 3


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_rotation_and_pixel_shape_and_all_sound_tracks_carry_over(suffix, tmp_path, out):
    plain = encode(tmp_path / "plain.mp4", pan(4), *H264, "-vf", "setsar=4/3", beep_at=0)
    tracks = "-map", "0", "-map", "0:a", "-metadata:s:a:1", "language=fra"
    ffmpeg("-i", plain, *tracks, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "in.mp4")
    blend(tmp_path / "in.mp4", out := out.with_suffix(suffix))
    assert rotation(out) == rotation(tmp_path / "in.mp4") != 0
    assert track(out)["sample_aspect_ratio"] == "4:3"
    assert probe(out, "-show_streams")["streams"][2]["tags"]["language"] == "fra"


def test_hdr10_metadata_carries_over(tmp_path, out):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    settings = f"log-level=none:master-display={display}:max-cll=1000,400"
    options = "-c:v", "libx265", "-pix_fmt", "yuv420p10le", "-x265-params", settings
    blend(source := encode(tmp_path / "in.mp4", pan(3), *options), out)

    def described(path):  # from the headers, as older ffprobes show it for HEVC alone
        trace = "-c", "copy", "-bsf:v", "trace_headers", "-f", "null", "-"
        log = subprocess.run(["ffmpeg", "-i", path, *trace], capture_output=True, text=True).stderr
        fields = r"display_primaries\S+|white_point_.|\w+mastering_luminance|\w+_light_level"
        return dict(re.findall(rf"({fields}) +[01]+ = (\d+)", log))

    assert len(described(source)) == 12
    assert described(out) == described(source)


ODD = (
    *("av1_pq10_portrait.mp4", "camera_mjpeg_422_fullrange.avi", "flir_h264_strong_vfr.mp4"),
    *("h264_bframes_bt601.mov", "iphone14_dolbyvision_hlg_rot90.mov", "iphone6_h264_rot90.mov"),
    *("pixel7_h264_fullrange_rot180.mp4", "sony_avchd_1080i.mts", "vp9_odd_161x121.webm"),
)


@pytest.mark.slow
@pytest.mark.parametrize("name", ODD)
def test_real_cameras(name, out):
    source = shared(f"data/odd/{name}")
    blend(source, out)
    before, after = times(source), times(out)
    assert after[:-1] - after[0] == pytest.approx(halved(before - before[0]), abs=0.001)
    assert rotation(out) == rotation(source)
    # H.264 leaves limited range unsaid where it has nothing else to say.
    tags = [[*map(({"color_range": "tv"} | track(path)).get, TAGS)] for path in (source, out)]
    assert tags[0] == tags[1]
    for plane in yuv(out):
        means = plane.mean(1) / (4 if plane.itemsize > 1 else 1)
        assert (means[1:-1:2] - halved(means[::2])[1::2]).mean() == pytest.approx(0, abs=0.25)
    if track(source, "a"):
        lead = times(source, "a")[0] - before[0]
        shift = round((lead - times(out, "a")[0] + after[0]) * 48000)
        heard, kept = samples(source)[max(-shift, 0) :], samples(out)[max(shift, 0) :]
        count = min(len(heard), len(kept))
        assert count > 0.95 * len(heard)
        match = cv2.matchTemplate(
            kept[None, :count], heard[None, 96 : count - 96], cv2.TM_CCORR_NORMED
        )
        assert match.max() > 0.95  # within 2 ms


def test_nothing_is_replaced_unasked(cli, clip, out):
    out.write_bytes(b"mine")
    outcome = cli("interpolate", clip, out, "--method", "blend")
    assert outcome.status == 1
    assert "already exists" in outcome.err
    assert out.read_bytes() == b"mine"
    assert "this is the input" in cli("interpolate", clip, clip, "--overwrite").err
    assert cli("interpolate", clip, out, "--method", "blend", "--overwrite").status == 0
    assert len(times(out)) == 14


def test_a_file_that_appears_meanwhile_is_kept_and_so_is_the_video(clip, out):
    with pytest.raises(AnvilError, match="appeared meanwhile"):
        blend(clip, out, on_progress=lambda now: now.progress.done and out.write_bytes(b"mine"))
    (kept,) = set(out.parent.iterdir()) - {out}
    assert (out.read_bytes(), len(times(kept))) == (b"mine", 14)


def test_a_stop_leaves_no_file_and_no_thread(tmp_path, out):
    def stop(doubled):
        assert not out.exists()
        if doubled.progress.done == 2:
            raise KeyboardInterrupt

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        interpolate(write_video(tmp_path / "in.mkv", pan(40)), out, on_progress=stop)
    assert list(out.parent.iterdir()) == []
    assert threading.active_count() <= threads


@pytest.mark.parametrize(
    ("source", "output", "options", "message"),
    [
        ("absent.mp4", "a.mp4", (), "no such file"),
        ("text.mp4", "a.mp4", (), "not a video file"),
        ("one.mkv", "a.mp4", (), "has one frame"),
        ("cut.mkv", "a.mp4", (), "truncated"),
        ("joined.ts", "a.mp4", (), "timestamps start over"),
        (".", "a.mp4", (), "no frame rate"),
        ("pan.mkv", "a.gif", (), "must end in"),
        ("pan.mkv", "absent/a.mp4", (), "folder does not exist"),
        ("pan.mkv", "a.mp4", ("--crf", 60), "from 0 to 51"),
        ("pan.mkv", "a.mp4", ("--method", "rife:adaptive"), "Unknown variant"),
        (
            "pan.mkv",
            "a.mp4",
            ("--weights", "official"),
            "official weights of anvil-s cannot be had",
        ),
    ],
)
def test_refusals(source, output, options, message, cli, clip, tmp_path, out):
    (tmp_path / "text.mp4").write_text("hello")
    (tmp_path / "cut.mkv").write_bytes(clip.read_bytes()[:-5000])
    write_video(tmp_path / "one.mkv", pan(1))
    if source == "joined.ts":
        (tmp_path / source).write_bytes(2 * encode(tmp_path / "a.ts", pan(40), *H264).read_bytes())
    outcome = cli("interpolate", tmp_path / source, out.parent / output, *options)
    assert outcome.status == 1, outcome.err
    assert message in outcome.err, outcome.err
    assert list(out.parent.iterdir()) == []


def test_ctrl_c_while_a_stage_starts_leaves_no_thread_waiting(monkeypatch):
    start, started = threading.Thread.start, []

    def interrupted(thread):
        thread.daemon = True  # so that a failure here does not hang the tests
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    with ahead(itertools.count()) as items:
        monkeypatch.setattr(threading.Thread, "start", interrupted)
        with pytest.raises(KeyboardInterrupt), ahead(item for item in items if item < 0):
            pass
    monkeypatch.undo()
    started[0].join(20)
    assert not started[0].is_alive()


def test_a_stage_runs_ahead_by_its_queue_and_no_further():
    made = []

    def stage():
        for number in range(10):
            made.append(number)
            yield number
        raise ValueError("broken")

    with ahead(stage()) as items:
        wait_until(lambda: len(made) == DEPTH + 1)
        time.sleep(0.1)
        assert len(made) == DEPTH + 1
        assert [next(items) for _ in range(10)] == list(range(10))
        with pytest.raises(ValueError, match="broken"):
            next(items)


@pytest.mark.slow
def test_a_full_disk_and_a_kill_leave_no_output(tmp_path, out, workspace):
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "testsrc2=640x360:d=20",
        *H264,
        "-preset",
        "ultrafast",
        source := tmp_path / "in.mp4",
    )
    command = [COMMAND, "interpolate", source, out, "--method", "blend"]
    full = subprocess.run(
        command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
        capture_output=True,
        text=True,
    )
    assert full.returncode == 1
    assert "after.journal: cannot be written" in full.stderr
    assert list(out.parent.iterdir()) == []
    process = subprocess.Popen(command)
    wait_until(lambda: any(path.stat().st_size for path in out.parent.iterdir()))
    process.send_signal(signal.SIGTERM)
    assert (process.wait(30), list(out.parent.iterdir())) == (130, [])


@pytest.mark.slow
def test_memory_is_flat_over_a_clip_ten_times_as_long(tmp_path, out):
    peaks, options = [], ("--method", "anvil-s:refined", "--overwrite", "--device", "cpu")
    for seconds in 0.2, 2, 20:  # the first exports the graph
        inputs = "-f", "lavfi", "-i", "testsrc2=256x144", "-f", "lavfi", "-i", "sine"
        ffmpeg(*inputs, "-t", seconds, *H264, source := tmp_path / f"{seconds}.mp4")
        peaks.append(peak_memory("interpolate", source, out, *options))
    assert len(times(out)) == 1000
    assert peaks[2] < 1.05 * peaks[1]
