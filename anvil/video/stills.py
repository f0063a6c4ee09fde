"""Footage kept as one image file per frame, in a folder or in a zip archive."""

import hashlib
import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.ImageFile
import PIL.ImageOps

from anvil.errors import AnvilError
from anvil.images import Image, check_size
from anvil.video.clip import Clip, ClipInfo

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
MAX_MEMBER_BYTES = 512 << 20
_FORMATS = "PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM"
_SIDEWAYS = 5, 6, 7, 8


class Stills(Clip):
    """`names` are paths inside `root`, which is a folder or a zip archive."""

    def __init__(self, root: Path, names: list[str], numbers: list[int] | None = None) -> None:
        self._root, self._names = root, names
        with self._image(0) as image:
            # Asking a PNG for its EXIF would decode it; one that has any carries it in `info`.
            exif = image.getexif() if "exif" in image.info or image.format == "TIFF" else {}
            sideways = exif.get(PIL.ExifTags.Base.Orientation) in _SIDEWAYS
            width, height = image.size[::-1] if sideways else image.size
            notes = ["Its alpha channel is ignored."] if "A" in image.getbands() else []
            if any(";16" in str(tile.args) for tile in image.tile):
                notes.append("Reduced from 16 bits to 8.")
        self.info = ClipInfo(len(names), width, height, notes=notes, ticks=numbers)

    def read(self, indices: Sequence[int]) -> Iterator[Image]:
        for index in indices:
            path = self._root / self._names[index]
            with self._image(index) as image:
                pixels = _to_rgb(PIL.ImageOps.exif_transpose(image), path)
            height, width = pixels.shape[:2]
            if (width, height) != (self.info.width, self.info.height):
                expected = f"{self.info.width}x{self.info.height}"
                raise AnvilError(f"{path}: {width}x{height}, but the first frame is {expected}.")
            yield pixels

    def identity(self, index: int) -> str:
        with open_member(self._root, self._names[index]) as file:
            return hashlib.sha256(file.read()).hexdigest()

    @contextmanager
    def _image(self, index: int) -> Iterator[PIL.ImageFile.ImageFile]:
        path = self._root / self._names[index]
        try:
            with open_member(self._root, self._names[index]) as file, warnings.catch_warnings():
                warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
                image = PIL.Image.open(file, formats=_FORMATS)
                check_size(*image.size, path)
                yield image
        except (FileNotFoundError, KeyError) as error:
            raise AnvilError(f"{path}: no such file.") from error
        except PIL.Image.DecompressionBombError as error:
            raise AnvilError(f"{path}: above the largest size, 8192x4352.") from error
        except (OSError, SyntaxError, ValueError, zipfile.BadZipFile) as error:
            raise AnvilError(f"{path}: truncated, or not an image.") from error


def _to_rgb(image: PIL.Image.Image, path: Path) -> Image:
    if image.mode == "F":
        raise AnvilError(f"{path}: floating-point images have no fixed range; save 8 or 16 bits.")
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scaling
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGB"))


def open_member(root: Path, name: str) -> IO[bytes]:
    """Open a file inside a folder or a zip archive. Archives are never unpacked."""
    if root.is_dir():
        return (root / name).open("rb")
    archive = open_archive(root)
    if archive.getinfo(name).file_size > MAX_MEMBER_BYTES:
        raise AnvilError(f"{root / name}: unpacks to over 512 MB, the limit for one archived file.")
    try:
        return io.BytesIO(archive.read(name))
    except (RuntimeError, NotImplementedError) as error:
        raise AnvilError(f"{root}: encrypted, or packed in a way that cannot be read.") from error


def open_archive(path: Path) -> zipfile.ZipFile:
    status = path.stat()
    return _open_archive(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _open_archive(path: Path, *_version: int) -> zipfile.ZipFile:
    # Kept open: reading the directory of Vimeo90K's archive takes seconds.
    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise AnvilError(f"{path}: a truncated or damaged zip archive.") from error
