"""Videos made and read by the ffmpeg commands, as the reference for doubling."""

import json
import re
import struct
import subprocess

import numpy as np

from tests.helpers import ffmpeg, write_video

H264 = "-c:v", "libx264", "-crf", 10, "-pix_fmt", "yuv420p"
SIMPLE = *H264, "-bf", 0, "-refs", 1


def encode(path, frames, *options, times=None, beep_at=None):
    """25 fps, or at `times` in ms. With `beep_at`, its sound is silent until that second."""
    lossless = write_video(path.with_name(f"{path.stem}-source.mkv"), frames, times=times)
    sound = []
    if beep_at is not None:
        seconds = times[-1] / 1000 if times else len(frames) / 25
        sound = (
            "-f",
            "lavfi",
            "-i",
            f"aevalsrc='sin(6000*t)*gte(t,{beep_at})/2':d={seconds}:s=48000",
        )
    timing = ("-vsync", "passthrough", "-enc_time_base", "1:1000") if times else ()
    ffmpeg("-i", lossless, *sound, *timing, *options, path)
    return path


def with_matrix(path, a, b, c, d):
    """Give an MP4 file's last track this display matrix, in place."""
    data = path.read_bytes()
    at = data.rindex(b"tkhd") + 44
    matrix = struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
    path.write_bytes(data[:at] + matrix + data[at + 36 :])
    return path


def soft_telecine(path, frames, fields=(3, 2), b_frames=0):
    """MPEG-2 at 29.97 fps whose frames are flagged to last so many fields, in turn."""
    bare = path.with_suffix(".m2v")
    coding = "-c:v", "mpeg2video", "-q:v", 2, "-bf", b_frames, "-pix_fmt", "yuv420p"
    data = bytearray(encode(bare, frames, *coding).read_bytes())
    pictures = group = shown = 0
    for code in re.finditer(b"\0\0\1[\0\xb3\xb5\xb8]", bytes(data)):
        at, kind = code.end(), code[0][3]
        if kind == 0xB3:
            data[at + 3] = data[at + 3] & 0xF0 | 4  # the rate
        elif kind == 0xB8:
            group = pictures
        elif kind == 0:
            shown, pictures = group + (data[at] << 2 | data[at + 1] >> 6), pictures + 1
        elif data[at] >> 4 == 1:
            data[at + 1] &= ~8  # not a progressive sequence
        elif data[at] >> 4 == 8:
            *before, own = (fields[i % len(fields)] for i in range(shown + 1))
            data[at + 3] = data[at + 3] & 0x7D | (sum(before) % 2 == 0) << 7 | (own == 3) << 1
    bare.write_bytes(data)
    ffmpeg("-fflags", "+genpts", "-i", bare, "-c", "copy", path)
    return path


def probe(path, *options):
    ffmpeg("-version")
    command = ["ffprobe", "-v", "error", "-of", "json", *options, path]
    return json.loads(subprocess.check_output(command))


def track(path, kind="v"):
    return next(iter(probe(path, "-select_streams", kind, "-show_streams")["streams"]), None)


def rotation(path):
    return sum(item.get("rotation", 0) for item in track(path).get("side_data_list", []))


def times(path, kind="v"):
    entry = "best_effort_timestamp_time"
    frames = probe(path, "-select_streams", f"{kind}:0", "-show_entries", f"frame={entry}")[
        "frames"
    ]
    return np.array([float(frame.get(entry, "nan")) for frame in frames])


def raw(path, *options):
    plain = "-map", "0:v:0", "-vsync", "passthrough", *options, "-f", "rawvideo", "-"
    return ffmpeg("-noautorotate", "-i", path, *plain)


def rgb(path, *options):
    stream = track(path)
    data = np.frombuffer(raw(path, *options, "-pix_fmt", "rgb24"), np.uint8)
    return data.reshape(-1, stream["height"], stream["width"], 3)


def yuv(path):
    """Frames x samples for each plane of 4:2:0, as stored."""
    stream = track(path)
    area = stream["width"] * stream["height"]
    data = np.frombuffer(raw(path), np.uint16 if "10" in stream["pix_fmt"] else np.uint8)
    return np.split(data.reshape(-1, area * 3 // 2), [area, area * 5 // 4], axis=1)


def samples(path):
    options = "-map", "0:a:0", "-ac", 1, "-ar", 48000, "-f", "f32le", "-"
    return np.frombuffer(ffmpeg("-i", path, *options), np.float32)


def beep_after_first_frame(path):
    """Seconds from the first picture to the first loud sample."""
    return times(path, "a")[0] + np.argmax(np.abs(samples(path)) > 0.2) / 48000 - times(path)[0]
