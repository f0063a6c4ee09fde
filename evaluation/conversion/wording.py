"""A finished conversion in words, for the terminal and the app."""

from anvil.methods.times import NEAREST, RECURSIVE, STEPS
from anvil.transcode.rates import rate_text
from anvil.transcode.stages import CUT, ENCODE, FAILED, NONE, STREAM
from evaluation.conversion.records import Conversion

_WAYS = {
    STREAM: "made with the stream's own vectors",
    ENCODE: "made with vectors from our own encode",
    NONE: "made",
    CUT: "repeated at a scene cut",
    FAILED: "repeated where the network failed",
}
_RULES = {
    RECURSIVE: "by halving again and again",
    NEAREST: f"at the nearest time that halving reaches, up to 1/{2 * STEPS} of a gap away",
}


def change(conversion: Conversion) -> str:
    """Such as `factor 4` or `4 times as long, 60 fps`."""
    asked = conversion.choices.retiming
    parts = [
        asked.factor and f"factor {asked.factor}",
        asked.slow != 1 and f"{rate_text(asked.slow)} times as long",
        asked.fps and f"{rate_text(asked.fps)} fps",
    ]
    return ", ".join(str(part) for part in parts if part)


def summary(conversion: Conversion) -> list[str]:
    ways = [
        f"{conversion.ways[way]:,} {text}" for way, text in _WAYS.items() if way in conversion.ways
    ]
    if held := conversion.held:
        again = f"the last frame {'once more' if held == 1 else f'{held:,} more times'}"
        ways.append(f"and {again}" if ways else again)
    slow = conversion.choices.retiming.slow
    longer = "" if slow == 1 else f", {rate_text(slow)} times as long"
    lines = [
        f"{conversion.input_frames:,} frames at {rate_text(conversion.fps)} fps became "
        f"{conversion.frames:,} at {rate_text(conversion.output_fps)} fps{longer}, "
        f"with {conversion.candidate}.",
        f"New frames: {', '.join(ways) or 'none were needed'}.",
    ]
    if rules := [
        f"{conversion.t_rules[rule]:,} {text} ({rule})"
        for rule, text in _RULES.items()
        if rule in conversion.t_rules
    ]:
        lines.append(f"This method makes only middle frames, so it made {', and '.join(rules)}.")
    if conversion.skipped is not None:
        lines.append(f"{conversion.skipped:.0%} of the network's work was skipped.")
    return lines
