"""What a blind test stores: the loops that it shows, and the votes on them."""

from dataclasses import dataclass
from typing import Literal

from anvil.errors import AnvilError

Choice = Literal["left", "right", "same"]
Window = tuple[int, int, int, int]
"""The left, top, width and height of the part of the scored frames that is shown."""
LONGEST_VIEWER = 40


@dataclass(frozen=True, order=True)
class Scene:
    """The frames of a sequence that a loop shows. The first and the last are inputs."""

    sequence: int
    first: int
    last: int

    @property
    def length(self) -> int:
        return self.last - self.first + 1


@dataclass(frozen=True)
class Trial:
    """Two candidates' loops of one scene, side by side."""

    scene: Scene
    left: int
    right: int

    @property
    def pair(self) -> tuple[int, int]:
        return min(self.left, self.right), max(self.left, self.right)

    @property
    def question(self) -> tuple[Scene, tuple[int, int]]:
        """What it asks, whichever candidate is on which side."""
        return self.scene, self.pair


@dataclass(frozen=True)
class Loop:
    """One candidate's frames of a scene, which are stored as one picture, from top to bottom."""

    scene: Scene
    candidate: int
    window: Window
    key: str
    """A hash of that picture, so loops with the same key are identical."""


@dataclass(frozen=True)
class Vote:
    id: str
    """Random, and the same in every workspace that the vote travels to."""
    created: float
    viewer: str
    trial: Trial
    window: Window
    choice: Choice
    seconds: float
    """For how long the loops had played."""
    is_withdrawn: bool = False
    """An undone vote stays on record, or a pack that holds it would bring it back."""

    @property
    def winner(self) -> int | None:
        return {"left": self.trial.left, "right": self.trial.right}.get(self.choice)


def viewer_name(text: str) -> str:
    """Return a typed name without stray spaces, or refuse it."""
    name = " ".join(text.split())
    if not name:
        raise AnvilError("Type your name, so that your votes can be stored under it.")
    if len(name) > LONGEST_VIEWER or not name.isprintable():
        raise AnvilError(f"A viewer's name is 1 to {LONGEST_VIEWER} printable characters.")
    return name
