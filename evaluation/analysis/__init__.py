"""From stored scores to means, intervals and tables."""
