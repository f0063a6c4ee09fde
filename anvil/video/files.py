"""Choosing the reader for a video file, by its content."""

from pathlib import Path

from anvil.errors import AnvilError
from anvil.video.clip import Clip
from anvil.video.compressed import VideoFile
from anvil.video.raw import HEAD_BYTES, MAGIC, RawFile, y4m_layout, yuv_layout


def file_head(path: Path) -> bytes:
    if not path.is_file():
        raise AnvilError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}.")
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        raise AnvilError(f"{path}: cannot be read ({error.strerror}).") from error
    if not head:
        raise AnvilError(f"{path}: the file is empty.")
    return head


def open_file(path: Path, yuv_size: tuple[int, int] | None = None) -> Clip:
    head = file_head(path)
    if head.startswith(MAGIC):
        return RawFile(path, y4m_layout(head, path.stat().st_size, path))
    if path.suffix.lower() == ".yuv":  # the one format with no content to know it by
        return RawFile(path, yuv_layout(path, yuv_size))
    return VideoFile(path)
