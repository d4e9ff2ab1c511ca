"""From recorded calls to a plan.

sites      a recorded call as the rules see it
rules      which calls can run on tables, and as which operation
steps      operations with their inputs, and which of them merge
program    a whole model as steps, with its own calls for the rest
zeros      how many of each convolution's inputs are likely to be zero
probe      how large a model is, before any of that
plan       each step's kernel, the chunks, and where to hand over to the model
"""
