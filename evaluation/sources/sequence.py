"""A sequence is one clip of a dataset, read as spans. See Note [Frame numbering]."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from anvil.errors import AnvilError
from anvil.images import Image, centre_crop
from anvil.messages import Notice, as_text
from anvil.motion.pair import Pair
from anvil.video.clip import Clip
from evaluation.protocol.span import Span, spread
from evaluation.records.address import Address
from evaluation.records.candidate import Imported
from evaluation.sources.clips import open_clip
from evaluation.sources.overlays import Overlays


@dataclass(frozen=True)
class Sequence:
    dataset: str
    name: str
    address: Address
    width: int
    height: int
    """After the steps of its address, and before a crop of the centre."""
    available: int
    """How many spans it has."""
    first_frame: int = 1
    """The first hidden frame."""
    fps: float | None = None
    scene: str = ""
    notes: list[str] = field(default_factory=list)
    benchmark: str = ""
    """The published set that this belongs to. There every triplet counts, flagged or not."""
    factor: int = 2
    """Every Nth frame is an input, and those between are hidden."""
    departure: str = ""
    """How it differs from the published set, such as `its frames are 64x64, not 256x256`."""
    overlays: tuple[str, ...] = ()
    """What is burnt into its frames, after any crop."""
    subtitle_changes: tuple[int, ...] = ()
    """The frames that bring a new subtitle."""
    imports: dict[str, Imported] = field(default_factory=dict, repr=False)
    """Its part of each imported result for a whole dataset, by the candidate's name."""
    tags: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", as_text(self.name))

    def size(self, crop: tuple[int, int] | None) -> tuple[int, int]:
        width, height = crop or (self.width, self.height)
        return min(width, self.width), min(height, self.height)

    @property
    def hidden_count(self) -> int:
        return self.available * (self.factor - 1)

    @property
    def inputs(self) -> range:
        """The numbers of its input frames."""
        start = self.first_frame - 1
        return range(start, start + self.factor * self.available + 1, self.factor)

    def frames(self, limit: int | None = None) -> list[int]:
        """The hidden frames of all spans, or of `limit` spans spread from the first to the last."""
        firsts = [self.first_frame + self.factor * step for step in range(self.available)]
        chosen = spread(firsts, limit or self.available)
        return [first + step for first in chosen for step in range(self.factor - 1)]

    def frames_around(self, hidden: list[int]) -> list[int]:
        """Every frame of the spans that hold these hidden frames, the inputs included."""
        starts = map(self.span_start, hidden)
        return sorted({start + step for start in starts for step in range(self.factor + 1)})

    def open(self) -> Clip:
        clip = open_clip(self.address)
        info = clip.info
        too_short = info.frame_count < self.first_frame + self.factor * self.available
        if too_short or (info.width, info.height) != (self.width, self.height):
            raise self.changed()
        return clip

    def spans(
        self, hidden: list[int], crop: tuple[int, int] | None = None, clip: Clip | None = None
    ) -> Iterator[Span]:
        """The spans that hold these hidden frames, in order. One is in memory at a time."""
        indices, starts = self.frames_around(hidden), set(map(self.span_start, hidden))
        held: list[Image] = []
        for index, image in zip(indices, self._read(indices, crop, clip), strict=True):
            held = [*held[-self.factor :], image]
            if index - self.factor in starts:
                yield Span(index - self.factor, Pair(held[0], held[-1]), held[1:-1])

    def input_images(self, crop: tuple[int, int] | None) -> Iterator[Image]:
        """All of its `inputs`, as the spans have them."""
        return self._read(list(self.inputs), crop)

    def _read(
        self, indices: list[int], crop: tuple[int, int] | None, clip: Clip | None = None
    ) -> Iterator[Image]:
        images = (centre_crop(image, crop) for image in (clip or self.open()).read(indices))
        return map(self.drawn(crop).burn, images, indices) if self.overlays else images

    def drawn(self, crop: tuple[int, int] | None) -> Overlays:
        return Overlays(self.overlays, self.size(crop), self.subtitle_changes)

    def changed(self) -> AnvilError:
        where = self.address.path or self.name
        return AnvilError(f"{where}: the footage has changed since this run read it.")

    def span_start(self, frame: int) -> int:
        return frame - (frame - self.first_frame) % self.factor - 1


def usual_shapes(
    sequences: Iterable[Sequence], crop: tuple[int, int] | None = None
) -> dict[str, tuple[tuple[int, int], int]]:
    """For each dataset, the frame size and the factor that most of its hidden frames have."""
    counts: dict[str, Counter[tuple[tuple[int, int], int]]] = defaultdict(Counter)
    for sequence in sequences:
        counts[sequence.dataset][sequence.size(crop), sequence.factor] += sequence.hidden_count
    return {dataset: own.most_common(1)[0][0] for dataset, own in counts.items()}


def describe(dataset: str, name: str, address: Address, benchmark: str = "") -> Sequence:
    """Open the footage and return it as a sequence. It must have at least three frames."""
    info = open_clip(address).info
    if info.frame_count < 3:
        count = "one frame" if info.frame_count == 1 else "two frames"
        raise AnvilError(f"{address.path or name}: has only {count}; a triplet needs three.")
    size, spans = (info.width, info.height), (info.frame_count - 1) // 2
    return Sequence(
        dataset, name, address, *size, spans, fps=info.fps, notes=info.notes, benchmark=benchmark
    )


@dataclass
class Found:
    """What one or more sources turned out to hold."""

    sequences: list[Sequence] = field(default_factory=list)
    missing: dict[str, int] = field(default_factory=dict)
    """By dataset, the triplets that belong to it but are not there."""
    notices: list[Notice] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Unreadable files in a folder whose other files can be scored."""
    factors: dict[str, int] = field(default_factory=dict)
    """By dataset, the factor that its protocol fixes."""

    def include(self, other: "Found") -> None:
        self.sequences += other.sequences
        self.missing |= other.missing
        self.factors |= other.factors
        self.notices += other.notices
        self.problems += other.problems
