"""The figure of runs, which `plot` draws."""
