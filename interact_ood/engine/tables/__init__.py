"""How an activation is held for many coalitions at once, and what work on it costs.

rows         a table's layout, and which rows an operation reads
chunks       the coalitions that are worked on together: here all subsets of some players
samples      the same for a list of coalitions or images
levels       how many rows a table would have under each way of chunking
cost         estimates of time and memory
workspace    the memory and threads that kernels share
"""
