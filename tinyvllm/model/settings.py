"""Reads config.json in its various spellings, and refuses a model that would be run wrongly."""

from pathlib import Path
from typing import Any

from tinyvllm.model.hub import ModelError, read_json

_SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
)
_DEFAULTS = {"rms_norm_eps": 1e-6, "max_position_embeddings": 2048, "tie_word_embeddings": False}
_ONLY = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "quantization_config": None,
}
_LLAMA3 = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")


def read_settings(folder: Path) -> dict[str, Any]:
    """config.json with Transformers' defaults filled in.

    `rope_scaling` is None or Llama 3's four numbers. `eos_token_id` is a list, and includes the
    ids of generation_config.json.
    """
    file = folder / "config.json"
    given = {key: value for key, value in read_json(file).items() if value is not None}
    settings: dict[str, Any] = _DEFAULTS | given
    try:
        _check_architecture(settings)
        _fill_sizes(settings)
        _fill_rope(settings)
    except ModelError as error:
        raise ModelError(f"{file}: {error}") from None
    generation = read_json(folder / "generation_config.json", optional=True)
    ids = _as_list(settings.get("eos_token_id")) + _as_list(generation.get("eos_token_id"))
    return settings | {"eos_token_id": list(dict.fromkeys(ids))}


def _check_architecture(settings: dict[str, Any]) -> None:
    if (kind := settings.get("model_type")) != "llama":
        raise ModelError(f"model_type is {kind!r}, and tinyvllm runs only 'llama'")
    for key, supported in _ONLY.items():
        if settings.get(key, supported) != supported:
            raise ModelError(f"tinyvllm cannot run a model with {key} = {settings[key]!r}")


def _fill_sizes(settings: dict[str, Any]) -> None:
    for key in _SIZES:
        if not isinstance(settings.get(key), int) or settings[key] < 1:
            raise ModelError(f"{key} must be a positive integer, not {settings.get(key)!r}")
    heads = settings["num_attention_heads"]
    kv_heads = settings.setdefault("num_key_value_heads", heads)
    head_dim = settings.setdefault("head_dim", settings["hidden_size"] // heads)
    if head_dim not in (64, 128):
        raise ModelError(f"the head size is {head_dim}, and tinyvllm's kernels need 64 or 128")
    if kv_heads < 1 or heads % kv_heads:
        raise ModelError(f"{heads} query heads cannot share {kv_heads} KV heads evenly")
    for key in ("hidden_size", "intermediate_size"):
        if settings[key] % 8:
            raise ModelError(f"{key} is {settings[key]}, and the kernels need a multiple of 8")


def _fill_rope(settings: dict[str, Any]) -> None:
    # Transformers 4 writes rope_theta and rope_scaling; 5 puts both under rope_parameters.
    rope = settings.get("rope_scaling", {}) | settings.get("rope_parameters", {})
    settings["rope_theta"] = rope.get("rope_theta", settings.get("rope_theta", 10000.0))
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind not in ("default", "llama3"):
        raise ModelError(f"the RoPE type is {kind!r}, and tinyvllm knows 'default' and 'llama3'")
    if kind == "llama3" and (missing := [key for key in _LLAMA3 if key not in rope]):
        raise ModelError(f"Llama 3's RoPE scaling needs {', '.join(missing)}")
    settings["rope_scaling"] = {key: rope[key] for key in _LLAMA3} if kind == "llama3" else None


def _as_list(ids: int | list[int] | None) -> list[int]:
    return [] if ids is None else [ids] if isinstance(ids, int) else ids
