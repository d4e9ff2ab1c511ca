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
5. After a ReLU, neighbouring coalitions are zero in mostly the same channels. A convolution lists the inputs that are
   not zero in a block of rows, and multiplies only those. A NaN counts as not zero, and a layer with a weight that is
   not finite skips nothing. Winograd's transform hides zeros, so a layer takes one of the two.
6. A plan picks each layer's kernel, how many players each chunk fixes, and where to hand over to the model's own calls.
   On a CPU its costs are fixed estimates, and zeros are counted on a made-up image, so the same input always gets the
   same plan. It is kept while the players stay the same. On a GPU, both engines are timed on a part of the first
   image's work, and the host waits twice for each image, for the check and for the logits.

A model is learnt by recording the torch calls of real passes on one and on two images. There are rules for 2-D
convolution, BatchNorm, pooling, padding, slicing, resizing, concatenation, linear layers and LayerNorm over the
channels, and common element-wise operations. From the first other call on, the recorded calls are made as they are.
The pass on two images is audited for signs that its calls may not hold for other images, and then the model runs
densely. docs/performance.md lists what the audit sees, and what it cannot.

Start at `solver.Engine`. Each line below imports only from those after it.

response, identity     tell one model from another, by its outputs or by its calls
solver                 gives the logits of coalitions, from the fast engine or the dense one
fast                   makes the fast engine's attempt, or says why there is none
running/               runs a plan, and decides whether that is worth it
planning/              turns recorded calls into steps, and chooses their kernels and chunks
kernels/               the operations that have a rule, and the ways to compute each
tables/                how an activation is held for many coalitions at once, and what work on it costs
check, reference       the unmodified model as the judge of a result, also in float64
recording/             notes the model's torch calls, audits them and makes them again
dense                  the unmodified model on batches of masked images
jit, progress          compile loops with Numba; count finished coalitions
"""

ENGINES = ("auto", "fast", "dense")
