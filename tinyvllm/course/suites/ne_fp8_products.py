"""Notebook Eb: the kernels for FP8 weights and activations."""

from functools import partial
from unittest import mock

import numpy as np

from tinyvllm.course.grading.comparing import case, compare, poisoned, random_bf16, refuses, require
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.n25_skinny import judge_product
from tinyvllm.course.suites.nd_int4_kernels import judge_scratch, judge_unpacking, uneven_weights
from tinyvllm.course.suites.ordering import marking, run_watching_waits
from tinyvllm.course.suites.probes import probe
from tinyvllm.device import HostArray, bf16, current, empty, hold_launches, to_device, to_host
from tinyvllm.kernels.gemm.quantize_rows import quantize_rows
from tinyvllm.kernels.gemm.skinny import Matrix
from tinyvllm.kernels.gemm.unpacking import Scratch
from tinyvllm.kernels.ops import launch
from tinyvllm.layers.fp8_linear import Fp8Linear
from tinyvllm.loading.fp8 import BLOCK, Fp8Matrix, e4m3, quantize_fp8

_CONVERSIONS = """
#include "fp8.cuh"
__global__ void widen(bf16* out, const uint32_t* words) {
    ((uint32_t*)out)[threadIdx.x] = widen_fp8(words[threadIdx.x / 2], threadIdx.x % 2);
}
__global__ void narrow(uint16_t* out, const float* x) {
    out[threadIdx.x] = narrow_fp8(x[2 * threadIdx.x], x[2 * threadIdx.x + 1]);
}
"""


def fp8_weights(in_blocks: bool, rows: int, width: int) -> tuple[HostArray, Matrix]:
    cuts = list(range(BLOCK, width, BLOCK)) if in_blocks else []
    blocks = [quantize_fp8(x) for x in np.split(uneven_weights(rows, width), cuts, axis=1)]
    values, scales = map(np.hstack, zip(*blocks, strict=True))
    scales = scales.astype(bf16).astype(np.float32)  # As the kernels round them.
    parts = [Fp8Matrix(values[x], scales[x]) for x in (slice(1), slice(1, None))]
    exact = Fp8Matrix(values, scales).dequantize().astype(bf16).astype(np.float64)
    return exact, Fp8Linear.from_parts(parts, Scratch()).matrix


@on_each_device
def check_fp8_products() -> None:
    _check_conversions()
    for in_blocks, width in [(False, 80), (True, 320)]:
        with case(f"a scale for each {'block' if in_blocks else 'row'}, in rows of {width}"):
            judge_unpacking(make := partial(fp8_weights, in_blocks), 48, width)
            judge_product(make, tokens=3, outputs=48, width=width)
    judge_scratch(lambda w, scratch: Fp8Linear.from_bf16(to_device(w, bf16), scratch))
    with marking():
        for rows, width in [(3, 80), (2, 4104)]:
            _check_quantize_rows(rows, width)
    if current().has_fp8_gemm:
        _check_w8a8()
    with refuses("a row of 24 weights, which is no whole number of 16-byte loads"):
        Fp8Linear.from_bf16(empty((16, 24)), Scratch())


def _check_conversions() -> None:
    kernels, codes = probe(_CONVERSIONS), np.arange(256, dtype=np.uint8)
    codes[codes % 128 == 127] = 0  # The two NaNs.
    values = codes.view(e4m3).astype(np.float32)
    kernels.widen[1, 128](out := poisoned(256), to_device(codes.view(np.uint32)))
    compare(out, values, "widen_fp8, on every E4M3 number", relative=0, absolute=0)

    ties = (values[:126] + values[1:127]) / 2
    x = np.concatenate([values, ties, -ties, ties * 1.001, ties * 0.999, [449, 1e9, -np.inf, 1e-9]])
    kernels.narrow[1, len(x) // 2](out := poisoned(len(x) // 2, np.uint16), to_device(x, "f4"))
    found, wanted = to_host(out).view(e4m3).astype(float), x.clip(-448, 448).astype(e4m3)
    compare(found, wanted, "narrow_fp8, on ties, near them and past 448", relative=0, absolute=0)


def _check_quantize_rows(rows: int, width: int) -> None:
    x = random_bf16(rows, width)[0] * np.arange(rows)[:, None] ** 2  # The first row is zeros.
    x[-1, -1] = -64
    values, scales = poisoned((rows, width), np.uint8), poisoned((rows, 1), np.float32)
    with case(f"quantize_rows, with {rows} rows of {width:,}"):
        run_watching_waits(partial(quantize_rows, values, scales, to_device(x, bf16)))
        wanted = np.abs(x).max(axis=1, keepdims=True) / 448
        compare(scales, wanted, "the scales", relative=1e-6, absolute=1e-12)
        require(
            not (to_host(values)[0] % 128).any(),
            "A row of zeros must not be divided by a scale of 0.",
        )
        found = Fp8Matrix(to_host(values).view(e4m3), to_host(scales)).dequantize()
        compare(found, x, "values times scales", relative=2**-4, absolute=64 / 448 * 2**-10)


def _check_w8a8() -> None:
    """The scratch has room for 30 tokens at a time."""
    weights, (x, on_x) = quantize_fp8(uneven_weights(16, 80)), random_bf16(70, 80)
    ops = Fp8Linear.from_parts([weights], Scratch()).ops(out := poisoned((70, 16)), on_x)
    launch(ops)
    quantize_rows(values := empty(x.shape, np.uint8), scales := empty((70, 1), np.float32), on_x)
    rounded = Fp8Matrix(to_host(values).view(e4m3), to_host(scales)).dequantize()
    # Hopper's FP8 tensor cores keep only about 14 bits of a sum.
    compare(out, rounded @ weights.dequantize().T, "70 tokens in W8A8", absolute=2e-3)
    names = {kernel.name for kernel, _ in hold_launches(partial(launch, ops)) if kernel}
    require(names == {"quantize_rows"}, "With FP8 GEMMs, many tokens need no dequantized weights.")
    with mock.patch.object(type(current()), "has_fp8_gemm", False):
        launch(Fp8Linear.from_parts([weights], Scratch()).ops(out, on_x))
    compare(out, x @ weights.dequantize().T, "a card with no FP8 GEMM", absolute=0.02)
