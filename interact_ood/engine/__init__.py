"""Model + image + players -> the logits of every coalition.

tracing, rules, steps, program  the model as a list of operations that have a rule, and the rest
tables, workspace               how an activation is held for all coalitions at once, and where
kernels, convolution            the operations on tables, in torch (winograd has their coefficients)
compiled, jit                   the float32 CPU convolution, in Numba
cost, plan, executor            choose kernels, chunks and the hand-over point, then run them
dense, probe, reference         the unmodified model: in batches, measured, and in float64
check, solver                   hold the result against that model, and tie all this together
"""

ENGINES = ("auto", "fast", "dense")
