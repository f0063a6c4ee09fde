"""Converting a video to twice its frame rate, with a timing log of how that went."""
