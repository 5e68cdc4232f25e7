"""A checkpoint in which some matrices are quantized. What a lesson promotes is imported late."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tinyvllm.device import HostArray
from tinyvllm.loading.config import ModelConfig
from tinyvllm.loading.schemes import Fp8Scheme, Scheme, Schemes
from tinyvllm.loading.shapes import tensor_groups, tensor_shapes

if TYPE_CHECKING:
    from tinyvllm.loading.fp8 import Fp8Matrix
    from tinyvllm.loading.int4 import Int4Matrix


@dataclass(eq=False)
class QuantizedCheckpoint:
    config: ModelConfig
    schemes: Schemes
    read: Callable[[str], HostArray]  # A tensor as it is stored.
    at_load: bool = False  # If so they are stored plain, and the device is to quantize them.

    def __getitem__(self, name: str) -> HostArray:
        """As from a plain checkpoint, so a quantized matrix comes dequantized."""
        if name in self.schemes and not self.at_load:
            return self.matrix(name).dequantize()
        return self.read(name)

    def matrix(self, name: str) -> "Int4Matrix | Fp8Matrix":
        scheme, module = self.schemes[name], name.removesuffix(".weight")
        suffixes = scheme.stored(*tensor_shapes(self.config)[name])
        stored = [self.read(f"{module}.{suffix}") for suffix in suffixes]
        if isinstance(scheme, Fp8Scheme):
            from tinyvllm.loading.fp8 import from_stored

            return from_stored(*stored)
        from tinyvllm.loading import int4_formats

        if scheme.layout == "compressed-tensors":
            return int4_formats.from_compressed_tensors(*stored)
        if scheme.layout == "awq":
            matrix = int4_formats.from_awq(*stored)
        else:
            qweight, scales, qzeros = stored
            matrix = int4_formats.from_gptq(qweight, scales, qzeros, scheme.layout == "gptq_v2")
        return matrix._replace(zeros=None) if scheme.symmetric else matrix


def quantized_groups(config: ModelConfig, schemes: Schemes) -> dict[str, Scheme]:
    """The groups that stay quantized on the device. Any other is widened to bf16.

    One kernel multiplies by all of a group's matrices, so they must be alike.
    """
    kept = {}
    for group, shapes in tensor_groups(config).items():
        first, *others = (schemes.get(name) for name in shapes)
        is_whole = all(shape[0] % 8 == 0 for shape in shapes.values())
        if first and is_whole and group != "embedding" and all(x == first for x in others):
            kept[group] = first
    return kept
