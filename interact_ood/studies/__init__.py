"""From a study file to a report on the papers' claims. Only `run`, `measure` and `estimate` need torch."""
