"""Uncompressed video (y4m, and bare .yuv), in which any frame lies at a known offset."""

import hashlib
import io
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from anvil.errors import AnvilError
from anvil.images import Image, check_size
from anvil.video.clip import Clip, ClipInfo
from anvil.video.contents import changed, reading, size_of, stamp
from anvil.video.interlacing import is_combed, judge_fields
from anvil.video.pictures import Pose, decoding_notes, to_picture
from anvil.video.raw_names import named_pixels, named_size
from anvil.video.transparency import TRANSPARENT, has_alpha, uses_alpha

MAGIC = b"YUV4MPEG2 "
HEAD_BYTES = 512
_CHROMA_DIVISORS = {"420": (2, 2), "422": (2, 1), "444": (1, 1), "411": (4, 1)}
_FRAMES_JUDGED = 24
_WIDEST_PIXEL_BYTES = 16


@dataclass(frozen=True)
class Layout:
    header: bytes
    """A y4m header line that describes the pixels. It is empty for a bare file."""
    start: int
    marker_bytes: int
    """The length of the FRAME line before each frame's pixels."""
    pixel_bytes: int
    frame_count: int
    bare: dict[str, str] | None = None
    """What FFmpeg has to be told about a file without a header."""
    v_first: bool = False

    def span(self, index: int) -> range:
        stride = self.marker_bytes + self.pixel_bytes
        return range(self.start + index * stride, self.start + (index + 1) * stride)

    def read(self, path: Path, index: int) -> bytes:
        """Return that frame's bytes from a whole file with this layout."""
        span = self.span(index)
        with reading(path), path.open("rb") as file:
            file.seek(span.start)
            return file.read(len(span))


def y4m_layout(head: bytes, total_bytes: int, origin: object) -> Layout:
    """Work out where a y4m file's frames lie, from its first bytes and its length."""
    found = re.match(rb"(YUV4MPEG2 [^\n]*\n)(FRAME[^\n]*\n)", head)
    if not found:
        cause = "truncated or damaged" if head.startswith(MAGIC) else "not y4m video"
        raise AnvilError(f"{origin}: {cause} (it does not start with a y4m header and a frame).")
    header, marker = found[1], len(found[2])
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
    count = _count(
        total_bytes - len(header), marker + pixel_bytes, f"{width}x{height} {colour[0]}", origin
    )
    return Layout(header, len(header), marker, pixel_bytes, count)


def yuv_layout(path: Path, size: tuple[int, int] | None) -> Layout:
    """Work out a headerless file's layout from its name. The default is planar 8-bit 4:2:0."""
    width, height = size or named_size(path)
    check_size(width, height, path)
    named, v_first = named_pixels(path)
    pixels = named or "yuv420p"
    bare = {"video_size": f"{width}x{height}", "pixel_format": pixels}
    # Rows are padded differently in each format, so FFmpeg cuts one frame from ample zeros.
    zeros = io.BytesIO(bytes((width + 1) * (height + 1) * _WIDEST_PIXEL_BYTES))
    try:
        with av.open(zeros, "r", format="rawvideo", options=bare) as container:
            packet = next(container.demux(video=0))
            pixel_bytes = packet.size
            packet.decode()[0].reformat(format="rgb24")
    except (av.FFmpegError, ValueError) as error:
        raise AnvilError(f"{path}: raw {pixels} video cannot be read.") from error
    count = _count(size_of(path), pixel_bytes, f"{width}x{height} {pixels}", path)
    layout = Layout(b"", 0, 0, pixel_bytes, count, bare, v_first)
    if not _could_be(layout.read(path, count // 2), pixels, is_guess=not named):
        raise AnvilError(
            f"{path}: its bytes are not {pixels} video. Put FFmpeg's name for its pixel format "
            f"in its name, as in clip_{width}x{height}_nv12.yuv."
        )
    return layout


def _could_be(data: bytes, pixels: str, is_guess: bool) -> bool:
    """Catch the usual wrong layouts, which often fit the file's length."""
    if deep := re.fullmatch(r"(?:yuv\d+p|gray)(1[024])le", pixels):
        # P010 keeps its bits at the top of each word.
        return not np.frombuffer(data, "<u2").max() >> int(deep[1])
    if not is_guess:
        return True
    # In a plane, a byte is most like its neighbour. In NV12, UYVY and 16-bit words it is not.
    samples = np.frombuffer(data, np.uint8).astype(np.int16)
    return all(
        np.abs(np.diff(part)).mean() < 2 * np.abs(part[2:] - part[:-2]).mean() + 1
        for part in np.split(samples, [len(samples) * 2 // 3])
    )


def _count(total_bytes: int, stride: int, kind: str, origin: object) -> int:
    count, rest = divmod(total_bytes, stride)
    if rest or not count:
        raise AnvilError(
            f"{origin}: truncated, or not {kind} video (it ends {rest:,} bytes into frame {count})."
        )
    return count


class RawClip(Clip):
    def __init__(self, layout: Layout, origin: object) -> None:
        self.layout, self.origin = layout, origin
        # A blank frame tells what the header means. Real ones are fetched only if that is in doubt.
        blank, fps = self._decode(bytes(layout.pixel_bytes))
        count = layout.frame_count
        judged = range(0, count, -(-count // _FRAMES_JUDGED))
        combed = [is_combed(self._frame(i)) for i in judged] if blank.interlaced_frame else []
        interlaced, remarks = judge_fields(combed)
        transparent = has_alpha(blank) and any(uses_alpha(self._frame(i)) for i in judged)
        notes = decoding_notes(blank) + remarks + ([TRANSPARENT] if transparent else [])
        size = blank.width, blank.height
        if layout.bare:
            order = ", with V before U" if layout.v_first else ""
            notes.append(f"Raw video, read as {size[0]}x{size[1]} {blank.format.name}{order}.")
            fps = None
        self.info = ClipInfo(
            count, *size, fps, notes, interlaced=interlaced, transparent=transparent
        )

    @abstractmethod
    def stored_frame(self, index: int) -> bytes:
        """Return the bytes at `layout.span(index)`."""

    def read(self, indices: Sequence[int]) -> Iterator[Image]:
        return (to_picture(self._frame(index), self.info, Pose()) for index in indices)

    def identity(self, index: int) -> str:
        return hashlib.sha256(self._pixels(index)).hexdigest()

    def _pixels(self, index: int) -> bytes:
        data, marker = self.stored_frame(index), self.layout.marker_bytes
        if len(data) != len(self.layout.span(index)) or (marker and data[:5] != b"FRAME"):
            raise AnvilError(f"{self.origin}: truncated or damaged at frame {index}.")
        return data[marker:]

    def _frame(self, index: int) -> av.VideoFrame:
        frame = self._decode(self._pixels(index))[0]
        if self.layout.v_first:
            frame.make_writable()
            first, second = frame.planes[1:]
            v, u = bytes(first), bytes(second)
            first.update(u)
            second.update(v)
        return frame

    def _decode(self, pixels: bytes) -> tuple[av.VideoFrame, float | None]:
        """Decode the pixels as a one-frame file, so that FFmpeg interprets the header."""
        bare = self.layout.bare
        single = io.BytesIO(pixels if bare else self.layout.header + b"FRAME\n" + pixels)
        kind = "rawvideo" if bare else "yuv4mpegpipe"
        try:
            with av.open(single, "r", format=kind, options=bare, buffer_size=1 << 20) as container:
                rate = container.streams.video[0].guessed_rate
                return next(container.decode(video=0)), float(rate) if rate else None
        except (av.FFmpegError, StopIteration) as error:
            raise AnvilError(f"{self.origin}: its y4m header is not understood.") from error


class RawFile(RawClip):
    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self._stamp = path, stamp(path)
        super().__init__(layout, path)

    def stored_frame(self, index: int) -> bytes:
        data = self.layout.read(self.path, index)
        if stamp(self.path) != self._stamp:  # one mean must not mix two versions
            raise changed(self.path)
        return data
