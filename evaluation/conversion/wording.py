"""A finished conversion in words, for the terminal and the app."""

from anvil.transcode.stages import CUT, ENCODE, FAILED, NONE, STREAM
from evaluation.conversion.records import Conversion

_WAYS = {
    STREAM: "made with the stream's own vectors",
    ENCODE: "made with vectors from our own encode",
    NONE: "made",
    CUT: "repeated at a scene cut",
    FAILED: "repeated where the network failed",
}


def summary(conversion: Conversion) -> list[str]:
    ways = [
        f"{conversion.ways[way]:,} {text}" for way, text in _WAYS.items() if way in conversion.ways
    ]
    lines = [
        f"{conversion.frames // 2:,} frames at {conversion.fps:.4g} fps became "
        f"{conversion.frames:,} at {2 * conversion.fps:.4g} fps, with {conversion.candidate}.",
        f"New frames: {', '.join(ways)}, and the last frame once more.",
    ]
    if conversion.skipped is not None:
        lines.append(f"{conversion.skipped:.0%} of the network's work was skipped.")
    return lines
