"""Notebook 02: floating point and bf16."""

from collections.abc import Callable

import numpy as np

from tinyvllm.course.comparing import compare
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import HostArray, bf16


def check_decode(decode: Callable[[int], float]) -> None:
    for bits in (0x3F80, 0x4000, 0x40D0, 0xC0D0, 0x3DCD, 0x7F7F, 0x0080, 0x0000, 0x8041):
        wanted = float(np.uint16(bits).view(bf16))
        sign, exponent, mantissa = (-1) ** (bits >> 15), bits >> 7 & 0xFF, bits & 0x7F
        scale = sign * 2.0 ** (exponent - 127)
        mistakes = {
            "The sign bit has been ignored.": abs(wanted),
            "The stored exponent is 127 more than the real one.": wanted * 2.0**127,
            "The sign bit has got into your exponent. Mask it off with & 0xFF.": wanted * 2.0**256,
            "The leading 1 is not stored, so you must add it.": scale * mantissa / 128,
            "With an exponent of 0 there is no leading 1.": scale * (1 + mantissa / 128),
        }
        if exponent == 0:
            mistakes = {"With an exponent of 0 the power is -126, not -127.": wanted / 2} | mistakes
        case = f"bits {bits:#06x}"
        compare(decode(bits), wanted, case, relative=0, absolute=0, mistakes=mistakes)


def check_dot(dot: Callable[[HostArray, HostArray], float]) -> None:
    for count in (2048, 40):
        a, b = np.random.default_rng(count).uniform(0.5, 2, (2, count)).astype(bf16)
        narrow = bf16.type(0)
        for product in a * b:
            narrow += product
        mistakes = {
            "The running total is a bf16, and soon too coarse to notice what is added. Even "
            "a plain 0.0 becomes one when a bf16 is added to it; np.float32(0) does not.": narrow,
            "The total is fine now, but each product is rounded to bf16 before it is added.": (
                (a * b).astype(np.float64).sum()
            ),
        }
        exact = a.astype(np.float64) @ b.astype(np.float64)
        compare(float(dot(a, b)), exact, f"{count} numbers", relative=3e-6, mistakes=mistakes)


def check_round(round_mantissa: Callable[[HostArray, int], HostArray]) -> None:
    values = np.random.default_rng(0).uniform(-4, 4, 1000).astype(np.float32)
    for kept in (3, 7, 10):
        ties = (1 + (np.arange(8) + 0.5) / 2**kept).astype(np.float32)
        for case, x in [("random values", values), ("values halfway between two", ties)]:
            step = 2.0 ** (np.floor(np.log2(np.abs(x))) - kept)
            mistakes = {
                "Ties have all gone up. Half of them go down: to the even neighbour.": (
                    np.floor(x / step + 0.5) * step
                ),
                "Ties have all gone down. Half of them go up: to the even neighbour.": (
                    np.ceil(x / step - 0.5) * step
                ),
                "That cuts the bits off, which always moves towards zero.": (
                    np.trunc(x / step) * step
                ),
                "Those are the kept bits at the wrong end. Shift them back.": (
                    (np.float32(np.rint(x / step) * step).view(np.uint32) >> 23 - kept).view("f4")
                ),
                "That is the bit pattern as a number. Use view, and not astype.": (
                    np.float32(np.float32(np.rint(x / step) * step).view(np.uint32))
                ),
            }
            found, wanted = round_mantissa(x.copy(), kept), np.rint(x / step) * step
            compare(
                found, wanted, f"kept={kept} and {case}", relative=0, absolute=0, mistakes=mistakes
            )


EXERCISES = {
    "rebuild": Exercise("Decode a bf16", check_decode),
    "debug": Exercise("Mend the dot product", check_dot),
    "transfer": Exercise("Round to any width", check_round),
}
