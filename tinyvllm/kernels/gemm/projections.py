# Promoted from notebooks/25d_more_passes.ipynb.
"""The skinny GEMM with each of its epilogues. The arguments are those of matvec.py."""

import numpy as np

from tinyvllm.device import Array, bf16, expect
from tinyvllm.kernels.attention.paging import AttentionMetadata, paged_sizes
from tinyvllm.kernels.gemm.skinny import Matrix, skinny_gemm


def project(out: Array, x: Array, weight: Array | Matrix) -> None:
    _, outputs = expect("out", out, bf16, (len(x), None))
    skinny_gemm("Plain", (out, outputs), x, weight, outputs)


def project_add(residual: Array, x: Array, weight: Array | Matrix) -> None:
    _, outputs = expect("residual", residual, bf16, (len(x), None))
    skinny_gemm("Add", (residual, outputs), x, weight, outputs)


def project_gate(out: Array, x: Array, norm: Array, weight: Array | Matrix, eps: float) -> None:
    _, outputs = expect("out", out, bf16, (len(x), None))
    skinny_gemm("Gate", (out, outputs), x, weight, 2 * outputs, norm, eps)


def project_logits(out: Array, x: Array, norm: Array, weight: Array | Matrix, eps: float) -> None:
    _, outputs = expect("out", out, np.float32, (len(x), None))
    skinny_gemm("Logits", (out, outputs), x, weight, outputs, norm, eps)


def project_qkv(
    qkv: Array,
    keys: Array,
    values: Array,
    x: Array,
    norm: Array,
    weight: Array | Matrix,
    frequencies: Array,
    metadata: AttentionMetadata,
    eps: float,
) -> None:
    sizes = paged_sizes(qkv, keys, values, metadata)
    _, heads, head_dim = expect("qkv", qkv, bf16, (len(x), None, None))
    expect("frequencies", frequencies, np.float32, (head_dim // 2,))
    fields = qkv, keys, values, frequencies, *metadata
    skinny_gemm("Qkv", fields, x, weight, heads * head_dim, norm, eps, **sizes)
