"""What follows Du, Sun and Li (2024), apart from their training methods. Equation numbers are the paper's."""

FEATURES = ("backbone", "projector")
