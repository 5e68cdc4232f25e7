# Promoted from notebooks/25d_more_passes.ipynb.
"""After the last attention, only the rows that give logits matter. This pass drops the others."""

from dataclasses import dataclass

from tinyvllm.device import empty
from tinyvllm.kernels.elementwise.add import add
from tinyvllm.kernels.elementwise.embedding import embedding
from tinyvllm.kernels.elementwise.silu_gate import silu_gate
from tinyvllm.kernels.gemm.linear import linear
from tinyvllm.kernels.norm.rmsnorm import rmsnorm
from tinyvllm.kernels.ops import Op
from tinyvllm.layers.fusion import addresses
from tinyvllm.layers.skinny_fusion import has_matrix


@dataclass
class RowPruning:
    min_tokens: int
    is_on: bool = False

    def __call__(self, ops: list[Op]) -> list[Op]:
        pick = next(n for n in reversed(range(len(ops))) if ops[n].launcher is embedding)
        last, residual, rows = ops[pick].arguments
        if not self.is_on or len(residual) < max(self.min_tokens, 2 * len(rows)):
            return ops
        first = pick
        while is_by_row(ops[first - 1]):
            first -= 1
        pruned, small = [*ops[:first], ops[pick]], {addresses(residual): last}
        for op in ops[first:pick] if len(rows) else []:
            out, x, *others = op.arguments
            for array in (x, out):
                if (key := addresses(array)) not in small:
                    small[key] = empty((len(rows), array.shape[1]))
                    if array is x or op.launcher is add:  # It is read, so pick its rows first.
                        pruned.append(Op(embedding, small[key], array, rows))
            pruned.append(Op(op.launcher, small[addresses(out)], small[addresses(x)], *others))
        return pruned + ops[pick + 1 :]


def is_by_row(op: Op) -> bool:
    """Whether each row of its result needs only the same row of its input."""
    return op.launcher in (rmsnorm, linear, silu_gate, add) or has_matrix(op)
