"""Readers for images and image sets."""

SPLITS = ("test", "train")
