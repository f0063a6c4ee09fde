"""The scenes of a run that a blind test shows, and each candidate's loop of them.

Note [Windows]: scaling would hide the faults that are being judged, and two large frames do not fit
a screen. So a loop shows a window, pixel for pixel. The window lies where the footage itself
changes most. It is the same for all candidates, and no candidate has a say in it.
"""

from collections import defaultdict, deque
from contextlib import suppress
from itertools import chain, zip_longest

import cv2
import numpy as np

from anvil.errors import AnvilError, one_line
from anvil.images import pixel_digest
from anvil.messages import option
from evaluation.frames.remake import Frames
from evaluation.frames.stretches import Stretch, choose_stretch, stretch_frames
from evaluation.protocol.flags import CUT
from evaluation.protocol.span import spread
from evaluation.records.vote import Loop, Scene, Window
from evaluation.sources.sequence import Sequence
from evaluation.wording import count_of
from evaluation.workspace import Workspace

LARGEST_WINDOW = 592, 480
"""Two of them fit side by side on a page that is 1280 pixels wide."""
LONGEST_LOOP = 33
"""In frames. That is one span at the largest factor, and a picture that any browser can hold."""
MOST_SCENES = 24
ASSUMED_FPS = 25


def showable(workspace: Workspace, run_id: int) -> list[int]:
    """Return the candidates of a run that have made any frame."""
    sql = """SELECT id FROM candidates WHERE run = ? AND EXISTS
             (SELECT 1 FROM scores WHERE scores.candidate = candidates.id AND error IS NULL)"""
    return sorted(id for (id,) in workspace.database.query(sql, run_id))


class Loops:
    """The loops of some candidates of one run. Each is made when it is first asked for."""

    def __init__(
        self, frames: Frames, run_id: int, candidates: list[int], most: int = MOST_SCENES
    ) -> None:
        self._frames, self._workspace = frames, frames.workspace
        self._store = frames.workspace.frames
        self._run, self._sequences = self._workspace.run(run_id), self._workspace.sequences(run_id)
        stored = self._workspace.votes.loops(run_id)
        self._known = {(loop.scene, loop.candidate): loop for loop in stored}
        self._windows = {loop.scene: loop.window for loop in stored}
        self._stretches: dict[Scene, Stretch] = {}
        found = self._packed(candidates) or self._planned(candidates, most)
        self.scenes = _taking_turns(found)[:most]
        """Each sequence has its first scene before any has its second."""

    def shortfall(self) -> list[str]:
        """Say if loops are short for want of stored frames, and what helps. It names a method."""
        run, stretches = self._run, (self._stretches.get(scene) for scene in self.scenes)
        short = [stretch for stretch in stretches if stretch and stretch.note]
        if not short:
            return []
        remedy = ""
        if run.is_unpacked:
            remedy = f"Ask for a pack that was made with {option('loops')}."
        elif run.request.limit:
            remedy = f"For whole loops, make the run without {option('limit')}."
        elif not run.is_finished:
            remedy = f"{run.label} stopped early. For whole loops, resume it under Evaluate."
        shortest = min(short, key=lambda stretch: len(stretch.numbers))
        scenes = f"{len(short)} of {count_of(len(self.scenes), 'scene')}"
        fact = f"The loops of {scenes} are cut short, and show less motion. {shortest.note}"
        return [f"{fact} {remedy}".strip()]

    def fps(self, scene: Scene) -> float | None:
        return self._sequences[scene.sequence].fps

    def size(self, scene: Scene) -> tuple[int, int]:
        """Of the whole frame."""
        return self._sequences[scene.sequence].size(self._run.request.crop)

    def get(self, scene: Scene, candidate: int) -> tuple[Loop, bytes]:
        """Return a loop with its PNG file."""
        if (loop := self._known.get((scene, candidate))) and (data := self._store.png(loop.key)):
            return loop, data
        if scene not in self._stretches:
            raise AnvilError("A loop that came in a pack is no longer in the workspace.")
        left, top, width, height = window = self._window(scene)
        whole = stretch_frames(self._frames, self._stretches[scene], candidate)
        strip = np.vstack(
            [frame[top : top + height, left : left + width].copy() for frame in whole]
        )
        loop = self._known[scene, candidate] = Loop(scene, candidate, window, pixel_digest(strip))
        if not self._workspace.database.is_read_only:
            self._workspace.votes.put_loop(loop)
        return loop, self._store.put(loop.key, strip)

    def footage_fault(self, scene: Scene) -> str:
        """Say why the scene's own footage cannot be read, if so. No candidate has a part in it."""
        if scene in self._stretches and not self._run.is_unpacked:
            try:
                deque(stretch_frames(self._frames, self._stretches[scene], "truth"), maxlen=0)
            except AnvilError as error:
                return one_line(error)
        return ""

    def _packed(self, candidates: list[int]) -> list[Scene]:
        def has(scene: Scene, candidate: int) -> bool:
            loop = self._known.get((scene, candidate))
            return loop is not None and self._store.is_kept(loop.key)

        scenes = sorted(self._windows) if self._run.is_unpacked else []
        return [scene for scene in scenes if all(has(scene, id) for id in candidates)]

    def _planned(self, candidates: list[int], most: int) -> list[Scene]:
        """Scenes of about a second, each around a scored frame, that hardly overlap."""
        rows = defaultdict(list)
        for id, sequence_id, frame, _, flags, *_ in self._workspace.scores.triplet_rows(
            self._run.id
        ):
            rows[sequence_id].append((frame, id, flags.split()))
        refusal = "Every scored frame is flagged as a cut, a repeat or unevenly timed."
        chosen = spread(sorted(rows), most)
        for sequence_id in chosen:
            sequence, own = self._sequences[sequence_id], sorted(rows[sequence_id])
            cuts = [frame for frame, _, flags in own if CUT in flags]
            fair = {frame: id for frame, id, flags in own if sequence.benchmark or not flags}
            found: list[tuple[Scene, Stretch]] = []
            for triplet in _anchors(sequence, fair, self._run.is_unpacked, most):
                try:
                    stretch = self._stretch(sequence, triplet, candidates, cuts)
                except AnvilError as error:
                    refusal = str(error)
                    continue
                scene = Scene(sequence_id, stretch.numbers[0], stretch.numbers[-1])
                if not found or scene.first >= found[-1][0].last - scene.length // 4:
                    found.append((scene, stretch))
            self._stretches |= spread(found, -(-most // len(chosen)))
        if not self._stretches:
            if self._run.is_unpacked:
                refusal += f" Ask for a pack that was made with {option('loops')}."
            raise AnvilError(f"{self._run.label} has no loop of all these candidates. {refusal}")
        return list(self._stretches)

    def _stretch(
        self, sequence: Sequence, triplet: int, candidates: list[int], cuts: list[int]
    ) -> Stretch:
        """Return the stretch around a frame, shortened until it holds no known cut."""
        for spans in range(_spans_per_loop(sequence), 0, -1):
            length = spans * sequence.factor + 1
            stretch = choose_stretch(self._frames, triplet, list(candidates), length)
            if not any(frame in stretch.numbers for frame in cuts):
                break
        return stretch

    def _window(self, scene: Scene) -> Window:
        """See Note [Windows]."""
        if scene not in self._windows:
            size = self.size(scene)
            width, height = map(min, size, LARGEST_WINDOW)
            left, top = (size[0] - width) // 2, (size[1] - height) // 2
            if (width, height) != size:
                with suppress(AnvilError):  # without the footage, the centre is as fair
                    triplet = self._stretches[scene].triplet
                    ends = (self._frames.image(triplet, end) for end in ("first", "last"))
                    sums = cv2.integral(cv2.absdiff(*ends).max(axis=2), sdepth=cv2.CV_64F)
                    rows = sums[height:] - sums[:-height]
                    change = rows[:, width:] - rows[:, :-width]
                    # The middle one of equal places keeps a small moving thing off the edge.
                    best = np.argwhere(change == change.max())
                    nearest = np.abs(best - best.mean(axis=0)).sum(axis=1).argmin()
                    top, left = best[nearest].tolist()
            self._windows[scene] = left, top, width, height
        return self._windows[scene]


def _spans_per_loop(sequence: Sequence) -> int:
    frames = min(round(sequence.fps or ASSUMED_FPS), LONGEST_LOOP - 1)
    return max(frames // sequence.factor, 1)


def _anchors(
    sequence: Sequence, fair: dict[int, int], are_few_stored: bool, most: int
) -> list[int]:
    """Cut a sequence into parts of a loop's length, and return a triplet of each, by its id."""
    length = _spans_per_loop(sequence) * sequence.factor
    parts = defaultdict(list)
    for frame in fair:
        parts[(frame - sequence.first_frame) // length].append(frame)
    middles = [fair[frames[(len(frames) - 1) // 2]] for frames in parts.values()]
    return middles if are_few_stored else spread(middles, most)


def _taking_turns(scenes: list[Scene]) -> list[Scene]:
    by_sequence = defaultdict(list)
    for scene in scenes:
        by_sequence[scene.sequence].append(scene)
    return [scene for scene in chain(*zip_longest(*by_sequence.values())) if scene]
