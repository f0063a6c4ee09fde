"""The Python interface to training, which the command line calls too."""

import os
from collections.abc import Callable
from pathlib import Path

from anvil.methods import parse_method
from evaluation.candidates.lineage.record import Settings
from evaluation.candidates.weights import WEIGHT_POLICIES, network_of, parse_weights
from evaluation.records.request import Paths, PathText, Size, parse_size, unsplit
from evaluation.sources import absolute, source_word
from evaluation.training import defaults
from evaluation.training.job import Trained, fine_tune, store_training
from evaluation.training.records import Training
from evaluation.training.settings import checked
from evaluation.workspace import Workspace


def train(
    method: str,
    sources: Paths,
    *,
    output: PathText | None = None,
    weights: PathText = "auto",
    validate: Paths = (),
    steps: int = defaults.STEPS,
    batch: int = defaults.BATCH,
    patch: int | None = None,
    learning_rate: float = defaults.LEARNING_RATE,
    perceptual: float = 0.0,
    limit: int | None = None,
    disk_gb: float = defaults.DISK_GB,
    seed: int = 0,
    device: str = "auto",
    yuv_size: str | Size | None = None,
    overwrite: bool = False,
    restart: bool = False,
    workspace: PathText | None = None,
    on_progress: Callable[[Training], None] | None = None,
) -> Trained:
    """Fine-tune a network in this process, with the choices of `anvil-eval train`.

    The same call goes on where an interrupted one stopped. Weights that are no better than their
    start are written all the same, and `Trained.problems` says so.
    """
    numbers = steps, batch, patch or 0, learning_rate, perceptual, limit, disk_gb, seed
    settings = checked(Settings(method, *numbers))
    network = network_of(parse_method(method)).name
    start = os.fspath(weights)
    names = (f"{name}=" for name in (settings.method, network))
    if not (start.strip().lower() in WEIGHT_POLICIES or start.lower().startswith(tuple(names))):
        start = f"{network}={start}"  # there is one network, so a bare path will do
    asked = Training(
        settings,
        list(map(source_word, unsplit(sources))),
        list(map(source_word, unsplit(validate))),
        parse_size(yuv_size),
        parse_weights([start]).words[0],
        device.lower(),
        str(absolute(os.fspath(output or f"{network}-tuned.safetensors"))),
        overwrite,
        restart,
    )
    opened = Workspace(Path(workspace) if workspace else None)
    return fine_tune(opened, store_training(opened, asked), on_progress)
