"""The output sounds as the input does, as the ffmpeg command plays both."""

import numpy as np
import pytest

from tests.helpers import ffmpeg
from tests.videos import beep_after_first_frame, probe, samples, track

PICTURE = "-f", "lavfi", "-i", "testsrc2=64x48:r=10"


def tone(when, rate=48000):
    return "-f", "lavfi", "-i", f"aevalsrc='sin(6000*t)*{when}/2':s={rate}"


def length(path):
    return float(probe(path, "-show_format")["format"]["duration"])


@pytest.mark.parametrize(
    ("name", "codec", "suffix", "is_copied"),
    [
        ("in.mp4", "aac", ".mkv", False),
        ("in.mp4", "aac", ".mp4", True),
        ("in.mp4", "ac3", ".mkv", False),
        ("in.mp4", "alac", ".mkv", False),
        ("in.mov", "pcm_s24le", ".mkv", None),
        ("in.mov", "pcm_s16le", ".mp4", False),
    ],
)
def test_what_an_edit_list_hides_stays_hidden(name, codec, suffix, is_copied, tmp_path, doubled):
    whole, source = tmp_path / f"whole-{name}", tmp_path / name
    ffmpeg(*PICTURE, *tone("(lt(t,1.2)+gte(t,2))"), "-t", 2.5, "-c:a", codec, whole)
    ffmpeg("-ss", 1.5, "-i", whole, "-c", "copy", source)
    out, notes = doubled(source, suffix)
    assert length(out) == pytest.approx(1, abs=0.05)
    assert beep_after_first_frame(out) == pytest.approx(0.5, abs=0.003)
    assert is_copied is None or is_copied == ("is encoded" not in notes)
    if suffix == ".mkv":
        assert track(out, "a")["codec_name"] == codec.replace("ac3", "aac")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(
    ("codec", "first", "second"),
    [
        ("mp2", (48000, 1), (48000, 2)),
        ("aac", (32000, 2), (48000, 2)),
        ("ac3", (48000, 6), (44100, 2)),
    ],
)
def test_sound_that_changes_midway_keeps_its_pitch_and_time(
    codec, first, second, suffix, tmp_path, doubled
):
    source, part = tmp_path / "in.ts", tmp_path / "part.ts"
    for start, (rate, channels) in enumerate([first, second]):
        options = "-c:v", "libx264", "-bf", 0, "-c:a", codec, "-ac", channels, "-t", 0.8
        sound = tone("gte(t,0.4)" if start else "0", rate)
        ffmpeg(*PICTURE, *sound, *options, "-output_ts_offset", 1 + start, part)
        with source.open("ab") as file:
            file.write(part.read_bytes())
    out, notes = doubled(source, suffix)
    assert "change midway" in notes
    assert int(track(out, "a")["sample_rate"]) == max(first[0], second[0])
    assert track(out, "a")["channels"] == max(first[1], second[1])
    # Counted in samples, so the hole between the parts has to be filled.
    assert beep_after_first_frame(out) == pytest.approx(1.4, abs=0.005)
    spectrum = np.abs(np.fft.rfft(samples(out), 96000))
    assert spectrum.argmax() / 2 == pytest.approx(6000 / 2 / np.pi, abs=2)
