# Promoted from notebooks/Ib_grouped_gemm.ipynb.
"""Groups the assignments by expert, and multiplies every group by its expert in one launch."""

import math

import numpy as np

from tinyvllm.device import Array, expect
from tinyvllm.kernels.common.rows import chunks_in, threads_for
from tinyvllm.kernels.loader import load
from tinyvllm.kernels.moe.expert_gemv import product_sizes

SHORT = {"ROWS": 16, "PAIRS": 32, "STEP": 16}
MEDIUM = {"ROWS": 32, "PAIRS": 32, "STEP": 8}
TALL = {"ROWS": 128, "PAIRS": 64, "STEP": 4}


def tiling(assignments: int, experts: int) -> tuple[dict[str, int], int]:
    """The tiles' shape, and the most of them that any routing could need."""
    each = assignments / experts
    shape = SHORT if each <= 12 else MEDIUM if each <= 48 else TALL
    spare_rows = min(assignments, experts) * (shape["ROWS"] - 1)
    return shape, (assignments + spare_rows) // shape["ROWS"]


def group_by_expert(order: Array, tiles: Array, chosen: Array, experts: int) -> None:
    count = math.prod(expect("chosen", chosen, np.int32, (None, None)))
    shape, most = tiling(count, experts)
    expect("order", order, np.int32, (count,))
    expect("tiles", tiles, np.int32, (most, 3))
    launch = load("group_by_expert.cu").group_by_expert.pdl[1, threads_for(max(experts, count))]
    launch(order, tiles, chosen, count, experts, shape["ROWS"], most)


def grouped_gemm(
    out: Array, x: Array, matrices: Array, order: Array, tiles: Array, has_mma: bool
) -> None:
    sizes = product_sizes(out, x, matrices, *expect("order", order, np.int32, (None,)))
    (shape, most), kind = tiling(len(order), len(matrices)), "Mma" if has_mma else "Plain"
    expect("tiles", tiles, np.int32, (most, 3))
    kernel = load("grouped_gemm.cu", f"{kind.lower()}_sums.cuh", **shape)[
        f"grouped_gemm<{kind}Sums>"
    ]
    launch = kernel.pdl[(math.ceil(sizes[0] / shape["PAIRS"]), most), 128]
    launch(out, x, matrices, order, tiles, chunks_in(x.shape[1]), *sizes)
