"""The least time in which a card could do a workload."""

from math import prod

from tinyvllm.attention.sizes import kv_bytes_per_token
from tinyvllm.bench.rates import Rates
from tinyvllm.bench.workloads import Workload
from tinyvllm.loading.config import ModelConfig
from tinyvllm.loading.experts import FAMILY, Experts
from tinyvllm.loading.footprint import group_bytes
from tinyvllm.loading.schemes import Fp8Scheme, Schemes
from tinyvllm.loading.shapes import layer_parameters, tensor_shapes


def limit_seconds(
    workload: Workload,
    config: ModelConfig,
    rates: Rates,
    schemes: Schemes | None = None,
    fp8_products: bool = False,
    *,
    fp8_cache: bool = False,
) -> float:
    """Prefill's operations, then each decode step's weights and distinct keys and values.

    A card that has `fp8_products` is taken to make them at twice the rate of bf16's. Tokens are
    taken to choose their experts at random.
    """
    schemes, shapes = schemes or {}, tensor_shapes(config)
    sizes = group_bytes(config, schemes)
    weight_bytes = sum(sizes.values()) - (0 if config.tied_head else sizes["embedding"])
    in_fp8 = [x for x in schemes if isinstance(schemes[x], Fp8Scheme) and ".layers." in x]
    in_layers = layer_parameters(config) - fp8_products * sum(prod(shapes[x]) for x in in_fp8) / 2
    in_layers -= idle_parameters(config, 1)
    shared, distinct = workload.shared, workload.prefixes * workload.shared

    tokens = distinct + sum(own for own, _ in workload.lengths)
    pairs = distinct * shared / 2 + sum(own * (shared + own / 2) for own, _ in workload.lengths)
    operations = 2 * in_layers * tokens + 4 * pairs * config.layers * config.heads * config.head_dim
    read = weight_bytes - 2 * idle_parameters(config, tokens)
    prefill = max(operations / rates.operations, read / rates.bytes)

    steps = max(new for _, new in workload.lengths) - 1  # Prefill gives the first token.
    cached = steps * distinct + sum((new - 1) * (own + new / 2) for own, new in workload.lengths)
    cache_bytes = cached * kv_bytes_per_token(config) / (1 + fp8_cache)
    batches = (sum(new > step for _, new in workload.lengths) for step in range(1, steps + 1))
    unread = 2 * sum(idle_parameters(config, batch) for batch in batches)
    return prefill + (steps * weight_bytes - unread + cache_bytes) / rates.bytes


def idle_parameters(config: ModelConfig, tokens: int) -> float:
    """Of the experts that none of a step's tokens chooses."""
    if config.family != FAMILY or not (experts := config.experts):
        return 0
    idle = len(experts.layers) * (experts.count - expected_active(experts, tokens))
    return idle * 3 * experts.width * config.hidden_size


def expected_active(experts: Experts, tokens: float) -> float:
    """How many of a layer's experts get a token, if each token draws its own at random."""
    return float(experts.count * (1 - (1 - experts.top_k / experts.count) ** tokens))
