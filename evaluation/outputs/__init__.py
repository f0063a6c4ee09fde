"""Writing a file that the user has named. Every table, pack, graph, video and checkpoint goes here.

Note [Outputs]: one slip, such as `--csv *.mp4`, must not cost anybody a file. So an output replaces
only a file of its own kind, and never one that a run reads or that a workspace keeps. Otherwise it
does what the shell's `>` does: it follows links, writes into devices and pipes, and keeps a file's
owner, permissions and hard links. Unlike the shell, it appears only when it is whole.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from anvil.errors import AnvilError, blamed_on
from anvil.messages import option
from anvil.system.cache import is_writable
from anvil.system.drafts import draft_in, remove_abandoned, scratch_folder
from evaluation.layout import workspace_folder
from evaluation.outputs.inputs import is_among, lies_in, run_reading
from evaluation.outputs.kinds import Kind
from evaluation.outputs.replacing import take_place_of
from evaluation.workspace.leftovers import findable, remove_abandoned_outputs
from evaluation.workspace.ownership import owning_workspace

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


@dataclass(frozen=True)
class Output:
    path: Path
    kind: Kind
    inputs: Sequence[str | Path] = ()
    """The files and folders that the command reads. Names that are no paths do no harm."""
    overwrite: bool = True
    """If False, not even a file of the same kind is replaced."""
    workspace: Path = field(default_factory=workspace_folder)
    """The inputs of its runs are protected too."""

    @property
    def target(self) -> Path:
        """The file that is really written, with links followed."""
        return Path(os.path.realpath(self.path))

    @property
    def is_stream(self) -> bool:
        """Whether it is a device, a pipe or a descriptor, which is written to but not replaced."""
        return self._descriptor is not None or (self.path.exists() and not self.path.is_file())

    def check(self) -> "Output":
        """Raise `AnvilError` if it may not be written. Call this before any long work."""
        with blamed_on(self.path):
            if refusal := self._refusal():
                raise AnvilError(f"{self.path}: {refusal}")
        return self

    def write(self, data: bytes) -> None:
        with self.draft() as draft, blamed_on(self.path):
            draft.write_bytes(data)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield an empty file, which becomes the output if the block ends without an error."""
        self.check()
        with ExitStack() as stack:
            with blamed_on(self.path):
                remove_abandoned_outputs()
                draft = self._new_draft(stack)
            yield draft
            with blamed_on(self.path):
                self._publish(draft)

    @property
    def _descriptor(self) -> int | None:
        """The descriptor that the path names. Reopening it would empty a redirected file."""
        name = os.path.abspath(self.path)
        numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,9})", name)
        return int(numbered[1]) if numbered else _STANDARD_STREAMS.get(name)

    def _refusal(self) -> str | None:
        target = self.target
        if target.is_dir():
            return "cannot be written (it is a folder)."
        if self.is_stream:
            return None
        if not target.parent.is_dir():
            return "cannot be written (its folder does not exist)."
        if target.is_symlink():
            return "cannot be written (its links form a loop)."
        if workspace := owning_workspace(target):
            return f"belongs to the workspace {workspace}, and is not overwritten."
        if target.exists():
            return self._refusal_to_replace(target)
        if not is_writable(target.parent):
            return "cannot be written (its folder is read-only)."
        return None

    def _refusal_to_replace(self, target: Path) -> str | None:
        kind = self.kind
        if is_among(target, self.inputs):
            return "this is one of the run's inputs, and is not overwritten."
        if target.stat().st_size:
            is_earlier_output = kind.recognises(target)
            if lies_in(target, self.inputs) and (kind.is_footage or not is_earlier_output):
                return "lies in a folder that the run reads, and is not overwritten."
            if not (is_earlier_output or kind.is_named_text(target)):
                return f"is not {kind.title}, so it is not overwritten. Choose another name."
            if run := run_reading(target, self.workspace, kind.is_footage):
                advice = "Choose another name, or delete that run."
                return f"is an input of run {run}, and is not overwritten. {advice}"
        if not os.access(target, os.W_OK):
            return "cannot be written (it is read-only)."
        if not self.overwrite:
            return f"already exists. Choose another name, or add {option('overwrite')}."
        return None

    def _new_draft(self, stack: ExitStack) -> Path:
        target = self.target
        if self.is_stream or not is_writable(target.parent):
            draft = stack.enter_context(scratch_folder()) / "output"
        else:
            remove_abandoned(target.parent)
            draft = draft_in(target.parent)
            stack.enter_context(findable(draft))
            stack.callback(draft.unlink, missing_ok=True)
        draft.touch()
        if not self.is_stream:
            with suppress(OSError):  # it is new, or its disk has no permissions
                shutil.copystat(target, draft)  # first, so that nobody else can ever read it
        return draft

    def _publish(self, draft: Path) -> None:
        target = self.target
        if self._refusal():
            kept = target.with_stem(f"{target.stem}-{uuid4().hex[:8]}")
            shutil.move(draft, kept)
            raise AnvilError(f"{self.path}: appeared meanwhile, so the result is in {kept}.")
        if not self.is_stream:
            take_place_of(target, draft)
            return
        sys.stdout.flush()
        place = self.path if self._descriptor is None else os.dup(self._descriptor)
        with draft.open("rb") as source, open(place, "wb") as destination:
            shutil.copyfileobj(source, destination)
