"""Makes frames: video, motion, networks, precisions and devices. It knows nothing of scores."""
