"""Which footage trains, and which is held out to judge the result."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from anvil.errors import AnvilError
from anvil.messages import Notice, option
from evaluation.protocol.span import spread
from evaluation.records.request import Size
from evaluation.sources import absolute, find_sources, vimeo
from evaluation.sources.benchmarks import NONE
from evaluation.sources.catalogued import is_catalogued, vimeo_path
from evaluation.sources.folders import list_files, scan
from evaluation.sources.sequence import Found, Sequence
from evaluation.wording import first_few

HELD_OUT_TRIPLETS = 24
_VALIDATE = option("validate")
USE_OTHER_FOOTAGE = f"Name other footage with {_VALIDATE}."
_ONE_IN = 5
_TRAINING_LISTS = "tri_trainlist.txt", "sep_trainlist.txt"
_NO_TRAINING_LIST = Notice(
    "This copy of Vimeo90K has no training list, so its test set is trained on. Scores of the "
    "result on that set will mean little."
)


@dataclass(frozen=True)
class Split:
    training: list[Sequence]
    held_out: list[Sequence]
    description: str
    """Names the held-out footage in a few words."""
    notices: list[Notice]


def split_footage(sources: list[str], validate: list[str], yuv_size: Size | None) -> Split:
    found = _find(sources, yuv_size)
    other, sequences = find_sources(validate, yuv_size, NONE), found.sequences
    notices = found.notices + [
        Notice(f"Left out: {why}") for why in found.problems + other.problems
    ]
    if validate:
        held_out = other.sequences
    elif len(sequences) == 1:
        return _split_clip(sequences[0], notices)
    else:
        held_out = spread(sequences[::-_ONE_IN], HELD_OUT_TRIPLETS)[::-1]
    addresses = {sequence.address for sequence in held_out}
    training = [sequence for sequence in sequences if sequence.address not in addresses]
    if not training:
        raise AnvilError(f"{_VALIDATE} names all of the footage, which leaves none to train on.")
    return Split(training, held_out, first_few([sequence.name for sequence in held_out]), notices)


def _split_clip(clip: Sequence, notices: list[Notice]) -> Split:
    """Hold out the clip's end. One triplet is skipped, so that the two parts share no frame."""
    count = max(clip.available // _ONE_IN, 1)
    if clip.available < count + 2:
        raise AnvilError(
            f"{clip.name}: too short both to train on and to hold a part out, which takes 7 "
            f"frames. Name more footage, or footage to hold out with {_VALIDATE}."
        )
    end = replace(clip, first_frame=clip.frames()[-count], available=count)
    notice = Notice(
        "There is only one sequence, so its end is held out. That resembles the rest, so the gain "
        f"may not carry over to other footage: name another clip with {_VALIDATE} to find out."
    )
    start = replace(clip, available=clip.available - count - 1)
    description = f"frames {end.first_frame - 1} to {end.frames()[-1] + 1} of {clip.name}"
    return Split([start], [end], description, [*notices, notice])


def _find(sources: list[str], yuv_size: Size | None) -> Found:
    """Find the footage as a run does, except that Vimeo90K gives its training list."""
    if not sources:
        raise AnvilError("Name at least one source: a video, a folder, or a dataset.")
    listed = {source: _training_list(source) for source in sources}
    found = find_sources([source for source, own in listed.items() if own is None], yuv_size, NONE)
    if any(sequence.dataset.startswith(vimeo.BENCHMARK) for sequence in found.sequences):
        found.notices = [_NO_TRAINING_LIST]
    for own in filter(None, listed.values()):
        found.include(own)
    return found


def _training_list(source: str) -> Found | None:
    if is_catalogued(source) and source.lower().rstrip("/") != vimeo.BENCHMARK:
        return None
    root = vimeo_path() if is_catalogued(source) else absolute(source)
    if not (root.is_dir() or (root.is_file() and root.suffix.lower() == ".zip")):
        return None
    files = list_files(root)
    lists = [n for n in files if n.count("/") < 2 and n.lower().endswith(_TRAINING_LISTS)]
    if not lists:
        return None
    entries = set(vimeo.list_entries(root, lists[0]))
    frames = [name for name in files if _entry(name) in entries]
    if not frames:
        raise AnvilError(f"{root / lists[0]}: none of its {len(entries):,} entries is there.")
    found = scan(root, frames, f"{vimeo.BENCHMARK}-training", None)
    found.sequences = [replace(s, name=_entry(s.address.names[0])) for s in found.sequences]
    present = f"{len(found.sequences):,} of its {len(entries):,} sequences are there"
    found.notices.append(Notice(f"{root / lists[0]}: {present}. The test list is not read."))
    return found


def _entry(file: str) -> str:
    return "/".join(PurePosixPath(file).parts[-3:-1])
