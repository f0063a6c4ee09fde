"""Footage as numbered RGB frames, read a few at a time.

Note [Colour]: frames are converted as the ffmpeg command converts them by default, because that is
how the published scores' frames were made. Tags are honoured, untagged video is limited-range
BT.601 at any size, and nothing is tone-mapped.
"""
