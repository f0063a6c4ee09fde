"""The output shows the input's colours, as the ffmpeg command reads both."""

import numpy as np
import pytest

from evaluation import AnvilError
from tests.helpers import ffmpeg
from tests.videos import rgb, track

BARS = "-f", "lavfi", "-i", "smptebars=112x64:r=25", "-frames:v", 12
"""More frames than FFmpeg decodes on opening a file, whose tags would leak into the first."""
EXACTLY = "-sws_flags", "accurate_rnd+full_chroma_int"
TAGGED_601 = "bt601", "tv", "-colorspace", "smpte170m"
TAGGED_709 = "bt709", "tv", "-colorspace", "bt709"
UNTAGGED = "bt601", "tv"


def bars(path, *options):
    """The middle of each of the seven bars, in every frame."""
    return rgb(path, *EXACTLY, *options)[:, 16, 8::16].astype(int)


def joined(folder, *kinds):
    parts = [folder / f"{index}.h264" for index in range(len(kinds))]
    for part, (matrix, span, *options) in zip(parts, kinds, strict=True):
        scale = f"format=rgb24,scale=out_color_matrix={matrix}:out_range={span}"
        codec = "-c:v", "libx264", "-qp", 0, "-pix_fmt", "yuv420p", "-color_range", span
        ffmpeg(*BARS, "-vf", scale, *codec, *options, part)
    (folder / "in.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    return folder / "in.h264", parts


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (TAGGED_601, TAGGED_709),
        (TAGGED_709, TAGGED_601),
        (UNTAGGED, TAGGED_709),
        (TAGGED_709, ("bt709", "pc", "-colorspace", "bt709")),
        (("bt601", "pc", "-colorspace", "bt470bg"), TAGGED_709),
        (TAGGED_709, ("bt2020", "tv", "-colorspace", "bt2020nc", "-pix_fmt", "yuv444p10le")),
    ],
)
def test_colours_hold_when_their_encoding_changes_midway(first, second, tmp_path, doubled):
    source, parts = joined(tmp_path, first, second)
    out, notes = doubled(source)
    assert np.abs(bars(out)[:23] - bars(parts[0])[0]).max() <= 2
    assert np.abs(bars(out)[24:] - bars(parts[1])[0]).max() <= 3
    assert track(out)["color_space"] != "unknown"
    assert "changes midway" in notes


def test_other_primaries_midway_are_converted(tmp_path, doubled):
    narrow = *TAGGED_709, "-color_primaries", "bt709", "-color_trc", "bt709"
    wide = "bt2020", "tv", "-colorspace", "bt2020nc", "-color_primaries", "bt2020"
    source, parts = joined(tmp_path, (*wide, "-color_trc", "bt709"), narrow)
    out, _ = doubled(source)
    expected = bars(parts[1], "-vf", "colorspace=all=bt2020:format=yuv420p")[0]
    assert np.abs(expected - bars(parts[1])[0]).max() > 40
    # That filter undoes the camera's curve, and swscale the display's, which differ in the dark.
    assert np.abs(bars(out)[-1] - expected)[expected > 120].max() <= 8
    assert np.abs(bars(out)[-1] - expected).max() <= 25


def test_a_change_that_cannot_be_converted_is_refused(tmp_path, doubled):
    source, _ = joined(tmp_path, TAGGED_709, ("bt601", "tv", "-colorspace", "ycgco"))
    with pytest.raises(AnvilError, match=r"in\.h264: its colour space changes midway"):
        doubled(source)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mov", "-c:v png -pix_fmt rgb24"),
        ("in.mov", "-c:v png -pix_fmt rgb48be"),
        ("in.mov", "-c:v png -pix_fmt pal8 -sws_dither none"),
        ("in.mov", "-c:v png -pix_fmt gray"),
        ("in.mkv", "-c:v ffv1 -pix_fmt gray"),
        ("in.mkv", "-c:v ffv1 -pix_fmt gray16le"),
        ("in.mkv", "-c:v ffv1 -pix_fmt yuv420p -colorspace rgb"),
        ("in.mkv", "-c:v ffv1 -pix_fmt yuv444p -color_range pc -colorspace bt709"),
        ("in.mkv", "-c:v ffv1 -pix_fmt yuv422p10le -color_range pc -colorspace fcc"),
        ("in.mp4", "-c:v libx264rgb -qp 0"),
        ("in.avi", "-c:v mjpeg -q:v 1 -pix_fmt yuvj422p"),
    ],
)
def test_the_tags_describe_the_output(name, options, tmp_path, doubled):
    ffmpeg(*BARS, *options.split(), source := tmp_path / name)
    out, notes = doubled(source)
    assert track(out).get("color_space") != "gbr"
    assert np.abs(bars(out) - bars(source)[0]).max() <= 3
    assert "midway" not in notes


@pytest.mark.parametrize("place", ["left", "center", "topleft"])
def test_chroma_stays_where_it_is(place, tmp_path, doubled):
    ffmpeg(*BARS, "-chroma_sample_location", place, source := tmp_path / "in.mp4")
    assert track(doubled(source)[0])["chroma_location"] == place


@pytest.mark.parametrize("pixels", ["bgra", "yuva420p"])
def test_transparency_is_shown_over_black(pixels, tmp_path, doubled):
    half = "-vf", "format=rgba,colorchannelmixer=aa=0.5", "-c:v", "ffv1", "-pix_fmt", pixels
    ffmpeg(*BARS, *half, source := tmp_path / "in.mkv")
    out, notes = doubled(source)
    assert np.abs(bars(out) - bars(source)[0] / 2).max() <= 3
    assert "over black" in notes
