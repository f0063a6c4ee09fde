"""Training examples: frames are prealigned whole, as in a run, and only then cut into tiles.

Tiles wait in a file, so memory does not grow with the footage. A batch depends on nothing but that
file, the seed and the number of its step, which is what makes a resumed training exact.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from anvil.errors import AnvilError
from anvil.images import Floats, Image, centre_crop
from anvil.messages import option
from anvil.methods import parse_method
from evaluation.candidates.lineage.fingerprints import clip_identity, fingerprints
from evaluation.candidates.lineage.record import Footage, Settings
from evaluation.protocol.flags import screen
from evaluation.protocol.span import spread
from evaluation.sources.sequence import Sequence
from evaluation.training.split import HELD_OUT_TRIPLETS, USE_OTHER_FOOTAGE

Example = tuple[Image, ...]
"""The network's two inputs, and the truth."""
OnTriplet = Callable[[int, int], None]
HELD_OUT_SIZE = 512, 320
_TILES_WORTH_A_TRIPLET = 32
"""Prealigning a large frame is slow, so at least this many tiles are taken from it."""
_UNFAIR = "is a cut, a repeat or unevenly timed"


@dataclass(frozen=True)
class Tiles:
    path: Path
    side: int

    @property
    def bytes_each(self) -> int:
        return 3 * self.side**2 * 3

    def batch(self, settings: Settings, step: int) -> Floats:
        """Return the first, last and true frames, each as batch x 3 x patch x patch, in 0..1."""
        random = np.random.default_rng([settings.seed, step])
        count, size = self.path.stat().st_size // self.bytes_each, settings.patch
        # Vectors and their errors have a direction, so prealigned frames are never mirrored.
        axes = [] if parse_method(settings.method).prealignment else [1, 2]
        patches = []
        for index in random.integers(count, size=settings.batch):
            tile = np.fromfile(self.path, np.uint8, self.bytes_each, offset=index * self.bytes_each)
            top, left = random.integers(self.side - size + 1, size=2)
            patch = tile.reshape(3, self.side, self.side, 3)[:, top:, left:][:, :size, :size]
            patches.append(np.flip(patch, tuple(axis for axis in axes if random.random() < 0.5)))
        planes = np.stack(patches).transpose(1, 0, 4, 2, 3)
        return np.divide(planes, 255, dtype=np.float32, order="C")


def tiles_for(path: Path, sequences: list[Sequence], settings: Settings) -> Tiles:
    """Choose tiles up to twice as wide as a patch, so that patches can start anywhere."""
    smallest = min(sequences, key=lambda sequence: min(sequence.size(None)))
    if min(smallest.size(None)) < settings.patch:
        raise AnvilError(
            f"{smallest.name}: {smallest.width}x{smallest.height} is smaller than a patch of "
            f"{settings.patch}x{settings.patch}. Lower {option('patch')}, or leave it out."
        )
    return Tiles(path, min(2 * settings.patch, *smallest.size(None)))


def cut_tiles(
    tiles: Tiles, sequences: list[Sequence], settings: Settings, on_triplet: OnTriplet
) -> list[Footage]:
    """Fill the file, evenly from all the footage, with no more than the steps can use."""
    room = min(settings.steps * settings.batch, int(settings.disk_gb * 1e9) // tiles.bytes_each)
    room = max(room, 1)
    available = [min(s.available, settings.limit or s.available) for s in sequences]
    most = min(max(room // sum(available), _TILES_WORTH_A_TRIPLET), room)
    each = [min(len(_corners(sequence, tiles.side)), most) for sequence in sequences]
    wanted = int(np.dot(available, each))
    counts = _shares(available, max(sum(available) * room // wanted, 1))
    needed = min(room, wanted) * tiles.bytes_each
    if needed > shutil.disk_usage(tiles.path.parent).free:
        raise AnvilError(
            f"{tiles.path.parent}: has no room for {decimal(needed)} of training examples. "
            f"Lower {option('disk-gb')}."
        )
    random = np.random.default_rng(settings.seed)
    footage: list[Footage] = []
    with tiles.path.open("wb") as file:
        for sequence, example in _examples(sequences, counts, settings, footage, on_triplet):
            left_over = room - file.tell() // tiles.bytes_each
            for top, left in random.permutation(_corners(sequence, tiles.side))[:most][:left_over]:
                for image in example:
                    file.write(image[top : top + tiles.side, left : left + tiles.side].tobytes())
    if not tiles.path.stat().st_size:
        raise AnvilError(f"Every triplet of the training footage {_UNFAIR}.")
    return footage


def held_out_examples(
    sequences: list[Sequence], settings: Settings, on_triplet: OnTriplet
) -> tuple[list[Example], list[Footage]]:
    available = [min(s.available, settings.limit or s.available) for s in sequences]
    counts = _shares(available, HELD_OUT_TRIPLETS)
    footage: list[Footage] = []
    whole = _examples(sequences, counts, settings, footage, on_triplet)
    examples = [tuple(centre_crop(image, HELD_OUT_SIZE) for image in one) for _, one in whole]
    if not examples:
        raise AnvilError(f"Every held-out triplet {_UNFAIR}. {USE_OTHER_FOOTAGE}")
    return examples, footage


def _shares(available: list[int], total: int) -> Counter[int]:
    """Spread `total` triplets evenly, and count them by the position of their sequence."""
    places = spread(list(range(sum(available))), total)
    return Counter(np.searchsorted(np.cumsum(available), places, "right").tolist())


def _examples(
    sequences: list[Sequence],
    counts: Counter[int],
    settings: Settings,
    footage: list[Footage],
    on_triplet: OnTriplet,
) -> Iterator[tuple[Sequence, Example]]:
    """Yield the triplets that have no flag, and add every sequence that is read to `footage`."""
    prealignment, done = parse_method(settings.method).prealignment, 0
    for position, count in counts.items():
        sequence = sequences[position]
        clip = sequence.open()
        footage.append(Footage(sequence.name, clip_identity(clip), []))
        for span in sequence.spans(sequence.frames(count)):
            on_triplet(done := done + 1, counts.total())
            first, truth, last = span.triplet(span.hidden[0])
            footage[-1].fingerprints.extend(fingerprints([first, truth, last]))
            if not screen(first, truth, last, clip.info, span.hidden[0]).flags:
                prepared = span.pair.prepared(prealignment)
                yield sequence, (prepared.first, prepared.last, truth)


def _corners(sequence: Sequence, side: int) -> list[tuple[int, ...]]:
    """The tops and lefts of tiles that cover a frame."""
    starts = (
        np.linspace(0, length - side, -(-length // side), dtype=int).tolist()
        for length in (sequence.height, sequence.width)
    )
    return list(product(*starts))
