"""The game played on an image: its players, what masking means, and the reward."""
