"""From a decoded frame to upright RGB pixels. See Note [Colour]."""

import av
import numpy as np
from av.video.reformatter import Interpolation

from anvil.images import Image
from anvil.video.filters import run_filters

_UNTAGGED = 2
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
INTERLACED = "Interlaced: each frame is rebuilt from its first field."


def quarter_turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90) % 4


def displayed_size(frame: av.VideoFrame) -> tuple[int, int]:
    return (frame.height, frame.width) if quarter_turns(frame) % 2 else (frame.width, frame.height)


def progressive(frame: av.VideoFrame) -> av.VideoFrame:
    if not frame.interlaced_frame:
        return frame
    # Spatial only: a temporal filter would leak the hidden frame into its two neighbours.
    return run_filters([("estdif", {"mode": "frame"})], [frame])[0]


def to_picture(frame: av.VideoFrame, size: tuple[int, int]) -> Image:
    """Convert the frame to upright RGB, scaled to `size` if the stream's size has changed."""
    turns = quarter_turns(frame)
    width, height = size[::-1] if turns % 2 else size
    rgb = progressive(frame).to_ndarray(
        format="rgb24", width=width, height=height, interpolation=Interpolation.BICUBIC
    )
    return np.ascontiguousarray(np.rot90(rgb, turns))


def decoding_notes(frame: av.VideoFrame) -> list[str]:
    """List what `to_picture` assumes or changes for frames like this one."""
    notes = []
    bits = frame.format.components[0].bits
    if frame.colorspace == _UNTAGGED and frame.format.name.startswith(("yuv", "nv")):
        notes.append("No colour matrix is tagged, so it is read as BT.601.")
    if transfer := _HDR_TRANSFERS.get(frame.color_trc):
        notes.append(
            f"HDR ({transfer}) is scored on its code values, not tone-mapped: it looks flat, "
            "and its scores cannot be compared with those of ordinary video."
        )
    if bits > 8:
        notes.append(f"Reduced from {bits} bits to 8.")
    if frame.interlaced_frame:
        notes.append(INTERLACED)
    if turns := quarter_turns(frame):
        notes.append(f"Turned {-turns % 4 * 90} degrees clockwise, as tagged.")
    return notes
