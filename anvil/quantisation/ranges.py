"""Calibration: the range that each activation takes on sample inputs."""

from collections.abc import Iterable

import numpy as np
import onnx

from anvil.graphs.activations import activations
from anvil.graphs.probes import PROBES, probe
from anvil.images import Floats

PERCENTILE = 99.99
Ranges = dict[str, tuple[float, float]]


def observe_ranges(
    model: onnx.ModelProto, feeds: Iterable[dict[str, Floats]], count: int
) -> tuple[Ranges, Ranges]:
    """Each activation's range over the `count` inputs: less its outliers, and whole.

    Only the tails of the probed values are kept, so memory stays flat.
    """
    tail = round(count * PROBES * (1 - PERCENTILE / 100)) + 1
    tails: dict[str, Floats] = {}
    whole: Ranges = {}
    for probes in probe(model, activations(model), feeds):
        for name, seen in probes.items():
            values = seen.values
            if name in tails:  # few values can enter a tail, and sorting all is slow
                kept = tails[name]
                is_inside = (values >= kept[tail - 1]) & (values <= kept[-tail])
                values = np.concatenate([kept, values[~is_inside]])
            ordered = np.sort(values)
            tails[name] = np.concatenate([ordered[:tail], ordered[-tail:]])
            low, high = whole.get(name, (seen.low, seen.high))
            whole[name] = min(low, seen.low), max(high, seen.high)
    return {
        name: (float(ends[tail - 1]), float(ends[-tail])) for name, ends in tails.items()
    }, whole
