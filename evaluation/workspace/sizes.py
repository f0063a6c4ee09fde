"""Which stored frames belong to which runs. Runs on the same pixels share them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from evaluation.workspace import Workspace


@dataclass(frozen=True)
class RunSize:
    """In bytes of stored frames."""

    total: int
    own: int
    """What no other run uses."""
    own_kept: int
    """The part of that which cannot be made again."""


class FrameUse:
    """As the workspace stood when this was made."""

    def __init__(self, workspace: Workspace) -> None:
        self._kept_folder = workspace.frames.kept_folder
        self._files = workspace.frames.files()
        self._users: dict[str, set[int]] = {}
        self._keys: dict[int, set[str]] = {}
        made = "SELECT key, run FROM scores JOIN candidates ON scores.candidate = candidates.id"
        read = "SELECT pixels, run FROM triplets JOIN sequences ON triplets.sequence = sequences.id"
        shown = "SELECT key, run FROM loops JOIN sequences ON loops.sequence = sequences.id"
        for key, run in workspace.database.query(f"{made} UNION ALL {read} UNION ALL {shown}"):
            if key in self._files:
                self._users.setdefault(key, set()).add(run)
                self._keys.setdefault(run, set()).add(key)

    def size(self, runs: Collection[int]) -> RunSize:
        own = self.own_files(runs)
        return RunSize(
            sum(size for key in self._keys_of(runs) for _, size in self._files[key]),
            sum(own.values()),
            sum(size for path, size in own.items() if path.parent.parent == self._kept_folder),
        )

    def own_files(self, runs: Collection[int]) -> dict[Path, int]:
        """With their bytes: those that these runs use, and no others."""
        own = [key for key in self._keys_of(runs) if self._users[key].issubset(runs)]
        return {path: size for key in own for path, size in self._files[key]}

    def unused(self) -> set[Path]:
        """The files that no run uses."""
        return {p for key in self._files.keys() - self._users.keys() for p, _ in self._files[key]}

    def _keys_of(self, runs: Collection[int]) -> set[str]:
        return {key for run in runs for key in self._keys.get(run, ())}


def run_sizes(workspace: Workspace, runs: Collection[int]) -> dict[int, RunSize]:
    use = FrameUse(workspace)
    return {run: use.size([run]) for run in runs}
