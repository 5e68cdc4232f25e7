# Promoted from notebooks/Gb_flash_attention_3.ipynb.
"""The attention backend for sm_90. All but its prefill kernel is the tensor-core backend's."""

from tinyvllm.attention.backend import StepLayout
from tinyvllm.attention.tensor_core import TensorCoreBackend
from tinyvllm.device import Array
from tinyvllm.kernels.attention.hopper_attention import hopper_attention
from tinyvllm.kernels.attention.tensor_attention import tensor_attention
from tinyvllm.kernels.ops import Op


class HopperBackend:
    def __init__(self, inner: TensorCoreBackend) -> None:
        self.inner, self.cache = inner, inner.cache

    def plan(self, layout: StepLayout) -> None:
        self.inner.plan(layout)

    def write_kv(self, layer: int, qkv: Array) -> list[Op]:
        return self.inner.write_kv(layer, qkv)

    def attend(self, layer: int, out: Array, qkv: Array) -> list[Op]:
        return [
            Op(hopper_attention, *op.arguments) if op.launcher is tensor_attention else op
            for op in self.inner.attend(layer, out, qkv)
        ]

    def reset(self) -> None:
        self.inner.reset()
