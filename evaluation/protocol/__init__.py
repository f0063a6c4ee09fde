"""How frames are chosen and judged, and the version of those rules."""

PROTOCOL_VERSION = 4
"""Shown with every run. Raise it, with a changelog line, whenever a score would change."""
PREALIGNMENTS_SINCE = {"refined": 4}
"""The version from which each has been what it is now, if that is not the first."""
