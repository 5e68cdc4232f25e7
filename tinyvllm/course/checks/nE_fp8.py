"""Appendix E: FP8."""

import math
import tracemalloc
from collections.abc import Callable

import numpy as np
from ml_dtypes import float8_e4m3fn as e4m3

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import compare, require, same
from tinyvllm.device import HostArray


def check_decode(decode: Callable[[int], float]) -> None:
    for byte in [0x4D, 0xCD, 0x05, 0x7A, *range(256)]:  # The first make each mistake show.
        wanted, found = float(np.uint8(byte).view(e4m3)), decode(byte)
        sign, exponent, mantissa = (-1) ** (byte >> 7), byte >> 3 & 15, byte & 7
        if math.isnan(wanted):
            require(found != found, f"The byte {byte:#04x} is NaN, and the result is {found}.")
            continue
        if exponent == 15:
            is_finite = found is None or math.isfinite(found)
            require(is_finite, f"The byte {byte:#04x} is {wanted:g}. The top exponent has numbers.")
        mistakes = {"The sign bit has been ignored.": abs(wanted)}
        if exponent:
            mistakes["The stored exponent is 7 more than the real one."] = wanted * 2**7
        else:
            mistakes["With an exponent of 0 the power is -6, not -7."] = wanted / 2
            mistakes["A subnormal has no leading 1."] = sign * (1 + mantissa / 8) * 2.0**-7
        compare(found, wanted, f"the byte {byte:#04x}", relative=0, absolute=0, mistakes=mistakes)
    names = {*getattr(getattr(decode, "__code__", None), "co_names", ())}
    require(
        not names & {"e4m3", "float8_e4m3fn", "view", "frombuffer"},
        "The numbers are right. Now work them out from the bits, with no FP8 type.",
    )


def check_block_product(block_product: Callable[..., HostArray]) -> None:
    for outputs, inputs in [(5, 128), (300, 384), (130, 200), (7, 513), (3, 40)]:
        random = np.random.default_rng(inputs)
        values = random.standard_normal((outputs, inputs)).astype(e4m3)
        blocks = math.ceil(outputs / 128), math.ceil(inputs / 128)
        scales = random.uniform(0.5, 2, blocks).astype(np.float32)
        x = random.standard_normal(inputs).astype(np.float32)
        n, k = np.indices(values.shape) // 128
        products = values.astype(float) * x
        later = np.cumprod(scales[:, ::-1], axis=1)[:, ::-1]
        right = products * scales[n, k]
        mistakes = {
            "Each sum has met the scales of all later blocks too.": (products * later[n, k]).sum(1),
            "The last block is not full, and was left out.": right[:, : inputs // 128 * 128].sum(1),
        }
        found, case = block_product(values, scales, x), f"{outputs} outputs and {inputs} inputs"
        compare(found, right.sum(1), case, relative=1e-4, absolute=1e-3, mistakes=mistakes)
    wide = np.ones((128, 4096), e4m3), np.ones((1, 32), np.float32), np.ones(4096, np.float32)
    tracemalloc.start()
    try:
        block_product(*wide)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    require(peak < 2**20, "The numbers are right, but the whole matrix is widened. Go by blocks.")


def check_exponents(quantize: Callable[[HostArray], tuple[HostArray, HostArray]]) -> None:
    random = np.random.default_rng(0)
    runs = random.standard_normal((6, 3, 32)) * 10.0 ** random.uniform(-6, 6, (6, 3, 1))
    runs[0] = np.linspace(0, [448, 449, -112], 32).T  # On a boundary, and just past one.
    runs = runs.astype(np.float32)
    result = quantize(runs.reshape(6, 96).copy())
    require(isinstance(result, tuple) and len(result) == 2, "Return the values and the exponents.")
    values, exponents = result
    exact = np.log2(abs(runs).max(axis=2).astype(float) / 448)
    mistakes = {
        "Rounded down, a scale lets the largest weight pass 448.": np.floor(exact),
        "The nearest power may be too small. Always round up.": np.rint(exact),
        "A run whose largest is exactly 448 fits as it is.": np.floor(exact) + 1,
    }
    compare(exponents, np.ceil(exact), "the exponents", relative=0, mistakes=mistakes)
    same(str(values.dtype), "float8_e4m3fn", "the dtype of the values")
    wanted = (runs / 2.0 ** np.ceil(exact)[..., None]).astype(np.float32).astype(e4m3)
    compare(values.astype(float), wanted.reshape(6, 96).astype(float), "the values", relative=0)
    with np.errstate(all="ignore"):
        values, exponents = quantize(np.zeros((2, 32), np.float32))
    is_sound = np.isin(exponents, range(-127, 128)).all() and not values.astype(float).any()
    require(is_sound, "A run of zeros must stay zero, with an exponent from -127 to 127.")


EXERCISES = {
    "rebuild": Exercise("Decode an E4M3", check_decode),
    "debug": Exercise("Mend the block product", check_block_product),
    "transfer": Exercise("Scales that are powers of two", check_exponents),
}
