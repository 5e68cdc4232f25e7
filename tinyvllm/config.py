"""The engine's options, under vLLM's names. docs/api.md describes each."""

from dataclasses import dataclass, fields
from typing import Any

from tinyvllm.validation import check_flag, check_integer, check_number, unwrap_numpy

FP8_AT_LOAD = ("fp8", "fp8_per_channel", "fp8_per_tensor", "fp8_per_block")
_METHODS = ["awq", "auto_awq", "awq_marlin", "gptq", "auto_gptq", "gptq_marlin"]
_METHODS += ["compressed-tensors", "fbgemm_fp8"]
_CHOICES: dict[str, tuple[str | None, ...]] = {"quantization": (None, *FP8_AT_LOAD, *_METHODS)}
_CHOICES |= {"dtype": ("auto", "bfloat16"), "load_format": ("auto", "safetensors", "dummy")}
_CHOICES["kv_cache_dtype"] = ("auto", "bfloat16", "fp8", "fp8_e4m3")
_DEFAULT_WHEN_NONE = {"max_num_seqs", "max_num_batched_tokens", "block_size", "seed"}
_DEFAULT_WHEN_NONE |= {"enable_prefix_caching", "enforce_eager"}

# vLLM's arguments, with the values at which they ask for what tinyvllm does anyway. No model that
# it runs has code of its own, so there is none to trust.
_ALREADY_SO = {
    "tensor_parallel_size": (1,),
    "pipeline_parallel_size": (1,),
    "disable_log_stats": (True,),
    "trust_remote_code": (False, True),
    "my_engine": (False, None),  # Ours. `LLM` acts on True before the options are read.
}


@dataclass(frozen=True, kw_only=True)
class EngineConfig:
    dtype: str = "auto"
    load_format: str = "auto"
    quantization: str | None = None
    skip_tokenizer_init: bool = False
    max_model_len: int | None = None
    max_num_seqs: int = 256
    max_num_batched_tokens: int = 8192
    block_size: int = 16
    kv_cache_dtype: str = "auto"
    num_gpu_blocks_override: int | None = None
    gpu_memory_utilization: float = 0.9
    enable_prefix_caching: bool = True
    enforce_eager: bool = False
    seed: int = 0
    speculative_config: dict[str, Any] | None = None  # speculation/config.py checks it.
    tuned: bool | None = None  # Ours, not vLLM's. None is True on a GPU.

    def __post_init__(self) -> None:
        unwrap_numpy(self)
        if self.quantization == "int4":
            raise ValueError(
                "Weights are not brought to 4 bits at load. Run `tinyvllm quantize MODEL OUT`, and "
                "load OUT, which needs no quantization option."
            )
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        for name in ("max_num_seqs", "max_num_batched_tokens", "block_size"):
            check_integer(name, getattr(self, name), 1)
        for name, lowest in (("max_model_len", 2), ("num_gpu_blocks_override", 1)):
            if (value := getattr(self, name)) is not None:
                check_integer(name, value, lowest)
        for name in ("skip_tokenizer_init", "enable_prefix_caching", "enforce_eager"):
            check_flag(name, getattr(self, name))
        if self.tuned is not None:
            check_flag("tuned", self.tuned)
        check_number("gpu_memory_utilization", self.gpu_memory_utilization, 0, 1, above=True)
        check_integer("seed", self.seed, 0)

    @property
    def has_fp8_cache(self) -> bool:
        return self.kv_cache_dtype.startswith("fp8")


def read_options(arguments: dict[str, Any]) -> EngineConfig:
    known = [field.name for field in fields(EngineConfig)]
    arguments = {
        name: value for name, value in arguments.items() if value not in _ALREADY_SO.get(name, ())
    }
    for name in arguments:
        if name not in known:
            raise TypeError(f"tinyvllm does not support {name!r}. It takes: {', '.join(known)}")
    given = {
        name: value
        for name, value in arguments.items()
        if value is not None or name not in _DEFAULT_WHEN_NONE
    }
    return EngineConfig(**given)
