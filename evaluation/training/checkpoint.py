"""An unfinished training, as the workspace keeps it."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.system.drafts import write_whole
from anvil.weights.loading import State
from evaluation.candidates.lineage.record import Record, parse_record

START_ANEW = f"Add {option('restart')} to begin again."


@dataclass
class Checkpoint:
    asked: dict[str, Any]
    """The settings, footage and weights, which must be the same for the training to be resumed."""
    tiles_sha256: str
    record: Record
    weights: State
    best: State = field(default_factory=dict)
    """The weights of the record's best validation so far."""
    optimiser: dict[str, Any] = field(default_factory=dict)
    step: int = 0

    def save(self, path: Path) -> None:
        buffer = io.BytesIO()
        torch.save(vars(self) | {"record": self.record.metadata()}, buffer)
        write_whole(path, buffer.getvalue())


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not test them
            if archive.testzip():
                raise ValueError("a checksum differs")
        fields = torch.load(path, map_location="cpu", weights_only=True)
        return Checkpoint(**fields | {"record": parse_record(fields["record"])})
    except Exception as error:  # the unpickler raises whatever the bytes provoke
        raise AnvilError(f"{path}: this checkpoint is damaged. {START_ANEW}") from error
