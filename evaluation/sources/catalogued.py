"""The datasets that can be asked for by name, and their downloads."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from anvil.errors import AnvilError, unknown_name
from anvil.messages import Notice
from anvil.system.cache import cache_folder, is_writable
from anvil.system.downloads import OnProgress, download, part_of, peek, receipt_of
from anvil.video.remote import RemoteY4m
from evaluation.layout import catalogue
from evaluation.records.address import Address
from evaluation.records.request import size_text
from evaluation.sources import vimeo
from evaluation.sources.folders import list_files
from evaluation.sources.framing import centred, shrunk
from evaluation.sources.locations import file_url, is_url, location
from evaluation.sources.sequence import Found, Sequence, describe
from evaluation.wording import first_few

_NETFLIX = "xiph-netflix"
_READ_BY_RANGES = "xiph", _NETFLIX
_NETFLIX_STEPS = {"xiph-2k": shrunk, "xiph-4k": centred}
CATALOGUES = {
    "sample": "sample",
    "synthetic": "synthetic",
    "xiph": "xiph",
    "xiph-cif": "xiph",
    "xiph-2k": _NETFLIX,
    "xiph-4k": _NETFLIX,
    "vimeo90k": "vimeo90k",
}
"""Each dataset's file in datasets/."""
Entry = dict[str, Any]


@dataclass(frozen=True)
class Transfer:
    name: str
    total_bytes: int
    run: Callable[[OnProgress], object]


def is_catalogued(source: str) -> bool:
    """Whether this names a dataset or its clip. `./xiph` is a folder, `xiph/my.mp4` a file."""
    dataset, _, clip = source.lower().rstrip("/").partition("/")
    if dataset not in CATALOGUES:
        return False
    return not clip or clip in _all_clips(dataset) or not Path(source).exists()


def catalogue_of(source: str) -> str:
    return CATALOGUES[_chosen_clips(source)[0]]


def catalogue_names() -> list[str]:
    """Every dataset, each followed by its clips."""
    names = []
    for dataset in CATALOGUES:
        names += [dataset, *(f"{dataset}/{clip}" for clip in _chosen_clips(dataset)[1])]
    return names


def find_catalogued(source: str) -> Found:
    dataset, clips = _chosen_clips(source)
    if dataset == vimeo.BENCHMARK:
        return _vimeo()
    if CATALOGUES[dataset] == _NETFLIX:
        return _netflix(dataset, clips)
    read = {"sample": _sample, "synthetic": _synthetic, "xiph": _xiph}[CATALOGUES[dataset]]
    return Found(
        [
            replace(read(name, clip), scene=clip["note"], tags=tuple(clip.get("tags", ())))
            for name, clip in clips.items()
        ]
    )


def is_on_a_server(source: str) -> bool:
    """Whether this names clips whose frames are fetched as they are needed."""
    name = catalogue_of(source) if is_catalogued(source) else ""
    return name in _READ_BY_RANGES and is_url(location(name))


def lacking_frames(sequences: list[Sequence]) -> dict[str, int]:
    """For `xiph-2k` and `xiph-4k`, the hidden frames of the whole set that these lack."""
    lacking: dict[str, int] = {}
    for sequence in (s for s in sequences if s.benchmark in _NETFLIX_STEPS):
        whole = len(_all_clips(sequence.dataset)) * (catalogue(_NETFLIX)["frames"] // 2)
        lacking[sequence.dataset] = lacking.get(sequence.dataset, whole) - sequence.available
    return lacking


def transfers(source: str) -> list[Transfer]:
    """The downloads that would put all of a dataset, or of one clip, on this machine."""
    wanted, folder = _transfers(source), cache_folder("datasets")
    if wanted and not is_writable(folder):
        raise AnvilError(
            f"{folder} is read-only, so a download could not be kept. Set another ANVIL_EVAL_CACHE."
        )
    return wanted


def _transfers(source: str) -> list[Transfer]:
    dataset, clips = _chosen_clips(source)
    if is_on_a_server(source):
        every = (_clip_transfer(CATALOGUES[dataset], clip) for clip in clips.values())
        return [transfer for transfer in every if transfer.total_bytes]
    if dataset == vimeo.BENCHMARK and not vimeo_path().exists() and is_url(location(dataset)):
        url = file_url(location(dataset), vimeo_path().name)
        size = peek(url, 1)[1]
        return [Transfer(vimeo_path().name, size, partial(_fetch_vimeo, url, size))]
    return []


def _clip_transfer(name: str, clip: Entry) -> Transfer:
    remote, file = RemoteY4m(_xiph_address(name, clip).url), PurePosixPath(clip["file"]).name
    if count := catalogue(name).get("frames"):
        frames = range(min(count, remote.info.frame_count))
        return Transfer(file, remote.bytes_to_fetch(frames), partial(remote.fetch, frames))
    return Transfer(file, 0 if remote.is_whole else remote.total_bytes, remote.fetch_whole)


def _fetch_vimeo(url: str, size: int, report: OnProgress) -> None:
    path = vimeo_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    receipt_of(path).touch()
    try:
        download(url, path, total_bytes=size or None, start=b"PK", report=report)
    finally:
        if not (path.exists() or part_of(path).exists()):  # a copy put there later is the user's
            receipt_of(path).unlink(missing_ok=True)


def vimeo_path() -> Path:
    place = location(vimeo.BENCHMARK)
    filename: str = catalogue(vimeo.BENCHMARK)["file"]
    return cache_folder("datasets") / filename if is_url(place) else Path(place)


def _all_clips(dataset: str) -> dict[str, Entry]:
    return catalogue(CATALOGUES[dataset]).get("clips", {})


def _chosen_clips(source: str) -> tuple[str, dict[str, Entry]]:
    dataset, _, name = source.lower().rstrip("/").partition("/")
    if dataset not in CATALOGUES:
        raise unknown_name("dataset", dataset, CATALOGUES)
    clips = _all_clips(dataset)
    if not name:
        return dataset, {n: c for n, c in clips.items() if c.get("set", dataset) == dataset}
    if name not in clips:
        raise unknown_name(f"clip of {dataset}", name, clips or [dataset])
    return dataset, {name: clips[name]}


def _sample(name: str, clip: Entry) -> Sequence:
    address = Address("sample", name=clip["file"], window=tuple(clip.get("window", ())) or None)
    whole = describe(clip.get("set", "sample"), name, address)
    return replace(whole, first_frame=clip["first"] + 1, available=clip["triplets"])


def _synthetic(name: str, _clip: Entry) -> Sequence:
    return describe("synthetic", name, Address("synthetic", name=name), "synthetic")


def _xiph(name: str, clip: Entry) -> Sequence:
    return describe(clip["set"], name, _xiph_address("xiph", clip), benchmark=clip["set"])


def _xiph_address(name: str, clip: Entry) -> Address:
    place = location(name)
    if is_url(place):
        return Address("remote", url=file_url(place, clip["file"]))
    path = Path(place, clip["file"])  # a copy may keep the server's folders, or not
    return Address("video", str(path if path.exists() else Path(place, path.name)))


def _netflix(dataset: str, clips: dict[str, Entry]) -> Found:
    entry, found, absent = catalogue(_NETFLIX), Found(factors={dataset: 2}), []
    for name, clip in clips.items():
        address = _xiph_address(_NETFLIX, clip)
        if address.path and not Path(address.path).exists():
            absent.append(Path(address.path).name)
            continue
        whole = describe(dataset, name, address, dataset)
        sizes = size_text(whole.size(None)), size_text(tuple(entry["size"]))
        departure = "its frames are {}, not {}".format(*sizes) if sizes[0] != sizes[1] else ""
        spans = min(whole.available, entry["frames"] // 2)
        start = replace(whole, available=spans, scene=clip["note"], departure=departure)
        found.sequences.append(_NETFLIX_STEPS[dataset](start, tuple(entry["scored_size"])))
    if absent:
        lack = f"{location(_NETFLIX)}: lacks {first_few(absent)}"
        if not found.sequences:
            raise AnvilError(f"{lack}.")
        found.notices.append(Notice(f"{lack}, so this run is partial."))
    return found


def _vimeo() -> Found:
    root = vimeo_path()
    if not root.exists():
        raise AnvilError(
            "Vimeo90K is not on this machine: `anvil-eval fetch vimeo90k` downloads it, "
            "and `anvil-eval fetch vimeo90k --from PATH` uses your copy."
        )
    files = list_files(root)
    list_name = vimeo.find_list(files)
    if list_name is None:
        raise AnvilError(f"{root}: holds no tri_testlist.txt, so it is not Vimeo90K.")
    return vimeo.read_tree(root, files, list_name)
