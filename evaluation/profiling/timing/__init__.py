"""Timing logs: a row for each made frame, ours or imported, and what they say of a budget."""

DEFAULT_BUDGET_MS = 33.3
"""Doubling 30 frames a second leaves this long for each made frame."""
MAX_BUDGET_MS = 60_000
