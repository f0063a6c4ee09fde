"""What comes of asking a method for a frame."""

from dataclasses import dataclass, field

from anvil.errors import AnvilError
from anvil.graphs.program import Tensors
from anvil.images import Image
from anvil.motion.pair import Pair


class BadFrameError(AnvilError):
    """This frame cannot be made, though the next may be."""


@dataclass(frozen=True)
class Made:
    frame: Image
    prepare_ms: float | None = None
    time_ms: float | None = None
    clipped: float | None = None
    """The share of the network's watched output that lies at an end of its integer range."""
    outputs: Tensors = field(default_factory=dict)
    """All that the network returned, as channels x height x width of the frame."""
    pair: Pair | None = None
    """The inputs, with the vectors that were used."""
    skipped: float = 0.0
    """The share of the network's work that an adaptive method left out."""
