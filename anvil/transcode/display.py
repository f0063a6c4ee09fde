"""The tags that tell a player how to show a picture: turned, cropped, in 3D or on a sphere."""

import io
import struct
from dataclasses import dataclass, replace

import av
from av.bitstream import BitStreamFilterContext

_FLAT, _INVERTED = 0, 1
_STEREO_MODES: dict[tuple[int, ...], int] = {(1, 0): 1, (1, 1): 11, (2, 0): 3, (2, 1): 2}
"""Matroska's numbers for side by side and for top and bottom, each with either eye first.
Other packings mix the eyes from pixel to pixel or frame to frame, and do not survive."""
_EQUIRECTANGULAR, _CUBE, _TILE, _RECTILINEAR = 0, 1, 2, 4


@dataclass(frozen=True)
class Display:
    """Each field has the numbers of FFmpeg's structure, or none."""

    matrix: tuple[int, ...] = ()
    stereo: tuple[int, ...] = ()
    sphere: tuple[int, ...] = ()
    crop: tuple[int, ...] = ()
    """Top, bottom, left and right."""

    @classmethod
    def of(cls, track: av.VideoStream, first: av.VideoFrame) -> "Display":
        def numbers(name: str, layout: str) -> tuple[int, ...]:
            data = first.side_data.get(name)
            return struct.unpack_from(layout, bytes(data)) if data else ()

        stereo, sphere = numbers("STEREO3D", "2i"), numbers("SPHERICAL", "4i5I")
        crop = track.codec_context.coded_side_data.get("frame_cropping", b"")
        return cls(
            numbers("DISPLAYMATRIX", "9i"),
            (stereo[0], stereo[1] & _INVERTED) if stereo and stereo[0] != _FLAT else (),
            sphere if sphere and sphere[0] != _RECTILINEAR else (),
            struct.unpack("<4I", crop) if any(crop) else (),
        )

    def padded(self, rows: int, columns: int) -> "Display":
        """Return the same view of a picture that has grown at the bottom and on the right."""
        if not self.crop:
            return self
        top, bottom, left, right = self.crop
        return replace(self, crop=(top, bottom + rows, left, right + columns))

    def missing_from(self, other: "Display") -> list[str]:
        differs = {
            "rotation or mirroring": self._turn != other._turn,
            "3D layout": self.stereo != other.stereo,
            "360° projection": self._shape != other._shape,
            "the direction of view": self._pose != other._pose,
            "crop": self.crop != other.crop,
        }
        return [name for name, is_lost in differs.items() if is_lost]

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.sphere[:1] + self.sphere[4:]

    @property
    def _pose(self) -> tuple[int, ...]:
        return self.sphere[1:4] or (0, 0, 0)

    @property
    def _turn(self) -> list[float]:
        """The matrix without its shift, which players ignore."""
        a, b, _, c, d, *_ = self.matrix or (1 << 16, 0, 0, 0, 1 << 16)
        scales = 2 * [abs(complex(a, c)) or 1, abs(complex(b, d)) or 1]
        return [round(value / scale, 2) for value, scale in zip((a, b, c, d), scales, strict=True)]

    def tag(self, track: av.VideoStream, width: int, height: int) -> None:
        """Put the tags on a new H.264 track. This resets its encoder, so it has to come first."""
        if self.stereo or self.sphere or self.crop:
            # PyAV cannot set these, but it copies them from another track of the same codec.
            header = io.BytesIO(self._matroska_header(width, height))
            with av.open(header, "r", "matroska") as template:
                BitStreamFilterContext("null", template.streams.video[0], track)
        track.set_display_matrix(self.matrix or None)

    def _matroska_header(self, width: int, height: int) -> bytes:
        video = [_element("B0", width), _element("BA", height)]
        if self.crop:
            video += map(_element, ("54BB", "54AA", "54CC", "54DD"), self.crop)
        if mode := _STEREO_MODES.get(self.stereo):
            video.append(_element("53B8", mode))
        if self.sphere and self.sphere[0] in (_EQUIRECTANGULAR, _CUBE, _TILE):
            kind, *pose, left, top, right, bottom, padding = self.sphere
            fields = (0, 0, padding) if kind == _CUBE else (0, top, bottom, left, right)
            shape = _element("7671", 2 if kind == _CUBE else 1)
            bounds = _element("7672", struct.pack(f">{len(fields)}I", *fields))
            degrees = (struct.pack(">d", angle / 65536) for angle in pose)
            angles = map(_element, ("7673", "7674", "7675"), degrees)
            video.append(_element("7670", shape, bounds, *angles))
        codec = _element("86", b"V_MPEG4/ISO/AVC")
        track = _element("AE", _element("D7", 1), _element("83", 1), codec, _element("E0", *video))
        segment = _element("1654AE6B", track), _element("1F43B675", _element("E7", 0))
        return _element("1A45DFA3", _element("4282", b"matroska")) + _element("18538067", *segment)


def _element(name: str, *parts: bytes | int) -> bytes:
    """Return an element of RFC 9559, by its ID in hexadecimal."""
    body = b"".join(part.to_bytes(4, "big") if isinstance(part, int) else part for part in parts)
    return bytes.fromhex(name) + b"\x01" + len(body).to_bytes(7, "big") + body
