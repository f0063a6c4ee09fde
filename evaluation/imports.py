"""Checking that another tool's result lines up with the truth, before it gets any score."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from anvil.errors import AnvilError
from anvil.images import Floats
from anvil.video.clip import Clip
from evaluation.request import Request, size_text
from evaluation.sources import absolute, single_address
from evaluation.sources.clips import open_clip
from evaluation.sources.sequence import Sequence

_PROBES = 6
_SHIFTS = (0, -1, 1, -2, 2)
_CLEARLY_BETTER = 0.6
"""A shift or a colour correction is believed when it leaves less than this share of the error."""
_COLOUR_LEVELS = 2.0
"""Above the one-level bias of an ordinary trip through YUV."""
_RANGE_GAIN = 0.08
"""Limited range spans 86% of full range; a wrong matrix leaves the overall gain near 1."""


@dataclass(frozen=True)
class Imported:
    address: dict[str, Any]
    doubled: bool
    """True if it holds the input frames too, False if only the made ones."""
    offset: int

    def index(self, frame: int) -> int:
        """Where it keeps its version of that frame of the truth."""
        return (frame if self.doubled else frame // 2) + self.offset


def plan_import(path_text: str, truth: Sequence, request: Request) -> Imported:
    path = absolute(path_text)
    address = single_address(path, request.yuv_size)
    clip, source = open_clip(address), truth.open()
    info, count = clip.info, source.info.frame_count
    if (info.width, info.height) != truth.size(None):
        raise AnvilError(
            f"{path}: its frames are {info.width}x{info.height}, but the truth's are "
            f"{size_text(truth.size(None))}. Scaling would change the scores, so none are made."
        )
    made_only = (count - 1) // 2
    doubled = abs(info.frame_count - count) < abs(info.frame_count - made_only)
    if abs(info.frame_count - (count if doubled else made_only)) > max(3, count // 50):
        raise AnvilError(
            f"{path}: has {info.frame_count} frames. Given the truth's even frames, a tool returns "
            f"about {count} at the doubled rate, or {made_only} made frames alone."
        )
    imported = Imported(address, doubled, request.offset)
    try:
        _check_against(source, clip, imported, truth.frames())
    except AnvilError as error:
        raise AnvilError(f"{path}: {error}") from error
    return imported


def _check_against(source: Clip, clip: Clip, imported: Imported, hidden: list[int]) -> None:
    # A doubled video passes the inputs through, which shows its alignment however bad its method.
    frames = [frame - 1 for frame in hidden] if imported.doubled else hidden
    held = range(clip.info.frame_count)
    frames = [frame for frame in frames if imported.index(frame) in held]
    if not frames:
        raise AnvilError(f"with --offset {imported.offset}, none of its frames meets the truth's.")
    places = np.linspace(0, len(frames) - 1, _PROBES + 2)[1:-1].round().astype(int)
    frames = sorted({frames[place] for place in places})

    truths = dict(zip(frames, _thumbnails(source, frames), strict=True))
    indices = sorted({imported.index(f) + shift for f in frames for shift in _SHIFTS} & set(held))
    theirs = dict(zip(indices, _thumbnails(clip, indices), strict=True))

    def paired(shift: int, chosen: list[int]) -> tuple[Floats, Floats]:
        made = [theirs[imported.index(frame) + shift] for frame in chosen]
        return np.concatenate(made), np.concatenate([truths[frame] for frame in chosen])

    ratios = {0: _CLEARLY_BETTER}
    for shift in _SHIFTS[1:]:
        if both := [frame for frame in frames if imported.index(frame) + shift in held]:
            # With colour fitted away, a second fault cannot hide this one.
            errors = [_colour_fit(*paired(step, both))[1] + 0.05 for step in (shift, 0)]
            ratios[shift] = errors[0] / errors[1]
    if shift := min(ratios, key=ratios.__getitem__):
        raise AnvilError(
            f"its frames are out of step with the truth's by {abs(shift)}: they come "
            f"{'late' if shift > 0 else 'early'}. Pass --offset {imported.offset + shift}."
        )

    made, truth = paired(0, frames)
    fit, left = _colour_fit(made, truth)
    before = float(np.sqrt(np.square(made - truth).mean()))
    if np.sqrt(max(before**2 - left**2, 0)) > _COLOUR_LEVELS and left < _CLEARLY_BETTER * before:
        gain = float(fit[:3].sum() / 3)
        cause = "a colour matrix that differs (BT.601 against BT.709), or a change of colour"
        if abs(gain - 1) > _RANGE_GAIN:
            contrast = "lower" if gain > 1 else "higher"
            cause = f"a colour-range mismatch (limited against full): its contrast is {contrast}"
        raise AnvilError(
            f"its colours are off by {before:.1f} levels, which points to {cause}. "
            "Correct its colour tags, or export it as PNG frames."
        )


def _thumbnails(clip: Clip, indices: list[int]) -> list[Floats]:
    """Rows of RGB, shrunk so that compression and blur matter little."""
    factor = min(0.5, 128 / clip.info.width)
    size = max(round(clip.info.width * factor), 1), max(round(clip.info.height * factor), 1)
    return [
        cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA).reshape(-1, 3)
        for image in clip.read(indices)
    ]


def _colour_fit(made: Floats, truth: Floats) -> tuple[Floats, float]:
    """The affine colour map that best turns `made` into `truth`, and the RMS error left."""
    inputs = np.column_stack([made, np.ones(len(made))])
    fit = np.linalg.lstsq(inputs, truth, rcond=None)[0]
    return fit, float(np.sqrt(np.square(inputs @ fit - truth).mean()))
