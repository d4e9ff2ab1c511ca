"""Model + image + players -> the logits of every coalition.

tracing, rules, program   the model as a list of operations that have a rule, and the rest
tables                    how an activation is held for all coalitions at once
kernels, convolution      the operations on tables (winograd has their coefficients)
cost, plan, executor      choose kernels, chunks and the hand-over point, then run them
dense, reference, guard   the unmodified model: in batches, in float64, and left as it was found
check, solver             hold the result against that model, and tie all this together
"""

ENGINES = ("auto", "dense")
