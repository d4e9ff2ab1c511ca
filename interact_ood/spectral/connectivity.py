"""Connectivity between sets of real features."""

import numpy as np


def connectivity_norm(first: np.ndarray, second: np.ndarray) -> float:
    """The Frobenius norm of first second^T, from two small Gram matrices and never that product."""
    grams = [rows.T @ rows for rows in (first.astype(np.float64), second.astype(np.float64))]
    return float(np.sqrt((grams[0] * grams[1]).sum()))
