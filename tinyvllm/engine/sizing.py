# Promoted from notebooks/26d_admission_control.ipynb.
"""Works out how much the engine can hold."""

import math

from tinyvllm.attention.sizes import kv_bytes_per_token
from tinyvllm.config import EngineConfig
from tinyvllm.device import DeviceError, bf16, current
from tinyvllm.layers.activations import allocate_activations
from tinyvllm.loading.config import ModelConfig
from tinyvllm.loading.shapes import tensor_shapes

_HEADROOM = 512 << 20  # For graphs, prompt logprobs, and the code that cuBLAS loads as it needs it.


def context_length(config: ModelConfig, options: EngineConfig) -> int:
    length = options.max_model_len or config.max_positions
    if length > config.max_positions:
        raise ValueError(
            f"max_model_len is {length:,}, but the model has {config.max_positions:,} positions"
        )
    return length


def max_requests(options: EngineConfig) -> int:
    """Each request in a step has at least one token there."""
    return min(options.max_num_seqs, options.max_num_batched_tokens)


def working_bytes(config: ModelConfig, options: EngineConfig) -> int:
    """What the largest step needs, which the token budget decides."""
    token, output = (allocate_activations(config, *shape) for shape in [(1, 0), (0, 1)])
    # Penalties and logprobs may each take as much again as the logits.
    per_request: int = sum(each.nbytes for each in output) + 2 * output.logits.nbytes
    per_token: int = sum(each.nbytes for each in token)
    return options.max_num_batched_tokens * per_token + max_requests(options) * per_request


def pool_blocks(config: ModelConfig, options: EngineConfig, weights: int | None = None) -> int:
    """The blocks that fit beside the weights and the buffers, neither of which is there yet."""
    device = current()
    free, total = device.memory()
    if weights is None:  # Their bytes. Only quantized ones differ from this.
        weights = bf16.itemsize * sum(map(math.prod, tensor_shapes(config).values()))
    working = working_bytes(config, options) + _HEADROOM
    block_bytes = options.block_size * kv_bytes_per_token(config) // (1 + options.has_fp8_cache)
    room = free - weights - working

    if blocks := options.num_gpu_blocks_override:
        advice = "Lower num_gpu_blocks_override"
    else:
        share = int(total * options.gpu_memory_utilization)
        room = min(room, share - weights - working, device.max_kv_cache_bytes)
        longest = math.ceil(context_length(config, options) / options.block_size)
        blocks = max(1, min(room // block_bytes, options.max_num_seqs * longest))
        advice = "Raise gpu_memory_utilization, lower max_num_batched_tokens"
    if blocks * block_bytes > room:
        raise DeviceError(
            f"Not enough memory on {device.description}: {free / 1e9:.2f} of {total / 1e9:.2f} GB "
            f"are free, the weights need {weights / 1e9:.2f} GB, a step {working / 1e9:.2f} GB, "
            f"and a KV cache of {blocks:,} blocks {blocks * block_bytes / 1e9:.3f} GB. {advice}, "
            "or free some memory: in a notebook, `del llm` before you make another."
        )
    return blocks
