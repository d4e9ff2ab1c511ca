"""The theory and the probes of Du, Sun and Li (2024). Equation numbers are the paper's."""

FEATURES = ("backbone", "projector")
