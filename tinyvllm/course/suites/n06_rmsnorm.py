"""Notebook 06: the sum over a thread block, and RMSNorm."""

import numpy as np

from tinyvllm.course.checks.n06_rmsnorm import compare_rmsnorm
from tinyvllm.course.comparing import case, compare, poisoned, random_bf16, refuses
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.probes import probe
from tinyvllm.device import bf16, empty, to_device
from tinyvllm.kernels.rmsnorm import rmsnorm

# RMSNorm makes one call, so it cannot show whether block_sum is safe to call again.
TWICE = """
#include "reduce.cuh"
__global__ void sum_twice(float* out, const float* x) {
    float first = block_sum(x[threadIdx.x]);
    out[threadIdx.x] = block_sum(x[threadIdx.x] + first);
}
"""


@on_each_device
def check_rmsnorm() -> None:
    for threads in (32, 96, 1024):
        x, out = np.arange(threads) % 7 + 1.0, poisoned(threads, np.float32)
        with case(f"block_sum called twice in a row by {threads} threads"):
            probe(TWICE).sum_twice[1, threads](out, to_device(x, np.float32))
            compare(out, np.full(threads, (x + x.sum()).sum()), relative=1e-6)

    for tokens, width, scale in [(3, 8, 1), (3, 264, 50), (2, 8200, 1), (2, 64, 1e-3)]:
        x = random_bf16(tokens, width, scale=scale)[0]
        compare_rmsnorm(x, f"{tokens} rows of {width}, of size about {scale}")
    compare_rmsnorm(np.zeros((1, 64)), "a row of zeros")
    compare_rmsnorm(random_bf16(2, 64)[0], "eps = 0.5", eps=0.5)

    rows, gains = empty((2, 16), bf16), empty(16, bf16)
    with refuses("a weight that is shorter than a row"):
        rmsnorm(rows, rows, gains[:8], 1e-5)
    with refuses("an `out` with fewer rows than x"):
        rmsnorm(rows[:1], rows, gains, 1e-5)
