"""Appendix D: 4-bit matrices, and the formats in which they are published."""

from collections.abc import Callable, Iterable

import numpy as np

from tinyvllm.course.grading.comparing import case, compare, require, same
from tinyvllm.device import HostArray, bf16
from tinyvllm.loading import int4_formats as formats
from tinyvllm.loading.int4 import Int4Matrix, pack, quantize_int4, unpack

AWQ = (0, 2, 4, 6, 1, 3, 5, 7)


def words_of(codes: HostArray, order: Iterable[int] = range(8)) -> HostArray:
    """Along the rows, nibble by nibble, with nothing of the lesson's. Short rows are padded."""
    padded = np.pad(codes.astype(np.uint32), [(0, 0), (0, -codes.shape[1] % 8)])
    nibbles = [padded[:, column::8] << 4 * nibble for nibble, column in enumerate(order)]
    return np.ascontiguousarray(np.bitwise_or.reduce(nibbles)).view(np.int32)


def check_int4() -> None:
    _check_matrix()
    for size in (32, 128):
        for symmetric in (True, False):
            with case(f"groups of {size}, and symmetric={symmetric}"):
                _check_rounding(size, symmetric)
    for outputs in (136, 13):
        _check_formats(outputs)


def _random(outputs: int, inputs: int = 96, groups: int = 3) -> tuple[HostArray, ...]:
    random = np.random.default_rng(outputs)
    codes = random.integers(0, 16, (outputs, inputs), np.uint8)
    scales = random.uniform(0.5, 2, (outputs, groups)).astype(bf16)
    return codes, scales, random.integers(0, 16, (outputs, groups), np.uint8)


def _check_matrix() -> None:
    codes, scales, zeros = _random(5)
    words = words_of(codes).view(np.uint32)
    swapped = {
        "The first code goes in the lowest nibble.": words_of(codes, (1, 0, 3, 2, 5, 4, 7, 6))
    }
    swapped = {advice: each.view(np.uint32) for advice, each in swapped.items()}
    compare(pack(codes), words, "codes to pack", relative=0, mistakes=swapped)
    compare(unpack(np.asfortranarray(words)), codes, "words to unpack", relative=0)
    steps = scales.astype(np.float32).repeat(32, axis=1)
    for own, points in [(zeros, zeros.repeat(32, axis=1)), (None, np.full_like(codes, 8))]:
        matrix = Int4Matrix(words, scales, own)
        same((matrix.shape, matrix.group_size), ((5, 96), 32), "the shape and the group size")
        mistakes = {
            "The zero point has not been subtracted.": codes * steps,
            "Unsigned codes have wrapped round below the zero point.": (codes - points) * steps,
        }
        wanted = (codes.astype(np.float32) - points) * steps
        compare(matrix.dequantize(), wanted, "a matrix to dequantize", mistakes=mistakes)


def _check_rounding(size: int, symmetric: bool) -> None:
    random = np.random.default_rng(size)
    weight = random.standard_normal((24, 256)) * 10.0 ** random.uniform(-5, 2, (24, 1))
    weight[1], weight[2], weight[3, :size] = 3 + abs(weight[1]), -3 - abs(weight[2]), 0
    weight = weight.astype(bf16)
    with np.errstate(all="ignore"):
        matrix = quantize_int4(weight, size, symmetric)
    dtypes = [each if each is None else str(each.dtype) for each in matrix]
    same(dtypes, ["uint32", "bfloat16", None if symmetric else "uint8"], "the list of dtypes")
    groups, steps = weight.astype(np.float64).reshape(24, -1, size), matrix.scales.astype(float)
    low, high = groups.min(-1), groups.max(-1)
    span = 2 * abs(groups).max(-1) if symmetric else high.clip(0) - low.clip(None, 0)
    require((steps > 0).all(), "A scale is not positive. A group of zeros needs one too.")
    used = span > 0
    mistakes = {
        "Sixteen levels have 15 gaps between them.": span[used] / 16,
        "The span must include zero.": (high - low)[used] / 15,
    }
    compare(steps[used], span[used] / 15, "the scales", absolute=0, mistakes=mistakes)
    zeros = np.full(steps.shape, 8) if matrix.zeros is None else matrix.zeros
    if not symmetric:
        compare(zeros, np.rint(-low.clip(None, 0) / steps), "the zero points", relative=0)
    levels = (np.arange(16.0) - zeros[..., None]) * steps[..., None]
    nearest = abs(groups[..., None] - levels[:, :, None]).min(-1)
    excess = abs(matrix.dequantize().reshape(groups.shape) - groups) - nearest
    worst = float((excess / steps[..., None]).max())
    require(worst < 1e-4, f"A weight is {worst:.3g} scales further off than its nearest level.")


def _check_formats(outputs: int) -> None:
    codes, scales, zeros = _random(outputs)
    halves = scales.T.astype(np.float16)
    packed, along_n = words_of(codes), words_of(zeros.T)
    less_one = (along_n.view(np.uint32) - np.uint32(0x11111111)).view(np.int32)
    read: dict[str, Callable[[], Int4Matrix]] = {
        "compressed-tensors": lambda: formats.from_compressed_tensors(packed, halves.T, along_n.T),
        "GPTQ's second version": lambda: formats.from_gptq(packed.T, halves, along_n, True),
        "GPTQ's first version": lambda: formats.from_gptq(packed.T, halves, less_one, False),
        "AWQ": lambda: formats.from_awq(words_of(codes.T, AWQ), halves, words_of(zeros.T, AWQ)),
    }
    for name, reader in read.items():
        with case(f"{name}, with {outputs} outputs, 96 inputs and groups of 32"):
            matrix = reader()
            dtypes = [str(np.asarray(each).dtype) for each in matrix]
            same(dtypes, ["uint32", "bfloat16", "uint8"], "the list of dtypes")
            stale = {
                "The first version stores each zero point less 1.": unpack(less_one).T[:outputs]
            }
            compare(matrix.zeros, zeros, "the zero points", relative=0, mistakes=stale)
            compare(unpack(matrix.words), codes, "the codes", relative=0)
            compare(matrix.scales, scales, "the scales", relative=0)
    same(formats.from_compressed_tensors(packed, scales).zeros, None, "a symmetric matrix's zeros")
    if outputs % 8:
        return
    wanted = {
        "weight_packed": packed,
        "weight_scale": scales,
        "weight_shape": np.array(codes.shape),
    }
    for own, extra in [(None, {}), (zeros, {"weight_zero_point": along_n.T})]:
        stored = formats.to_compressed_tensors(Int4Matrix(packed.view(np.uint32), scales, own))
        same(sorted(stored), sorted(wanted | extra), "the list of tensors to write")
        for name, tensor in (wanted | extra).items():
            compare(stored[name], tensor, f"{name} to write", relative=0)
            require(stored[name].flags.c_contiguous, f"{name} must be row-major to be written.")
