"""The Python interface to training, which the command line calls too."""

from collections.abc import Callable
from pathlib import Path

from anvil.methods import parse_method
from evaluation.candidates.lineage.record import Settings
from evaluation.candidates.weights import WEIGHT_POLICIES, network_of, parse_weights
from evaluation.records.request import Paths, PathText, Size, parse_size, path_list, path_text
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
    validate: Paths | None = (),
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

    The same call goes on where an interrupted one stopped. Weights that have not improved are
    still written, and `Trained.problems` says so.
    """
    numbers = steps, batch, patch or 0, learning_rate, perceptual, limit, disk_gb, seed
    settings = checked(Settings(str(method), *numbers))
    network = network_of(parse_method(settings.method)).name
    start = path_text(weights)
    names = (f"{name}=" for name in (settings.method, network))
    if not (start.strip().lower() in WEIGHT_POLICIES or start.lower().startswith(tuple(names))):
        start = f"{network}={start}"  # there is one network, so a bare path will do
    footage, held_out = (list(map(source_word, path_list(given))) for given in (sources, validate))
    start, device = parse_weights([start]).words[0], str(device).lower()
    path = str(absolute(path_text(output or f"{network}-tuned.safetensors")))
    asked = Training(
        settings, footage, held_out, parse_size(yuv_size), start, device, path, overwrite, restart
    )
    opened = Workspace(Path(path_text(workspace)) if workspace else None)
    return fine_tune(opened, store_training(opened, asked), on_progress)
