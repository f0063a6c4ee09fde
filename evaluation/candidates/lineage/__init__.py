"""What fine-tuned weights were trained on, and what that means for their scores."""
