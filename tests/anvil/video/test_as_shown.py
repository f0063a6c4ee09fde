"""Footage is read as a player shows it, against the ffmpeg command and Pillow."""

import struct

import av
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from anvil.errors import AnvilError
from anvil.video.files import open_file
from anvil.video.interlacing import INTERLACED
from anvil.video.pulldown import film_times
from anvil.video.stills import Stills
from anvil.video.transparency import TRANSPARENT
from tests.helpers import all_frames, ffmpeg, mean_error, number_of, numbered, pan, shared
from tests.videos import H264, encode, soft_telecine, with_matrix

FLAGGED = {
    "mp4": (*H264, "-flags", "+ildct+ilme"),
    "ts": ("-c:v", "mpeg2video", "-q:v", 2, "-pix_fmt", "yuv420p", "-flags", "+ildct+ilme"),
    "y4m": ("-pix_fmt", "yuv420p"),
}


def by_ffmpeg(clip, *inputs):
    data = ffmpeg(*inputs, "-vsync", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(data, np.uint8).reshape(-1, clip.info.height, clip.info.width, 3)


@pytest.mark.parametrize("sideways", [False, True])
@pytest.mark.parametrize(("x", "y"), [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_every_turn_and_mirror(x, y, sideways, tmp_path):
    matrix = (0, x, y, 0) if sideways else (x, 0, 0, y)
    path = with_matrix(encode(tmp_path / "a.mp4", pan(3), *H264), *matrix)
    clip = open_file(path)
    assert mean_error(all_frames(clip), by_ffmpeg(clip, "-i", path)) < 0.6
    assert ("Mirrored" in str(clip.info.notes)) == ((x == y) == sideways)


def test_a_containers_crop_comes_before_its_turn(tmp_path):
    plain = encode(tmp_path / "plain.mp4", pan(3), *H264)
    data = bytearray(plain.read_bytes())
    aperture = struct.pack(">I4s8i", 40, b"clap", 80, 1, 40, 1, 4, 1, -2, 1)  # size, then offset
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.rindex(parent) - 4
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) + len(aperture)).to_bytes(4)
    at = data.rindex(b"avcC") - 4
    (tmp_path / "a.mp4").write_bytes(data[:at] + aperture + data[at:])
    clip = open_file(with_matrix(tmp_path / "a.mp4", 0, 1, -1, 0))
    shown = by_ffmpeg(clip, "-i", plain, "-vf", "crop=80:40:12:10,transpose=clock")
    assert mean_error(all_frames(clip), shown) < 0.6


def test_a_turn_that_only_the_first_frame_carries_holds_for_all(tmp_path):
    plain = encode(tmp_path / "plain.h264", pan(5), *H264)
    tag = "h264_metadata=display_orientation=insert:rotate=90"
    ffmpeg("-i", plain, "-c", "copy", "-bsf:v", tag, tmp_path / "turned.h264")
    turned = all_frames(open_file(tmp_path / "turned.h264"))
    assert np.array_equal(turned, np.rot90(all_frames(open_file(plain)), axes=(1, 2)))


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_of_an_image(orientation, ending, tmp_path):
    image = PIL.Image.fromarray(pan(1)[0])
    image.getexif()[0x0112] = orientation
    best = {"quality": 98, "subsampling": 0} if ending == "jpg" else {"lossless": True}
    image.save(tmp_path / f"a.{ending}", exif=image.getexif().tobytes(), **best)
    (frame,) = all_frames(Stills(tmp_path, [f"a.{ending}"]))
    assert mean_error(frame, np.asarray(PIL.ImageOps.exif_transpose(image))) < 3


@pytest.mark.parametrize("ending", FLAGGED)
def test_progressive_pictures_flagged_interlaced_keep_their_lines(ending, tmp_path):
    path = encode(tmp_path / f"a.{ending}", pan(7, step=4), "-vf", "setfield=tff", *FLAGGED[ending])
    clip = open_file(path)
    assert "Flagged interlaced" in str(clip.info.notes)
    assert mean_error(all_frames(clip), by_ffmpeg(clip, "-i", path)) < 0.1


@pytest.mark.parametrize("ending", FLAGGED)
def test_an_interlaced_clip_is_rebuilt_alike_where_it_stands_still(ending, tmp_path):
    fields = pan(8, step=4)
    weave = "-vf", "tinterlace=interleave_top,setfield=tff", "-vsync", "passthrough"
    path = encode(tmp_path / f"a.{ending}", fields + fields[-1:] * 4, *weave, *FLAGGED[ending])
    clip = open_file(path)
    assert INTERLACED in clip.info.notes
    still = all_frames(clip)[-1]
    rebuilt = by_ffmpeg(clip, "-i", path, "-vf", "estdif=mode=frame")[-1]
    assert mean_error(still, rebuilt) < mean_error(still, by_ffmpeg(clip, "-i", path)[-1])


@pytest.mark.parametrize("weave", [False, True])
@pytest.mark.parametrize("name", ["mobile_cif", "flower_cif", "tennis_sif", "city_4cif"])
def test_fine_detail_is_not_taken_for_combing(name, weave, tmp_path):
    chain = "tinterlace=interleave_top," * weave + "setfield=tff"
    source = shared(f"data/xiph/{name}.mp4")
    ffmpeg("-i", source, "-vf", chain, "-frames:v", 12, *FLAGGED["ts"], tmp_path / "a.ts")
    assert open_file(tmp_path / "a.ts").info.interlaced == weave


@pytest.mark.parametrize("name", ["a.vob", "a.ts", "a.mkv"])
@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize("fields", [(3, 2), (2, 3, 3, 2), (2, 2, 3, 2, 3)])
def test_soft_telecine_has_the_films_times(fields, b_frames, name, tmp_path):
    clip = open_file(soft_telecine(tmp_path / name, numbered(31), fields, b_frames))
    assert clip.info.fps == pytest.approx(60000 / 1001 / np.mean(fields), rel=0.002)
    steps = np.diff(clip.info.ticks)
    assert np.ptp(steps) <= 0.05 * steps.mean()
    assert list(map(number_of, clip.read([1, 17, 30]))) == [1, 17, 30]


def test_undoing_pulldown_keeps_gaps_and_video_and_times_that_are_even():
    fields = [3, 2] * 6 + [2] * 20
    times = 100 * np.cumsum([0, *fields[:-1]])
    times[6:] += 500
    steps = np.diff(film_times(times.tolist(), fields)).tolist()
    assert steps[:11] == [250] * 5 + [750] + [250] * 5
    assert set(steps[13:]) == {200}
    assert film_times(list(range(0, 3000, 250)), [3, 2] * 6) is None


@pytest.mark.parametrize(
    ("name", "pixels"),
    [(f"a_96x64_{p}", p) for p in ("nv12", "nv21", "p010le", "uyvy422", "yuyv422", "gray")]
    + [(f"a_96x64_{p}", p) for p in ("yuvj420p", "yuv411p", "yuv420p10be", "rgb24", "bgra")]
    + [
        ("NV12-a-96x64", "nv12"),
        ("a96x64nv12", "nv12"),
        ("a_96x64_yuv420sp_nv21", "nv21"),
        ("a_96x64_P010_10bit", "p010le"),
        ("a.UYVY.96x64", "uyvy422"),
        ("a_96x64_yuy2", "yuyv422"),
        ("a_96x64_i420_10bit", "yuv420p10le"),
        ("a_96x64_yuv400_10bit", "gray10le"),
        ("a_96x64_8bit_P420", "yuv420p"),
        ("gray_clip010_96x64_cuda", "yuv420p"),
    ],
)
def test_raw_video_is_read_as_named(name, pixels, tmp_path):
    form = "-f", "rawvideo", "-pix_fmt", pixels
    path = encode(tmp_path / f"{name}.yuv", pan(6), *form)
    clip = open_file(path)
    assert f"96x64 {pixels}." in clip.info.notes[-1]
    # Versions of FFmpeg place and round chroma differently.
    assert mean_error(all_frames(clip), by_ffmpeg(clip, *form, "-s", "96x64", "-i", path)) < 1.5


def test_yv12_has_v_first(tmp_path):
    form = "-f", "rawvideo", "-pix_fmt", "yuv420p"
    usual = encode(tmp_path / "a_96x64.yuv", pan(3), *form)
    swapped = encode(tmp_path / "a_96x64_yv12.yuv", pan(3), "-vf", "format=yuv420p,swapuv", *form)
    assert np.array_equal(all_frames(open_file(swapped)), all_frames(open_file(usual)))


@pytest.mark.parametrize(
    ("name", "pixels", "cause"),
    [
        ("", "nv12", "its bytes are not yuv420p"),
        ("", "uyvy422", "its bytes are not yuv420p"),
        ("", "yuv420p10le", "its bytes are not yuv420p"),
        ("10bit", "p010le", "its bytes are not yuv420p10le"),
        ("nv12_to_i420", "nv12", "both nv12 and yuv420p"),
        ("nv12_10bit", "p010le", "both nv12 and 10 bits"),
        ("yuv420sp", "nv12", "yuv420sp video cannot be read"),
        ("v210", "uyvy422", "v210 video cannot be read"),
    ],
)
def test_raw_video_that_its_name_does_not_describe_is_refused(name, pixels, cause, tmp_path):
    path = encode(tmp_path / f"a_96x64_{name}.yuv", pan(6), "-f", "rawvideo", "-pix_fmt", pixels)
    with pytest.raises(AnvilError, match=cause):
        open_file(path)


@pytest.mark.parametrize("ending", ["mp4", "mkv"])
@pytest.mark.parametrize("photographs", [1, 3])
def test_a_motion_photos_film_is_chosen(photographs, ending, tmp_path):
    film = encode(tmp_path / "film.mp4", numbered(9), *H264)
    photo = encode(tmp_path / "photo.mp4", pan(photographs, (192, 128)), *H264)
    marks = "-disposition:0", "default", "-disposition:1", 0
    path = tmp_path / f"both.{ending}"
    ffmpeg("-i", photo, "-i", film, "-map", 0, "-map", 1, "-c", "copy", *marks, path)
    assert list(map(number_of, all_frames(open_file(path)))) == list(range(9))


def cut_out():
    """A picture that is clear on the left, solid on the right, and fades in between."""
    alpha = np.tile(np.clip(np.arange(96) * 8 - 256, 0, 255).astype(np.uint8), (64, 1))
    return PIL.Image.fromarray(np.dstack([pan(1)[0], alpha]))


def on_black(image):
    black = PIL.Image.new("RGBA", image.size, "black")
    return np.asarray(PIL.Image.alpha_composite(black, image.convert("RGBA")))[..., :3]


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", m) for m in ("RGBA", "LA", "P", "RGB", "L")]
    + [("a.webp", "RGBA"), ("a.tif", "RGBA")],
)
def test_transparent_images_are_shown_over_black(name, mode, tmp_path):
    image = cut_out().convert(mode)
    key = {"transparency": image.getpixel((0, 0))} if mode in ("RGB", "L") else {}
    image.save(tmp_path / name, lossless=True, **key)
    clip = Stills(tmp_path, [name])
    with PIL.Image.open(tmp_path / name) as saved:
        assert np.abs(all_frames(clip)[0] - on_black(saved).astype(int)).max() <= 1
    assert not all_frames(clip)[0][0, 0].any()
    assert clip.info.notes == [TRANSPARENT]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", "-c:v ffv1 -pix_fmt bgra"),
        ("a.mov", "-c:v qtrle"),
        ("a.mov", "-c:v png -vf split[a][b];[a]palettegen[p];[b][p]paletteuse"),
        ("a.mov", "-c:v prores_ks -pix_fmt yuva444p10le"),
        ("a.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p -lossless 1 -g 2"),
        ("a.webm", "-c:v libvpx -pix_fmt yuva420p -auto-alt-ref 0 -b:v 5M -crf 4 -g 2"),
        ("a.y4m", "-pix_fmt yuva444p -strict -1"),
        ("a_96x64_rgba.yuv", "-f rawvideo -pix_fmt rgba"),
    ],
)
def test_transparent_video_is_shown_over_black(name, options, tmp_path):
    for index in range(5):
        cut_out().save(tmp_path / f"{index}.png")
    ffmpeg("-i", tmp_path / "%d.png", *options.split(), tmp_path / name)
    clip = open_file(tmp_path / name)
    (frame,) = clip.read([4])
    solid = np.s_[:, 64:] if "palette" in options else np.s_[:]
    assert mean_error(frame[solid], on_black(cut_out())[solid]) < 4
    assert frame[:, :24].max() <= 2
    assert TRANSPARENT in clip.info.notes


def test_a_fourth_byte_that_is_always_zero_is_not_alpha(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as file:
        stream = file.add_stream("ffv1", rate=25, width=96, height=64, pix_fmt="bgra")
        for image in pan(3):
            unused = np.dstack([image, np.zeros((64, 96), np.uint8)])
            file.mux(stream.encode(av.VideoFrame.from_ndarray(unused, format="rgba")))
        file.mux(stream.encode(None))
    assert np.array_equal(all_frames(open_file(tmp_path / "a.mkv")), pan(3))
