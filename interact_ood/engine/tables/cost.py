"""Estimates of time and memory, for choosing among ways to compute the same numbers.

The rates are constants rather than timings, so that one input always gets one plan and the same rounding.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ..jit import has_feature

Amount = np.ndarray | float  # one entry per level of chunking


@dataclass(frozen=True)
class Work:
    """What a kernel does in one chunk."""

    multiplies: Amount = 0  # multiply-adds in torch's matrix products
    combined: Amount = 0  # floats read by torch's sparse sums of rows
    moved: Amount = 0  # floats that torch copies or changes one by one
    compiled_multiplies: Amount = 0
    delay: Amount = 0  # the time that those take beyond the usual, counted in more of them
    compiled_sums: Amount = 0  # floats read and written by transforms, in cache
    copied: Amount = 0  # floats between tables and compiled code
    weights: Amount = 0  # floats of weights, read from main memory
    calls: Amount = 0
    floats: Amount = 0  # held at the same time
    scratch: Amount = 0  # floats outside the input and output tables
    # These two are made once for all chunks.
    indices: Amount = 0
    prepared: Amount = 0  # floats of transformed weights

    def __add__(self, other: "Work") -> "Work":
        return Work(**{name: amount + vars(other)[name] for name, amount in vars(self).items()})


@dataclass(frozen=True)
class Machine:
    """Seconds per unit of each kind of work, and the sizes to keep to."""

    multiply: float
    combine: float
    move: float
    weight: float
    call: float
    index: float
    prepare: float
    dense_multiply: float  # in the model's own layers
    dense_move: float
    cache_floats: int  # a kernel that holds more runs from main memory
    block_floats: int  # the temporaries of kernels that work block by block
    batch_floats: int  # the largest activation of a batch in the model's own code
    batch_images: int  # the most in such a batch
    budget: int  # floats of tables, indices and weights, all together
    wake: float = 0  # seconds lost to torch's threads, which spin for a while after their work
    set_up: float = 5e-3  # planning, for each convolution
    eagerness: float = 1  # plans take the model's own code to be this many times slower than estimated
    compiled_multiply: float = 1 / 95e9
    compiled_sum: float = 1 / 80e9
    copy: float = 1 / 10e9

    def seconds(self, work: Work, chunks: np.ndarray) -> np.ndarray:
        """Return at each level the time for so many chunks of this work."""
        spill = 1 + 0.5 * np.clip(np.log2(np.maximum(work.floats, 1) / self.cache_floats), 0, 2)
        tables = (work.combined * self.combine + work.moved * self.move) * spill + work.copied * self.copy
        arithmetic = work.multiplies * self.multiply + (work.compiled_multiplies + work.delay) * self.compiled_multiply
        others = work.compiled_sums * self.compiled_sum + work.weights * self.weight + work.calls * self.call
        fresh_floats = work.prepared + work.floats / 4  # memory is slow when it is first touched
        once = work.indices * self.index + fresh_floats * self.prepare
        return chunks * (arithmetic + tables + others) + once


# Measured on two AVX2 cores.
CPU = Machine(
    multiply=1 / 80e9,
    combine=1 / 12e9,
    move=1 / 10e9,
    weight=1 / 4e9,
    call=30e-6,
    index=10e-9,
    prepare=1e-9,
    dense_multiply=1 / 60e9,
    dense_move=1 / 4e9,
    cache_floats=6 << 20,
    block_floats=1 << 19,
    batch_floats=13 << 18,
    batch_images=64,
    budget=256 << 20,
    wake=2e-3,
)
if has_feature("avx512f"):  # and on two with AVX-512
    CPU = replace(CPU, dense_multiply=1 / 100e9, compiled_multiply=1 / 150e9, compiled_sum=1 / 120e9)
# Estimated from the data sheet of a current data-centre GPU in true float32, not measured.
GPU = Machine(
    multiply=1 / 15e12,
    combine=1 / 200e9,
    move=1 / 200e9,
    weight=1 / 400e9,
    call=10e-6,
    index=10e-9,
    prepare=1 / 20e9,
    dense_multiply=1 / 15e12,
    dense_move=1 / 200e9,
    cache_floats=256 << 20,
    block_floats=32 << 20,
    batch_floats=64 << 20,
    batch_images=1024,
    budget=512 << 20,
    eagerness=3,  # so that there is a plan for a race to judge
)


def machine_for(device: torch.device) -> Machine:
    if device.type == "cpu":
        return CPU
    if device.type != "cuda":
        return GPU
    free_bytes, _ = torch.cuda.mem_get_info(device)
    unused_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return replace(GPU, budget=(free_bytes + unused_bytes) // 8)  # half, in floats
