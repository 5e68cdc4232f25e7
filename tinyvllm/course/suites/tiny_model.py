"""Checkpoints of tiny random models, so that a check can run a whole forward pass at once."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from tinyvllm.device import bf16
from tinyvllm.device.cache import cached

# No two sizes are equal, so that using one for another shows.
CONFIG: dict[str, Any] = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 211,
    "num_hidden_layers": 3,
    "hidden_size": 136,
    "intermediate_size": 200,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000.0,
    "tie_word_embeddings": False,
    "eos_token_id": None,
}


def tiny_model(more: Mapping[str, tuple[int, ...]] | None = None, **changes: Any) -> Path:
    """A folder with `CONFIG` and these changes to it. Each layer has the `more` tensors too."""
    config = CONFIG | changes
    shapes = _shapes(config, more or {})

    def write(folder: Path) -> None:
        random, tensors = np.random.RandomState(0), {}
        for name, shape in shapes.items():
            noise = random.standard_normal(shape)
            values = 1 + 0.2 * noise if len(shape) == 1 else noise / np.sqrt(shape[1])
            tensors[name] = values.astype(np.float32).astype(bf16)
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(config))

    return cached(["tiny model", json.dumps([config, shapes])], write)


def _shapes(config: dict[str, Any], more: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    layer = {
        "input_layernorm.weight": (hidden,),
        "self_attn.q_proj.weight": (queries, hidden),
        "self_attn.k_proj.weight": (keys, hidden),
        "self_attn.v_proj.weight": (keys, hidden),
        "self_attn.o_proj.weight": (hidden, queries),
        "post_attention_layernorm.weight": (hidden,),
        "mlp.gate_proj.weight": (inner, hidden),
        "mlp.up_proj.weight": (inner, hidden),
        "mlp.down_proj.weight": (hidden, inner),
        **more,
    }
    table = (config["vocab_size"], hidden)
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (hidden,)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return shapes if config["tie_word_embeddings"] else shapes | {"lm_head.weight": table}
