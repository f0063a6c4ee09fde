"""From a user's words to an open candidate: a method with its weights, precision and device."""
