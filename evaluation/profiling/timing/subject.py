"""What a time is the time of."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Subject:
    """Empty, or None, for what a log does not say."""

    device: str = ""
    candidate: str = ""
    is_phone: bool | None = None
    leaves_out: str = ""
    """The stages of playback that are not in the time, as in `decoding and display`."""
