"""The game of a model on an image: playing it, solving it, keeping the result and drawing it."""
