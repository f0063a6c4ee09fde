"""Converting a video to another frame rate or speed, with a timing log of how that went."""
