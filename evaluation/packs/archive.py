"""Reading a pack, which is untrusted: members are looked up by our own names and never unpacked."""

import io
import json
import zipfile
from typing import get_args

import PIL.Image
from pydantic import ValidationError

from anvil.devices.base import Qualifier
from anvil.errors import AnvilError
from anvil.images import Image, check_size, decode_image
from evaluation.metrics.psnr import PSNR
from evaluation.packs import manifest as layout
from evaluation.packs.manifest import MANIFEST, MARKER, PACK_FORMAT, Manifest, PackedTriplet
from evaluation.protocol.flags import CUT, REPEAT, UNEVEN
from evaluation.records.request import Size
from evaluation.workspace.records import Plan

MAX_CANDIDATES, MAX_ROWS = 2000, 10_000_000
_MARKER_BYTES, _PNG_OVERHEAD_BYTES = 1024, 1 << 16
_LARGEST_FACTOR = 32
_LARGEST_NUMBER = 1e15
"""Sums and squares of numbers up to this stay finite."""
_UPGRADE = "Upgrade anvil-eval"


class PackError(AnvilError):
    """Why a pack is refused. The message is written to follow the pack's name."""


def damaged(cause: str) -> PackError:
    return PackError(f"a damaged pack ({cause})")


class Archive:
    def __init__(self, file: io.BufferedIOBase) -> None:
        size = file.seek(0, io.SEEK_END)
        try:
            self._zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
            raise PackError("not a pack of anvil-eval, or a truncated one") from error
        self._members = {info.filename: info for info in self._zip.infolist()}
        if MARKER not in self._members:
            raise PackError("a zip archive, but not a pack of anvil-eval")
        self._version = self._format()
        # Nothing is inflated, so a pack can never take more room than its own file.
        if sum(info.file_size for info in self._members.values()) > size:
            raise damaged("its members are larger than the file; it may have been zipped again")
        self._unread = {name for name in self._members if not name.endswith("/")} - {MARKER}

    def manifest(self) -> Manifest:
        text: str | bytes = self._take(MANIFEST, layout.MAX_MANIFEST_BYTES)
        try:
            if self._version == 1:
                text = json.dumps(layout.from_format_1(json.loads(text)))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise damaged(f"{MANIFEST} is not of format 1") from error
        try:
            manifest = layout.MANIFEST_JSON.validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))[:80] or MANIFEST
            if first["type"] == "unexpected_keyword_argument":
                raise PackError(f"made by a newer release (it has {place}). {_UPGRADE}") from error
            raise damaged(f"{place}: {first['msg']}") from error
        _check(manifest)
        return manifest

    def frame(self, name: str, size: Size) -> tuple[bytes, Image] | None:
        """Return a frame's PNG file and its pixels, or None if the pack lacks it."""
        if name not in self._members:
            return None
        data = self._take(name, 4 * size[0] * size[1] + _PNG_OVERHEAD_BYTES)
        try:
            with PIL.Image.open(io.BytesIO(data), formats=["PNG"]) as header:
                fits = header.size == size and header.mode == "RGB"  # known before any decoding
                header.verify()
        except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
            fits = False
        image = decode_image(data) if fits else None
        if image is None or image.shape[1::-1] != size:
            raise damaged(f"{name} is not a PNG file of {size[0]}x{size[1]}")
        return data, image

    def check_all_read(self) -> None:
        """Refuse unused members. A frame whose name was damaged would otherwise just be missing."""
        if self._unread:
            raise damaged(f"it holds {min(self._unread)[:80]!r}, which belongs to nothing")

    def _format(self) -> int:
        try:
            version = json.loads(self._read(MARKER, _MARKER_BYTES))["format"]
            is_newer = version > PACK_FORMAT
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise damaged(f"{MARKER} gives no format") from error
        if is_newer:
            raise PackError(
                f"a pack of format {version}; this release reads up to {PACK_FORMAT}. {_UPGRADE}"
            )
        return version

    def _take(self, name: str, most_bytes: int) -> bytes:
        self._unread.discard(name)
        return self._read(name, most_bytes)

    def _read(self, name: str, most_bytes: int) -> bytes:
        info = self._members.get(name)
        if info is None:
            raise damaged(f"it lacks {name}")
        if info.compress_type != zipfile.ZIP_STORED:
            raise damaged(f"{name} is compressed; it may have been zipped again")
        if max(info.file_size, info.compress_size) > most_bytes:
            raise damaged(f"{name} is too large")
        try:
            return self._zip.read(info)
        except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError, OSError) as error:
            raise damaged(f"{name} cannot be read whole") from error


def _check(manifest: Manifest) -> None:
    """Refuse values that have the right type, but that no run can have."""
    plan, described = manifest.plan, {metric.column for metric in manifest.metrics}
    columns = {column for t in manifest.triplets for s in t.scores.values() for column in s.values}
    if unknown := columns - described:
        raise damaged(f"it does not describe the metric {min(unknown)[:40]!r}")
    if not (plan.sequences and plan.candidates and plan.setup.metrics):
        raise damaged("it has no footage, no candidate or no metric")
    if manifest.state in ("running", "cancelling") or min(s.available for s in plan.sequences) < 1:
        raise damaged("it describes no run that has ended")
    if not all(2 <= sequence.factor <= _LARGEST_FACTOR for sequence in plan.sequences):
        raise damaged("it has a factor that no run can have")
    if any(candidate.qualifier not in get_args(Qualifier) for candidate in plan.candidates):
        raise damaged("it has an unknown kind of arithmetic")
    counts = manifest.progress.done, manifest.progress.total, *plan.setup.available.values()
    if not all(0 <= count <= _LARGEST_NUMBER for count in counts):
        raise damaged("it has a count that no run can have")
    hidden = sum(sequence.available * (sequence.factor - 1) for sequence in plan.sequences)
    if len(plan.candidates) > MAX_CANDIDATES or hidden * len(plan.candidates) > MAX_ROWS:
        raise PackError(f"over the limit of {MAX_CANDIDATES:,} candidates or {MAX_ROWS:,} scores")
    for sequence in plan.sequences:
        check_size(*sequence.size(plan.request.crop), sequence.name[:80])
    for triplet in manifest.triplets:
        if not _fits(triplet, plan):
            raise damaged(f"frame {triplet.frame} does not fit the rest")


def _fits(triplet: PackedTriplet, plan: Plan) -> bool:
    if not 0 <= triplet.sequence < len(plan.sequences):
        return False
    sequence, scores = plan.sequences[triplet.sequence], triplet.scores.values()
    span, step = divmod(triplet.frame - sequence.first_frame, sequence.factor)
    return (
        0 <= span < sequence.available
        and triplet.t == (step + 1) / sequence.factor < 1
        and {CUT, REPEAT, UNEVEN}.issuperset(triplet.flags)
        and all(0 <= position < len(plan.candidates) for position in triplet.scores)
        and all(score.error or PSNR.column in score.values for score in scores)
        and all(abs(v) <= _LARGEST_NUMBER for score in scores for v in score.values.values())
    )
