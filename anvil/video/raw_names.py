"""What the name of a headerless video file says about its pixels."""

import re
from pathlib import Path

import av
import av.video.format

from anvil.errors import AnvilError
from anvil.messages import option

SWAPPED = {"yv12": "yuv420p", "yv16": "yuv422p", "yv24": "yuv444p"}
"""Layouts that store V before U, which FFmpeg has no name for."""
_ALIASES = {"uyvy": "uyvy422", "2vuy": "uyvy422", "yuyv": "yuyv422", "yuy2": "yuyv422"}
_ALIASES |= {"yvyu": "yvyu422", "iyuv": "yuv420p", "i420": "yuv420p", "y800": "gray", "y8": "gray"}
_ALIASES |= {"grey": "gray", "gray8": "gray", "mono": "gray", "rgb": "rgb24", "bgr": "bgr24"}
_ALIASES |= dict.fromkeys(("yuv400", "yuv400p", "p400", "i400"), "gray")
_ALSO_TITLES = "gray", "grey", "mono", "rgb", "bgr"
_UNREADABLE = re.compile(r"v[24]10|y41[026]|nv15|nv12m?t|(yu?vu?)?4[24][024]sp|tiled|bayer")
_SIZES = {"qcif": (176, 144), "4cif": (704, 576), "cif": (352, 288), "sif": (352, 240)}
_SIZES |= {"720p": (1280, 720), "1080p": (1920, 1080), "2160p": (3840, 2160)}
_SPELT_SIZE = r"(\d{2,5})\s?[x×]\s?(\d{2,5})"
_NAMED_SIZE = rf"(?<![a-z0-9])({'|'.join(_SIZES)})(?![a-z])"


def named_size(path: Path) -> tuple[int, int]:
    if spelt := re.search(_SPELT_SIZE, path.stem.lower()):
        return int(spelt[1]), int(spelt[2])
    if named := re.search(_NAMED_SIZE, path.stem.lower()):
        return _SIZES[named[1]]
    raise AnvilError(
        f"{path}: raw video needs its size, in its name (clip_1920x1080.yuv) "
        f"or by {option('yuv-size')}."
    )


def named_pixels(path: Path) -> tuple[str | None, bool]:
    """Return FFmpeg's name for the pixel format, if any is given, and whether V comes before U."""
    title, _, rest = re.sub(f"{_SPELT_SIZE}|{_NAMED_SIZE}", "/", path.stem.lower()).partition("/")
    before, after = (re.findall(r"[a-z0-9]+", part) for part in (title, rest))
    # In gray_cat_352x288 the first word is a title. In cat_gray_352x288 the second is a format.
    words = [word for word in before[:-1] if word not in _ALSO_TITLES] + before[-1:] + after
    formats = {found for word in words if (found := _format(word))}
    unreadable = [word for word in words if _UNREADABLE.fullmatch(word)]
    if formats & {"nv12", "nv21"}:  # which settles the order that 420sp leaves open
        unreadable = [word for word in unreadable if not word.endswith("sp")]
    if unreadable:
        raise AnvilError(
            f"{path}: raw {unreadable[0]} video cannot be read. If FFmpeg has a name for its pixel "
            "format (nv12, p010le), use that in the name. Otherwise convert it to y4m."
        )
    text = f"{title}/{rest}"
    chroma = re.search(r"(?<!\d)(420|422|444)(?!\d)", text)
    depth = re.search(r"(?<!\d)(1[0246])[-_ ]?(?:bit|b(?![a-z])|le)|4[24][024]p(1[0246])", text)
    bits = int(depth[1] or depth[2]) if depth else None
    if not (formats or chroma or bits):
        return None, False
    pixels = min(formats, default=f"yuv{chroma[1] if chroma else 420}p")
    if bits and bits != av.VideoFormat(pixels).components[0].bits:
        pixels += f"{bits}le"
    if len(formats) > 1 or pixels not in av.video.format.names:
        said = " and ".join(sorted(formats) if len(formats) > 1 else [*formats, f"{bits} bits"])
        raise AnvilError(f"{path}: its name says both {said}. Keep only the one that is true.")
    return pixels, not SWAPPED.keys().isdisjoint(words)


def _format(word: str) -> str | None:
    for name in (_ALIASES.get(word) or SWAPPED.get(word), word, f"{word}le"):
        # Those without components name hardware (cuda, qsv), as a transcoder's output may.
        if name in av.video.format.names and av.VideoFormat(name).components:
            return name
    return None
