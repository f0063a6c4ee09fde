"""A training from start to finish: prepare or resume, run the loop, and write the file."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
from filelock import FileLock, Timeout

from anvil.devices import find_device, passed_over
from anvil.errors import AnvilError, unknown_name
from anvil.methods import parse_method
from anvil.system.cache import digest_of, file_sha256
from anvil.weights.loading import load_network
from evaluation.candidates.lineage.fingerprints import Known, clip_identity
from evaluation.candidates.lineage.record import Footage, Lineage, Record, Settings
from evaluation.outputs import Output, kinds
from evaluation.protocol.provenance import provenance
from evaluation.records.request import Size
from evaluation.sources.sequence import spread
from evaluation.training.checkpoint import START_ANEW, Checkpoint, load_checkpoint
from evaluation.training.examples import Tiles, cut_tiles, held_out_examples, tiles_for
from evaluation.training.loop import Loop
from evaluation.training.objective import Perceptual
from evaluation.training.settings import network_of
from evaluation.training.split import Split, split_footage
from evaluation.training.start import inherited, starting_weights
from evaluation.wording import first_few
from evaluation.workspace import Workspace

_IDENTIFIED = 64
"""How many sequences are compared on a resume. Hashing all of Vimeo90K would read 30 GB."""
_DEVICES = "auto", "cpu", "cuda"
_FOOTAGE_TERMS = "The terms of the footage that it was trained on apply."


@dataclass
class Progress:
    activity: str = "Reading the footage"
    done: int = 0
    total: int = 0
    notices: list[str] = field(default_factory=list)
    record: Record | None = None
    """Once the steps have begun, with the validations so far."""


@dataclass(frozen=True)
class Trained:
    path: Path
    record: Record
    notices: list[str]
    problems: list[str]
    """Why these weights may not be wanted. Empty if all went well."""


@dataclass
class Job:
    settings: Settings
    sources: list[str]
    validate: list[str]
    yuv_size: Size | None
    weights: str
    device: str
    output: Path
    overwrite: bool
    restart: bool
    on_progress: Callable[[Progress], None] | None
    progress: Progress = field(default_factory=Progress)

    def carry_out(self, workspace: Workspace) -> Trained:
        workspace.database.check_writable()
        output = self._output(workspace)
        if self.device not in _DEVICES:
            raise unknown_name("device to train on", self.device, _DEVICES)
        device = find_device(self.device)
        self.progress.notices += passed_over([self.device])
        with self._claim(workspace) as folder:
            self._report("Reading the footage")
            split = split_footage(self.sources, self.validate, self.yuv_size)
            tiles = tiles_for(folder / "tiles", split.training, self.settings)
            self.progress.notices += [*split.notices, f"Held out: {split.description}."]
            path, asked = folder / "checkpoint.pt", self._asked(split)
            resumed = (
                self._resume(path, asked, tiles) if path.exists() and not self.restart else None
            )
            label = resumed.record.lpips_label if resumed else ""
            perceptual = Perceptual(label) if self.settings.perceptual else None
            held_out, validated_on = held_out_examples(
                split.held_out, self.settings, partial(self._report, "Preparing held-out triplets")
            )
            checkpoint = resumed or self._begin(path, asked, split, tiles, validated_on, perceptual)

            self.progress.record = checkpoint.record
            activity = f"Training on {device.name}"
            is_whole = Loop(checkpoint, path, device.name, perceptual).run(
                tiles,
                held_out,
                lambda: self._report(activity, checkpoint.step, self.settings.steps),
            )
            problems = _problems(checkpoint, is_whole)
            if checkpoint.best:
                metadata = checkpoint.record.metadata()
                # If a file has appeared there meanwhile, this refuses, and the checkpoint stays.
                output.write(safetensors.torch.save(checkpoint.best, metadata))
            shutil.rmtree(folder)
        if not checkpoint.best:
            raise AnvilError(f"{problems[0]} No file was written.")
        return Trained(self.output, checkpoint.record, self.progress.notices, problems)

    def _output(self, workspace: Workspace) -> Output:
        if self.output.suffix.lower() != ".safetensors":
            raise AnvilError(f"{self.output}: end its name with .safetensors.")
        inputs = *self.sources, *self.validate, self.weights
        kind = kinds.TRAINED_WEIGHTS
        return Output(self.output, kind, inputs, self.overwrite, workspace.folder).check()

    @contextmanager
    def _claim(self, workspace: Workspace) -> Iterator[Path]:
        """The folder of the one training that writes this output."""
        name = digest_of(str(self.output.resolve()))[:16]
        lock = FileLock(workspace.folder / "workers" / f"training-{name}.lock")
        try:
            held = lock.acquire(timeout=0)
        except Timeout as error:
            raise AnvilError(f"{self.output}: another training is making this file.") from error
        folder = workspace.folder / "trainings" / name
        with held:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                yield folder
            finally:
                if folder.exists() and not (folder / "checkpoint.pt").exists():
                    shutil.rmtree(folder)

    def _asked(self, split: Split) -> dict[str, Any]:
        footage = [
            (
                [(s.size(None), s.first_frame, s.available) for s in part],
                [clip_identity(s.open()) for s in spread(part, _IDENTIFIED)],
            )
            for part in (split.training, split.held_out)
        ]
        file = Path(self.weights)
        weights = file_sha256(file) if file.is_file() else self.weights.lower()
        return asdict(self.settings) | {"footage": digest_of(footage), "weights": weights}

    def _resume(self, path: Path, asked: dict[str, Any], tiles: Tiles) -> Checkpoint:
        checkpoint = load_checkpoint(path)
        settings = asdict(checkpoint.record.settings)
        if changed := [
            f"{name.replace('_', ' ')} {value}" if name in settings else f"other {name}"
            for name, value in checkpoint.asked.items()
            if asked.get(name) != value
        ]:
            raise AnvilError(
                f"{self.output}: its unfinished training, at step {checkpoint.step:,}, has "
                f"{', '.join(changed)}. Ask for the same to go on. {START_ANEW}"
            )
        if not tiles.path.exists() or file_sha256(tiles.path) != checkpoint.tiles_sha256:
            raise AnvilError(f"{tiles.path}: these training examples are damaged. {START_ANEW}")
        self.progress.notices.append(f"Resuming at step {checkpoint.step:,}.")
        return checkpoint

    def _begin(
        self,
        path: Path,
        asked: dict[str, Any],
        split: Split,
        tiles: Tiles,
        validated_on: list[Footage],
        perceptual: Perceptual | None,
    ) -> Checkpoint:
        network = network_of(parse_method(self.settings.method))
        self._report("Getting the weights")
        weights = starting_weights(
            network,
            self.weights,
            self.progress.notices,
            lambda what, done, total: self._report(f"Downloading {what}", done, total),
        )
        state, earlier = (
            load_network(network, weights.path).state_dict(),
            inherited(network, weights),
        )
        path.unlink(missing_ok=True)
        report = partial(self._report, "Preparing training triplets")
        lineage = Lineage(
            earlier.root,
            list(dict.fromkeys([*earlier.terms, _FOOTAGE_TERMS])),
            earlier.trained_on + cut_tiles(tiles, split.training, self.settings, report),
            earlier.validated_on + validated_on,
        )
        known = Known(lineage.trained_on)
        alike = [one.name for one in validated_on if known.holds(one)]
        if alike and split.held_out[0].address != split.training[0].address:
            self.progress.notices.append(
                f"Held-out footage looks like footage that is trained on ({first_few(alike)}), "
                "so the gain is overstated. Name other footage with --validate."
            )
        record = Record(
            self.settings,
            weights.label,
            weights.sha256,
            lineage,
            split.description,
            perceptual.label if perceptual else "",
            [],
            provenance(),
        )
        return Checkpoint(asked, file_sha256(tiles.path), record, state)

    def _report(self, activity: str, done: int = 0, total: int = 0) -> None:
        self.progress.activity, self.progress.done, self.progress.total = activity, done, total
        if self.on_progress:
            self.on_progress(self.progress)


def _problems(checkpoint: Checkpoint, is_whole: bool) -> list[str]:
    problems, record = [], checkpoint.record
    if not is_whole:
        problems.append(
            f"Training stopped at step {checkpoint.step:,}, where the network made NaN or "
            "infinity. Try a lower --learning-rate."
        )
    if checkpoint.best and not record.improved:
        problems.append(
            f"These weights are no better than those that they started from: {record.change()} on "
            "the held-out footage. Try more footage, or a lower --learning-rate."
        )
    return problems
