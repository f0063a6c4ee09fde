"""What a timing log measured: the device, the candidate, and the stages left out."""

from dataclasses import dataclass

STAND_IN_ROLE = ", a stand-in or an emulator"
"""Follows the name of a device that is not what it plays."""


@dataclass(frozen=True)
class Subject:
    """A field is empty, or None, if the log does not say."""

    device: str = ""
    candidate: str = ""
    is_phone: bool | None = None
    leaves_out: str = ""
    """The stages of playback that are not in the time, as in `decoding and display`."""

    @property
    def label(self) -> str:
        return " on ".join(filter(None, [self.candidate or "unnamed", self.device]))
