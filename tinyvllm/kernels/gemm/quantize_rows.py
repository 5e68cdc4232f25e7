# Promoted from notebooks/Eb_fp8_products.ipynb.
"""Dynamic quantization: each row gets the scale that suits it now."""

import math

import numpy as np

from tinyvllm.device import Array, bf16, expect
from tinyvllm.kernels.common.rows import chunks_in, threads_for
from tinyvllm.kernels.loader import load


def quantize_rows(values: Array, scales: Array, x: Array) -> None:
    rows, width = expect("x", x, bf16, (None, None))
    expect("values", values, np.uint8, (rows, width))
    expect("scales", scales, np.float32, (rows, 1))
    chunks = chunks_in(width)
    threads = min(512, threads_for(math.ceil(chunks / 4)))
    kernel = load("quantize_rows.cu", DEPTH=math.ceil(chunks / threads)).quantize_rows
    kernel.pdl[rows, threads](values, scales, x, chunks)
