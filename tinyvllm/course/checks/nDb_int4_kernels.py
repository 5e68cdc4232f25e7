"""Notebook Db: kernels for 4-bit weights."""

import re

import numpy as np

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import compare, poisoned, random_bf16, require
from tinyvllm.device import HostArray, Kernel, bf16, to_device, to_host
from tinyvllm.device.declarations import blank_comments


def _words(codes: HostArray, shifts: HostArray) -> HostArray:
    """Each run of codes in one word, at these bits."""
    return np.asarray((codes.reshape(len(codes), -1, len(shifts)) << shifts).sum(-1), np.uint32)


def check_two_bits(two_bits: Kernel) -> None:
    codes, places = np.random.default_rng(0).integers(4, size=(5, 16)), np.arange(16)
    words = _words(codes, places // 2 * 2 + places % 2 * 16)
    two_bits[1, 5](out := poisoned((5, 8), np.uint32), to_device(words))
    mistakes = {
        "The magic number's 128 is still there.": codes + 126.0,
        "128 has been taken off, but not the zero point.": codes,
        "The constant is needed in both halves of the register.": codes - 2 + places % 2 * 130.0,
        "Nothing has been taken off.": codes + 128.0,
        "The constant must be negative: set its top bit.": (codes + 258.0).astype(bf16),
    }
    compare(to_host(out).view(bf16), codes - 2, relative=0, mistakes=mistakes)
    code = blank_comments(next(iter(two_bits.module.source.files.values())))
    require(
        "fma_pairs" in code and not re.search(r"\b(float|double|bf16|pack)\b", code),
        "The numbers are right. Now do it with a magic number and fma_pairs, and no conversion.",
    )


def check_packed_gemv(packed_gemv: Kernel) -> None:
    random, (x, on_x) = np.random.default_rng(0), random_bf16(96)
    codes, zeros = random.integers(16, size=(5, 96)), random.integers(16, size=(5, 3))
    scales, out = 2.0 ** random.integers(-4, 2, (5, 3)), poisoned(5, np.float32)
    arrays = _words(codes, 4 * np.arange(8)), scales.astype(bf16), zeros.astype(np.uint8)
    packed_gemv[1, 5](out, on_x, *map(to_device, arrays), 12)

    def product(groups: HostArray, wraps: bool = False) -> HostArray:
        levels = codes - zeros[:, groups]
        return np.asarray((levels % 2**32 if wraps else levels) * scales[:, groups] @ x)

    right, first = np.arange(96) // 32, np.zeros(96, int)
    mistakes = {
        "Every word has been given its row's first group.": product(first),
        "Where the code is below the zero point, the difference wraps round.": product(right, True),
        "Those are billions. What is 3 - 8, in unsigned arithmetic?": product(first, True),
    }
    compare(out, product(right), relative=1e-3, absolute=1e-3, mistakes=mistakes)


def check_codebook(unpack_rows: Kernel) -> None:
    random, out = np.random.default_rng(0), poisoned((11, 64))
    codes, scales = random.integers(16, size=(11, 64)), random.uniform(0.5, 4, (11, 1)).astype("f4")
    levels, words = np.sort(random.standard_normal(16, "f4")), _words(codes, 4 * np.arange(8))
    fields = tuple(map(to_device, (words, scales, levels)))
    unpack_rows[11, 8](fields, out)

    def in_order(*order: int) -> HostArray:
        return np.asarray(levels[codes.reshape(11, -1, 8)[..., order].reshape(11, -1)] * scales)

    mistakes = {
        "The scale has not been applied.": levels[codes],
        "The first of a pair is in the lower bits.": in_order(1, 0, 3, 2, 5, 4, 7, 6),
        "These words are not repacked: neighbours are 4 bits apart.": in_order(
            0, 4, 1, 5, 2, 6, 3, 7
        ),
    }
    compare(out, levels[codes] * scales, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild the unpacking, for 2-bit codes", check_two_bits),
    "debug": Exercise("Mend the GEMV", check_packed_gemv),
    "transfer": Exercise("A format with a codebook", check_codebook),
}
