"""Whether a network fits a device: its operators, and its latency against a frame budget."""

DEFAULT_METHODS = "anvil-s", "rife:360p-flow"
"""The two that ANVIL's author could fit on a phone."""
DEFAULT_SIZE = 1920, 1080
DEFAULT_PRECISION = "int8"
