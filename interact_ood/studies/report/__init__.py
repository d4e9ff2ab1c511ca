"""The report of a study, from its result files alone. `evidence.py` hands those to the comparisons of `analysis/`."""
