"""A doubling in words, for the terminal and the app."""

from anvil.transcode.stages import CUT, ENCODE, FAILED, NONE, STREAM
from evaluation.conversion.records import Doubled
from evaluation.wording import duration

_WAYS = {
    STREAM: "made with the stream's own vectors",
    ENCODE: "made with vectors from our own encode",
    NONE: "made",
    CUT: "repeated at a scene cut",
    FAILED: "repeated where the network failed",
}


def progress_text(doubled: Doubled) -> str:
    if not doubled.done:
        return doubled.activity
    left = f" · about {duration(doubled.seconds_left)} left" if doubled.seconds_left else ""
    return f"{doubled.done:,} of {doubled.gaps:,} new frames{left}"


def summary(doubled: Doubled) -> list[str]:
    ways = [f"{doubled.ways[way]:,} {text}" for way, text in _WAYS.items() if way in doubled.ways]
    lines = [
        f"{doubled.gaps + 1:,} frames at {doubled.fps:.4g} fps became {doubled.frames:,} "
        f"at {2 * doubled.fps:.4g} fps, with {doubled.candidate}.",
        f"New frames: {', '.join(ways)}, and the last frame once more.",
    ]
    if doubled.skipped is not None:
        lines.append(f"{doubled.skipped:.0%} of the network's work was skipped.")
    return lines
