"""Image sets: from files in the layouts that docs/reference/image-sets.md describes, and from Python's own objects."""

SPLITS = ("test", "train")
