"""Intervals over images and seeds, and the one rule for verdicts. Nothing here knows of runs."""
