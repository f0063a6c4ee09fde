"""`anvil-eval interpolate`: a user's choices become a video at twice the rate, and a timing log."""
