"""How much a result depends on choices that should not matter (Eq. 7 and 8 of the supplement)."""
