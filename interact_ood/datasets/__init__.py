"""Readers for images and image sets."""

from .image_set import ImageSet
from .loading import load_dataset, load_images

__all__ = ["ImageSet", "load_dataset", "load_images"]
