"""A GEMM for a few tokens, with any weight format and any epilogue."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from tinyvllm.device import Array, bf16, expect
from tinyvllm.kernels.common.rows import chunks_in
from tinyvllm.kernels.gemm.linear import linear
from tinyvllm.kernels.loader import load

BF16_TOKENS = 16


@dataclass(frozen=True)
class Matrix:
    """Weights in some format, which the struct `{format}Weights` reads."""

    format: str
    shape: tuple[int, int]
    arrays: tuple[Array | None, ...]  # That struct's fields.
    bits: int
    max_tokens: int  # With more, `unfused` is quicker than these kernels.
    unfused: Callable[..., None]  # It is called as `linear` is.
    defines: dict[str, int] = field(default_factory=dict)

    @property
    def header(self) -> str:
        return f"{self.format.lower()}_weights.cuh"


def as_matrix(weight: Array | Matrix) -> Matrix:
    if isinstance(weight, Matrix):
        return weight
    outputs, inputs = expect("weight", weight, bf16, (None, None))
    return Matrix("Bf16", (outputs, inputs), (weight,), 16, BF16_TOKENS, linear, {"LOADS": 2})


def block_shape(matrix: Matrix, tokens: int) -> dict[str, int]:
    token_tiles = min(4, math.ceil(tokens / 8))
    tiles = 1 if token_tiles == 1 else 2
    return {
        "TILES": tiles,
        "TOKEN_TILES": token_tiles,
        "WARPS": 8,
        "DEPTH": 4 // tiles,
        "MIN_BLOCKS": 1,
    }


def skinny_gemm(
    epilogue: str,
    fields: tuple[Array | int, ...],
    x: Array,
    weight: Array | Matrix,
    outputs: int,
    norm: Array | None = None,
    eps: float = 0.0,
    **sizes: int,
) -> None:
    matrix, (tokens, width) = as_matrix(weight), expect("x", x, bf16, (None, None))
    if matrix.shape != (outputs, 8 * chunks_in(width)):
        raise ValueError(f"The weight must have shape {(outputs, width)}, not {matrix.shape}")
    if norm is not None:
        expect("norm", norm, bf16, (width,))
    shape, pairs = block_shape(matrix, tokens), math.ceil(outputs / 2)
    headers = matrix.header, "qkv_epilogue.cuh" if sizes else "epilogues.cuh"
    kernels = load("skinny_gemm.cu", *headers, WIDTH=width, **(matrix.defines | shape), **sizes)
    kernel = kernels[f"skinny_gemm<{matrix.format}Weights, {epilogue}>"]
    blocks = math.ceil(tokens / 8 / shape["TOKEN_TILES"]), math.ceil(pairs / 8 / shape["TILES"])
    kernel.pdl[blocks, 32 * shape["WARPS"]](matrix.arrays, fields, x, norm, eps, tokens, pairs)
