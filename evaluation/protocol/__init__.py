"""How frames are chosen and judged, and the version of those rules."""
