"""Kernels for float32 on the CPU.

values, flow, records            the means to write them
products, filters, ends, curves  what all of them share
fused, schedule, loops,
  transforms                     Winograd's convolution
joined, mixed, row_runs,
  row_loops                      all other operations
"""
