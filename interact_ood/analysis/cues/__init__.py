"""`cues`: what a detector reacts to.

`games.py` turns every image's scores into a game of the two sets, `gaps.py` checks the matching, and `split.py` gives
the effects with their intervals. Only `cues.py`, which runs the models, needs torch.
"""
