"""What a trained file says about itself, in the metadata of its safetensors header."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open

from anvil.errors import AnvilError

_KEY = "anvil-eval.training"
Fingerprint = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]


@dataclass(frozen=True)
class Settings:
    """Everything that the result depends on, but for the footage and the starting weights."""

    method: str
    steps: int
    batch: int
    patch: int
    """0 for the method's default, until `checked`."""
    learning_rate: float
    perceptual: float
    limit: int | None
    disk_gb: float
    seed: int


@dataclass(frozen=True)
class Footage:
    """One sequence that was read."""

    name: str
    identity: str
    fingerprints: list[Fingerprint]


@dataclass(frozen=True)
class Validation:
    """Means over the held-out triplets."""

    step: int
    psnr: float
    lpips: float | None = None

    def error(self, perceptual: float) -> float:
        """What the best step is chosen by: the logarithms of RMS error and of LPIPS, weighted."""
        return -self.psnr * math.log(10) / 20 + perceptual * math.log(self.lpips or 1)


@dataclass(frozen=True)
class Lineage:
    """What weights owe to every training so far."""

    root: str
    """The label of the weights that the first training began with, such as `starter`."""
    terms: list[str]
    trained_on: list[Footage]
    validated_on: list[Footage]


@dataclass(frozen=True)
class Record:
    settings: Settings
    started_from: str
    started_from_sha256: str
    lineage: Lineage
    held_out: str
    lpips_label: str
    """Empty without a perceptual term."""
    validations: list[Validation]
    """The first is of the starting weights."""
    provenance: dict[str, str]

    @property
    def before(self) -> Validation:
        return self.validations[0]

    @property
    def after(self) -> Validation:
        """Of the weights in the file: the best after any training."""
        return min(self.validations[1:], key=lambda one: one.error(self.settings.perceptual))

    @property
    def improved(self) -> bool:
        weight = self.settings.perceptual
        return self.after.error(weight) < self.before.error(weight)

    def change(self) -> str:
        before, after = self.before, self.after
        text = f"PSNR {before.psnr:.2f} to {after.psnr:.2f} dB ({after.psnr - before.psnr:+.2f})"
        if before.lpips is not None and after.lpips is not None:
            text += f", {self.lpips_label} {before.lpips:.4f} to {after.lpips:.4f}"
        return text

    def validation_lines(self) -> list[str]:
        return [
            f"Step {one.step:,}: held-out PSNR {one.psnr:.2f} dB"
            + ("" if one.lpips is None else f", {self.lpips_label} {one.lpips:.4f}")
            for one in self.validations
        ]

    def metadata(self) -> dict[str, str]:
        return {_KEY: _JSON.dump_json(self).decode()}


_JSON = TypeAdapter(Record)


def parse_record(metadata: dict[str, str]) -> Record:
    return _JSON.validate_json(metadata[_KEY])


def read_record(path: Path) -> Record | None:
    """None for weights that were not trained here."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except SafetensorError:  # a torch file or a graph
        return None
    if _KEY not in metadata:
        return None
    damaged = AnvilError(f"{path}: its record of what it was trained on is damaged.")
    try:
        record = parse_record(metadata)
    except ValidationError as error:
        raise damaged from error
    if len(record.validations) < 2:
        raise damaged
    return record
