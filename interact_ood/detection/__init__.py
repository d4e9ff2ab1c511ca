"""Measures of how well scores tell in-distribution (ID) images from others (OOD)."""
