"""Uncompressed video (y4m, and bare .yuv), in which any frame lies at a known offset."""

import hashlib
import io
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av

from anvil.errors import AnvilError
from anvil.images import Image, check_size
from anvil.messages import option
from anvil.video.clip import Clip, ClipInfo
from anvil.video.pictures import decoding_notes, to_picture

MAGIC = b"YUV4MPEG2 "
HEAD_BYTES = 512
_CHROMA_DIVISORS = {"420": (2, 2), "422": (2, 1), "444": (1, 1), "411": (4, 1)}
_NAMED_SIZES = {"qcif": (176, 144), "4cif": (704, 576), "cif": (352, 288), "sif": (352, 240)}
_NAMED_SIZES |= {"720p": (1280, 720), "1080p": (1920, 1080), "2160p": (3840, 2160)}


@dataclass(frozen=True)
class Layout:
    header: bytes
    """A y4m header line that describes the pixels."""
    start: int
    marker_bytes: int
    """The length of the FRAME line before each frame's pixels."""
    pixel_bytes: int
    frame_count: int

    def span(self, index: int) -> range:
        stride = self.marker_bytes + self.pixel_bytes
        return range(self.start + index * stride, self.start + (index + 1) * stride)

    def read(self, path: Path, index: int) -> bytes:
        """Return that frame's bytes from a whole file with this layout."""
        span = self.span(index)
        with path.open("rb") as file:
            file.seek(span.start)
            return file.read(len(span))


def y4m_layout(head: bytes, total_bytes: int, origin: object) -> Layout:
    """Work out where a y4m file's frames lie, from its first bytes and its length."""
    found = re.match(rb"(YUV4MPEG2 [^\n]*\n)(FRAME[^\n]*\n)", head)
    if not found:
        cause = "truncated or damaged" if head.startswith(MAGIC) else "not y4m video"
        raise AnvilError(f"{origin}: {cause} (it does not start with a y4m header and a frame).")
    return _layout(found[1], len(found[1]), len(found[2]), total_bytes, origin)


def yuv_layout(path: Path, size: tuple[int, int] | None) -> Layout:
    """Work out a headerless file's layout from its name. The default is 8-bit 4:2:0."""
    name = path.stem.lower()
    if spelt := re.search(r"(\d{2,5})\s?[x×]\s?(\d{2,5})", name):
        size = size or (int(spelt[1]), int(spelt[2]))
    named = re.search(rf"(?<![a-z0-9])({'|'.join(_NAMED_SIZES)})(?![a-z])", name)
    size = size or (_NAMED_SIZES[named[1]] if named else None)
    if size is None:
        raise AnvilError(
            f"{path}: raw video needs its size, in its name (clip_1920x1080.yuv) "
            f"or by {option('yuv-size')}."
        )
    chroma = re.search(r"(?<![0-9x])(420|422|444)(?![0-9x])", name)
    depth = re.search(r"(?<!\d)(10|12|16)[-_ ]?(?:bit|b(?![a-z])|le)|4[24][024]p(10|12|16)", name)
    colour = (chroma[1] if chroma else "420") + (f"p{depth[1] or depth[2]}" if depth else "")
    header = f"YUV4MPEG2 W{size[0]} H{size[1]} F25:1 Ip C{colour}\n".encode()
    return _layout(header, 0, 0, path.stat().st_size, path)


def _layout(header: bytes, start: int, marker: int, total_bytes: int, origin: object) -> Layout:
    fields = {word[0]: word[1:] for word in header.decode("latin-1").split()[1:]}
    colour = re.match(r"(420|422|444|411|mono)(?:p?(\d+)|(alpha))?", fields.get("C", "420"))
    if not (colour and fields.get("W", "").isdecimal() and fields.get("H", "").isdecimal()):
        raise AnvilError(f"{origin}: its y4m header has no usable size or colour format.")
    width, height = int(fields["W"]), int(fields["H"])
    check_size(width, height, origin)
    samples = width * height * (2 if colour[3] else 1)
    if divisors := _CHROMA_DIVISORS.get(colour[1]):
        samples += 2 * -(-width // divisors[0]) * -(-height // divisors[1])
    pixel_bytes = samples * (2 if int(colour[2] or 8) > 8 else 1)
    count, rest = divmod(total_bytes - start, marker + pixel_bytes)
    if rest or not count:
        raise AnvilError(
            f"{origin}: truncated, or not {width}x{height} {colour[0]} video "
            f"(it ends {rest:,} bytes into frame {count})."
        )
    return Layout(header, start, marker, pixel_bytes, count)


class RawClip(Clip):
    def __init__(self, layout: Layout, origin: object) -> None:
        self.layout, self.origin = layout, origin
        # A blank frame tells what the header means, without reading or fetching a real one.
        frame, fps = self._decode(bytes(layout.pixel_bytes))
        notes = decoding_notes(frame)
        if not layout.marker_bytes:
            notes.append(f"Raw video, read as {frame.width}x{frame.height} {frame.format.name}.")
            fps = None
        self.info = ClipInfo(layout.frame_count, frame.width, frame.height, fps, notes)

    @abstractmethod
    def stored_frame(self, index: int) -> bytes:
        """Return the bytes at `layout.span(index)`."""

    def read(self, indices: Sequence[int]) -> Iterator[Image]:
        marker = self.layout.marker_bytes
        for index in indices:
            data = self.stored_frame(index)
            if len(data) != len(self.layout.span(index)) or (marker and data[:5] != b"FRAME"):
                raise AnvilError(f"{self.origin}: truncated or damaged at frame {index}.")
            yield to_picture(self._decode(data[marker:])[0], (self.info.width, self.info.height))

    def identity(self, index: int) -> str:
        return hashlib.sha256(self.stored_frame(index)[self.layout.marker_bytes :]).hexdigest()

    def _decode(self, pixels: bytes) -> tuple[av.VideoFrame, float | None]:
        """Decode the pixels as a one-frame y4m file, so that FFmpeg interprets the header."""
        single = io.BytesIO(self.layout.header + b"FRAME\n" + pixels)
        try:
            with av.open(single, "r", format="yuv4mpegpipe", buffer_size=1 << 20) as container:
                rate = container.streams.video[0].guessed_rate
                return next(container.decode(video=0)), float(rate) if rate else None
        except (av.FFmpegError, StopIteration) as error:
            raise AnvilError(f"{self.origin}: its y4m header is not understood.") from error


class RawFile(RawClip):
    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(layout, path)
        self.path = path

    def stored_frame(self, index: int) -> bytes:
        return self.layout.read(self.path, index)
