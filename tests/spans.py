"""A stored span, read back whole."""

from evaluation.frames.remake import decoded
from evaluation.frames.stretches import Track


def span_frames(frames, triplet, subject):
    """Return the span that holds a scored frame, with its ends, as a metric was given it."""
    track = Track(frames, triplet, subject)
    return list(map(decoded, track.pngs(track.span)))
