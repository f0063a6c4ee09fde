"""From a decoded frame to upright RGB pixels. See Note [Colour]."""

import struct
from dataclasses import dataclass, replace

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import Interpolation

from anvil.images import Image
from anvil.video.clip import ClipInfo
from anvil.video.interlacing import INTERLACED, progressive
from anvil.video.transparency import over_black

__all__ = ["INTERLACED", "Pose", "decoding_notes", "pose_of", "progressive", "to_picture"]

_UNTAGGED = 2
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}


@dataclass(frozen=True)
class Pose:
    """How stored pixels are shown: cropped, turned anticlockwise, then mirrored left to right."""

    turns: int = 0
    mirrored: bool = False
    crop: tuple[int, ...] = (0, 0, 0, 0)
    """At the top, bottom, left and right."""

    def size(self, frame: av.VideoFrame) -> tuple[int, int]:
        width, height = frame.width - sum(self.crop[2:]), frame.height - sum(self.crop[:2])
        return (height, width) if self.turns % 2 else (width, height)

    @property
    def notes(self) -> list[str]:
        steps = {
            "Cropped": any(self.crop),
            f"Turned {-self.turns % 4 * 90} degrees clockwise": self.turns,
            "Mirrored left to right": self.mirrored,
        }
        return [f"{step}, as tagged." for step, applies in steps.items() if applies]


def pose_of(frame: av.VideoFrame, untagged: Pose) -> Pose:
    # `frame.side_data` makes a cycle, which would keep the pixels until the collector runs.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return untagged
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    mirrored = a * d < b * c
    turns = round(np.arctan2(-b, -a if mirrored else a) / (np.pi / 2)) % 4
    return replace(untagged, turns=turns, mirrored=mirrored)


def to_picture(frame: av.VideoFrame, info: ClipInfo, first_pose: Pose) -> Image:
    """Convert the frame to upright RGB, scaled to the clip's size if the stream's has changed."""
    pose = pose_of(frame, first_pose)  # a bare stream may tag only its first frame
    width, height = (info.height, info.width) if pose.turns % 2 else (info.width, info.height)
    top, bottom, left, right = pose.crop
    whole = progressive(frame, info.interlaced)

    def pixels(form: str) -> Image:
        size = left + width + right, top + height + bottom
        scaled = whole.reformat(*size, form, interpolation=Interpolation.BICUBIC)
        return scaled.to_ndarray()[top : top + height, left : left + width]

    rgb = pixels("rgb24")
    if info.transparent:
        rgb = over_black(rgb, pixels("rgba")[..., 3])
    turned = np.rot90(rgb, pose.turns)
    return np.ascontiguousarray(turned[:, ::-1] if pose.mirrored else turned)


def decoding_notes(frame: av.VideoFrame) -> list[str]:
    """List what `to_picture` assumes or changes in the colours of frames like this one."""
    notes = []
    bits = frame.format.components[0].bits
    is_yuv = not frame.format.is_rgb and len(frame.format.components) > 2
    if frame.colorspace == _UNTAGGED and is_yuv:
        notes.append("No colour matrix is tagged, so it is read as BT.601.")
    if transfer := _HDR_TRANSFERS.get(frame.color_trc):
        notes.append(
            f"HDR ({transfer}) is scored on its code values, not tone-mapped: it looks flat, "
            "and its scores cannot be compared with those of ordinary video."
        )
    if bits > 8:
        notes.append(f"Reduced from {bits} bits to 8.")
    return notes
