"""Timing logs: a row for each made frame, ours or imported, and what they say of a budget."""
