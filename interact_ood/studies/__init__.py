"""From a study file to a report on the papers' claims. Reading and reporting results need no torch."""
