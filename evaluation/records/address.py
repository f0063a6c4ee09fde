"""How a workspace remembers where footage is, so that it can be read again."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Step:
    """A crop of every frame, or else a shrinking by area. See Note [Order of framing]."""

    before: tuple[int, int]
    size: tuple[int, int]
    corner: tuple[int, int] | None = None
    """The left and top of a crop."""


@dataclass(frozen=True)
class Address:
    kind: Literal["video", "stills", "remote", "sample", "synthetic", "none"] = "none"
    """A run that came from a pack has no footage, so its addresses are of the kind `none`."""
    path: str = ""
    """A video file, or the folder or zip archive that holds the stills."""
    yuv_size: tuple[int, int] | None = None
    names: tuple[str, ...] = ()
    """The stills in playing order. `numbers` are the numbers in their names, if they have any."""
    numbers: tuple[int, ...] | None = None
    url: str = ""
    name: str = ""
    """The file of a sample clip, or the scene of a synthetic one."""
    window: tuple[int, int, int, int] | None = None
    """The left, top, width and height of the only part that is read."""
    steps: tuple[Step, ...] = ()
    """What is then done to each frame, in order."""
