"""A training from start to finish: prepare or resume, run the loop, and write the file."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import safetensors.torch
from filelock import FileLock, Timeout

from anvil.devices import find_device
from anvil.errors import AnvilError, unknown_name
from anvil.messages import as_flags, option
from anvil.methods import parse_method
from anvil.models.networks import Network
from anvil.system.cache import digest_of, file_sha256
from anvil.weights import STARTER, Weights, has_starter, starter_weights
from anvil.weights.loading import load_network
from evaluation.candidates.assignment import device_notices
from evaluation.candidates.lineage.fingerprints import Known, clip_identity
from evaluation.candidates.lineage.record import Footage, Lineage, Record, read_record
from evaluation.candidates.resolve import resolve_methods
from evaluation.candidates.weights import network_of, settle_weights, weights_of
from evaluation.jobs import JobContext, carry_out
from evaluation.outputs import Output, kinds
from evaluation.protocol.provenance import provenance
from evaluation.protocol.span import spread
from evaluation.records.job import Progress
from evaluation.training.checkpoint import START_ANEW, Checkpoint, load_checkpoint
from evaluation.training.examples import Tiles, cut_tiles, held_out_examples, tiles_for
from evaluation.training.loop import Loop
from evaluation.training.objective import Perceptual
from evaluation.training.records import Training
from evaluation.training.split import USE_OTHER_FOOTAGE, Split, split_footage
from evaluation.wording import first_few
from evaluation.workspace import Workspace
from evaluation.workspace.locks import training_lock

_IDENTIFIED = 64
"""How many sequences are compared on a resume. Hashing all of Vimeo90K would read 30 GB."""
_DEVICES = "auto", "cpu", "cuda"
_FOOTAGE_TERMS = "The terms of the footage that it was trained on apply."
_STARTER_TERMS = (
    "For evaluation only: it derives from starter weights, whose training footage was not cleared "
    "for commercial use."
)


@dataclass(frozen=True)
class Trained:
    path: Path
    record: Record
    notices: list[str]
    problems: list[str]
    """Why these weights may not be wanted. Empty if all went well."""


def store_training(workspace: Workspace, asked: Training) -> Training:
    """Store a job with those settings, after every check that needs no footage.

    If the same training has stopped unfinished, that job goes on, as its checkpoint does.
    """
    workspace.database.check_writable()
    checked_output(workspace, asked)
    if asked.device not in _DEVICES:
        raise unknown_name("device to train on", asked.device, _DEVICES)
    find_device(asked.device)
    resolve_methods([asked.settings.method], [asked.weights])
    same = attrgetter("output", "settings", "sources", "validate", "weights")
    for job in workspace.jobs.all(Training):
        if job.state in ("cancelled", "interrupted") and same(job) == same(asked) and not asked.id:
            workspace.jobs.reopen(job)
            return replace(asked, id=job.id, created=job.created, progress=job.progress)
    new = replace(asked, created=time.time(), progress=Progress(), validations=[])
    return workspace.jobs.add(new)


def fine_tune(
    workspace: Workspace, training: Training, on_progress: Callable[[Training], None] | None = None
) -> Trained:
    """Train, from the checkpoint of its output if there is one. A failure raises `AnvilError`."""
    results: list[Trained] = []

    def work(context: JobContext[Training]) -> None:
        results.append(_Trainer(context).train())

    carry_out(workspace, training, work, on_progress, raises=True)
    return results[0]


def checked_output(workspace: Workspace, training: Training) -> Output:
    path, kind = Path(training.output), kinds.TRAINED_WEIGHTS
    if path.suffix.lower() != ".safetensors":
        raise AnvilError(f"{path}: end its name with .safetensors.")
    return Output(path, kind, training.input_paths, training.overwrite, workspace.folder).check()


class _Trainer:
    def __init__(self, context: JobContext[Training]) -> None:
        self.context, self.job, self.settings = context, context.job, context.job.settings
        self.output = Path(self.job.output)
        self._began = 0.0, 0
        """When the present activity was first reported, and how much was done by then."""

    def train(self) -> Trained:
        context, job = self.context, self.job
        output, device = checked_output(context.workspace, job), find_device(job.device)
        context.note(*device_notices([job.device]))
        with self._claim() as folder:
            self._report("", "Reading the footage")
            split = split_footage(job.sources, job.validate, job.yuv_size)
            tiles = tiles_for(folder / "tiles", split.training, self.settings)
            context.note(*split.notices, f"Held out: {split.description}.")
            path, asked = folder / "checkpoint.pt", self._asked(split)
            can_resume = path.exists() and not job.restart
            resumed = self._resume(path, asked, tiles) if can_resume else None
            label = resumed.record.lpips_label if resumed else ""
            perceptual = Perceptual(label) if self.settings.perceptual else None
            report = partial(self._report, "triplets", "Preparing held-out triplets")
            held_out, validated_on = held_out_examples(split.held_out, self.settings, report)
            checkpoint = resumed or self._begin(path, asked, split, tiles, validated_on, perceptual)

            def on_step() -> None:
                job.validations = checkpoint.record.validation_lines()
                activity = f"Training on {device.name}"
                self._report("steps", activity, checkpoint.step, self.settings.steps)

            is_whole = Loop(checkpoint, path, device.name, perceptual).run(tiles, held_out, on_step)
            problems = _problems(checkpoint, is_whole)
            if checkpoint.best:
                metadata = checkpoint.record.metadata()
                # If a file has appeared there meanwhile, this refuses, and the checkpoint stays.
                output.write(safetensors.torch.save(checkpoint.best, metadata))
            shutil.rmtree(folder)
        if not checkpoint.best:
            raise AnvilError(f"{problems[0]} No file was written.")
        notices = list(map(str, job.notices))
        return Trained(self.output, checkpoint.record, notices, list(map(as_flags, problems)))

    @contextmanager
    def _claim(self) -> Iterator[Path]:
        """Lock and yield the output's working folder, so that only one training writes it."""
        name = digest_of(str(self.output.resolve()))[:16]
        folder = self.context.workspace.folder / "trainings" / name
        try:
            held = FileLock(training_lock(folder)).acquire(timeout=0.5)
        except Timeout as error:
            raise AnvilError(f"{self.output}: another training is making this file.") from error
        with held:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                yield folder
            finally:
                if folder.exists() and not (folder / "checkpoint.pt").exists():
                    shutil.rmtree(folder)

    def _asked(self, split: Split) -> dict[str, Any]:
        footage = []
        for part in (split.training, split.held_out):
            shapes = [(s.size(None), s.first_frame, s.available) for s in part]
            footage.append((shapes, [clip_identity(s.open()) for s in spread(part, _IDENTIFIED)]))
        file = Path(self.job.weights.partition("=")[2])
        weights = file_sha256(file) if file.is_file() else self.job.weights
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
        self.context.note(f"Resuming at step {checkpoint.step:,}.")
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
        (candidate,) = resolve_methods([self.settings.method], [self.job.weights])
        self.context.note(*settle_weights(candidate, partial(self._report, "")))
        weights = weights_of(candidate, network)
        state = load_network(network, weights.path).state_dict()
        earlier = _inherited_lineage(network, weights)
        path.unlink(missing_ok=True)
        self.job.restart = False
        report = partial(self._report, "triplets", "Preparing training triplets")
        lineage = Lineage(
            earlier.root,
            list(dict.fromkeys([*earlier.terms, _FOOTAGE_TERMS])),
            earlier.trained_on + cut_tiles(tiles, split.training, self.settings, report),
            earlier.validated_on + validated_on,
        )
        known = Known(lineage.trained_on)
        alike = [one.name for one in validated_on if known.holds(one)]
        if alike and split.held_out[0].address != split.training[0].address:
            self.context.note(
                f"Held-out footage looks like footage that is trained on ({first_few(alike)}), "
                f"so the gain is overstated. {USE_OTHER_FOOTAGE}"
            )
        start, lpips_label = (weights.label, weights.sha256), perceptual.label if perceptual else ""
        record = Record(
            self.settings, *start, lineage, split.description, lpips_label, [], provenance()
        )
        return Checkpoint(asked, file_sha256(tiles.path), record, state)

    def _report(self, unit: str, activity: str, done: int = 0, total: int = 0) -> None:
        progress, now = self.job.progress, time.monotonic()
        if activity != progress.activity:
            self._began, progress.seconds_left = (now, done), None
        elif counted := done - self._began[1]:
            progress.seconds_left = (now - self._began[0]) / counted * (total - done)
        progress.unit = unit
        self.context.report(activity, done, total)


def _inherited_lineage(network: Network, weights: Weights) -> Lineage:
    if record := read_record(weights.path):
        return record.lineage
    if has_starter(network) and weights.sha256 == starter_weights(network).sha256:
        return Lineage(STARTER, [_STARTER_TERMS], [], [])
    terms = f"The terms of the weights that it derives from apply ({weights.label})."
    return Lineage(weights.label, [terms], [], [])


def _problems(checkpoint: Checkpoint, is_whole: bool) -> list[str]:
    problems, record = [], checkpoint.record
    if not is_whole:
        problems.append(
            f"Training stopped at step {checkpoint.step:,}, where the network made NaN or "
            f"infinity. Try a lower {option('learning-rate')}."
        )
    if checkpoint.best and not record.improved:
        problems.append(
            f"These weights are no better than those that they started from: {record.change()} on "
            f"the held-out footage. Try more footage, or a lower {option('learning-rate')}."
        )
    return problems
