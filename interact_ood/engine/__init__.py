"""Model + image + players -> the logits of coalitions.

recording, replay, probe         the model's torch calls: noted, made again, and measured
sites, rules, steps, program     those calls as operations that have a rule, and the rest
tables, chunks, workspace        how an activation is held for many coalitions at once, and where
layer, parts, convolution,
  pooling, pointwise, windows    the operations, each of which offers `kernels`
compiled, jit                    the kernels for float32 on the CPU (winograd has their coefficients)
unfused                          those for all else, in torch
cost, plan, executors, race      choose kernels, chunks and the hand-over point, and whether to run them at all
executor, sample_executor        run them on all coalitions, or on a list of coalitions or images
dense, reference, check          the unmodified model: in batches, in float64, and as the judge of a result
fast, solver, progress           tie all this together
"""

ENGINES = ("auto", "fast", "dense")
