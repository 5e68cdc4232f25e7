"""The engine's options, under vLLM's names. `LLM`, `EngineArgs` and the flags all read these."""

# ruff: noqa: RUF009  `_option` is `field`.

import os
from dataclasses import dataclass, field, fields
from typing import Any

from tinyvllm.validation import check_flag, check_integer, check_number, unwrap_numpy

FP8_AT_LOAD = ("fp8", "fp8_per_channel", "fp8_per_tensor", "fp8_per_block")
JSON_SETTINGS = ("disable_any_whitespace", "disable_additional_properties")
WORKERS = "tensor_parallel_size above 1, or distributed_executor_backend='ray'"
MAX_BODY_BYTES, MAX_QUEUE, DRAIN_SECONDS = 4 << 20, 1024, 60  # A server's defaults.
StructuredOutputsConfig = dict  # vLLM's class, of which only the keywords matter.
_METHODS = ["awq", "auto_awq", "awq_marlin", "gptq", "auto_gptq", "gptq_marlin"]
_METHODS += ["compressed-tensors", "fbgemm_fp8"]
_CHOICES: dict[str, tuple[str | None, ...]] = {"quantization": (None, *FP8_AT_LOAD, *_METHODS)}
_CHOICES |= {"dtype": ("auto", "bfloat16"), "load_format": ("auto", "safetensors", "hf", "dummy")}
_CHOICES["kv_cache_dtype"] = ("auto", "bfloat16", "fp8", "fp8_e4m3")
_CHOICES["distributed_executor_backend"] = (None, "uni", "mp", "ray")
_DEFAULT_WHEN_NONE = {"max_num_seqs", "max_num_batched_tokens", "block_size", "seed"}
_DEFAULT_WHEN_NONE |= {"enable_prefix_caching", "enforce_eager", "distributed_timeout_seconds"}

# vLLM's arguments, with the values at which they ask for nothing that would change an answer. The
# first is the default, and the last has the type of the flag. No model that tinyvllm runs has code
# of its own, so there is none to trust.
_EITHER = (None, False, True)
ALREADY_SO: dict[str, tuple[Any, ...]] = {
    "pipeline_parallel_size": (1,),
    "data_parallel_size": (1,),
    "disable_custom_all_reduce": _EITHER,
    "enable_expert_parallel": (False,),
    "trust_remote_code": _EITHER,
    "runner": ("auto", "generate"),
    "convert": ("auto", "none"),
    "model_impl": ("auto", "vllm"),
    "config_format": ("auto", "hf"),
    "generation_config": ("auto",),
    "override_generation_config": (None, {}),
    "hf_overrides": (None, {}),
    "hf_token": (None, True),
    "download_dir": (None,),
    "revision": (None, "main"),
    "tokenizer": (None,),
    "tokenizer_mode": ("auto", "hf"),
    "tokenizer_revision": (None, "main"),
    "cpu_offload_gb": (0.0,),
    "swap_space": (0.0, 4.0),
    "kv_cache_memory_bytes": (None,),
    "enable_chunked_prefill": (None, True),
    "async_scheduling": _EITHER,
    "scheduling_policy": ("fcfs",),
    "stream_interval": (1,),
    "max_logprobs": (20,),
    "logprobs_mode": ("raw_logprobs",),
    "logits_processors": (None, []),
    "compilation_config": (None, {}),
    "enable_lora": (False,),
    "enable_sleep_mode": (False,),
    "enable_prompt_embeds": (False,),
    "allowed_local_media_path": ("",),
    "allowed_media_domains": (None,),
    "limit_mm_per_prompt": (None, {}),
    "mm_processor_kwargs": (None, {}),
    "pooler_config": (None,),
    "enable_log_requests": (False,),
    "use_tqdm_on_load": _EITHER,
}


def _option(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True, kw_only=True)
class EngineConfig:
    """docs/api.md says more of each."""

    dtype: str = _option("auto", "auto or bfloat16, which are the same")
    load_format: str = _option("auto", "dummy makes random weights")
    quantization: str | None = _option(None, "fp8 quantizes at load; a quantized model needs none")
    skip_tokenizer_init: bool = _option(False, "token ids in and out, and no text")
    chat_template: str | os.PathLike[str] | None = _option(None, "a Jinja file, or its text")
    max_model_len: int | None = _option(None, "the most tokens in a prompt and its answer")
    max_num_seqs: int = _option(256, "the most requests in a step")
    max_num_batched_tokens: int = _option(8192, "the most tokens in a step")
    block_size: int = _option(16, "tokens in a block of the KV cache")
    kv_cache_dtype: str = _option("auto", "auto is bfloat16; fp8 holds twice the tokens")
    num_gpu_blocks_override: int | None = _option(None, "the KV cache's size, in blocks")
    gpu_memory_utilization: float = _option(0.9, "the share of the card that the engine may take")
    enable_prefix_caching: bool = _option(True, "requests that begin alike share KV blocks")
    enforce_eager: bool = _option(False, "no CUDA graphs, and no overlap of steps")
    seed: int = _option(0, "for requests with no seed of their own, and for dummy weights")
    speculative_config: dict[str, Any] | None = _option(  # speculation/config.py checks it.
        None, 'such as {"method": "ngram", "num_speculative_tokens": 4}'
    )
    structured_outputs_config: dict[str, Any] | None = _option(
        None, 'for every request, such as {"disable_any_whitespace": true}'
    )
    tensor_parallel_size: int = _option(1, "how many GPUs share each layer")
    distributed_executor_backend: str | None = _option(None, "mp, on this machine, or ray")
    distributed_timeout_seconds: float = _option(300.0, "how long a worker may take over a step")
    disable_log_stats: bool | None = _option(None, "False keeps metrics in an offline LLM")
    tuned: bool | None = _option(None, "use part IV's kernels, as ours does on a GPU")  # Ours.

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
        _check_structured(self.structured_outputs_config or {})
        self._check_workers()
        if not isinstance(self.chat_template, str | os.PathLike | None):
            raise TypeError(f"chat_template must be a file or a text, not {self.chat_template!r}")

    def _check_workers(self) -> None:
        check_integer("tensor_parallel_size", self.tensor_parallel_size, 1)
        seconds = self.distributed_timeout_seconds
        check_number("distributed_timeout_seconds", seconds, 0, 1e6, above=True)
        if self.has_workers and self.distributed_executor_backend == "uni":
            raise ValueError("distributed_executor_backend='uni' needs tensor_parallel_size=1")
        if self.has_workers and self.speculative_config is not None:
            raise ValueError(f"speculative_config cannot be combined with {WORKERS}")

    @property
    def has_workers(self) -> bool:
        """Whether the model runs in other processes than the scheduler."""
        return self.tensor_parallel_size > 1 or self.distributed_executor_backend == "ray"

    @property
    def has_fp8_cache(self) -> bool:
        return self.kv_cache_dtype.startswith("fp8")


def _check_structured(config: object) -> None:
    """Whichever backend is named, llguidance does the work."""
    if not isinstance(config, dict):
        raise TypeError(f"structured_outputs_config must be a dict, not {config!r:.60}")
    for name, value in config.items():
        if name in JSON_SETTINGS:
            check_flag(name, value)
        elif value and name != "backend":
            raise TypeError(f"tinyvllm does not support {name!r} in structured_outputs_config")


def read_options(arguments: dict[str, Any], model: object = None) -> EngineConfig:
    known = [each.name for each in fields(EngineConfig)]
    # `LLM` acts on my_engine=True before the options are read.
    harmless = ALREADY_SO | {"my_engine": (False, None), "tokenizer": (None, model)}
    for name, value in arguments.items():
        if name in harmless and value not in harmless[name]:
            taken = " or ".join(dict.fromkeys(map(repr, harmless[name])))
            raise TypeError(f"tinyvllm does not support {name!r} at {value!r}, only at {taken}")
        if name not in known and name not in harmless:
            raise TypeError(f"tinyvllm does not support {name!r}. It takes: {', '.join(known)}")
    given = {
        name: value
        for name, value in arguments.items()
        if name in known and (value is not None or name not in _DEFAULT_WHEN_NONE)
    }
    return EngineConfig(**given)
