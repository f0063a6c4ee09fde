"""The frame rate and the speed that a video is to have, read as people type them."""

import re
from dataclasses import dataclass
from fractions import Fraction

from anvil.errors import AnvilError
from anvil.messages import option

LARGEST_FACTOR, HIGHEST_FPS = 32, 1000
_NTSC = Fraction(1000, 1001)
_NAMES = {"film": "24", "ntsc-film": "23.976", "pal": "25", "ntsc": "29.97"}
"""FFmpeg's names for rates."""
_DECIMAL, _RATIO = r"\d{1,9}(\.\d{0,20})?|\.\d{1,20}", r"\d{1,9}/[1-9]\d{0,8}"


@dataclass(frozen=True)
class Retiming:
    """With neither `factor` nor `fps`, the frame rate stays as it is."""

    factor: int | None = None
    """How many frames each of the input's becomes."""
    fps: Fraction | None = None
    slow: Fraction = Fraction(1)
    """How many times as long the video becomes."""

    @property
    def parts(self) -> int | None:
        """Into how many equal parts every gap is divided, unless the frames lie on a grid."""
        is_whole = self.fps is None and self.slow.denominator == 1
        return self.factor or (int(self.slow) if is_whole else None)


def parse_retiming(factor: object = None, fps: object = None, slow: object = None) -> Retiming:
    """Check the three options, each of which is a number, text or None. The default is factor 2."""
    if fps is None and slow is None:
        return Retiming(2 if factor is None else _factor(factor))
    if factor is not None:
        other = option("slow" if fps is None else "fps")
        raise AnvilError(f"{option('factor')} and {other} both set the number of frames; give one.")
    rate = None if fps is None else _fps(fps)
    return Retiming(None, rate, Fraction(1) if slow is None else _slow(slow))


def as_broadcast(rate: Fraction, within: float) -> Fraction:
    """Return the exact rate, such as 30000/1001, that a rounded one such as 29.97 stands for."""
    exact = 3 * round(rate / _NTSC / 3) * _NTSC
    return exact if rate > 10 and rate.denominator > 1 and abs(rate - exact) < within else rate


def rate_text(rate: Fraction | float) -> str:
    return f"{float(rate):.3f}".rstrip("0").rstrip(".")


def _factor(typed: object) -> int:
    value = _number(_bare(typed, "[x×]"))
    if value is None or value.denominator > 1 or not 2 <= value <= LARGEST_FACTOR:
        raise AnvilError(
            f"{option('factor', typed)}: it must be a whole number from 2 to {LARGEST_FACTOR}. "
            f"For any other rate, use {option('fps')}."
        )
    return int(value)


def _fps(typed: object) -> Fraction:
    text = _bare(typed, "fps|hz|p$").replace(":", "/")
    value = _number(_NAMES.get(text, text))
    if value is None or not 1 <= value <= HIGHEST_FPS:
        raise AnvilError(
            f"{option('fps', typed)}: it must be a frame rate from 1 to {HIGHEST_FPS}, "
            "such as 60, 59.94 or 60000/1001."
        )
    # 23.976 is also typed as 23.98 and 23.97. A ratio is taken at its word.
    return (value if "/" in text else as_broadcast(value, 0.007)).limit_denominator(1001)


def _slow(typed: object) -> Fraction:
    value = _number(_bare(typed, "[x×]"))
    if value is None or not 1 < (value := value.limit_denominator(100)) <= LARGEST_FACTOR:
        raise AnvilError(
            f"{option('slow', typed)}: it must be above 1 and at most {LARGEST_FACTOR}. It is how "
            "many times as long the video becomes, so 4 is a quarter of the speed."
        )
    return value


def _bare(typed: object, units: str) -> str:
    return re.sub(units, "", re.sub(r" */ *", "/", str(typed).lower().strip())).strip()


def _number(text: str) -> Fraction | None:
    text = text.replace(",", ".")
    return Fraction(text) if re.fullmatch(f"{_DECIMAL}|{_RATIO}", text) else None
