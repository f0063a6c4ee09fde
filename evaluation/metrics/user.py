"""A user's own metric: a function of the true and the made frame that returns a number."""

import inspect
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from anvil.devices.base import Device
from anvil.errors import AnvilError, one_line
from anvil.images import Image
from anvil.messages import Notice
from anvil.system.cache import digest_of
from anvil.system.usercode.hashes import CodeHashes
from anvil.system.usercode.importing import Imported, Recent, importing
from anvil.system.usercode.references import METRIC_PLUGINS, Reference, parse_reference
from anvil.system.usercode.running import running
from anvil.system.usercode.state import state_of
from anvil.video.scenes import random_pair
from evaluation.metrics import metric_choice, metric_choices
from evaluation.metrics.base import CODE, Measure, Metric, frame_by_frame
from evaluation.records.inputs import INPUT_COLUMNS
from evaluation.records.metric import MetricDescription, UserMetric

_TRIAL_SIZE = 320, 256
_DERIVED_COLUMN = re.compile(r"(.+)_(triplets|worst5|low|high|(delta|vs_fp32)(_\w+)?)")
_kept: Recent[UserMetric, Imported] = Recent()


def metric_word(text: str) -> str:
    """The checked name of a built-in metric, or the full reference to a user's. It runs nothing."""
    return str(_reference(text) or metric_choice(text))


def plan_metrics(words: list[str]) -> tuple[list[str], list[UserMetric], list[Notice]]:
    """Try the user's metrics. Return all the choices, the user's own among them, and notices."""
    references = {word: _reference(word) for word in words}
    choices = [found.name if found else word for word, found in references.items()]
    for found in filter(None, references.values()):
        derived = _DERIVED_COLUMN.fullmatch(found.name)
        taken = [*metric_choices(), *INPUT_COLUMNS, *choices]
        if taken.count(found.name) > 1 or (derived and derived[1] in taken):
            raise AnvilError(f"There is a column {found.name} already. {found.renaming_advice()}")
    tried = [_try(found) for found in references.values() if found]
    return choices, [metric for metric, _ in tried], [n for _, notices in tried for n in notices]


def choices_with(own: list[UserMetric]) -> dict[str, list[Metric]]:
    """`metric_choices`, and these. The user's code runs only when one of them is opened."""
    metrics = [Metric(**asdict(item.description), open=partial(_open, item)) for item in own]
    return metric_choices() | {metric.column: [metric] for metric in metrics}


def _reference(text: str) -> Reference | None:
    with suppress(AnvilError):
        metric_choice(text)
        return None
    return parse_reference(text, METRIC_PLUGINS)


def _try(reference: Reference) -> tuple[UserMetric, list[Notice]]:
    with running(reference.title):
        imported, hashes, values = _load(reference)
        function, name = imported.value, reference.name
        declared, seen = getattr(function, "higher_is_better", None), _direction(values)
        decimals = getattr(function, "decimals", _decimals(values))
        unit = str(getattr(function, "unit", ""))[:20]
        if not (isinstance(declared, bool | None) and isinstance(decimals, int)):
            raise AnvilError(
                f"{reference.title}: higher_is_better must be True or False, and decimals a whole "
                "number."
            )
        how = f"`{reference.attribute}.higher_is_better = True` or `False`"
        if declared is None and seen is None:
            raise AnvilError(
                f"{reference.title}: whether higher or lower is better cannot be told from damaged "
                f"frames. Set {how} in its code."
            )
        higher = bool(seen) if declared is None else declared
        said = f"{'Higher' if higher else 'Lower'} is taken as better for {name}"
        notices = []
        if declared is None:
            notices.append(f"{said}, as it was on damaged frames. To say so yourself, set {how}.")
        elif seen not in (None, declared):
            notices.append(f"{said}, as its code says. But it then prefers more damaged frames.")
        about = f"Your own metric, {reference.title}."
        description = MetricDescription(name, name, unit, higher, decimals, about)
        metric = UserMetric(replace(description, code=digest_of(CODE, hashes)), reference, hashes)
        _kept.keep(metric, imported)
    return metric, list(map(Notice, notices))


def _load(reference: Reference) -> tuple[Imported, CodeHashes, list[tuple[float, float]]]:
    """Import it as it is now, and score a slight and a severe case of each kind of damage."""
    with importing(reference) as imported:
        if inspect.isclass(imported.value):
            imported.value = imported.value()
        if not callable(function := imported.value):
            raise AnvilError(f"{reference.title} is no function of (truth, made).")
        truth = random_pair(0, _TRIAL_SIZE, 1, 0)[0]
        score = partial(_score, function, reference.title, truth)
        values = [(score(slight), score(severe)) for slight, severe in _damaged(truth)]
        hashes = CodeHashes(imported.sources(), state_of(function).digest, digest_of(values))
    return imported, hashes, values


def _damaged(truth: Image) -> Iterator[list[Image]]:
    noise = np.random.default_rng(0).normal(size=truth.shape)
    yield [np.clip(truth + sigma * noise, 0, 255).round().astype(np.uint8) for sigma in (2, 30)]
    yield [cv2.GaussianBlur(truth, (0, 0), sigma) for sigma in (0.5, 4)]
    moved = np.roll(truth, 8, axis=1)
    yield [cv2.addWeighted(truth, 1 - share, moved, share, 0) for share in (0.1, 0.9)]


def _direction(values: list[tuple[float, float]]) -> bool | None:
    """Whether higher is better, if every kind of damage says the same."""
    if all(slight > severe for slight, severe in values):
        return True
    return False if all(slight < severe for slight, severe in values) else None


def _decimals(values: list[tuple[float, float]]) -> int:
    """Means that are equal as shown count as level, so small values get more decimals."""
    least = min((abs(slight) for slight, _ in values if abs(slight) > 0), default=1)
    return int(np.clip(2 - math.floor(math.log10(least)), 4, 10))


def _open(metric: UserMetric, _device: Device, _file: Path | None) -> Measure:
    title = metric.reference.title
    with running(title):
        if metric not in _kept:
            imported, hashes, _ = _load(metric.reference)
            metric.hashes.check_same(hashes, title)
            _kept.keep(metric, imported)
        held: Any = _kept[metric]
    return frame_by_frame(lambda truth, made: _score(held.value, title, truth, made))


def _score(function: Callable[..., Any], title: str, truth: Image, made: Image) -> float:
    with running(title):
        value = function(truth.copy(), made.copy())  # it may change them in place
        try:
            number = value.item() if hasattr(value, "item") else value
        except (ValueError, RuntimeError) as error:
            raise AnvilError(f"{title} must return one number ({one_line(error)}).") from error
    if not isinstance(number, Real) or math.isinf(number):
        raise AnvilError(
            f"{title} returned {number!r:.40}. It must return a finite number, or NaN."
        )
    return float(number)
