"""Whether a file is as long as its container says.

FFmpeg decodes a cut-off file quietly to fewer frames, so the containers' own lengths are read here.
Streams such as MPEG-TS declare none: any piece of one is a stream.
"""

import struct
from pathlib import Path
from typing import BinaryIO

from anvil.errors import AnvilError
from anvil.video.contents import reading

_BOXES = {b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"skip", b"sidx", b"uuid", b"meta"}
_ELEMENTS = {b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"}  # Matroska's header and segment
_HEAD_BYTES = 16


def refuse_truncated(path: Path) -> None:
    with reading(path), path.open("rb") as file:
        size = path.stat().st_size
        for part_length in (_box, _element, _riff):
            end = 0
            while end < size and (length := part_length(_head_at(file, end))):
                end += length
            if end > size:
                raise AnvilError(f"{path}: truncated (it has {size:,} bytes of at least {end:,}).")


def _head_at(file: BinaryIO, position: int) -> bytes:
    file.seek(position)
    return file.read(_HEAD_BYTES).ljust(_HEAD_BYTES, b"\0")


# Each gives the length of the top-level part that starts with `head`; 0 if unknown or not its kind.
def _box(head: bytes) -> int:
    length, kind, long_length = struct.unpack(">I4sQ", head)
    return (long_length if length == 1 else length) if kind in _BOXES else 0


def _element(head: bytes) -> int:
    width = 9 - head[4].bit_length()
    all_ones = (1 << 7 * width) - 1
    length = int.from_bytes(head[4 : 4 + width]) & all_ones
    return 4 + width + length if head[:4] in _ELEMENTS and length != all_ones else 0


def _riff(head: bytes) -> int:
    length = int.from_bytes(head[4:8], "little")
    return 8 + length if head[:4] + head[8:11] == b"RIFFAVI" and 0 < length < 0xFFFFFFFF else 0
