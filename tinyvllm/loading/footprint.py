"""How many bytes a model's weights take on the device."""

import math

from tinyvllm.device import bf16
from tinyvllm.loading.config import ModelConfig
from tinyvllm.loading.quantized import quantized_groups
from tinyvllm.loading.schemes import Schemes
from tinyvllm.loading.shapes import Shapes, tensor_groups


def group_bytes(config: ModelConfig, schemes: Schemes) -> dict[str, int]:
    kept = quantized_groups(config, schemes)
    return {
        group: sum(kept[group].nbytes(*shape) for shape in shapes.values())
        if group in kept
        else _as_bf16(shapes)
        for group, shapes in tensor_groups(config).items()
    }


def weight_bytes(config: ModelConfig, schemes: Schemes, tokens: int) -> int:
    """With quantized layers' scratch, for one matrix in bf16 and an FP8 input of `tokens` rows."""
    groups = tensor_groups(config)
    kept = [groups[group] for group in quantized_groups(config, schemes)]
    widest = max((shape[1] for shapes in kept for shape in shapes.values()), default=0)
    scratch = max(map(_as_bf16, kept), default=0) + tokens * widest
    return sum(group_bytes(config, schemes).values()) + scratch


def _as_bf16(shapes: Shapes) -> int:
    return int(bf16.itemsize * sum(map(math.prod, shapes.values())))
