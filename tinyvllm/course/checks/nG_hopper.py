"""Notebook G: wgmma and warp specialization."""

import numpy as np

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import compare, poisoned, random_bf16, require
from tinyvllm.device import HostArray, Kernel, bf16, traced


def check_narrow_product(narrow_product: Kernel) -> None:
    (x, on_x), (w, on_w) = random_bf16(64, 32), random_bf16(64, 32, seed=1)
    narrow_product[1, 128](out := poisoned((64, 64), "f4"), on_x, on_w)
    rows, chunks = np.indices((64, 4))

    def placed_by(bits: HostArray | int) -> HostArray:
        """The product, if `place` XORs each chunk with these bits."""
        read = chunks ^ rows // 2 % 4 ^ bits
        a, b = (m.reshape(64, 4, 8)[rows, read].reshape(64, 32) for m in (x, w))
        return np.asarray(a @ b.T)

    first_eight = np.tile(x[:8] @ w[:8].T, (8, 8))
    mistakes = {
        "The hardware undoes a swizzle that `place` has not made.": placed_by(0),
        "A row is 64 bytes, so `row % 4` is address bits 6 and 7. Use 7 and 8.": placed_by(
            rows % 4
        ),
        "Both steps read the same columns. Add the column's bytes.": 2 * x[:, :16] @ w[:, :16].T,
        "Each group of eight rows is the first. The stride offset is 0.": first_eight,
    }
    compare(out, x @ w.T, absolute=1e-4, mistakes=mistakes)


def check_add_squares(add_squares: Kernel) -> None:
    for count in (1, 2, 7):
        host, tiles = random_bf16(count, 64, 64)
        add_squares[1, 256](out := poisoned((64, 64), "f4"), tiles, count)
        compare(out, sum(each @ each.T for each in host), f"{count} tiles", absolute=1e-3)


def check_tiny_mlp(tiny_mlp: Kernel) -> None:
    (x, up, down), matrices = random_bf16(3, 64, 64, scale=0.5)
    with traced() as trace:
        tiny_mlp[1, 128](out := poisoned((64, 64), "f4"), matrices)
    plain = (x @ up.T).astype(bf16).astype(float)
    hidden = np.maximum(plain, 0)
    mistakes = {
        "The ReLU is missing.": plain @ down,
        "That is the product with down.T. Its tile is (16, N), so TRANSPOSED.": hidden @ down.T,
    }
    compare(out, hidden @ down, relative=0.01, absolute=0.05, mistakes=mistakes)
    accesses = trace.accesses()
    in_shared = accesses[accesses["shared"]]
    require(
        in_shared["bytes"].sum() == matrices.nbytes,
        "The numbers are right, but threads read or write shared memory. Leave that to wgmma, "
        "and keep the hidden values in registers.",
    )


EXERCISES = {
    "rebuild": Exercise("Rebuild a tile, with the 64-byte swizzle", check_narrow_product),
    "debug": Exercise("Mend the pipeline", check_add_squares),
    "transfer": Exercise("Two products, with no store between", check_tiny_mlp),
}
