"""What a part of a run's work really took, from which the time of later runs is expected."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    """Its seconds are of the run's own time: what workers did at once is divided among them."""

    machine: str
    part: str
    """Reading the footage, one candidate's frames, or one metric."""
    pixels: int
    """Of a frame."""
    seconds_per_frame: float
    start_seconds: float
    """What the first frames took beyond that, as for an export or a calibration."""
