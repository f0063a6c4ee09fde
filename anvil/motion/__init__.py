"""Motion that ANVIL gets for free from a video encoder, and the alignment built on it."""
