"""The output's pixel format, and the ways into and out of it. See Note [Flicker]."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from numpy.typing import NDArray

from anvil.errors import AnvilError
from anvil.images import Floats, Image

Planes = list[NDArray[Any]]
_BT709, UNTAGGED, _BT601 = 1, 2, 6
_LEFT = 1
"""Where H.264 has its chroma samples unless it says otherwise."""
_WEIGHTS = {
    _BT709: (0.2126, 0.0722),
    _BT601: (0.299, 0.114),
    4: (0.30, 0.11),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
}
"""The weights of red and blue in luma, by matrix tag."""
_SAME_MATRIX = {UNTAGGED: _BT601, 5: _BT601}
_SAME_CURVE = {6: _BT709, 14: _BT709, 15: _BT709}
_HDR_CURVES = 16, 18
_STRIP = 32
_CAREFULLY = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP


class Colours(NamedTuple):
    """What a frame's numbers mean, in the tags of ITU-T H.273 and under PyAV's names."""

    colorspace: int
    color_range: int
    color_primaries: int
    color_trc: int

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Colours":
        """Return the tags that hold once the frame is YUV."""
        # 0 and 3 are reserved. As a matrix 0 means RGB, which some grey and YUV files claim to be.
        tags = frame.colorspace, frame.color_primaries, frame.color_trc
        matrix, primaries, curve = (UNTAGGED if tag in (0, 3) else tag for tag in tags)
        if _is_rgb(frame):
            return cls(_BT709, ColorRange.MPEG, primaries, curve)
        is_full = frame.format.name.startswith("yuvj")
        return cls(matrix, ColorRange.JPEG if is_full else frame.color_range, primaries, curve)

    @property
    def matrix(self) -> int:
        return _SAME_MATRIX.get(self.colorspace, self.colorspace)

    def light(self, other: "Colours") -> tuple[int, int]:
        """Return the primaries and the curve. A missing one is the other's, if both are SDR."""
        usual = other._replace(color_primaries=_BT709, color_trc=_BT709)
        is_mixed = (self.color_trc in _HDR_CURVES) != (other.color_trc in _HDR_CURVES)
        sources = (self, usual) if is_mixed else (self, other, usual)
        primaries = next(it.color_primaries for it in sources if it.color_primaries != UNTAGGED)
        curve = next(it.color_trc for it in sources if it.color_trc != UNTAGGED)
        return primaries, _SAME_CURVE.get(curve, curve)


def _is_rgb(frame: av.VideoFrame) -> bool:
    return frame.format.is_rgb or frame.format.has_palette or frame.format.name.startswith("xyz")


class Canvas:
    """4:2:0 with even sides, in 8 or 10 bits, with the colours of the video's first frame.

    `notes` grows when a later frame turns out to differ from the first.
    """

    def __init__(self, first: av.VideoFrame, path: Path, needs_matrix: bool = False) -> None:
        self._path, self._stored_size = path, (first.width, first.height)
        self.width, self.height = (side + side % 2 for side in self._stored_size)
        bits = first.format.components[0].bits
        self.format, self._peak = ("yuv420p10le", 1023) if bits > 8 else ("yuv420p", 255)
        self._first_format, self.colours = first.format.name, Colours.of(first)
        if needs_matrix:
            self.colours = self.colours._replace(colorspace=self.colours.matrix)
        self.chroma_location = first.chroma_location or _LEFT
        # Any matrix leads back to the same YUV, so a rare one only tints the network's view.
        self._matrix = self.colours.matrix if self.colours.matrix in _WEIGHTS else _BT601
        self._range = self.colours.color_range or ColorRange.MPEG
        self._via_rgb = VideoReformatter()
        self._reformatter = VideoReformatter()
        self._to_yuv = _yuv_matrix(*_WEIGHTS[self._matrix], self._range, self._peak)
        self._to_rgb = np.linalg.inv(self._to_yuv)

        self.notes: list[str] = []
        if first.format.name.replace("yuvj", "yuv") != self.format:
            self.notes.append(f"Its pixels are {first.format.name}, and become {self.format}.")
        if bits > 8:
            self.notes.append(
                "Written in 10 bits, which not every player takes. Frames are made in 8 bits."
            )
        if self._stored_size != (self.width, self.height):
            self.notes.append(
                f"H.264 needs even sides, so its edge is repeated to {self.width}x{self.height}."
            )

    def original(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Copy a decoded frame into this format. Pixels already in it are not changed."""
        own = Colours.of(frame)
        if (frame.width, frame.height) != self._stored_size:
            self._changes("size", "scaled")
        if frame.format.name.replace("yuvj", "yuv") != self._first_format.replace("yuvj", "yuv"):
            self._changes("pixel format", "converted")
        if (own.color_range or ColorRange.MPEG) != self._range:
            self._changes("colour range", "converted")
        frame = self._recoloured(frame, own)
        # swscale takes the target's matrix and chroma location from these.
        frame.colorspace, frame.chroma_location = self._matrix, self.chroma_location
        conformed = self._reformatter.reformat(
            frame,
            *self._stored_size,
            self.format,
            src_color_range=frame.color_range,
            dst_color_range=self._range,
            interpolation=_CAREFULLY,
        )
        # A new frame, because the decoder's would force its picture type on the encoder.
        copy = self._blank()
        for target, plane in zip(planes(copy), planes(conformed), strict=True):
            bottom, right = np.subtract(target.shape, plane.shape)
            target[:] = cv2.copyMakeBorder(plane, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        return copy

    def _recoloured(self, frame: av.VideoFrame, own: Colours) -> av.VideoFrame:
        """Return the frame as RGB in the canvas's primaries and curve, if its colours differ."""
        target = self.colours
        old, new = own.light(target), target.light(own)
        if (own.matrix == target.matrix or _is_rgb(frame)) and old == new:
            return frame
        self._changes("colour space", "converted")
        if {own.matrix, target.matrix} <= _WEIGHTS.keys():
            frame.colorspace, (frame.color_primaries, frame.color_trc) = own.matrix, old
            with suppress(av.FFmpegError):
                return self._via_rgb.reformat(
                    frame,
                    format="gbrp16le",
                    src_color_range=frame.color_range,
                    dst_color_range=ColorRange.JPEG,
                    dst_color_primaries=None if old == new else new[0],
                    dst_color_trc=None if old == new else new[1],
                    interpolation=_CAREFULLY,
                )
        raise AnvilError(
            f"{self._path}: its colour space changes midway, and the one cannot be converted to "
            "the other. Cut the video where it changes."
        )

    def darken(self, frame: av.VideoFrame, alpha: Image) -> None:
        """Show one of the canvas's frames over black, in place."""
        for plane, black in zip(planes(frame), self._to_yuv[:3, 3], strict=True):
            share = cv2.resize(alpha, plane.shape[::-1], interpolation=cv2.INTER_AREA) / 255
            plane[:] = np.rint(black + (plane - black) * share)

    def _changes(self, what: str, done: str) -> None:
        note = f"Its {what} changes midway; all frames are {done} to the first one's."
        if note not in self.notes:
            self.notes.append(note)

    # Not by swscale, whose round trip moves full-range chroma by half a level. Chroma is repeated
    # on the way up and averaged on the way down, which loses nothing.
    def to_rgb(self, frame: av.VideoFrame) -> Image:
        luma, *chroma = planes(frame)
        image = np.empty((*luma.shape, 3), np.uint8)
        for rows, half_rows in self._strips():
            size = luma[rows].shape[::-1]
            full = [cv2.resize(c[half_rows], size, interpolation=cv2.INTER_NEAREST) for c in chroma]
            rgb = cv2.transform(cv2.merge([luma[rows], *full]).astype(np.float32), self._to_rgb[:3])
            cv2.convertScaleAbs(np.maximum(rgb, 0, out=rgb), image[rows])
        return image

    def _from_rgb(self, image: Image) -> Planes:
        luma = np.empty(image.shape[:2], np.int16)
        chroma = np.empty((2, self.height // 2, self.width // 2), np.int16)
        for rows, half_rows in self._strips():
            full = cv2.split(cv2.transform(image[rows].astype(np.float32), self._to_yuv[:3]))
            luma[rows] = np.rint(full[0])
            for target, plane in zip(chroma[:, half_rows], full[1:], strict=True):
                averaged = cv2.resize(plane, target.shape[::-1], interpolation=cv2.INTER_AREA)
                target[:] = np.rint(averaged)
        return [luma, *chroma]

    def _strips(self) -> Iterator[tuple[slice, slice]]:
        """Yield rows of luma and of chroma, few enough for their floats to stay in the cache."""
        for top in range(0, self.height, _STRIP):
            yield slice(top, top + _STRIP), slice(top // 2, (top + _STRIP) // 2)

    def lost_in_rgb(self, original: av.VideoFrame, image: Image) -> Planes:
        """Return what 8-bit RGB lost: rounding, the lowest bits, and out-of-range colours."""
        both = zip(planes(original), self._from_rgb(image), strict=True)
        return [cv2.subtract(true, returned, dtype=cv2.CV_16S) for true, returned in both]

    def made(self, image: Image, lost_before: Planes, lost_after: Planes) -> av.VideoFrame:
        frame = self._blank()
        parts = zip(planes(frame), self._from_rgb(image), lost_before, lost_after, strict=True)
        for target, plane, before, after in parts:
            # Only what both lost at that place, so that nothing is left behind by what moves.
            shared = np.clip(0, cv2.min(before, after), cv2.max(before, after))
            target[:] = np.clip(plane + shared, 0, self._peak)
        return frame

    def _blank(self) -> av.VideoFrame:
        return av.VideoFrame(self.width, self.height, self.format)


def _yuv_matrix(red: float, blue: float, colour_range: int, peak: int) -> Floats:
    """Return the matrix from (R, G, B, 1) in 0..255 to (Y, Cb, Cr, 1), as in ITU-T H.273."""
    luma = np.array([red, 1 - red - blue, blue])
    rows = [luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)]
    step = (peak + 1) // 256
    is_full = colour_range == ColorRange.JPEG
    spans = np.full(3, peak) if is_full else step * np.array([219, 224, 224])
    matrix = np.eye(4)
    matrix[:3, :3] = np.array(rows) * spans[:, None] / 255
    matrix[:3, 3] = step * np.array([0 if is_full else 16, 128, 128])
    return matrix


def planes(frame: av.VideoFrame) -> Planes:
    """Return views of a planar frame's memory."""
    dtype = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    return [
        np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]
