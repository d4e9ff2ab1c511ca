"""The built-in training methods."""
