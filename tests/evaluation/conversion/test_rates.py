"""Any rate, and slow motion. A bar's position tells the time, and clicks tell it in the sound."""

import random
import wave
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np
import pytest

from anvil.methods.interpolator import Interpolator
from anvil.motion import pair
from anvil.transcode.rates import Retiming, parse_retiming
from anvil.transcode.schedule import Schedule
from anvil.transcode.timeline import Timeline
from evaluation import AnvilError, interpolate
from tests.helpers import existing, ffmpeg, pan, peak_memory, write_video
from tests.third_party_weights import RIFE_V4
from tests.videos import H264, SIMPLE, encode, probe, rgb, samples, times, track

SPEED = 120
"""Pixels a second."""
CLICKS = np.array([0.11, 0.37, 0.62, 0.85])


def bar_at(seconds):
    """A wide, soft bar on grey. A blend of two has its centre where the bar would be."""
    row = 40 + 160 * np.exp(-(((np.arange(256) - 48 - SPEED * seconds) / 16) ** 2))
    return np.tile(np.rint(row).astype(np.uint8)[None, :, None], (32, 1, 3))


def seconds_shown(path):
    rows = rgb(path).mean((1, 3))
    rows = np.maximum(rows - np.median(rows, 1, keepdims=True) - 3, 0)
    return (rows @ np.arange(256) / rows.sum(1) - 48) / SPEED


def clock(path, rate=None, moments=None):
    """A second or so of the bar, at a constant rate or at `moments` in ms, with clicks on a hum."""
    seconds = np.divide(moments, 1000) if moments else np.arange(round(rate)) / float(rate)
    bars = write_video(path.with_name("bars.mkv"), list(map(bar_at, seconds)), times=moments)
    at = np.arange(48_000) / 48_000
    sound = 0.05 * np.sin(2 * np.pi * 440 * at)
    for click in CLICKS:
        sound += 0.8 * np.sin(2 * np.pi * 4000 * at) * (np.abs(at - click) < 0.001)
    with wave.open(str(path.with_suffix(".wav")), "wb") as file:
        file.setparams((1, 2, 48_000, 0, "NONE", ""))
        file.writeframes((sound * 32767).astype("<i2").tobytes())
    timing = ("-vsync", "passthrough", "-enc_time_base", "1:1000") if moments else ()
    codecs = *H264, "-c:a", "flac" if path.suffix == ".mkv" else "aac"
    retimed = ("-r", rate) if rate else ()
    ffmpeg(*retimed, "-i", bars, "-i", path.with_suffix(".wav"), *timing, *codecs, path)
    return path


def clicks_heard(path, slow=1):
    """The middle of each click, in seconds after the first frame."""
    loud = np.flatnonzero(np.abs(samples(path)) > 0.3) / 48_000
    loud += times(path, "a")[0] - times(path)[0]
    return np.array(
        [g.mean() for g in np.split(loud, 1 + np.flatnonzero(np.diff(loud) > slow / 8))]
    )


FILM, NTSC = Fraction(24000, 1001), Fraction(60000, 1001)


@pytest.mark.parametrize(
    ("rate", "source", "asked", "suffix", "new_rate", "count", "made"),
    [
        (24, ".mp4", {"fps": 60}, ".mp4", 60, 60, 46),
        (FILM, ".mkv", {"fps": 59.94}, ".mp4", NTSC, 60, 46),
        (FILM, ".mp4", {"fps": "59,94"}, ".mkv", NTSC, 60, 46),
        (FILM, ".mkv", {"factor": 5}, ".mov", 5 * FILM, 120, 92),
        (25, ".mp4", {"factor": 3}, ".mkv", 75, 75, 48),
        (30, ".mp4", {"fps": 24}, ".mov", 24, 24, 18),
        (FILM, ".mp4", {"slow": 4}, ".mp4", FILM, 96, 69),
        (24, ".mkv", {"slow": 2.5}, ".mkv", 24, 60, 46),
        (25, ".mp4", {"slow": 2, "fps": 30}, ".mov", 30, 60, 53),
    ],
)
def test_each_frame_shows_its_own_moment_at_a_rate_that_players_read(
    rate, source, asked, suffix, new_rate, count, made, tmp_path
):
    source, out = clock(tmp_path / f"in{source}", rate), tmp_path / f"out{suffix}"
    result, slow = interpolate(source, out, method="blend", **asked), asked.get("slow", 1)
    stream, shown = track(out), times(out)
    for name in "r_frame_rate", "avg_frame_rate":
        # FFmpeg reads Matroska's frame length as the nearest ratio of small numbers.
        assert Fraction(stream[name]) == pytest.approx(new_rate, rel=1e-7 * (suffix == ".mkv"))
    assert shown - shown[0] == pytest.approx(np.arange(count) / float(new_rate), abs=0.001)
    length = float(stream.get("duration") or stream["tags"]["DURATION"][6:]) - shown[0]
    assert length == pytest.approx(count / new_rate, abs=0.002)
    assert (result.frames, result.ways, result.t_rules) == (count, {"none": made}, {"direct": made})
    assert result.progress.done == result.progress.total == made
    due = np.minimum(np.arange(count) / float(new_rate * slow), float((round(rate) - 1) / rate))
    assert seconds_shown(out) == pytest.approx(due, abs=0.002)
    # Stretching moves a click within its window of 43 ms.
    assert clicks_heard(out, slow) / slow == pytest.approx(
        CLICKS, abs=0.002 if slow == 1 else 0.012
    )


@pytest.mark.parametrize("asked", [{"fps": 60}, {"factor": 3}, {"slow": 3}])
def test_a_variable_rate(asked, tmp_path):
    moments = [0, *np.cumsum(np.random.default_rng(1).integers(15, 70, 22)).tolist()]
    source, out = clock(tmp_path / "in.mp4", moments=moments), tmp_path / "out.mp4"
    interpolate(source, out, method="blend", **asked)
    due = times(out) / asked.get("slow", 1)
    assert seconds_shown(out) == pytest.approx(np.minimum(due, moments[-1] / 1000), abs=0.002)
    if "fps" in asked:
        assert (track(out)["r_frame_rate"], track(out)["avg_frame_rate"]) == ("60/1", "60/1")
    else:
        assert due[::3] == pytest.approx(np.divide(moments, 1000), abs=1e-5)


@pytest.mark.parametrize("slow", [1.5, 8, 32])
def test_slow_motion_keeps_the_pitch_and_stretches_subtitles_and_chapters(slow, tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:00,250 --> 00:00:00,500\nHello\n")
    chapter = "[CHAPTER]\nTIMEBASE=1/1000\nSTART=400\nEND=900\ntitle=Two\n"
    (tmp_path / "a.txt").write_text(f";FFMETADATA1\n{chapter}")
    inputs = clock(tmp_path / "plain.mkv", 8), tmp_path / "a.srt", tmp_path / "a.txt"
    source, out = tmp_path / "in.mkv", tmp_path / "out.mkv"
    ffmpeg(*(word for path in inputs for word in ("-i", path)), "-c", "copy", source)
    result = interpolate(source, out, method="blend", slow=slow)
    assert any("stretched, at the same pitch" in notice.text for notice in result.notices)
    heard = samples(out)
    assert len(heard) == 48_000 * slow
    assert np.abs(np.fft.rfft(heard)).argmax() / slow == pytest.approx(440, abs=2)
    assert clicks_heard(out, slow) / slow == pytest.approx(CLICKS, abs=0.012)
    facts = probe(out, "-show_chapters", "-select_streams", "s", "-show_packets")
    (cue,), (chapter,) = facts["packets"], facts["chapters"]
    found = cue["pts_time"], cue["duration_time"], chapter["start_time"], chapter["end_time"]
    assert list(map(float, found)) == pytest.approx(np.multiply([0.25, 0.25, 0.4, 0.9], slow))


@pytest.mark.parametrize(("late", "lead"), [("picture", -0.2), ("sound", 0.2)])
def test_a_track_that_starts_late_stays_in_step_in_slow_motion(late, lead, tmp_path):
    plain, source = clock(tmp_path / "plain.mkv", 10), tmp_path / "in.mkv"
    maps = ("1:v", "0:a") if late == "picture" else ("0:v", "1:a")
    inputs = "-i", plain, "-itsoffset", 0.2, "-i", plain
    ffmpeg(*inputs, "-map", maps[0], "-map", maps[1], "-c", "copy", source)
    interpolate(source, out := tmp_path / "out.mp4", method="blend", slow=3)
    assert clicks_heard(out, 3) / 3 == pytest.approx(CLICKS + lead, abs=0.012)
    assert track(out)["avg_frame_rate"] == "10/1"


@pytest.mark.parametrize("asked", [{"factor": 4}, {"fps": 60}, {"slow": 3}])
def test_a_cut_and_a_still_repeat_their_frame_at_any_rate(asked, tmp_path):
    first = pan(3, (160, 96))
    frames = [*first, first[-1], *pan(3, (160, 96), photograph="coffee")]
    source, out = write_video(tmp_path / "in.mkv", frames), tmp_path / "out.mp4"
    result = interpolate(source, out, method="blend", crf=0, **asked)
    made, place = rgb(out), np.round(times(out) / asked.get("slow", 1) * 25, 3)
    held = made[(place >= 2) & (place < 4)]
    assert (held == held[0]).all()
    assert not np.array_equal(made[place >= 4][0], held[0])
    assert result.ways["cut"] == np.count_nonzero((place > 3) & (place < 4))


def test_motion_is_found_once_for_a_pair_and_each_time_is_aligned_once(tmp_path, monkeypatch):
    truth, calls = pan(13, (160, 96), step=1), []
    fit = pair.PREALIGNMENTS["refined"]

    def counted(*arguments):
        calls.append("fit")
        align = fit(*arguments)
        return lambda t: calls.append(t) or align(t)

    monkeypatch.setitem(pair.PREALIGNMENTS, "refined", counted)
    source, out = encode(tmp_path / "in.mp4", truth[::4], *SIMPLE), tmp_path / "out.mp4"
    interpolate(source, out, factor=4)
    assert calls == ["fit", 0.25, 0.5, 0.75] * 3
    errors = np.abs(rgb(out)[:13, None].astype(int) - np.array(truth)).mean((2, 3, 4))
    assert errors.argmin(1).tolist() == list(range(13))


@pytest.mark.parametrize(
    ("factor", "rules", "passes"),
    [(4, {"direct": 2, "recursive": 4}, 6), (3, {"nearest": 4}, 18)],
)
def test_a_midpoint_network_halves_and_says_so(factor, rules, passes, cli, tmp_path, monkeypatch):
    counts, run = [], Interpolator.run
    monkeypatch.setattr(Interpolator, "run", lambda it, x: counts.append(len(x)) or run(it, x))
    source = write_video(tmp_path / "in.mkv", pan(3, step=4))
    choices = "--factor", factor, "--method", "anvil-s:none", "--crf", 0
    said = cli("interpolate", source, out := tmp_path / "out.mp4", *choices).out
    assert sum(counts) == passes
    for rule in "recursive", "nearest":
        assert (f"({rule})" in said) == (rule in rules)
    assert f" {max(rules.values())} " in said.partition("only middle frames")[2]
    made = rgb(out).astype(int)
    assert np.all(np.diff(np.abs(made[: factor + 1] - made[0]).mean((1, 2, 3))) > 0)


@pytest.mark.slow
def test_rife_4_is_given_each_time(tmp_path):
    truth = pan(11, (128, 96), step=2)
    source, out = write_video(tmp_path / "in.mkv", truth[::5]), tmp_path / "out.mp4"
    weights = f"rife4={existing(RIFE_V4)}"
    result = interpolate(source, out, fps=62.5, method="rife4", weights=weights, crf=0)
    assert result.t_rules == {"direct": 4}
    errors = np.abs(rgb(out)[:6, None].astype(int) - np.array(truth)).mean((2, 3, 4))
    assert errors.argmin(1).tolist() == [0, 2, 4, 6, 8, 10]


@pytest.mark.parametrize(
    ("rate", "typed"),
    [
        (NTSC, ["59.94", " 59,94 ", "59.940", "60000/1001", "60000 / 1001", "60000:1001"]),
        (NTSC, ["59.94fps", "59.94 FPS", "59.94p", 59.94, 60 / 1.001, NTSC, np.float32(59.94)]),
        (FILM, ["23.976", "23.98", "23.97", "ntsc-film"]),
        (60, ["60", "60.0", "60.00", "60p", "60 Hz", 60, 60.0]),
        (2 * NTSC, ["119.88"]),
        (Fraction(25, 2), ["12.5"]),
        (Fraction(2997, 100), ["2997/100"]),
    ],
)
def test_rates_as_people_type_them(rate, typed):
    assert {parse_retiming(fps=text).fps for text in typed} == {rate}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        *(({"factor": value}, "from 2 to 32") for value in (0, 1, 33, 2.5, "two", True)),
        *(({"fps": x}, "from 1 to 1000") for x in (0, -60, "nan", "1/0", "", "60i", 1e9)),
        *(({"slow": value}, "quarter of the speed") for value in (0.25, 1, 33, "inf")),
        ({"factor": 2, "fps": 60}, "--factor and --fps"),
        ({"factor": 2, "slow": 2}, "--factor and --slow"),
    ],
)
def test_a_bad_rate_is_refused_before_a_job_is_made(asked, message, tmp_path, workspace, cli):
    with pytest.raises(AnvilError, match=message):
        interpolate(tmp_path / "in.mp4", tmp_path / "out.mp4", **asked)
    assert "no jobs" in cli("jobs").err


def test_mkv_refuses_more_frames_than_it_has_milliseconds(tmp_path):
    source = write_video(tmp_path / "in.mkv", pan(3), times=[0, 10, 20])
    with pytest.raises(AnvilError, match="MKV counts in milliseconds"):
        interpolate(source, tmp_path / "out.mkv", method="blend", factor=32)


def test_any_schedule_shows_each_moment_once_and_in_order():
    for seed in range(150):
        dice = random.Random(seed)
        lengths = [dice.choice([1, 16, 33, 40, 900]) for _ in range(dice.randint(2, 7))]
        ticks, zero, slow = [0, *accumulate(lengths)], Fraction(0), Fraction(dice.randint(2, 7), 2)
        timeline = Timeline(ticks, Fraction(1, 1000), zero, zero, Fraction(25), False, [])
        asked = dice.choice([Retiming(dice.randint(2, 32)), Retiming(None, NTSC, slow)])
        schedule = Schedule(timeline, asked)
        places = [(i, number) for i in range(len(lengths)) for number in schedule.numbers(i)]
        assert [number for _, number in places] == list(range(schedule.count))
        assert all(a < b for a, b in pairwise(map(schedule.tick, range(-2, schedule.count + 1))))
        for index, number in places:
            t, longest = schedule.t(index, number), max(lengths[max(index - 1, 0) : index + 1])
            due = schedule.tick(number) * schedule.time_base * 1000 / asked.slow
            assert 0 <= t < 1
            assert abs(ticks[index] + t * lengths[index] - due) <= longest / 256
            assert schedule.index_of(number) == index


@pytest.mark.slow
def test_memory_is_flat_whatever_the_factor(tmp_path):
    """Both make more frames than the encoder holds."""
    peaks, out = [], tmp_path / "out.mp4"
    for factor, count in (4, 32), (32, 4):
        source = write_video(tmp_path / f"{factor}.mkv", pan(count, (640, 360)))
        choices = "--factor", factor, "--method", "mv-blend", "--overwrite"
        peaks.append(peak_memory("interpolate", source, out, *choices))
    assert peaks[1] < 1.05 * peaks[0]
