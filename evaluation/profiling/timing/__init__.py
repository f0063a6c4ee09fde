"""Timing logs, ours or imported, with a row for each frame, and what they say of a budget."""

DEFAULT_BUDGET_MS = 33.3
"""Doubling 30 frames a second leaves this long for each interpolated frame."""
MAX_BUDGET_MS = 60_000
