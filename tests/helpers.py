"""Generated footage, and small conveniences."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import skimage.data

from anvil.motion.pair import Pair
from evaluation.protocol.span import Span

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
COMMAND = str(Path(sys.executable).with_name("anvil-eval"))
HOSTILE = "<img src=x> ![a](b) =1+1"


def shared(relative):
    return existing(SHARED / relative, "the shared data folder is not beside this checkout")


def existing(path, reason="run `make test`, which fetches the test copies of real weights"):
    if not path.exists():
        pytest.skip(f"{path.name} is missing: {reason}")
    return path


def ffmpeg(*arguments):
    if not shutil.which("ffmpeg"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "the ffmpeg command is not installed"
        )
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def need_mount_namespace(what):
    if subprocess.run(["sh", "-c", "unshare --map-root-user --mount true"]).returncode:
        pytest.skip(f"{what} needs a mount namespace")


def run_with_read_only(folders, *command):
    """A private mount, since permissions would not stop root."""
    need_mount_namespace("a read-only folder")
    mounts = [
        f"mount --bind {path} {path} && mount -o remount,bind,ro {path}"
        for path in map(shlex.quote, map(str, folders))
    ]
    script = " && ".join([*mounts, 'exec "$@"'])
    isolated = "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"
    return subprocess.run([*isolated, *map(str, command)], capture_output=True, text=True)


def pan(count=7, size=(96, 64), step=2, photograph="astronaut"):
    """A photograph that slides left by whole pixels, so that the motion is known."""
    width, height = size
    canvas = width + step * count + 40, height + 40
    picture = cv2.resize(getattr(skimage.data, photograph)(), canvas, interpolation=cv2.INTER_AREA)
    return [picture[20 : 20 + height, 20 + step * i :][:, :width].copy() for i in range(count)]


def numbered(count, size=(96, 64)):
    """Frames that carry their own number, in a form that survives compression."""
    frames = pan(count, size, step=1)
    for number, frame in enumerate(frames):
        for bit in range(8):
            frame[:16, 8 * bit : 8 * bit + 8] = 255 * (number >> bit & 1)
    return frames


def number_of(frame):
    return sum(int(frame[4:12, 8 * bit + 2 : 8 * bit + 6].mean() > 128) << bit for bit in range(8))


def write_video(path, frames, codec="ffv1", pixels="bgr0", times=None, container=None, **options):
    """Lossless by default. `times` are in milliseconds."""
    with av.open(str(path), "w", format=container) as file:
        stream = file.add_stream(codec, rate=25, options=options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            if times:
                frame.pts, frame.time_base = times[index], Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def write_y4m(path, frames):
    return write_video(path, frames, "wrapped_avframe", "yuv420p", container="yuv4mpegpipe")


def write_frames(folder, frames, name="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(frames):
        filename = name[index] if isinstance(name, list) else name.format(index)
        data = cv2.imencode(Path(filename).suffix.lower(), image[..., ::-1])[1]
        (folder / filename).write_bytes(data.tobytes())
    return folder


def all_frames(clip):
    return list(clip.read(range(clip.info.frame_count)))


def mean_error(first, second):
    return np.abs(np.asarray(first, float) - second).mean()


def value_of(metric, device, truth, made):
    """A metric of single frames, in a span whose inputs it has no use for."""
    span = Span(0, Pair(truth[::-1], truth[:, ::-1]), [truth])
    (value,) = metric.measure(device)(span)(span.with_ends([made]))
    return value


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def peak_memory(*arguments):
    """Through a small process, since a child of this large one would inherit its peak."""
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(
        subprocess.check_output([sys.executable, "-c", measure, COMMAND, *map(str, arguments)])
    )


class SourceCopy:
    """The project's source in a folder of its own, to be edited and run."""

    def __init__(self, folder):
        self.folder = folder
        for name in ("anvil", "evaluation", "datasets"):
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )

    def edit(self, path, old, new):
        text = (self.folder / path).read_text()
        assert text.count(old) == 1
        (self.folder / path).write_text(text.replace(old, new))

    def run(self, program, *arguments, status=0):
        """`program` is `python` or `anvil-eval`. Returns its standard error."""
        main = [] if program == "python" else ["-c", "from evaluation.cli import main; main()"]
        command = sys.executable, *main, *arguments
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == status, (arguments, done.stderr)
        return done.stderr
