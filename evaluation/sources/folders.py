"""Finding sequences in a folder or a zip archive: videos, runs of frames, and triplets."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

from natsort import natsorted, ns

from anvil.errors import AnvilError, one_line
from anvil.video.containers import NotVideoError
from anvil.video.contents import size_of
from anvil.video.stills import SUFFIXES, open_archive
from evaluation.records.address import Address
from evaluation.sources.sequence import Found, describe

MAX_FILES = 1_000_000
_VIDEO_SUFFIX = re.compile(
    r"\.(mp4|m4v|mov|mkv|webm|avi|m?2?ts|mpe?g|vob|flv|mxf|ivf|y4m|yuv|h?264|hevc)", re.IGNORECASE
)
_TRIPLET_STEMS = (
    ("frame10", "frame10i11", "frame11"),  # Middlebury
    ("frame_00", "frame_01_gt", "frame_02"),  # UCF101, as packed for DVF
    ("frame0", "framet", "frame1"),  # UCF101, as packed for QVI
)
_in_natural_order = partial(natsorted, alg=ns.IGNORECASE | ns.PATH)


def list_files(root: Path) -> list[str]:
    """List every file under a folder or in an archive, except hidden ones."""
    names = _walk(root) if root.is_dir() else iter(open_archive(root).namelist())
    listed = list(islice(names, MAX_FILES + 1))
    if len(listed) > MAX_FILES:
        raise AnvilError(f"{root}: holds over {MAX_FILES:,} files, the limit for one source.")
    return [name for name in listed if not re.search(r"(^|/)(\.|__MACOSX/)|/$", name)]


def _walk(root: Path) -> Iterator[str]:
    seen = set()
    closed: list[OSError] = []
    for folder, subfolders, names in os.walk(root, onerror=closed.append, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:  # a link back to a folder already listed
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        prefix = Path(folder).relative_to(root).as_posix().removeprefix(".")
        yield from (f"{prefix}/{name}" if prefix else name for name in names)
    # Listed like files, so that the failure to read them is reported and not passed over.
    for error in closed:
        if (path := Path(error.filename)) == root:
            raise AnvilError(f"{root}: cannot be read ({error.strerror}).") from error
        if path.name != "lost+found":
            yield path.relative_to(root).as_posix()


def scan(root: Path, files: list[str], dataset: str, yuv_size: tuple[int, int] | None) -> Found:
    images: dict[str, list[str]] = defaultdict(list)
    addresses: list[tuple[str, Address]] = []
    for name in files:
        file = PurePosixPath(name)
        if file.suffix.lower() in SUFFIXES:
            images[str(file.parent)].append(name)
        elif root.is_dir():
            address = Address("video", str(root / name), yuv_size)
            addresses.append((str(file.with_suffix("")), address))

    found = Found()
    for folder, names in images.items():
        try:
            runs = frame_runs(root, names)
        except AnvilError as error:
            found.problems.append(one_line(error))
            continue
        for pattern, run in runs.items():
            title = root.stem if folder == "." else folder
            address = stills_address(root, run)
            addresses.append((f"{title}/{pattern}" if len(runs) > 1 else title, address))

    for name, address in _in_natural_order(addresses, key=lambda entry: entry[0]):
        try:
            found.sequences.append(describe(dataset, name, address))
        except AnvilError as error:
            if not _is_stray(address, error):
                found.problems.append(one_line(error))
    if not found.sequences:
        raise AnvilError(found.problems[0] if found.problems else _nothing_found(root, images))
    return found


def stills_address(root: Path, names: list[str]) -> Address:
    """Return the address of these frames, with their numbers, whose gaps show missing frames."""
    digits = [re.findall(r"\d{1,15}", PurePosixPath(name).stem) for name in names]
    numbers = tuple(int(found[-1]) for found in digits if found)
    are_numbered = len(numbers) == len(names) and list(numbers) == sorted(set(numbers))
    return Address("stills", str(root), None, tuple(names), numbers if are_numbered else None)


def is_video_name(name: str) -> bool:
    return bool(_VIDEO_SUFFIX.fullmatch(os.path.splitext(name)[1]))


def _is_stray(address: Address, error: AnvilError) -> bool:
    """Whether an unreadable file can be skipped in silence, as it does not look like a video."""
    path = Path(address.path)
    if address.kind != "video" or is_video_name(path.name) or os.path.isdir(path):
        return False
    return isinstance(error, NotVideoError) or not os.path.isfile(path) or not size_of(path)


def _nothing_found(root: Path, images: dict[str, list[str]]) -> str:
    if images:
        most = max(map(len, images.values()))
        frames = f"{most} frames" if most > 1 else "1 frame"
        return f"{root}: has only {frames} in a row; a triplet needs three."
    unpack = "" if root.is_dir() else " (videos must be unpacked first)"
    return f"{root}: holds no video and no frames{unpack}."


def frame_runs(root: Path, names: list[str], shortest: int = 3) -> dict[str, list[str]]:
    """Group one folder's images into runs of frames by name. Those that fit none are left out."""
    stems = [PurePosixPath(name).stem.lower() for name in names]
    by_stem = dict(zip(stems, names, strict=True))
    for triplet in _TRIPLET_STEMS:
        if all(stem in by_stem for stem in triplet):
            return {"": [by_stem[stem] for stem in triplet]}

    groups: dict[str, list[str]] = defaultdict(list)
    for stem, name in zip(stems, names, strict=True):
        groups[re.sub(r"\d+(?=\D*$)", "#", stem) if re.search(r"\d", stem) else ""].append(name)
    runs = {pattern: group for pattern, group in groups.items() if pattern and len(group) >= 3}
    if not runs and len(names) >= shortest:
        runs = {"": names}
    for run in runs.values():
        stem, count = Counter(PurePosixPath(name).stem.lower() for name in run).most_common(1)[0]
        if count > 1:
            raise AnvilError(f"{root / by_stem[stem]}: another image has the same name; keep one.")
    return {pattern: _in_natural_order(run) for pattern, run in runs.items()}
