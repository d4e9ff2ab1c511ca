"""From a study file to a report on the papers' claims. Only `inputs`, `measure` and `estimate` need torch."""
