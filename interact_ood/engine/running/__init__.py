"""Run a plan, if that is worth it.

executor           all coalitions of some players
sample_executor    a list of coalitions, or any images
executors          makes either for a plan that saves time, and keeps it
race               times both engines on a GPU
"""
