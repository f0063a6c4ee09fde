"""The Python interface to training, which the command line calls too."""

import os
from collections.abc import Callable
from pathlib import Path

from anvil.methods import parse_method
from evaluation.candidates.lineage.record import Settings
from evaluation.records.request import Paths, PathText, Size, parse_size, unsplit
from evaluation.sources import absolute
from evaluation.training import defaults
from evaluation.training.job import Job, Progress, Trained
from evaluation.training.settings import checked, network_of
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
    on_progress: Callable[[Progress], None] | None = None,
) -> Trained:
    """Fine-tune a network in this process, with the choices of `anvil-eval train`.

    The same call goes on where an interrupted one stopped. Weights that are no better than their
    start are written all the same, and `Trained.problems` says so.
    """
    numbers = steps, batch, patch or 0, learning_rate, perceptual, limit, disk_gb, seed
    settings = checked(Settings(method, *numbers))
    network = network_of(parse_method(method)).name
    # A run takes METHOD=PATH, so that is understood too.
    start = os.fspath(weights).removeprefix(f"{settings.method}=").removeprefix(f"{network}=")
    job = Job(
        settings,
        unsplit(sources),
        unsplit(validate),
        parse_size(yuv_size),
        os.path.expanduser(start),
        device.lower(),
        absolute(os.fspath(output or f"{network}-tuned.safetensors")),
        overwrite,
        restart,
        on_progress,
    )
    return job.carry_out(Workspace(Path(workspace) if workspace else None))
