"""The votes and loops of a blind test in a pack.

In a manifest, they name sequences and candidates by their positions in the plan, and not by ids.

Note [Same run]: votes belong to a run wherever it has been opened. A run is known by the moment at
which it was created, together with its sequences and candidates, all of which every pack keeps.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from anvil.errors import AnvilError, one_line
from anvil.images import pixel_digest
from evaluation.frames.remake import Frames
from evaluation.packs.archive import Archive, damaged
from evaluation.packs.manifest import Manifest
from evaluation.preferences.loops import LARGEST_WINDOW, LONGEST_LOOP, Loops, showable
from evaluation.records.candidate import Candidate
from evaluation.records.vote import Loop, Scene, Trial, Vote, Window, viewer_name
from evaluation.sources.sequence import Sequence
from evaluation.workspace import Workspace
from evaluation.workspace.frames import FrameStore
from evaluation.workspace.records import Plan, RunRecord

_LATEST = datetime(3000, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Numbering:
    """Turns the numbers of sequences and candidates into other ones."""

    sequences: Mapping[int, int]
    candidates: Mapping[int, int]

    @staticmethod
    def into(workspace: Workspace, run_id: int) -> "Numbering":
        """From positions to the ids of that run."""
        candidates = (candidate.id for candidate in workspace.candidates(run_id))
        return Numbering(dict(enumerate(workspace.sequences(run_id))), dict(enumerate(candidates)))

    def reversed(self) -> "Numbering":
        maps = self.sequences, self.candidates
        return Numbering(*({new: old for old, new in one.items()} for one in maps))

    def vote(self, vote: Vote) -> Vote:
        left, right = self.candidates[vote.trial.left], self.candidates[vote.trial.right]
        return replace(vote, trial=Trial(self._scene(vote.trial.scene), left, right))

    def loop(self, loop: Loop) -> Loop:
        scene, candidate = self._scene(loop.scene), self.candidates[loop.candidate]
        return replace(loop, scene=scene, candidate=candidate)

    def _scene(self, scene: Scene) -> Scene:
        return replace(scene, sequence=self.sequences[scene.sequence])


class BlindTest:
    """What a pack takes of a run's blind test: all votes, and the loops of `count` scenes."""

    def __init__(
        self, frames: Frames, run_id: int, count: int, report: Callable[[int, int], None] | None
    ) -> None:
        workspace = frames.workspace
        self._numbering = Numbering.into(workspace, run_id).reversed()
        self._votes = workspace.votes.of_run(run_id, with_withdrawn=True)
        self._made: list[Loop] = []
        self.problems: list[str] = []
        if not count:
            return
        if len(candidates := showable(workspace, run_id)) < 2:
            raise AnvilError(f"Run {run_id} has fewer than two candidates to vote on.")
        self._loops, reasons = Loops(frames, run_id, candidates, count), []
        wanted = [(scene, id) for scene in self._loops.scenes for id in candidates]
        for done, (scene, id) in enumerate(wanted, 1):
            try:
                self._made.append(self._loops.get(scene, id)[0])
            except AnvilError as error:
                reasons.append(one_line(error))
            if report:
                report(done, len(wanted))
        if reasons:
            self.problems = [
                f"The pack lacks {len(reasons):,} of {len(wanted):,} loops. {reasons[0]}"
            ]

    @property
    def vote_count(self) -> int:
        return sum(not vote.is_withdrawn for vote in self._votes)

    @property
    def scene_count(self) -> int:
        return len({loop.scene for loop in self._made})

    def added_to(self, manifest: Manifest) -> Manifest:
        votes, loops = map(self._numbering.vote, self._votes), map(self._numbering.loop, self._made)
        return replace(manifest, votes=list(votes), loops=list(loops))

    def write(self, add: Callable[[str, bytes], None]) -> None:
        for position, loop in enumerate(self._made):
            add(_member(position), self._loops.get(loop.scene, loop.candidate)[1])


def check_blind_test(archive: Archive, manifest: Manifest, store: FrameStore) -> None:
    """Refuse votes and loops that do not fit the run, and put the loops' pictures in the store."""
    plan, positions = manifest.plan, range(len(manifest.plan.candidates))
    for vote in manifest.votes:
        trial = vote.trial
        if not (
            re.fullmatch("[0-9a-f]{32}", vote.id)
            and vote.viewer == viewer_name(vote.viewer)
            and all(0 <= seconds < _LATEST for seconds in (vote.created, vote.seconds))
            and trial.left != trial.right
            and all(position in positions for position in trial.pair)
            and _fits(trial.scene, vote.window, plan)
        ):
            raise damaged("one of its votes does not fit the rest")
    windows = {loop.scene: loop.window for loop in manifest.loops}
    for position, loop in enumerate(manifest.loops):
        is_like_the_others = loop.candidate in positions and loop.window == windows[loop.scene]
        if not (is_like_the_others and _fits(loop.scene, loop.window, plan)):
            raise damaged("one of its loops does not fit the rest")
        size = loop.window[2], loop.window[3] * loop.scene.length
        found = archive.frame(_member(position), size)
        if found is None or pixel_digest(found[1]) != loop.key:
            raise damaged(f"{_member(position)} is not the loop that was packed")
        store.kept_path(loop.key).write_bytes(found[0])


def add_blind_test(workspace: Workspace, run: RunRecord, manifest: Manifest) -> None:
    """Add the votes that the run lacks. A run that can make its own loops takes none."""
    numbering = Numbering.into(workspace, run.id)
    with workspace.database.transaction():
        workspace.votes.add(run.id, map(numbering.vote, manifest.votes))
        if run.is_unpacked:
            workspace.votes.replace_loops(list(map(numbering.loop, manifest.loops)))


def same_run(workspace: Workspace, manifest: Manifest) -> tuple[RunRecord, dict[str, str]] | None:
    """Find the run that a pack's votes or loops belong to. See Note [Same run].

    It has every score that the pack has. With it come its keys of those scores, by the pack's.
    """
    plan = manifest.plan
    for run in sorted(workspace.runs(), key=lambda run: run.is_unpacked):
        if run.created == manifest.created and (
            manifest.votes or (manifest.loops and run.is_unpacked)
        ):
            own = list(workspace.sequences(run.id).values()), workspace.candidates(run.id)
            is_alike = _outline(*own) == _outline(plan.sequences, plan.candidates)
            if is_alike and (keys := _keys_in(workspace, run, manifest)) is not None:
                return run, keys
    return None


def _outline(sequences: list[Sequence], candidates: list[Candidate]) -> list[object]:
    footage = [(s.name, s.width, s.height, s.first_frame, s.available, s.factor) for s in sequences]
    return [footage, [(c.method, c.precision, c.device) for c in candidates]]


def _keys_in(workspace: Workspace, run: RunRecord, manifest: Manifest) -> dict[str, str] | None:
    numbering, scores, keys = Numbering.into(workspace, run.id), workspace.scores, {}
    for triplet in manifest.triplets:
        row = scores.triplet_at(numbering.sequences[triplet.sequence], triplet.frame)
        for position, packed in triplet.scores.items():
            if packed.error:
                continue
            own = row and scores.score(numbering.candidates[position], row.id)
            if not own or not packed.values.items() <= own.values.items():
                return None
            keys[packed.key] = own.key
    return keys


def _fits(scene: Scene, window: Window, plan: Plan) -> bool:
    if not 0 <= scene.sequence < len(plan.sequences):
        return False
    sequence, (left, top, *size) = plan.sequences[scene.sequence], window
    whole, start = sequence.size(plan.request.crop), sequence.first_frame - 1
    return (
        start <= scene.first < scene.last <= start + sequence.available * sequence.factor
        and scene.length <= LONGEST_LOOP
        and all(0 < side <= most for side, most in zip(size, LARGEST_WINDOW, strict=True))
        and 0 <= left <= whole[0] - size[0]
        and 0 <= top <= whole[1] - size[1]
    )


def _member(position: int) -> str:
    return f"loops/{position}.png"
