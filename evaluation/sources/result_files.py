"""Choosing a result's frames among the files that were saved for one sequence."""

import re
from pathlib import Path, PurePosixPath

from natsort import natsorted

from anvil.errors import AnvilError
from evaluation.records.address import Address
from evaluation.sources.clips import open_clip
from evaluation.sources.folders import frame_runs, is_video_name, stills_address
from evaluation.sources.imported import mark
from evaluation.sources.mirrors import is_no_result
from evaluation.sources.sequence import Sequence
from evaluation.wording import first_few


def result_address(
    root: Path, files: list[str], truth: Sequence, yuv_size: tuple[int, int] | None
) -> Address:
    """Pictures are chosen by the truth's names where they have those, and else by their order."""
    if len(files) == 1 and is_video_name(files[0]):
        return Address("video", str(root / files[0]), yuv_size)
    by_stem = {_stem(name): name for name in files}
    if len(by_stem) == len(files) and not any(map(is_video_name, files)):
        if names := _by_name(root, by_stem, truth):
            return Address("stills", str(root), names=tuple(names))
        frames = [name for name in files if not is_no_result(name)] or files
        if len(runs := list(frame_runs(root, frames, shortest=1).values())) == 1:
            return stills_address(root, runs[0])
    raise AnvilError(
        f"it holds several results for {truth.name}, among {first_few(natsorted(files))}. Keep one."
    )


def _stem(name: str) -> str:
    return PurePosixPath(name).stem.lower()


def _by_name(root: Path, by_stem: dict[str, str], truth: Sequence) -> list[str] | None:
    stems = list(map(_stem, truth.address.names))
    stems = stems[: len(stems) - (len(stems) - 1) % truth.factor]
    if not stems or len(set(stems)) < len(stems):
        return None
    inputs = stems[:: truth.factor]
    hidden = [stem for number, stem in enumerate(stems) if number % truth.factor]
    known = set(stems)
    others = [name for stem, name in by_stem.items() if not (stem in known or is_no_result(name))]
    # Such as `pred.png`, alone or in a copy of the truth's folder.
    is_single, namesake = len(hidden) == len(others) == 1, by_stem.get(hidden[0])
    if is_single and (namesake is None or _is_the_truth(root, namesake, truth)):
        by_stem = by_stem | {hidden[0]: others[0]}
    if not all(stem in by_stem for stem in hidden):
        return None
    if by_stem.keys().isdisjoint(inputs):
        return [by_stem[stem] for stem in hidden]
    # A tool that counts from 0, where the truth counts from 1, shares most of its names.
    alike = re.compile(r"\d+".join(map(re.escape, re.split(r"\d+", stems[0]))))
    if by_stem.keys() >= known and natsorted(filter(alike.fullmatch, by_stem))[0] == stems[0]:
        return [by_stem[stem] for stem in stems]
    return None


def _is_the_truth(root: Path, name: str, truth: Sequence) -> bool:
    own = Address("stills", truth.address.path, names=truth.address.names[1:2])
    copy = Address("stills", str(root), names=(name,))
    return len({mark(*open_clip(address).read([0])) for address in (own, copy)}) == 1
