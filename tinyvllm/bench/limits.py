"""The least time in which a card could do a workload."""

from tinyvllm.attention.sizes import kv_bytes_per_token
from tinyvllm.bench.rates import Rates
from tinyvllm.bench.workloads import Workload
from tinyvllm.device import bf16
from tinyvllm.loading.config import ModelConfig
from tinyvllm.loading.shapes import layer_parameters


def limit_seconds(
    workload: Workload, config: ModelConfig, rates: Rates, *, fp8_cache: bool = False
) -> float:
    """Prefill's operations, then each decode step's weights and distinct keys and values."""
    in_layers = layer_parameters(config)
    weight_bytes = bf16.itemsize * (in_layers + config.vocab_size * config.hidden_size)
    shared, distinct = workload.shared, workload.prefixes * workload.shared

    tokens = distinct + sum(own for own, _ in workload.lengths)
    pairs = distinct * shared / 2 + sum(own * (shared + own / 2) for own, _ in workload.lengths)
    operations = 2 * in_layers * tokens + 4 * pairs * config.layers * config.heads * config.head_dim
    prefill = max(operations / rates.operations, weight_bytes / rates.bytes)

    steps = max(new for _, new in workload.lengths) - 1  # Prefill gives the first token.
    cached = steps * distinct + sum((new - 1) * (own + new / 2) for own, new in workload.lengths)
    cache_bytes = cached * kv_bytes_per_token(config) / (1 + fp8_cache)
    return prefill + (steps * weight_bytes + cache_bytes) / rates.bytes
