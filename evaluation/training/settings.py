"""The checks of a training's settings that need no footage."""

import math
from dataclasses import replace

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.methods import METHODS, parse_method
from evaluation.candidates.lineage.record import Settings
from evaluation.candidates.weights import network_of
from evaluation.records.request import whole_number
from evaluation.training.defaults import ALIGNED_PATCH, RAW_PATCH

MAX_BATCH_PIXELS = 1 << 22


def checked(settings: Settings) -> Settings:
    """Return the settings with their defaults filled in, or raise `AnvilError`."""
    method = parse_method(settings.method)
    network = network_of(method)
    plain = METHODS[network.name]
    if method != replace(plain, name=method.name, prealignment=method.prealignment):
        raise AnvilError(
            f"{method.name} is another way to run {plain.name}, whose weights it takes: "
            f"train {plain.name}."
        )
    for name in ("steps", "batch", "patch", "limit", "seed"):
        whole_number(option(name), getattr(settings, name) or 0)
    for name in ("steps", "batch", "limit", "learning_rate", "disk_gb"):
        value = getattr(settings, name)
        is_positive = isinstance(value, int | float) and 0 < value < math.inf
        if not (is_positive or (name == "limit" and value is None)):
            raise AnvilError(f"{option(name.replace('_', '-'))} is {value!r}; it must be above 0.")
    for name in ("perceptual", "seed"):
        value = getattr(settings, name)
        if not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise AnvilError(f"{option(name)} is {value!r}; it must be 0 or more.")
    patch = settings.patch or (ALIGNED_PATCH if method.prealignment else RAW_PATCH)
    multiple = max(network.pad_multiple, 32)  # below 32, a pyramid ends in a single pixel
    if patch < 0 or patch % multiple:
        raise AnvilError(
            f"{option('patch')} is {patch}; {network.name} needs a multiple of {multiple}."
        )
    if settings.batch * patch**2 > MAX_BATCH_PIXELS:
        raise AnvilError(
            f"A batch of {settings.batch:,} patches of {patch}x{patch} is over the limit of "
            f"{MAX_BATCH_PIXELS:,} pixels. Lower {option('batch')} or {option('patch')}."
        )
    return replace(settings, method=method.name, patch=patch)
