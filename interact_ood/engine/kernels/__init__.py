"""The operations that run on tables, and the ways to compute each.

base                    what an operation and a kernel are
layer                   the operation that most calls become, and its choice of kernels
parts, convolution      what a layer consists of
pooling, pointwise      the other operations
windows, winograd       where a convolution reads, and Winograd's coefficients
compiled/               the kernels for float32 on the CPU
unfused                 a layer's kernels for all else, in torch
"""
