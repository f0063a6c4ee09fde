"""Telling interlaced pictures from progressive ones that are only flagged so.

Film on DVD and broadcast, and a camera's segmented frames, carry the flag although both fields show
one instant. Rebuilding those from one field would throw away half of their lines.
"""

import av
import cv2
import numpy as np

from anvil.video.filters import run_filters

INTERLACED = "Interlaced: each frame is rebuilt from its first field."
_BLOCK, _COMB_RATIO, _COMB_LEVELS = 16, 1.5, 3
_COMBED_SHARE = 0.1


def is_combed(frame: av.VideoFrame) -> bool:
    """Whether, somewhere, lines differ clearly more from the other field than from their own."""
    grey = frame.to_ndarray(format="gray")
    blocks = max(frame.width // _BLOCK, 1), max(frame.height // _BLOCK, 1)
    above, line, below = grey[:-2], grey[1:-1], grey[2:]
    up, down, own = (
        cv2.resize(cv2.absdiff(*pair).astype(np.float32), blocks, interpolation=cv2.INTER_AREA)
        for pair in ((line, above), (line, below), (above, below))
    )
    return bool(((up + down) / 2 > _COMB_RATIO * own + _COMB_LEVELS).any())


def judge_fields(combed: list[bool]) -> tuple[bool, list[str]]:
    """From `is_combed` of a clip's flagged frames, return whether it is interlaced, and notes.

    The clip is judged as a whole, or its sharpness would flicker whenever its motion slows.
    """
    if sum(combed) > max(1, _COMBED_SHARE * len(combed)):
        return True, [INTERLACED]
    note = (
        "Flagged interlaced, but its pictures are progressive: "
        "only a frame that shows combing is rebuilt from its first field."
    )
    return False, [note] if combed else []


def progressive(frame: av.VideoFrame, clip_is_interlaced: bool = False) -> av.VideoFrame:
    if not (frame.interlaced_frame and (clip_is_interlaced or is_combed(frame))):
        return frame
    # Spatial only: a temporal filter would leak the hidden frame into its two neighbours.
    return run_filters([("estdif", {"mode": "frame"})], [frame])[0]
