"""Defaults of training. They have their own module, so that `--help` need not load torch."""

STEPS = 500
BATCH = 8
LEARNING_RATE = 3e-4
DISK_GB = 2.0
ALIGNED_PATCH, RAW_PATCH = 64, 128
"""A network that finds the motion itself has to see more of the frame."""
