"""One viewer's turn at a blind test: the pairs that wait to be shown, and the votes on them."""

import secrets
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from anvil.errors import AnvilError, one_line
from evaluation.frames.remake import Frames
from evaluation.preferences.choosing import choose_trial
from evaluation.preferences.loops import ASSUMED_FPS, Loops, showable
from evaluation.records.vote import Choice, Scene, Trial, Vote, Window, viewer_name

MOST_CANDIDATES = 24


@dataclass(frozen=True)
class Showing:
    id: str
    """Random. It becomes the id of the vote, so a vote that is sent twice is stored once."""
    trial: Trial
    window: Window
    pictures: dict[str, bytes]
    """The PNG file of the `left` and of the `right` loop."""
    fps: float
    note: str
    """What the viewer should know about it. It names no candidate."""


def begin_sitting(frames: Frames, run_id: int, viewer: str, candidates: list[int]) -> str:
    """Check the choices, store them, and return the sitting's token."""
    workspace, chosen = frames.workspace, sorted(set(candidates))
    workspace.database.check_writable()
    workspace.jobs.check_ended(workspace.run(run_id), " Start the blind test when it has ended.")
    name = viewer_name(viewer)
    if not 2 <= len(chosen) <= MOST_CANDIDATES:
        raise AnvilError(f"Choose 2 to {MOST_CANDIDATES} candidates.")
    if not set(chosen) <= set(showable(workspace, run_id)):
        raise AnvilError(f"Run {run_id} has no frames of one of these candidates.")
    Loops(frames, run_id, chosen)
    return workspace.votes.add_sitting(run_id, name, chosen)


class Sitting:
    """Its methods may be called from several threads. Voting never waits for a loop to be made."""

    def __init__(self, frames: Frames, token: str, seed: int | None = None) -> None:
        self._votes = frames.workspace.votes
        if (stored := self._votes.sitting(token)) is None:
            raise AnvilError("This blind test is not here. Its run may have been deleted.")
        self.run, self.viewer, self._candidates = stored
        self._loops = Loops(frames, self.run, self._candidates)
        self._random = np.random.default_rng(seed)
        self._waiting: dict[str, Showing] = {}
        self._preparing, self._voting = threading.Lock(), threading.Lock()
        self._keys: dict[tuple[Scene, int], str] = {}
        self._failures: dict[tuple[Scene, int], str] = {}
        self._footage_fault = ""

    @property
    def count(self) -> int:
        """How many votes this viewer has cast on the run."""
        return len(self._own_votes())

    @property
    def problems(self) -> list[str]:
        """Why loops could not be made. These may name candidates."""
        return list(dict.fromkeys(self._failures.copy().values()))

    @property
    def failure(self) -> str:
        """Why loops could not be made, in words that name no candidate."""
        if not self._failures:
            return ""
        cause = self._footage_fault or "Press Stop to see why."
        return f"The remaining loops could not be made. {cause}"

    @property
    def last_vote(self) -> str | None:
        """The id of the viewer's latest vote, if this sitting could show its pair again."""
        for vote in self._own_votes()[-1:]:
            trial = vote.trial
            if trial.scene in self._loops.scenes and set(trial.pair) <= set(self._candidates):
                return vote.id
        return None

    def next(self, held: Collection[str] = ()) -> Showing | None:
        """Return the pair that follows those which the caller holds, or None if none is left."""
        with self._preparing:
            while True:
                with self._voting:
                    waiting, votes = list(self._waiting.values()), self._votes.of_run(self.run)
                if unheld := [showing for showing in waiting if showing.id not in held]:
                    return unheld[0]
                trials, scenes = [showing.trial for showing in waiting], self._loops.scenes
                asked = votes, trials, self.viewer, self._candidates, scenes, self._random
                if (trial := choose_trial(*asked, self._is_useless)) is None:
                    return None
                if showing := self._prepare(trial):
                    return showing

    def showing(self, id: str) -> Showing:
        if (showing := self._waiting.get(id)) is None:
            raise AnvilError("This pair is no longer on show.")
        return showing

    def vote(self, id: str, choice: Choice, seconds: float) -> None:
        """Store the vote on a pair. A second vote on the same showing changes nothing."""
        with self._voting:
            if id not in self._waiting and any(vote.id == id for vote in self._own_votes()):
                return
            shown = self.showing(id)
            vote = Vote(id, time.time(), self.viewer, shown.trial, shown.window, choice, seconds)
            self._votes.add(self.run, [vote])
            del self._waiting[id]

    def undo(self, id: str) -> Showing | None:
        """Withdraw one of this viewer's votes, and return its pair, to be shown again."""
        with self._voting:
            undone = [replace(v, is_withdrawn=True) for v in self._own_votes() if v.id == id]
            self._votes.add(self.run, undone)
        with self._preparing:
            is_ours = undone and set(undone[0].trial.pair) <= set(self._candidates)
            return self._prepare(undone[0].trial) if is_ours else None

    def _own_votes(self) -> list[Vote]:
        name = self.viewer.casefold()
        return [vote for vote in self._votes.of_run(self.run) if vote.viewer.casefold() == name]

    def _is_useless(self, scene: Scene, pair: tuple[int, int]) -> bool:
        """Whether one of the loops cannot be made, or the two are known to be identical."""
        one, other = (self._keys.get((scene, id)) for id in pair)
        return any((scene, id) in self._failures for id in pair) or bool(one and one == other)

    def _prepare(self, trial: Trial) -> Showing | None:
        scene, pictures = trial.scene, {}
        for side, id in ("left", trial.left), ("right", trial.right):
            try:
                loop, pictures[side] = self._loops.get(scene, id)
            except AnvilError as error:
                self._failures[scene, id] = one_line(error)
                self._footage_fault = self._footage_fault or self._loops.footage_fault(scene)
                return None
            self._keys[scene, id] = loop.key
        if self._is_useless(*trial.question):
            return None
        fps, note = self._loops.fps(scene) or ASSUMED_FPS, self._note(scene, loop.window)
        showing = Showing(secrets.token_hex(16), trial, loop.window, pictures, fps, note)
        with self._voting:
            self._waiting[showing.id] = showing
        return showing

    def _note(self, scene: Scene, window: Window) -> str:
        fps, size = self._loops.fps(scene), self._loops.size(scene)
        rate = f"{fps:.4g} fps" if fps else f"{ASSUMED_FPS} fps (the footage states no rate)"
        part = " · the same {}×{} pixels of {}×{} on both sides".format(*window[2:], *size)
        return f"{scene.length} frames at {rate}" + (part if window[2:] != size else "")
