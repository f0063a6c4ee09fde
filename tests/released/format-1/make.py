"""Write a workspace of format 1 with release 0.2.0 (commit 18c2795), and record what it exports.

    python make.py OUTPUT anvil-eval

Run it with the Python of an environment that holds that release and `av<19`; the last arguments
are that release's command. Everything is made under ROOT, which must not exist, because a
workspace stores absolute paths. Times and the points at which runs stop differ from one making
to the next, so the workspace and its exports are always replaced together.

`commands.json` lists the exports. Each file is the command's standard output, or what it wrote
to the argument `{file}`. Replay them with the variables of ENVIRONMENT.

`compressed/` holds the files that are too large to commit as they are. Each unpacks with `lzma`
to the same path under ROOT, without `.xz`.
"""

import hashlib
import json
import lzma
import os
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path

import av
import numpy as np
import onnx
import PIL.Image
import safetensors.numpy
from evaluation.doubling.jobs import VideoJobs
from evaluation.doubling.records import Choices
from evaluation.pixels.frames import SOURCE_FRAMES, Frames

from anvil.methods import parse_method
from anvil.weights import starter_weights
from evaluation.analysis.results import load_results
from evaluation.training.settings import network_of
from evaluation.ui import watching
from evaluation.workspace import Workspace

ROOT = Path("/tmp/anvil-format-1")
WORKSPACE, FOOTAGE, SCRATCH = ROOT / "workspace", ROOT / "footage", ROOT / "scratch"
ENVIRONMENT = {
    "ANVIL_EVAL_HOME": str(WORKSPACE),
    "ANVIL_EVAL_CACHE": str(ROOT / "cache"),
    "ANVIL_EVAL_OFFLINE": "1",
    "COLUMNS": "200",
    "NO_COLOR": "1",
    "TZ": "UTC",
}
WIDTH, HEIGHT = 64, 48
LEVELS = "frames", "sequences", "summary", "motion"
SCORING = "--weights starter --device cpu --metrics psnr,ssim"
TRAINING = "--weights footage/zeros.safetensors --device cpu --batch 1 --patch 32 --limit 2"
PATIENCE_SECONDS = 180


class Release:
    """The release's command line, run in ROOT."""

    def __init__(self, command: list[str]) -> None:
        self.command = command

    def __call__(self, line: str, *more: object, status: int = 0, home: Path = WORKSPACE) -> bytes:
        arguments = [*line.split(), *map(str, more)]
        print(*arguments, file=sys.stderr)
        done = subprocess.run(
            [*self.command, *arguments],
            cwd=ROOT,
            env=os.environ | {"ANVIL_EVAL_HOME": str(home)},
            capture_output=True,
        )
        if done.returncode != status:
            sys.exit(f"{line}: status {done.returncode}, not {status}\n{done.stderr.decode()}")
        return done.stdout

    def stop(self, line: str, when: Callable[[], bool], how: signal.Signals) -> None:
        print(line, f"(until {how.name})", file=sys.stderr)
        with subprocess.Popen(
            [*self.command, *line.split()],
            cwd=ROOT,
            stdout=subprocess.DEVNULL,
            # A background job inherits an ignored Ctrl-C.
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                wait_until(lambda: when() or process.poll() is not None)
            finally:
                process.send_signal(how)
        if process.returncode not in (130, -signal.SIGKILL):
            sys.exit(f"{line}: ended with status {process.returncode} before it was stopped")


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.002)


def scene(seed: int, moment: float) -> np.ndarray:
    """Waves that pan, behind a disc that swings across them."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    planes = [
        128 + 50 * np.sin(a * (x + 0.8 * moment) + phase) + 40 * np.cos(b * (y - 0.4 * moment))
        for a, b, phase in random.uniform((0.1, 0.1, 0), (0.35, 0.35, 6), (3, 3))
    ]
    distance = np.hypot(x - 32 - 18 * np.sin(moment / 9 + seed), y - 24)
    cover = np.clip(8 - distance, 0, 1)[..., None]
    return (np.stack(planes, -1) * (1 - cover) + cover * (230, 200, 40)).round().astype(np.uint8)


def write_video(path: Path, frames: list[np.ndarray]) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"crf": "12", "bf": "0"})
        stream.width, stream.height, stream.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_frames(folder: Path, frames: list[np.ndarray]) -> None:
    folder.mkdir()
    for index, frame in enumerate(frames):
        PIL.Image.fromarray(frame).save(folder / f"{index:03}.png")


def make_inputs() -> None:
    lengths = {"waves": 7, "cancelled": 25, "killed": 25, "colleague": 5}
    for seed, (name, length) in enumerate(lengths.items()):
        write_video(FOOTAGE / f"{name}.mp4", [scene(seed, moment) for moment in range(length)])
    # Its second triplet repeats a frame, and is flagged.
    write_frames(FOOTAGE / "stutter", [scene(4, moment) for moment in (0, 1, 2, 2, 4)])
    write_frames(FOOTAGE / "truth", [scene(5, moment) for moment in range(7)])
    write_frames(FOOTAGE / "other-tool", [scene(5, moment + 0.2) for moment in (1, 3, 5)])

    signature = "float[1, 3, height, width]"
    broken = f"""<ir_version: 8, opset_import: ["" : 17]>
        broken ({signature} first, {signature} last) => ({signature} middle) {{
            sum = Add(first, last)
            zero = Sub(sum, sum)
            middle = Div(zero, zero)
        }}"""
    onnx.save(onnx.parser.parse_model(broken), FOOTAGE / "broken.onnx")

    # From zeros only the last bias learns, so a whole checkpoint compresses to a few kilobytes.
    starter = safetensors.numpy.load_file(starter_weights(network_of(parse_method("anvil-s"))).path)
    zeros = {name: np.full_like(x, name.endswith("running_var")) for name, x in starter.items()}
    safetensors.numpy.save_file(zeros, FOOTAGE / "zeros.safetensors")

    start, rows = 1_700_000_000, ["timestamp,align_ms,network_ms,total_ms"]
    for index in range(90):
        network = 15 + index / 15 + 14 * (index in (40, 41, 77))
        align = 6 + index % 5 / 2
        rows.append(f"{start + index / 10:.1f},{align},{network:.2f},{align + network:.2f}")
    (FOOTAGE / "player.csv").write_text("\n".join(rows) + "\n")
    rows = ["timestamp,temperature_c,battery_percent"]
    rows += [f"{start + second},{31 + second / 2},{80 - second // 4}" for second in range(10)]
    (FOOTAGE / "telemetry.csv").write_text("\n".join(rows) + "\n")


def make_runs(release: Release, output: Path) -> None:
    def has_scores(run: int) -> bool:
        sql = "SELECT count(*) FROM scores JOIN candidates ON candidates.id = scores.candidate"
        return bool(workspace.database.query(f"{sql} WHERE run = ?", run)[0][0] >= 4)

    release(
        f"run footage/waves.mp4 footage/stutter {SCORING}",
        "--methods=blend,mv-blend,anvil-s",
        "--precision=fp32,int8",
    )
    workspace = Workspace(WORKSPACE)
    for run, name, how in (2, "cancelled", signal.SIGINT), (3, "killed", signal.SIGKILL):
        line = f"run footage/{name}.mp4 --methods blend,anvil-s {SCORING}"
        release.stop(line, partial(has_scores, run), how)
    release(f"score --truth footage/truth --candidate other=footage/other-tool {SCORING}")
    release(
        f"run footage/waves.mp4 --methods blend,footage/broken.onnx --limit 2 {SCORING}",
        "--crop=48x32",
        status=1,
    )
    release("name 1", "first try, café")

    colleague = partial(release, home=SCRATCH / "workspace")
    colleague(f"run footage/colleague.mp4 --methods blend,anvil-s {SCORING}")
    colleague("name 1", "from a colleague")
    colleague("pack 1 -o scratch/colleague.anvilpack")
    release("unpack scratch/colleague.anvilpack")

    # No command shows a stored study again, so these two exports come from its making.
    printed = release(
        "study loss footage/waves.mp4 --methods anvil-s --weights starter --csv",
        output / "exports/study-1.csv",
    )
    (output / "exports/study-1.txt").write_bytes(printed)

    # The newest run is deleted, so the next number is not the largest one plus one.
    release(f"run footage/waves.mp4 --methods blend --limit 1 {SCORING}")
    release("delete --yes", workspace.run().id)
    for run in 1, 4:
        release(f"pack {run} -o", output / f"pack-{run}.anvilpack")


def make_other_records(release: Release) -> None:
    latency = f"latency --methods anvil-s --device cpu --size {WIDTH}x{HEIGHT}"
    release(f"{latency} --precision fp32,int8 --runs 20 --warm-up 2")
    release(f"{latency} --precision fp32 --sustain 0.01")
    release(
        "timing footage/player.csv --telemetry footage/telemetry.csv --phone --import",
        "--device=Invented phone",
        "--leaves-out=decoding",
    )

    jobs = VideoJobs(Workspace(WORKSPACE))
    choices = Choices(precision="fp32", device="cpu", weights=["starter"], crf=16)
    number = watching.start(jobs, str(FOOTAGE / "waves.mp4"), choices)
    wait_until(lambda: jobs.get(number).state != "running")
    assert jobs.get(number).state == "done", jobs.get(number)

    # Status 1: three steps from zeros gain nothing. Only an unfinished training stays in the
    # workspace; a finished one is the metadata of its file.
    train = f"train anvil-s footage/waves.mp4 --validate footage/truth {TRAINING}"
    release(f"{train} --steps 3 -o footage/tuned.safetensors", status=1)

    def is_under_way() -> bool:
        # After its first steps, a checkpoint holds the optimiser's moments beside the weights.
        return any(x.stat().st_size > 5e6 for x in WORKSPACE.glob("trainings/*/checkpoint.pt"))

    line = f"{train} --steps 40 -o footage/unfinished.safetensors"
    release.stop(line, is_under_way, signal.SIGINT)


def frame_hashes() -> dict[str, dict]:
    """By run, candidate (or first, truth and last), sequence and frame. Nothing is made again."""
    workspace = Workspace(WORKSPACE)
    frames, hashes, seen = Frames(workspace), {}, set()
    for run in reversed(workspace.runs()):
        sequences = workspace.sequences(run.id)
        labels = {name: name for name in SOURCE_FRAMES} | load_results(workspace, [run.id]).labels
        for triplet, sequence, frame, *_ in workspace.scores.triplet_rows(run.id):
            for subject, label in labels.items():
                if isinstance(subject, int):
                    score = workspace.scores.score(subject, triplet)
                    if score is None or score.error:
                        continue
                if workspace.frames.has(key := frames.key(triplet, subject)):
                    seen.add(key)
                    pixels = frames.image(triplet, subject).tobytes()
                    own = hashes.setdefault(run.id, {}).setdefault(label, {})
                    own = own.setdefault(sequences[sequence].name, {})
                    own[frame] = hashlib.sha256(pixels).hexdigest()
    unowned = {path.stem for path in WORKSPACE.glob("*/*/*.png")} - seen
    print(f"{len(seen)} stored frames, and {len(unowned)} of no score", file=sys.stderr)
    return hashes


def keep(output: Path) -> None:
    with closing(sqlite3.connect(WORKSPACE / "workspace.sqlite")) as connection:
        assert connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
    for path in sorted([*WORKSPACE.rglob("*"), *FOOTAGE.rglob("*")]):
        is_passing = path.name.endswith((".lock", "-wal", "-shm")) or path.parent.name == "workers"
        if path.is_dir() or is_passing:
            continue
        target, data = output / path.relative_to(ROOT), path.read_bytes()
        if path.suffix in (".pt", ".safetensors"):
            target = output / "compressed" / f"{path.relative_to(ROOT)}.xz"
            data = lzma.compress(data)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)


def record_exports(release: Release, output: Path) -> None:
    commands = {"runs.txt": "runs"}
    for run in sorted(run.id for run in Workspace(WORKSPACE).runs()):
        commands |= {f"run-{run}-{level}.csv": f"export {run} --level {level}" for level in LEVELS}
        commands[f"run-{run}-summary.md"] = f"export {run} --level summary --format markdown"
    commands["run-1-summary-flagged.csv"] = "export 1 --level summary --include-flagged"
    commands["runs-1-4-6-summary.csv"] = "export 1 4 6 --level summary"
    shown = {"latencies": "latencies", "latency-1": "latencies 1", "latency-2": "latencies 2"}
    for log in sorted((WORKSPACE / "timings").iterdir()):
        shown[f"timing-{log.stem}"] = f"timing {log.name}"
    for name, line in shown.items():
        commands |= {f"{name}.txt": line, f"{name}.csv": f"{line} --csv {{file}}"}

    def record(name: str) -> None:
        path, line = output / "exports" / name, commands[name]
        if line.endswith("{file}"):
            release(line.removesuffix("{file}"), path)
        else:
            path.write_bytes(release(line))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(record, commands))
    rows = [
        json.dumps({"arguments": line.split(), "file": f"exports/{name}"})
        for name, line in commands.items()
    ]
    (output / "commands.json").write_text("[\n  " + ",\n  ".join(rows) + "\n]\n")
    (output / "exports/frames.json").write_text(json.dumps(frame_hashes(), indent=1) + "\n")


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    if version("anvil-eval") != "0.2.0":
        sys.exit("This Python does not hold release 0.2.0.")
    output, release = Path(sys.argv[1]).absolute(), Release(sys.argv[2:])
    os.environ.update(ENVIRONMENT)
    for folder in ROOT, FOOTAGE, SCRATCH, output / "exports":
        folder.mkdir(parents=True)
    make_inputs()
    make_runs(release, output)
    make_other_records(release)
    keep(output)
    record_exports(release, output)


if __name__ == "__main__":
    main()
