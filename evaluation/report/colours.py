"""One colour per method everywhere, and the heat map's scales."""

import zlib

import numpy as np

# Mid-tones, so that each reads on a light page and on a dark one.
_METHODS = {
    "blend": "#8d96a3",
    "mv-blend": "#b08a5b",
    "minterpolate": "#8a9a3b",
    "anvil-s": "#2f8fe0",
    "anvil-m": "#7a6be6",
    "rife": "#ee7a2b",
    "rife4": "#d9a514",
    "ifrnet": "#1fa583",
}
_OTHERS = "#d6568f", "#22a9c0", "#d2534b", "#b05fd0", "#5fae45"
_GOOD, _BAD, _PLAIN = "47, 143, 224", "238, 122, 43", "31, 165, 131"


def method_colour(method: str) -> str:
    name, _, variant = method.partition(":")
    pick = zlib.crc32(method.encode())
    if name not in _METHODS:
        return _OTHERS[pick % len(_OTHERS)]
    if not variant:
        return _METHODS[name]
    # A variant is a tint of its method.
    tint = 0.3 + 0.1 * (pick % 3)
    levels = (round(level + (255 - level) * tint) for level in bytes.fromhex(_METHODS[name][1:]))
    return "#" + bytes(levels).hex()


def heat(strength: float, signed: bool) -> str:
    """A translucent fill. Signed: -1 (worse, orange) to 1 (better, blue). Otherwise 0 to 1."""
    hue = _PLAIN if not signed else _GOOD if strength > 0 else _BAD
    return f"rgba({hue}, {0.6 * np.clip(abs(strength), 0, 1):.2f})"
