"""The frames that have been encoded so far, in a file that outlasts a stop of any kind.

Note [Resuming a video]: the encoder's packets are appended here, and are copied into the container
only when all are there. H.264 can be broken off after any packet that leaves no earlier frame
missing, and a new encoder can go on from there with a keyframe. So a kill loses only the frames
that the encoder was holding. The sound is not kept: it is made in one piece at the end.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from anvil.errors import blamed_on

_FRAMING = struct.Struct("<II")
"""An entry's length and its checksum."""
_FIELDS = struct.Struct("<Q?H")


class Entry(NamedTuple):
    number: int
    """The frame's place in the order of display. Entries are in the order of decoding."""
    is_keyframe: bool
    label: bytes
    """Whatever the caller wants to know again about that frame."""
    data: bytes


class Journal:
    def __init__(self, path: Path) -> None:
        """Open or create the file, and cut off whatever cannot be gone on from."""
        self.path, self.count = path, 0
        self.delay = 0
        """The most places by which a frame is stored later than it is shown."""
        highest = end = 0
        with blamed_on(path), path.open("a+b") as file:
            for count, entry in enumerate(_entries(file, path.stat().st_size), 1):
                self.delay = max(self.delay, count - 1 - entry.number)
                if (highest := max(highest, entry.number + 1)) == count:
                    self.count, end = count, file.tell()
            file.truncate(end)

    def append(self, entry: Entry) -> None:
        fields = _FIELDS.pack(entry.number, entry.is_keyframe, len(entry.label))
        body = fields + entry.label + entry.data
        with blamed_on(self.path), self.path.open("ab") as file:
            file.write(_FRAMING.pack(len(body), zlib.crc32(body)) + body)
        self.delay = max(self.delay, self.count - entry.number)
        self.count += 1

    def entries(self) -> Iterator[Entry]:
        with blamed_on(self.path), self.path.open("rb") as file:
            yield from _entries(file, self.path.stat().st_size)


def _entries(file: BinaryIO, size: int) -> Iterator[Entry]:
    """Yield the entries up to the first that is incomplete or damaged."""
    file.seek(0)
    while len(framing := file.read(_FRAMING.size)) == _FRAMING.size:
        length, checksum = _FRAMING.unpack(framing)
        is_whole = _FIELDS.size < length <= size - file.tell()
        if not is_whole or zlib.crc32(body := file.read(length)) != checksum:
            return
        number, is_keyframe, label_length = _FIELDS.unpack_from(body)
        data_at = _FIELDS.size + label_length
        yield Entry(number, is_keyframe, body[_FIELDS.size : data_at], body[data_at:])
