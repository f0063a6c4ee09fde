"""The one training loop, for every network."""

from collections.abc import Callable
from pathlib import Path
from time import monotonic

import torch

from anvil.methods import parse_method
from anvil.system.cancellation import CancelledError
from anvil.weights.loading import build_network
from evaluation.candidates.lineage.record import Settings
from evaluation.candidates.weights import network_of
from evaluation.training.checkpoint import Checkpoint
from evaluation.training.examples import Example, Tiles
from evaluation.training.objective import Objective, Perceptual

SAVE_EVERY_SECONDS = 15
_VALIDATIONS, _MOST_STEPS_APART = 5, 1000
_WARM_UP_SHARE = 0.1
_LARGEST_GRADIENT = 1.0


def learning_rate(settings: Settings, step: int) -> float:
    """Warm up from zero while the optimiser learns the gradients' sizes, then decay to zero."""
    rising = (step + 1) / (_WARM_UP_SHARE * settings.steps)
    return settings.learning_rate * min(rising, 1) * (1 - step / settings.steps)


class Loop:
    """Trains from a checkpoint, which it updates in place and saves at `path` as it goes."""

    def __init__(
        self, checkpoint: Checkpoint, path: Path, device: str, perceptual: Perceptual | None
    ) -> None:
        self._checkpoint, self._path, self._device = checkpoint, path, device
        self._settings = settings = checkpoint.record.settings
        network = network_of(parse_method(settings.method))
        # Batch norm keeps its statistics: a few small patches would give worse ones.
        self._model = build_network(network).eval()
        self._model.load_state_dict(checkpoint.weights)
        self._model.to(device)
        self._optimiser = torch.optim.Adam(self._model.parameters(), betas=(0.9, 0.99))
        if checkpoint.optimiser:
            self._optimiser.load_state_dict(checkpoint.optimiser)
        perceptual = perceptual and perceptual.to(device)
        self._objective = Objective(network, self._model, perceptual, settings.perceptual)
        self._is_updating = False
        self._saved = monotonic()

    def run(self, tiles: Tiles, held_out: list[Example], on_step: Callable[[], None]) -> bool:
        """Train to the last step. Return False if NaN or infinity ends the training early."""
        checkpoint, steps = self._checkpoint, self._settings.steps
        apart = min(-(-steps // _VALIDATIONS), _MOST_STEPS_APART)
        try:
            while True:
                is_due = checkpoint.step % apart == 0 or checkpoint.step == steps
                if is_due and not self._validate(held_out):
                    return False
                if is_due or monotonic() - self._saved > SAVE_EVERY_SECONDS:
                    self._save()
                on_step()
                if checkpoint.step == steps:
                    return True
                if not self._step(tiles):
                    return False
        except (KeyboardInterrupt, CancelledError):
            if not self._is_updating:  # half an update must never be saved
                self._save()
            raise

    def _step(self, tiles: Tiles) -> bool:
        step = self._checkpoint.step
        batch = torch.from_numpy(tiles.batch(self._settings, step)).to(self._device)
        self._optimiser.zero_grad()
        self._objective.loss(*batch).backward()
        norm = torch.nn.utils.clip_grad_norm_(self._model.parameters(), _LARGEST_GRADIENT)
        if not norm.isfinite():
            return False
        self._optimiser.param_groups[0]["lr"] = learning_rate(self._settings, step)
        self._is_updating = True
        self._optimiser.step()
        self._checkpoint.step += 1
        self._is_updating = False
        return True

    def _validate(self, held_out: list[Example]) -> bool:
        checkpoint, record = self._checkpoint, self._checkpoint.record
        if record.validations and record.validations[-1].step == checkpoint.step:
            return True
        validation = self._objective.validate(held_out, checkpoint.step)
        if validation is None:
            return False
        self._is_updating = True
        record.validations.append(validation)
        if checkpoint.step and record.after is validation:
            state = self._model.state_dict()
            checkpoint.best = {key: value.to("cpu", copy=True) for key, value in state.items()}
        self._is_updating = False
        return True

    def _save(self) -> None:
        self._checkpoint.weights = self._model.state_dict()
        self._checkpoint.optimiser = self._optimiser.state_dict()
        self._checkpoint.save(self._path)
        self._saved = monotonic()
