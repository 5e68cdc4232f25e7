"""What config.json says of a mixture of experts, and which tensors follow from that."""

from dataclasses import dataclass
from typing import Any

from tinyvllm.loading.files import ModelError

FAMILY = "qwen3_moe"
MAX_EXPERTS = 1024  # Routing gives each a thread of one thread block.
MAX_WIDTH = 16384  # A thread block holds two rows of an expert's matrix in registers.
NOT_QUANTIZED = (
    "tinyvllm runs a mixture of experts only with plain weights, and not in FP8 or 4 bits. Use the "
    "bf16 model, without the option `quantization`. Its KV cache may still be FP8"
)

Groups = dict[str, dict[str, tuple[int, ...]]]


@dataclass(frozen=True)
class Experts:
    count: int  # In each sparse layer.
    top_k: int  # How many of them a token goes through.
    width: int  # An expert's `intermediate_size`.
    renormalize: bool  # Whether a token's routing weights are scaled to add up to 1.
    layers: tuple[int, ...]  # The sparse ones. The others have a dense MLP.

    @property
    def max_tokens(self) -> int:
        """The workspace has room for this many. A longer pass goes through it in slices."""
        return min(8192, 65536 // self.top_k)


def read_experts(settings: dict[str, Any]) -> Experts | None:
    if settings["model_type"] != FAMILY:
        return None
    # Transformers 4 writes the first of these names, and 5 the second.
    names = [key for key in ("num_experts", "num_local_experts") if key in settings]
    counts = [_positive(settings, key, MAX_EXPERTS) for key in names or ["num_experts"]]
    if counts[0] != counts[-1]:
        raise ModelError(f"num_experts is {counts[0]}, but num_local_experts is {counts[1]}")
    top_k = _positive(settings, "num_experts_per_tok", counts[0])
    if (width := _positive(settings, "moe_intermediate_size", MAX_WIDTH)) % 8:
        raise ModelError(f"moe_intermediate_size is {width}, and the kernels need a multiple of 8")
    if not isinstance(renormalize := settings.get("norm_topk_prob", False), bool):
        raise ModelError(f"norm_topk_prob must be true or false, not {renormalize!r}")
    return Experts(counts[0], top_k, width, renormalize, _sparse_layers(settings))


def _sparse_layers(settings: dict[str, Any]) -> tuple[int, ...]:
    step = _positive({"decoder_sparse_step": 1} | settings, "decoder_sparse_step")
    dense = settings.get("mlp_only_layers", [])
    if not isinstance(dense, list) or any(type(each) is not int for each in dense):
        raise ModelError(f"mlp_only_layers must be a list of layers' numbers, not {dense!r}")
    layers = settings["num_hidden_layers"]
    return tuple(n for n in range(step - 1, layers, step) if n not in dense)


def _positive(settings: dict[str, Any], key: str, most: int | None = None) -> int:
    if type(value := settings.get(key)) is not int or value < 1:
        raise ModelError(f"{key} must be a positive integer, not {value!r}")
    if most and value > most:
        raise ModelError(f"{key} is {value:,}, and can be at most {most:,}")
    return value


def with_experts(dense: Groups, experts: Experts | None, hidden: int) -> Groups:
    """A dense model's groups, with a router and experts in place of each sparse layer's MLP.

    A group holds the matrices of all of a layer's experts, so that one array can.
    """
    groups: Groups = {}
    for group, shapes in dense.items():
        layer, _, step = group.partition(".")
        if not experts or step not in ("gate_up", "down") or int(layer) not in experts.layers:
            groups[group] = shapes
            continue
        mlp = f"model.layers.{layer}.mlp"
        parts, shape = ["down"], (hidden, experts.width)
        if step == "gate_up":
            groups[f"{layer}.router"] = {f"{mlp}.gate.weight": (experts.count, hidden)}
            parts, shape = ["gate", "up"], (experts.width, hidden)
        names = (f"{mlp}.experts.{n}.{x}_proj.weight" for n in range(experts.count) for x in parts)
        groups[f"{layer}.experts_{step}"] = dict.fromkeys(names, shape)
    return groups
