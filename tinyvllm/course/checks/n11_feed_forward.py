"""Notebook 11: SiLU, the feed-forward network and residuals."""

from collections.abc import Callable

import numpy as np

from tinyvllm.course import oracle
from tinyvllm.course.comparing import compare, poisoned, random_bf16, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import Array, HostArray, Kernel, bf16, to_host
from tinyvllm.kernels.silu_gate import silu_gate

EPS = 1e-5


def check_silu_gate() -> None:
    for tokens, width, scale in [(1, 1024, 1), (3, 1536, 1), (2, 8, 1), (2, 64, 100)]:
        (both, gate_up), out = (
            random_bf16(tokens, 2 * width, scale=scale),
            poisoned((tokens, width)),
        )
        silu_gate(out, gate_up)
        gate, up = np.split(both, 2, axis=1)
        require(
            scale == 1 or not np.isnan(to_host(out, np.float32)).any(),
            "Gates near 100 give NaN. expf(100) is infinity: keep it out of the numerator.",
        )
        squeezed = both.ravel()[np.arange(tokens)[:, None] * width + np.arange(2 * width)]
        mistakes = {
            "The halves are swapped. The gate comes first.": oracle.silu(up) * gate,
            "That is the sigmoid. SiLU is x times it.": (1 + np.tanh(gate / 2)) / 2 * up,
            "The sign inside the exponential is wrong.": -oracle.silu(-gate) * up,
            "A row of gate_up is twice as long as a row of out.": (
                oracle.silu(squeezed[:, :width]) * squeezed[:, width:]
            ),
        }
        case = f"{tokens} rows of {width}"
        advice = "blockIdx.y says which part of the row a block has."
        compare(out, oracle.silu(gate) * up, case, mistakes=mistakes, unwritten=advice)


def check_block(block: Callable[[Array, Array, Array, Array, float], None]) -> None:
    (x, stream), (norm, gains) = random_bf16(3, 64, scale=3), random_bf16(64)
    (first, gate_up), (second, down) = (
        random_bf16(80, 64, scale=0.1),
        random_bf16(64, 40, scale=0.2),
    )
    block(stream, gains, gate_up, down, EPS)

    def network(inputs: HostArray) -> HostArray:
        gate, up = np.split(inputs @ first.T, 2, axis=1)
        return np.asarray((oracle.silu(gate) * up) @ second.T)

    normed = oracle.rmsnorm(x, norm, EPS)
    mistakes = {
        "The stream has been replaced by the update. It must be added to.": network(normed),
        "The update was added to the normalized vector, and the stream itself is lost.": (
            normed + network(normed)
        ),
        "The network was given the stream as it is, and not its normalized copy.": x + network(x),
    }
    compare(stream, x + network(normed), relative=0.02, absolute=0.08, mistakes=mistakes)


def check_add_rmsnorm(add_rmsnorm: Kernel) -> None:
    for tokens, width, threads, size in [(2, 256, 32, 1), (3, 1160, 64, 1), (1, 64, 32, 1e-3)]:
        (x, stream), (y, update) = (random_bf16(tokens, width, scale=size, seed=s) for s in (0, 1))
        (weight, gains), out = random_bf16(width), poisoned((tokens, width))
        add_rmsnorm[tokens, threads](out, stream, update, gains, width // 8, EPS)
        case = f"{tokens} rows of {width} and {threads} threads"
        compare(stream, x + y, f"{case}, in the stream", mistakes={"Store the sum there too.": x})
        total = (x + y).astype(bf16).astype(np.float64)
        stale = total / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + EPS) * weight
        mistakes = {
            "The squares are those of the stream before the update was added.": stale,
            "eps is missing from under the root.": oracle.rmsnorm(total, weight, 0),
            "Each chunk holds eight numbers.": oracle.rmsnorm(total, weight, EPS) / 8**0.5,
        }
        compare(out, oracle.rmsnorm(total, weight, EPS), case, relative=2**-7, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild the gate", check_silu_gate, "silu_gate.cu", is_kept=True),
    "debug": Exercise("Mend the block", check_block),
    "transfer": Exercise("Fuse add and RMSNorm", check_add_rmsnorm),
}
