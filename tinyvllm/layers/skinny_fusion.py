# Promoted from notebooks/25d_more_passes.ipynb.
"""The fusion pass, with the skinny GEMM for more tokens and for every weight format."""

from collections.abc import Iterator

from tinyvllm.device import bf16
from tinyvllm.kernels.gemm import matvec, projections
from tinyvllm.kernels.gemm.linear import linear
from tinyvllm.kernels.gemm.skinny import BF16_TOKENS, Matrix
from tinyvllm.kernels.ops import Op
from tinyvllm.layers.fusion import Launcher, longest_match

SKINNY: dict[Launcher, Launcher] = {
    matvec.project_add: projections.project_add,
    matvec.project_gate: projections.project_gate,
    matvec.project_logits: projections.project_logits,
    matvec.project_qkv: projections.project_qkv,
}


def fuse_skinny(ops: list[Op]) -> Iterator[Op]:
    # The rules care what an op computes, and not how its weights are stored.
    ops, start = [Op(linear, *op.arguments) if has_matrix(op) else op for op in ops], 0
    while start < len(ops):
        op, count = longest_match(ops, start, is_skinny)
        yield choose_kernel(op)
        start += count


def is_skinny(gemm: Op) -> bool:
    out, _, weight = gemm.arguments
    return 0 < len(out) <= (weight.max_tokens if isinstance(weight, Matrix) else BF16_TOKENS)


def has_matrix(op: Op) -> bool:
    return Matrix in map(type, op.arguments)


def choose_kernel(op: Op) -> Op:
    if op.launcher is linear:
        out, _, weight = op.arguments
        if is_skinny(op) and out.dtype == bf16:
            return Op(projections.project, *op.arguments)
        return Op(weight.unfused, *op.arguments) if isinstance(weight, Matrix) else op
    if op.launcher in SKINNY and (has_matrix(op) or len(op.arguments[0]) > 1):
        return Op(SKINNY[op.launcher], *op.arguments)
    return op
