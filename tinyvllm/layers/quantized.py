"""Chooses the Linear for a group of quantized matrices. Appendices promote those classes."""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from tinyvllm.layers.linear import Linear
from tinyvllm.loading.quantized import QuantizedCheckpoint, quantized_groups
from tinyvllm.loading.schemes import Int4Scheme
from tinyvllm.loading.shapes import tensor_groups

if TYPE_CHECKING:
    from tinyvllm.loading.weights import Tensors

_scratches: "WeakKeyDictionary[QuantizedCheckpoint, Any]" = WeakKeyDictionary()  # One for a model.


def quantized_linear(checkpoint: "Tensors", group: str) -> Linear | None:
    """None if the group is to be bf16, as all of a plain checkpoint's are."""
    if not isinstance(checkpoint, QuantizedCheckpoint):
        return None
    if not (scheme := quantized_groups(checkpoint.config, checkpoint.schemes).get(group)):
        return None
    from tinyvllm.kernels.gemm.unpacking import Scratch

    scratch = _scratches.setdefault(checkpoint, Scratch())
    if checkpoint.at_load:
        from tinyvllm.layers.fp8_linear import Fp8Linear
        from tinyvllm.loading.weights import Weights

        return Fp8Linear.from_bf16(Weights(checkpoint).load(group), scratch)
    parts: list[Any] = list(map(checkpoint.matrix, tensor_groups(checkpoint.config)[group]))
    if isinstance(scheme, Int4Scheme):
        from tinyvllm.layers.int4_linear import Int4Linear

        return Int4Linear(parts, scratch)
    from tinyvllm.layers.fp8_linear import Fp8Linear

    return Fp8Linear.from_parts(parts, scratch)
