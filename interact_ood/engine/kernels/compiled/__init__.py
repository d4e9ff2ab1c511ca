"""Kernels for float32 on the CPU.

The large ones are Python functions that write LLVM instructions when they run; flow.py explains how to read them.

values, flow, records                    the means to write them
products, filters, ends, curves          what all of them share
fused, schedule, tile_loops, transforms  Winograd's convolution
sparse, sparse_loops                     the convolution that skips zeros
joined, mixed, row_runs, row_loops       all other operations
"""
