"""Choosing the reader for a video file, by its content."""

import os
import stat
from pathlib import Path

from anvil.errors import AnvilError
from anvil.video.clip import Clip
from anvil.video.compressed import VideoFile
from anvil.video.contents import reading, size_of
from anvil.video.raw import HEAD_BYTES, MAGIC, RawFile, y4m_layout, yuv_layout


def file_head(path: Path) -> bytes:
    with reading(path):
        if not stat.S_ISREG(mode := path.stat().st_mode):
            if stat.S_ISDIR(mode):
                os.listdir(path)  # says why, if a search could not enter it
            raise AnvilError(f"{path}: not a regular file.")
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    if not head:
        raise AnvilError(f"{path}: the file is empty.")
    return head


def open_file(path: Path, yuv_size: tuple[int, int] | None = None) -> Clip:
    head = file_head(path)
    if head.startswith(MAGIC):
        return RawFile(path, y4m_layout(head, size_of(path), path))
    if path.suffix.lower() == ".yuv":  # the one format with no content to know it by
        return RawFile(path, yuv_layout(path, yuv_size))
    return VideoFile(path)
