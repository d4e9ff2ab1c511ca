"""The sizes at which a fit changes its method, and the memory that it takes."""

MOST_TO_TUNE = 1536  # coalitions of each half
MOST_TO_INVERT = 2560  # coalitions

_TERMS_PER_PLAYER = 20


def fit_bytes(passes: int, n_players: int) -> int:
    """Return about how much memory a fit takes at most: in float64, with both of its halves at work."""
    n_terms = _TERMS_PER_PLAYER * n_players
    tuned = min(passes, MOST_TO_TUNE)
    tuning = tuned * (5 * tuned + 4 * n_terms) + 2 * n_terms * n_players
    if passes <= MOST_TO_INVERT:
        solving = passes * (4 * passes + 2 * n_terms)
    else:  # half of the covariance, and the guide's arrays
        solving = passes * (passes // 2 + 2 * n_terms + 4000)
    return 2 * 8 * max(tuning, solving) + 300 * n_players**2
