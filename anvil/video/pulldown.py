"""The times of film that is flagged to be shown at a video rate (soft telecine).

Its frames last two or three fields on the screen, but are evenly spaced in the scene.
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_LONGEST_GAP = 12  # between held frames, as when 24 fps is shown at 25


def film_times(times: list[int | None], fields: list[int]) -> list[int] | None:
    """Return the frames' times without the pulldown, or None if their times show none.

    `fields` is how many fields each frame is flagged to last. Only the pulldown's share of each
    time is taken out, so a dropped frame still leaves a gap.
    """
    known = [index for index, time in enumerate(times) if time is not None]
    held = np.flatnonzero(np.greater(fields, min(fields)))
    if len(held) < 2 or len(known) < 2:
        return None
    shown = np.cumsum([0, *fields[:-1]])
    stamps = np.array([time for time in times if time is not None])
    field = float(np.median(np.diff(stamps) / np.diff(shown[known])))
    # Program streams stamp only some frames; the others follow by their flags.
    latest = np.maximum(np.searchsorted(known, range(len(times)), "right") - 1, 0)
    starts = stamps[latest] + (shown - shown[known][latest]) * field

    even = shown.astype(float)
    for run in np.split(held, np.flatnonzero(np.diff(held) > _LONGEST_GAP) + 1):
        if len(run) > 1:
            # Every second held frame, because some cadences (2:3:3:2) repeat only after two.
            anchors = run[::2] if len(run) > 2 else run
            gap = np.diff(run).max()
            frames = np.arange(max(run[0] - gap, 0), min(run[-1] + gap + 1, len(times)))
            cycle = np.clip(np.searchsorted(anchors, frames, "right") - 1, 0, len(anchors) - 2)
            step = (np.diff(shown[anchors]) / np.diff(anchors))[cycle]
            even[frames] = shown[anchors[cycle]] + (frames - anchors[cycle]) * step
    # A demuxer guesses some stamps a field wrong. A median drops those, and keeps lasting jumps.
    offsets = np.pad(starts - shown * field, 2, "reflect")
    evened = even * field + np.median(sliding_window_view(offsets, 5), axis=1)
    # A remuxer may have evened the times and left the flags.
    if np.abs(np.diff(evened, 2)).sum() >= np.abs(np.diff(starts, 2)).sum():
        return None
    ticks = [round(time) for time in evened - evened[0] + starts[0]]
    return ticks if all(a < b for a, b in pairwise(ticks)) else None
