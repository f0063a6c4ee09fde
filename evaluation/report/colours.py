"""One colour per method everywhere, and the heat map's scales."""

import zlib
from functools import cache
from itertools import product

import numpy as np

from anvil.images import Floats
from anvil.methods import METHODS, all_methods

_LUMINANCES = 0.07, 0.5
"""Between these, a colour has a contrast near 2 or more on a light page and on a dark one."""
_DISTANCE = 12
"""The least CIEDE2000 distance between two colours. About 2 is the least that can be seen."""
_SPARES, _MOST_CHROMA = 12, 75
_GOOD, _BAD, _PLAIN = "47, 143, 224", "238, 122, 43", "31, 165, 131"


def method_colour(method: str) -> str:
    """Return the colour of a method or variant. Any other name gets one of a few spare colours."""
    if method in METHODS and (colour := METHODS[method].colour):
        return colour
    named, spares = _palette()
    return named.get(method) or spares[zlib.crc32(method.encode()) % len(spares)]


@cache
def _palette() -> tuple[dict[str, str], list[str]]:
    """Give each variant a colour far from those of its kin, with which it is mostly compared."""
    from skimage.color import deltaE_ciede2000, rgb2lab, rgb2xyz  # slow to import

    choices = np.array(list(product(range(0, 256, 17), repeat=3)), np.uint8)
    luminance = rgb2xyz(choices)[:, 1]
    choices = choices[luminance == luminance.clip(*_LUMINANCES)]
    choices = choices[np.hypot(*rgb2lab(choices)[:, 1:].T) < _MOST_CHROMA]
    places = rgb2lab(choices)

    @cache
    def distances(colour: str) -> Floats:
        place = rgb2lab(np.frombuffer(bytes.fromhex(colour[1:]), np.uint8))
        return deltaE_ciede2000(places, place[None])  # type: ignore[no-untyped-call]

    named = {name: method.colour for name, method in METHODS.items() if method.colour}
    room = np.min([*map(distances, named.values())], axis=0)

    from_methods = room.copy()

    def take(kin: list[str]) -> str:
        is_free = room >= min(_DISTANCE, room.max())
        apart = np.min([from_methods, *map(distances, kin)], axis=0) if kin else room
        colour = "#" + choices[np.argmax(np.where(is_free, apart, -1))].tobytes().hex()
        np.minimum(room, distances(colour), out=room)
        return colour

    for method in all_methods():
        family = method.name.partition(":")[0]
        kin = [colour for name, colour in named.items() if name.partition(":")[0] == family]
        named[method.name] = named.get(method.name) or take(kin)
    return named, [take([]) for _ in range(_SPARES)]


def heat(strength: float, signed: bool) -> str:
    """A translucent fill. Signed: -1 (worse, orange) to 1 (better, blue). Otherwise 0 to 1."""
    hue = _PLAIN if not signed else _GOOD if strength > 0 else _BAD
    return f"rgba({hue}, {0.6 * np.clip(abs(strength), 0, 1):.2f})"
