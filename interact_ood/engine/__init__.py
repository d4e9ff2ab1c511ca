"""Model + image + players -> the logits of coalitions.

Most of the arithmetic in 2^n forward passes is redundant, and is dropped with no approximation:

1. An activation whose receptive field touches k players has only 2^k distinct values, so each position holds a table of
   just those. In a sampled game, masks share a value wherever they agree on those k players.
2. Winograd convolutions on those tables need as little as a quarter of the multiplications. Their weights are
   transformed in float64. The points 0, +-3/4 and +-3/2 are exact in binary and share sums.
3. One compiled pass does a convolution with the normalisation, activation, gate and skip connection around it, in
   memory that stays in cache, and fetches the next rows meanwhile. Threads take whole rows or tiles, so their number
   changes no rounding.
4. Concatenations are not made. A 1x1 convolution reads their parts where they lie, and sums the early ones on their own
   smaller tables.
5. A plan picks each layer's kernel, how many players each chunk fixes, and where to hand over to the model's own calls.
   On a CPU its costs are fixed estimates, so the same input always gets the same plan. It is kept while the players
   stay the same. On a GPU, both engines are timed on a part of the first image's work, and the host waits twice for
   each image, for the check and for the logits.

A model is learnt by recording the torch calls of real passes on one and on two images. There are rules for 2-D
convolution, BatchNorm, pooling, padding, slicing, resizing, concatenation, linear layers and LayerNorm over the
channels, and common element-wise operations. From the first other call on, the recorded calls are made as they are.
The pass on two images is audited. If a size depends on the image's values, or a tensor changes in a way that no
recorded call explains, the calls may not hold for other images, and the model runs densely.

The large kernels are Python functions that write LLVM instructions when they run; compiled/flow.py explains how to read
them. Compiled code is cached under a digest of the engine's source and the processor, so an edit compiles anew. The
loops check no bounds unless NUMBA_BOUNDSCHECK=1 is set; one test runs them that way.

recording, replay, probe         the model's torch calls: noted, made again, and measured
audit, operators                 whether those calls are all that the model does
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
