"""The float32 CPU convolution. Numba compiles it on first use and keeps the result on disk."""
