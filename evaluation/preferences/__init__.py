"""Blind tests: the loops that a viewer compares, the choice of pairs, and what the votes show."""
