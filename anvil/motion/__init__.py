"""Motion that ANVIL gets for free from a video encoder, and the alignment built on it."""

MIDPOINT = 0.5
"""A frame's time `t` runs from 0 at the first input to 1 at the last."""
