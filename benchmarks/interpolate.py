"""How well the stages of `interpolate` overlap, and what `:adaptive` saves.

With `--factor N`, it compares the cost of a made frame at that factor and at factor 2 instead.

The bound is the larger of the slowest stage and the CPU time divided by the cores. Stages are timed
in a pass of their own, one after another: side by side they would slow each other and loosen it.
"""

import argparse
import os
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from time import perf_counter, process_time

import cv2

from anvil.devices import find_device
from anvil.methods import parse_method
from anvil.methods.interpolator import Interpolator
from anvil.system.machine import processor
from anvil.transcode.journal import Journal
from anvil.transcode.rates import Retiming
from anvil.transcode.reading import Footage
from anvil.transcode.schedule import Schedule
from anvil.transcode.stages import MADE, STAGES, retime
from anvil.transcode.writing import writing
from anvil.video.files import open_file
from anvil.weights import starter_weights
from evaluation import interpolate
from evaluation.conversion.records import DEFAULT_CRF
from evaluation.records.request import parse_size
from evaluation.sources.clips import sample_path
from tests.helpers import write_video

ALLOWED = 1.15


def write_footage(path: Path, size: tuple[int, int], count: int, b_frames: int) -> Path:
    clip = open_file(sample_path("bigbuckbunny.mp4"), None)
    frames = [cv2.resize(f, size, interpolation=cv2.INTER_CUBIC) for f in clip.read(range(count))]
    simple = {} if b_frames else {"refs": "1"}
    return write_video(path, frames, "libx264", "yuv420p", bf=str(b_frames), **simple)


def stages_alone(source: Path, output: Path, name: str, precision: str, device: str) -> Counter:
    """Seconds by stage, and the CPU's under `cpu`."""
    method, footage, seconds = parse_method(name), Footage(source), Counter()
    weights = method.network and starter_weights(method.network)
    interpolator = Interpolator(method, weights, precision, find_device(device))
    if weights:
        interpolator.engine((footage.canvas.width, footage.canvas.height))

    def add(slot) -> None:
        seconds.update({stage: ms / 1000 for stage, ms in slot.ms.items()})

    schedule, start = Schedule(footage.timeline, Retiming(2)), process_time()
    journal = Journal(output.with_suffix(".journal"))
    with writing(output, output, footage, schedule, DEFAULT_CRF, journal) as writer:
        retime(footage, interpolator, writer, add, link=nullcontext)
        writer.finish()
    journal.path.unlink()
    seconds["cpu"] = process_time() - start
    return seconds


def frame_cost(source: Path, output: Path, factor: int, **choices) -> float:
    """Milliseconds of the whole conversion for each made frame."""
    start = perf_counter()
    ways = interpolate(source, output, factor=factor, **choices).ways
    return (perf_counter() - start) * 1000 / sum(ways.get(way, 0) for way in MADE)


def compare_factors(source: Path, output: Path, factor: int, **choices) -> bool:
    """Whether a made frame costs no more at that factor than at factor 2."""
    # Two frames fill the caches, since each factor may have a graph of its own.
    frames = list(open_file(source, None).read([0, 1]))
    short = write_video(output.with_name("short.mkv"), frames)
    for each in 2, 3:
        interpolate(short, output, factor=each, **choices)
    low, high = (frame_cost(source, output, each, **choices) for each in (2, factor))
    costs = f"{low:.1f} ms at factor 2 and {high:.1f} ms at factor {factor}"
    print(f"{choices['method']}: a made frame takes {costs}, or {high / low:.2f} times as long")
    return high <= low


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default="anvil-s:refined,anvil-s:adaptive,mv-blend:refined")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--size", default="1280x720", type=parse_size)
    parser.add_argument("--frames", default=60, type=int)
    parser.add_argument("--b-frames", default=3, type=int, help="0 gives trusted vectors")
    parser.add_argument("--source", type=Path, help="a video; by default Big Buck Bunny")
    parser.add_argument("--factor", type=int, help="compare this factor with factor 2")
    options = parser.parse_args()
    cores, missed, first = len(os.sched_getaffinity(0)), [], None
    print(f"{processor()}, {cores} cores, {options.precision} on {options.device}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        footage = folder / "in.mp4", options.size, options.frames, options.b_frames
        source, output = options.source or write_footage(*footage), folder / "out.mp4"
        for name in options.methods.split(","):
            choices = {"method": name, "precision": options.precision, "device": options.device}
            choices |= {"weights": "starter", "overwrite": True, "workspace": folder / "w"}
            if options.factor:
                missed += (
                    [] if compare_factors(source, output, options.factor, **choices) else [name]
                )
                continue
            # This pass also fills the caches: the graph, and the video's index.
            alone = stages_alone(source, output, name, options.precision, options.device)
            start, cpu_start = perf_counter(), process_time()
            doubled = interpolate(source, output, **choices)
            whole, cpu = perf_counter() - start, process_time() - cpu_start
            # The lesser, so that threads which spin while they wait cannot loosen the bound.
            bound = max(min(cpu, alone["cpu"]) / cores, *(alone[stage] for stage in STAGES))
            first = first or whole
            print(f"\n{name}: {doubled.ways}")
            print("  stages alone:", ", ".join(f"{s} {alone[s]:.2f} s" for s in STAGES))
            print(f"  CPU time: {alone['cpu']:.2f} s in turn, {cpu:.2f} s overlapped")
            print(f"  whole: {whole:.2f} s, {whole / bound:.3f} times the bound of {bound:.2f} s")
            print(f"  time saved against the first method: {1 - whole / first:.0%}")
            if doubled.skipped is not None:
                print(f"  network work skipped: {doubled.skipped:.0%}")
            missed += [name] * (whole > ALLOWED * bound)
    if missed:
        bound_text = "the cost at factor 2" if options.factor else f"{ALLOWED} times the bound"
        raise SystemExit(f"Above {bound_text}: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
