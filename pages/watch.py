"""Double a video with the chosen method, and play it beside the original."""
