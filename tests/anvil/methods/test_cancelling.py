"""Giving up a calibration when its job is cancelled."""

import pytest

from anvil.devices import CPU
from anvil.methods import NETWORKS, parse_method
from anvil.methods.interpolator import Interpolator
from anvil.system.cancellation import CancelledError, cancellable
from anvil.weights import starter_weights


def test_calibration_stops_before_its_next_sample():
    weights = starter_weights(NETWORKS["anvil-s"])
    samples = Interpolator(parse_method("anvil-s"), weights, "int8", CPU).samples((64, 48))
    with cancellable() as stopping:
        feeds = samples.feeds()
        assert set(next(feeds)) == {"first", "last"}
        stopping.set()
        with pytest.raises(CancelledError):
            next(feeds)
