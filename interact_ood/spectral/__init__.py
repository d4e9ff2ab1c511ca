"""The closed-form theory of Du, Sun and Li (2024), in NumPy and SciPy. Equation numbers are the paper's."""
