"""Videos made and read by the ffmpeg commands, as the reference for doubling."""

import json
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
