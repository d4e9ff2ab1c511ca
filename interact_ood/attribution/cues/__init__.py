"""Games whose players are cues: properties of a whole image, such as its brightness.

A cue is *absent* when two sets have the same distribution of it, which takes editing their images.

cue, built_in   what a cue is, and the six that come with the package (colour, sharpness, noise)
matching        which value of each cue an image takes, in each coalition
edits           the `Perturbation` that gives one image those values
pairs           two sets as groups of images, each of which is matched by itself
job, filling    play the games of one model, and store those that its run lacks
run             a stored run, which needs no torch
"""

BUILT_IN = ("noise", "sharpness", "brightness", "tint", "contrast", "saturation")
DEFAULT_LIMIT = 200
FEWEST_IMAGES = 30  # of a set
PASSES_AN_IMAGE = 26  # about, with the built-in cues
THUMBNAIL_SIDE = 112  # of the pictures in a run: a figure shows no more
