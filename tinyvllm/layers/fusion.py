# Promoted from notebooks/23c_fusion_pass.ipynb.
"""Kernel fusion: finds runs of a pass's ops that one kernel can do, and puts it in their place."""

from collections.abc import Callable
from itertools import pairwise

from tinyvllm.device import Array, bf16, current
from tinyvllm.kernels.attention.kv_write import kv_write
from tinyvllm.kernels.attention.rope import rope
from tinyvllm.kernels.attention.rope_write import rope_write
from tinyvllm.kernels.elementwise.add import add
from tinyvllm.kernels.elementwise.silu_gate import silu_gate
from tinyvllm.kernels.gemm import matvec
from tinyvllm.kernels.gemm.linear import linear
from tinyvllm.kernels.norm.add_norm import add_norm
from tinyvllm.kernels.norm.rmsnorm import rmsnorm
from tinyvllm.kernels.ops import Op


def qkv_gemv(norm: Op, gemm: Op, rotation: Op, write: Op) -> Op:
    (_, x, scales, eps), weight = norm.arguments, gemm.arguments[2]
    (keys, values, qkv, metadata), frequencies = write.arguments, rotation.arguments[2]
    return Op(matvec.project_qkv, qkv, keys, values, x, scales, weight, frequencies, metadata, eps)


def gate_gemv(norm: Op, gemm: Op, gate: Op) -> Op:
    _, x, scales, eps = norm.arguments
    return Op(matvec.project_gate, gate.arguments[0], x, scales, gemm.arguments[2], eps)


def logits_gemv(norm: Op, gemm: Op) -> Op | None:
    (_, x, scales, eps), (out, _, weight) = norm.arguments, gemm.arguments
    return None if out.dtype == bf16 else Op(matvec.project_logits, out, x, scales, weight, eps)


def add_gemv(gemm: Op, addition: Op) -> Op:
    (_, x, weight), (residual, _) = gemm.arguments, addition.arguments
    return Op(matvec.project_add, residual, x, weight)


def add_and_norm(addition: Op, norm: Op) -> Op | None:
    (residual, update), (out, _, scales, eps) = addition.arguments, norm.arguments
    return Op(add_norm, residual, update, scales, eps) if is_same(out, update) else None


def rope_and_write(rotation: Op, write: Op) -> Op:
    keys, values, qkv, metadata = write.arguments
    return Op(rope_write, qkv, keys, values, rotation.arguments[2], metadata)


Launcher = Callable[..., None]
RULES: dict[tuple[Launcher, ...], Callable[..., Op | None]] = {
    (rmsnorm, linear, rope, kv_write): qkv_gemv,
    (rmsnorm, linear, silu_gate): gate_gemv,
    (rmsnorm, linear): logits_gemv,
    (linear, add): add_gemv,
    (add, rmsnorm): add_and_norm,
    (rope, kv_write): rope_and_write,
}
# Which argument of each launcher must be the result of the op before it.
INPUT: dict[Launcher, int] = {linear: 1, rmsnorm: 1, silu_gate: 1, add: 1, rope: 0, kv_write: 2}


def is_gemv(gemm: Op) -> bool:
    return 0 < len(gemm.arguments[0]) <= matvec.MAX_TOKENS


def fuse(ops: list[Op]) -> list[Op]:
    fused, start = list[Op](), 0
    while start < len(ops):
        op, count = longest_match(ops, start, is_gemv)
        fused.append(op)
        start += count
    return fused


def longest_match(ops: list[Op], start: int, may_fuse: Callable[[Op], bool]) -> tuple[Op, int]:
    """The op that does the most of those from `start` on, and how many that is."""
    launchers = tuple([op.launcher for op in ops[start : start + 4]])
    for count in (4, 3, 2):
        if (rule := RULES.get(launchers[:count])) and len(launchers) >= count:
            run, has_gemm = ops[start : start + count], linear in launchers[:count]
            if has_gemm and not may_fuse(run[launchers.index(linear)]):
                continue
            op = rule(*run) if is_chain(run) else None
            if op and not (has_gemm and is_unsafe(op, run, ops[start + count :])):
                return op, count
    return ops[start], 1


def is_unsafe(gemv: Op, run: list[Op], later: list[Op]) -> bool:
    """Whether it would write over its own input, or a later op wants a result that it drops."""
    out, x = gemv.arguments[0], run[0].arguments[1]
    dropped = [op.arguments[0] for op in run[:-1] if not is_same(op.arguments[0], out)]
    return overlaps(out, x) or any(is_read(each, later) for each in dropped)


def is_chain(run: list[Op]) -> bool:
    return all(is_same(a.arguments[0], b.arguments[INPUT[b.launcher]]) for a, b in pairwise(run))


def is_read(array: Array, later: list[Op]) -> bool:
    """Whether one of these ops may read the array before it has been overwritten."""
    for op in later:
        if uses := [each for each in op.arguments if overlaps(each, array)]:
            overwrites = op.launcher in (rmsnorm, linear, silu_gate) and len(uses) == 1
            return not (overwrites and is_same(op.arguments[0], array))
    return False


def is_same(one: Array, other: Array) -> bool:
    """A reshaped view counts as the array itself."""
    return one is other or addresses(one) == addresses(other)


def overlaps(one: object, other: Array) -> bool:
    a, b = addresses(one), addresses(other)
    return max(a.start, b.start) < min(a.stop, b.stop)


def addresses(argument: Array) -> range:
    if not current().owns(argument):
        return range(0)
    start = current().address(argument)
    return range(start, start + argument.nbytes)
