"""Footage kept as one image file per frame, in a folder or in a zip archive."""

import hashlib
import io
import lzma
import os
import warnings
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
from anvil.video.contents import reading, stamp
from anvil.video.transparency import TRANSPARENT, over_black

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
MAX_MEMBER_BYTES = 512 << 20
_FORMATS = "PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM"
_SIDEWAYS = 5, 6, 7, 8
_DAMAGE = zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError


class Stills(Clip):
    """`names` are paths inside `root`, which is a folder or a zip archive."""

    def __init__(self, root: Path, names: list[str], numbers: list[int] | None = None) -> None:
        self._root, self._names = root, names
        with self._image(0) as image:
            # Asking a PNG for its EXIF would decode it, and a TIFF's size is already upright.
            tagged = not {"exif", "xmp"}.isdisjoint(image.info) and image.format != "TIFF"
            sideways = tagged and image.getexif().get(PIL.ExifTags.Base.Orientation) in _SIDEWAYS
            width, height = image.size[::-1] if sideways else image.size
            notes = [TRANSPARENT] if image.has_transparency_data else []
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
        name = self._names[index]
        with reading(self._root / name), open_member(self._root, name) as file:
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
        except PIL.Image.DecompressionBombError as error:
            raise AnvilError(f"{path}: above the largest size, 8192x4352.") from error
        except (OSError, SyntaxError, ValueError, EOFError) as error:
            raise AnvilError(f"{path}: truncated, or not an image.") from error


def _to_rgb(image: PIL.Image.Image, path: Path) -> Image:
    if image.mode == "F":
        raise AnvilError(f"{path}: floating-point images have no fixed range; save 8 or 16 bits.")
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scaling
        grey = np.asarray(image)
        shown = np.where(grey == image.info.get("transparency", -1), 0, grey >> 8)
        image = PIL.Image.fromarray(shown.astype(np.uint8))
    if image.has_transparency_data:
        rgba = np.asarray(image.convert("RGBA"))
        return over_black(rgba[..., :3], rgba[..., 3])
    return np.asarray(image.convert("RGB"))


def open_member(root: Path, name: str) -> IO[bytes]:
    """Open a file inside a folder or a zip archive. Archives are never unpacked."""
    with reading(root / name):
        if not os.path.isfile(root):
            return (root / name).open("rb")
        # The member's name and checksum are compared with the remembered directory as it is read.
        if known := _memory(root, *stamp(root)).get("archive"):
            with suppress(KeyError, *_DAMAGE):
                return _unpacked(known, root, name)
        try:
            return _unpacked(open_archive(root), root, name)
        except KeyError as error:
            raise AnvilError(f"{root / name}: no such file.") from error
        except _DAMAGE as error:
            raise AnvilError(f"{root / name}: truncated or damaged in its archive.") from error


def _unpacked(archive: zipfile.ZipFile, root: Path, name: str) -> IO[bytes]:
    if archive.getinfo(name).file_size > MAX_MEMBER_BYTES:
        raise AnvilError(f"{root / name}: unpacks to over 512 MB, the limit for one archived file.")
    try:
        return io.BytesIO(archive.read(name))
    except (RuntimeError, NotImplementedError) as error:
        raise AnvilError(f"{root}: encrypted, or packed in a way that cannot be read.") from error


def open_archive(path: Path) -> zipfile.ZipFile:
    """Read the archive's directory afresh, and remember it for `open_member`."""
    memory = _memory(path, *stamp(path))
    with reading(path):
        file = path.open("rb", buffering=0)  # a buffer would go on giving the old bytes
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            file.close()
            raise AnvilError(f"{path}: a truncated or damaged zip archive.") from error
    weakref.finalize(archive, file.close)
    memory["archive"] = archive
    return archive


@lru_cache(maxsize=4)
def _memory(path: Path, *_stamp: int) -> dict[str, zipfile.ZipFile]:
    # Reading the directory of Vimeo90K's archive takes seconds.
    return {}
