"""A run with its frames in one file, to be opened where its footage and weights are not."""
