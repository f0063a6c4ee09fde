"""Frames as a viewer gets them: through a codec, as one ordinary stream.

Note [Compression's colours]: the stream is decoded to RGB as all footage is, and as the ffmpeg
command does it. On x86 that conversion rounds down, by over a level. Compressed inputs would then
be darker than their truth, which no codec causes. So the loss is measured once, and luma is raised
by as much before encoding. For footage that came from a video, that restores its own values.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation

from anvil.errors import AnvilError, unknown_name
from anvil.images import Image
from anvil.messages import option
from anvil.motion.trust import REMEMBERED, VectorChecker
from anvil.motion.vectors import Vectors, repeatable
from anvil.transcode.encoded import Encoded, Encoding

NONE = "none"
_THREADS = 4
_SLOWEST, _FASTEST = Fraction(1), Fraction(240)
"""The frame rates that every encoder takes."""


@dataclass(frozen=True)
class Codec:
    encoder: str
    crfs: range
    options: dict[str, str]
    least_side: int
    has_vectors: bool = False
    """Whether FFmpeg's decoder exports them."""


_X265 = f"log-level=none:info=0:pools={_THREADS}:frame-threads=1"
CODECS = {
    "h264": Codec("libx264", range(52), repeatable({"preset": "medium"}), 16, has_vectors=True),
    "hevc": Codec("libx265", range(52), {"preset": "medium", "x265-params": _X265}, 32),
    # FFmpeg takes a CRF of 0 for none at all, and SVT-AV1 then uses its default.
    "av1": Codec("libsvtav1", range(1, 64), {"preset": "8", "svtav1-params": "lp=2"}, 64),
}
_OTHER_NAMES = {"h.264": "h264", "avc": "h264", "x264": "h264"}
_OTHER_NAMES |= {"h265": "hevc", "h.265": "hevc", "x265": "hevc"}


@dataclass(frozen=True)
class Decoded:
    image: Image
    vectors: Vectors | None
    """The stream's own vectors, if they can be trusted."""


@dataclass(frozen=True)
class Compression:
    codec: str
    crf: int

    @property
    def name(self) -> str:
        return f"{self.codec}:{self.crf}"

    def check_encoder(self) -> None:
        if (encoder := CODECS[self.codec].encoder) not in av.codecs_available:
            raise AnvilError(
                f"{option('compress', self.name)} needs the encoder {encoder}, which this build of "
                "PyAV lacks. The wheel of av on PyPI has it."
            )

    def encoding(self, fps: float) -> Encoding:
        os.environ.setdefault("SVT_LOG", "1")  # it would print its settings for every stream
        codec = CODECS[self.codec]
        rate = min(max(Fraction(fps).limit_denominator(1001), _SLOWEST), _FASTEST)
        return Encoding(codec.encoder, codec.options | {"crf": str(self.crf)}, rate, _THREADS)

    def to_frame(self, image: Image) -> av.VideoFrame:
        """Convert to 4:2:0, repeating the last row and column up to a size that the codec takes."""
        least = CODECS[self.codec].least_side
        rows, columns = (max(side % 2, least - side) for side in image.shape[:2])
        planes = _to_yuv(cv2.copyMakeBorder(image, 0, rows, 0, columns, cv2.BORDER_REPLICATE))
        planes[: len(planes) * 2 // 3] += _luma_lost()
        return av.VideoFrame.from_ndarray(planes, format="yuv420p")

    def decode(
        self, stream: Encoded, wanted: Sequence[int], size: tuple[int, int]
    ) -> Iterator[Decoded]:
        """Yield the frames with these rising numbers. Vectors are judged as in a conversion."""
        checker = VectorChecker() if CODECS[self.codec].has_vectors else None
        numbers, (width, height) = set(wanted), size
        for number, frame in stream.frames(wanted, before=REMEMBERED if checker else 0):
            image, vectors = _to_rgb(frame), None
            if checker:
                vectors = checker.trusted_vectors(frame, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
            if number in numbers:
                yield Decoded(np.ascontiguousarray(image[:height, :width]), vectors)


def parse_compression(text: str) -> Compression | None:
    """Parse `CODEC:CRF`. `none`, or `clean` as the tables call it, gives None."""
    name, _, crf = "".join(text.lower().split()).partition(":")
    asked = option("compress", text)
    if name in (NONE, "clean"):
        if crf:
            raise AnvilError(f"{asked} has a CRF, but clean inputs take none. Write only {name}.")
        return None
    if not name or name.isdecimal():
        raise AnvilError(f"{asked} names no codec. Give each CRF its own, as in h264:23,h264:35.")
    if (name := _OTHER_NAMES.get(name, name)) not in CODECS:
        raise unknown_name(f"codec for {option('compress')}", name, [*CODECS, NONE])
    crfs = CODECS[name].crfs
    if not re.fullmatch(r"[0-9]{1,9}", crf) or int(crf) not in crfs:
        fault = "has a CRF that cannot be used" if crf else "needs a CRF"
        if re.fullmatch(r"-?[0-9]+", crf):
            fault = "has a CRF that is out of range"
        raise AnvilError(
            f"{asked} {fault}. For {name}, that is a whole number from {crfs[0]} to {crfs[-1]}, "
            f"as in {name}:35."
        )
    return Compression(name, int(crf))


def _to_yuv(image: Image) -> Image:
    exactly = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP
    frame = av.VideoFrame.from_ndarray(image, format="rgb24")
    return frame.reformat(format="yuv420p", interpolation=exactly).to_ndarray().copy()


def _to_rgb(frame: av.VideoFrame) -> Image:
    return frame.reformat(format="rgb24", interpolation=Interpolation.BICUBIC).to_ndarray()


@cache
def _luma_lost() -> int:
    """How many levels of luma `_to_rgb` loses on this machine. See Note [Compression's colours]."""
    colours = np.random.default_rng(0).integers(32, 224, (32, 32, 3), np.uint8)
    image = colours.repeat(2, 0).repeat(2, 1)
    back = _to_rgb(av.VideoFrame.from_ndarray(_to_yuv(image), format="yuv420p"))
    return max(round(float(image.mean() - back.mean()) * 219 / 255), 0)
