"""The ways in which a quantized matrix is stored: its tensors on disk, and its size in memory."""

import math
from typing import NamedTuple

FLOATS = ("BF16", "F16", "F32")
GROUP_SIZES = (32, 64, 128)
FP8_BLOCK = 128

# By what follows the module's name: the dtypes that the tensor may have, and its shape.
Stored = dict[str, tuple[tuple[str, ...], tuple[int, ...]]]


class Int4Scheme(NamedTuple):
    group_size: int
    symmetric: bool
    layout: str = "compressed-tensors"  # Or "awq", "gptq" or "gptq_v2".

    def stored(self, outputs: int, inputs: int) -> Stored:
        words, groups, eighth = ("I32",), inputs // self.group_size, math.ceil(outputs / 8)
        if self.layout == "compressed-tensors":
            zeros: Stored = {"weight_zero_point": (words, (eighth, groups))}
            return {
                "weight_packed": (words, (outputs, inputs // 8)),
                "weight_scale": (FLOATS, (outputs, groups)),
                **({} if self.symmetric else zeros),
            }
        packed = (inputs, eighth) if self.layout == "awq" else (inputs // 8, outputs)
        return {
            "qweight": (words, packed),
            "scales": (FLOATS, (groups, outputs)),
            "qzeros": (words, (groups, eighth)),
        }

    def nbytes(self, outputs: int, inputs: int) -> int:
        per_group = self.group_size // 2 + (2 if self.symmetric else 3)
        return outputs * (inputs // self.group_size) * per_group


class Fp8Scheme(NamedTuple):
    strategy: str = "channel"  # What shares a scale. Or "tensor", or "block".
    scale_name: str = "weight_scale"

    def stored(self, outputs: int, inputs: int) -> Stored:
        blocks = (math.ceil(outputs / FP8_BLOCK), math.ceil(inputs / FP8_BLOCK))
        scales = {"tensor": (), "channel": (outputs, 1), "block": blocks}[self.strategy]
        return {"weight": (("F8_E4M3",), (outputs, inputs)), self.scale_name: (FLOATS, scales)}

    def nbytes(self, outputs: int, inputs: int) -> int:
        scales = math.ceil(inputs / FP8_BLOCK) if self.strategy == "block" else 1
        return outputs * (inputs + 4 * scales)


Scheme = Int4Scheme | Fp8Scheme
Schemes = dict[str, Scheme]  # By the name that the matrix has in a plain checkpoint.
