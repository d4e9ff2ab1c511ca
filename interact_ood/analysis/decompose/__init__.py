"""The gain in reward from showing more of an image: Theorem 2 of Cheng, Jiang and Li."""
