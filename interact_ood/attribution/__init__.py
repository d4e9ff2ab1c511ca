"""The game of a model on an image: playing it, solving it, keeping the result and drawing it.

A `Game` joins three things:

reward         a model with a function of its logits or a fitted score: inputs in, numbers out
game_image     the image: the model's input, its picture, and the key that seeds every draw
perturbation   how a coalition changes that input. Masking patches is one way (patches, regions)

`explain`, `attribute` (through job), `why` and the Captum class only say which of each to take. A solved game is an
explanation or a sampled one, and a run is the stored results of many images.
"""
